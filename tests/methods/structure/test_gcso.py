import copy
import math

import pytest
import torch
from torch_geometric.data import Data
from torch_geometric.nn import GAT, GATConv, GraphSAGE, SAGEConv
from torch_geometric.utils import to_undirected

import gcso
from benchmarks.pyg import PlainGCN
from gcso.methods.graph import Graph
from gcso.methods.models.gcn import GCN
from gcso.methods.runtime import seeded
from gcso.methods.structure import process
from gcso.methods.structure.ddpg import DDPG, Actor
from gcso.methods.structure.gcso import policy_weights
from gcso.methods.structure.learning import Replay, Transitions
from tests.graphs import communities, learned_gap

CPU = torch.device("cpu")


def test_discrepancy_state_and_noise_by_hand():
    z_1, z_u = torch.tensor([0.9, 0.1]).log(), torch.tensor([0.5, 0.5]).log()
    kl = 0.9 * math.log(1.8) + 0.1 * math.log(0.2)
    assert float(process.discrepancy(z_1, z_u, z_u)) == pytest.approx(kl / 2)
    assert float(process.next_state(torch.tensor(2.0), torch.tensor(4.0), 0.95)) == pytest.approx(
        3.9
    )
    assert process.noise_bound(0, 100, 0.2) == 0.2
    assert process.noise_bound(100, 100, 0.2) == pytest.approx(0.2 / 2**0.75)


def test_the_reward_has_the_four_cases_of_equation_7():
    def rows(*confidences):
        return torch.tensor([[c, 1 - c] for c in confidences]).log()

    # At 0.95 half are right, at 0.65 all, and at 0.75 three in four. The bin of 0.85 is empty.
    val = rows(0.95, 0.95, 0.65, 0.75, 0.75, 0.75, 0.75)
    alpha = process.Reward.signs(val, torch.tensor([0, 1, 0, 0, 0, 0, 1]))
    assert alpha[6:].tolist() == [-1, 0, 0, 1]
    confidences, y = (0.95, 0.65, 0.75, 0.85, 0.65), torch.tensor([0, 0, 0, 0, 1])
    h = [-c * math.log2(c) - (1 - c) * math.log2(1 - c) for c in confidences]
    indicator, entropy = torch.tensor([1.0, 1, 1, 1, 0]), torch.tensor([h[0], -h[1], 0, 0, h[4]])
    for switches, expected in [
        ({}, indicator + entropy),
        ({"entropy": False}, indicator),
        ({"indicator": False}, entropy),
    ]:
        torch.testing.assert_close(
            process.Reward(alpha, **switches)(rows(*confidences), y), expected
        )


def test_candidates_are_the_loop_then_one_hop_then_two_hops():
    edges = to_undirected(torch.tensor([[0, 0, 1, 2, 3], [1, 2, 2, 3, 4]]))
    graph = Graph(Data(edge_index=edges, num_nodes=6), CPU)

    def listed(node, limit):
        return [
            tuple(sorted(e))
            for e in graph.edge_index[:, process.Candidates(graph)(node, limit)].T.tolist()
        ]

    found = listed(0, 16)
    assert (found[0], sorted(found[1:3]), sorted(found[3:])) == (
        (0, 0),
        [(0, 1), (0, 2)],
        [(1, 2), (2, 3)],
    )
    assert sorted(listed(0, 3)) == [(0, 0), (0, 1), (0, 2)]
    assert listed(5, 16) == [(5, 5)]


@pytest.mark.parametrize("kind", [{}, {"directed": True, "weighted": True}])
def test_each_step_follows_the_paper_and_a_full_forward_pass(kind):
    torch.manual_seed(0)
    graph = Graph(communities(**kind), CPU)
    backbone, given = GCN(graph, epochs=20), graph.adjacency.values
    backbone.fit(given)
    lists = {0: process.Candidates(graph)(0, 9), 1: process.Candidates(graph)(1, 5)}
    reward, scaler = process.Reward(torch.ones(10)), process.Standardiser.of(graph)
    episode = process.Episode(graph, lists, given, backbone.local, reward, scaler, 0.95)
    x = (graph.x.dense() - scaler.mean) * scaler.scale
    nodes, left = graph.edge_index[:, torch.cat([*lists.values()])].unique(), lists[0].tolist()
    torch.testing.assert_close(episode.state, x[:2])
    alive = []
    while len(episode.state):
        edge, action = int(episode.edge[0]), torch.rand(1).expand(len(episode.state))
        left.remove(edge)
        step = episode.step(action)
        alive.append(step.alive.tolist())
        both = [edge, int(graph.reverse[edge])]
        torch.testing.assert_close(episode.weight[both], given[both] * action[0])
        z = backbone.logits(episode.weight)
        torch.testing.assert_close(episode.logits, z[nodes], atol=1e-5, rtol=0)
        torch.testing.assert_close(step.reward[:1], reward(z[:1], graph.y[:1]))
        if left:
            z, (u, v) = z.log_softmax(1), graph.edge_index[:, left]
            best = int(process.discrepancy(z[u], z[v], z[0]).argmin())
            assert episode.edge[0] == left[best]
            expected = 0.95 * (x[u[best]] + x[v[best]]) / 2 + 0.05 * step.state[0]
            torch.testing.assert_close(step.next_state[0], expected)
    assert alive == [[True, True]] * 4 + [[True, False]] + [[True]] * 3 + [[False]]


@pytest.mark.parametrize("sparse", [False, True])
def test_whole_graph_weights_equal_the_actor_on_each_edge(sparse):
    torch.manual_seed(0)
    data = communities(directed=True)
    data.x = (data.x - 1.5).relu() if sparse else data.x
    graph, actor = Graph(data, CPU), Actor(12).eval()
    x = (data.x - data.x.mean(0)) / data.x.std(0, correction=0)
    direct = actor(x[graph.edge_index].mean(0))
    torch.testing.assert_close(
        policy_weights(graph, actor, process.Standardiser.of(graph)), direct / direct.max()
    )


@pytest.mark.parametrize("learn", [True, False])
def test_only_a_learning_agent_finds_the_planted_actions(learn):
    states, best = torch.tensor([[1.0, -1], [-1, 1]]), torch.tensor([0.8, 0.2])
    with seeded(0, CPU):
        agent = DDPG(2, CPU)
        replay = Replay(agent.update if learn else agent.watch, 2, 2000, CPU)
        for _ in range(3000):
            which, action = torch.randint(2, (10,)), torch.rand(10)
            reward = 1 - 4 * (action - best[which]) ** 2
            replay.add(Transitions(states[which], action, reward, states[which], torch.zeros(10)))
    assert bool(((agent.act(states) - best).abs() < 0.1).all()) == learn


@pytest.mark.parametrize("learn", [True, False])
def test_only_a_learning_agent_lowers_harmful_ood_edges(learn):
    gaps = [learned_gap(seed, learn=learn, device="cpu") for seed in range(5)]
    assert (sum(gaps) / 5 > 0.25) == learn, gaps


def test_weights_on_cora_do_not_collapse(needs):
    needs("cora")
    fitted = gcso.GCSO(edges=16).fit(gcso.load_dataset("cora"))
    assert fitted.edge_weight_.std() > 0.03


def test_the_result_is_the_best_episode_and_inputs_are_untouched():
    data = communities(weighted=True)
    before, state = data.clone(), torch.get_rng_state()
    fitted = gcso.GCSO(episodes=4, epochs=20, device="cpu").fit(data)
    assert torch.equal(state, torch.get_rng_state())
    torch.testing.assert_close(data.to_dict(), before.to_dict())
    assert (fitted.edge_index_[0] == fitted.edge_index_[1]).sum() == data.num_nodes
    data.edge_index, data.edge_weight = fitted.edge_index_, fitted.edge_weight_
    logits = gcso.train_gcn(data, epochs=20, device="cpu")
    assert torch.equal(logits, fitted.logits_)
    nll = torch.nn.functional.cross_entropy(logits[data.val_mask], data.y[data.val_mask])
    assert float(nll) == pytest.approx(min(fitted.val_nll_), abs=1e-5)


def test_a_users_model_serves_as_backbone_and_is_left_alone():
    data, model = communities(), PlainGCN(12, 3).train()
    before = copy.deepcopy(model.state_dict())
    first, second = (
        gcso.GCSO(backbone=model, episodes=2, epochs=20, edges=4, device="cpu").fit(data)
        for _ in "12"
    )
    assert torch.equal(first.edge_weight_, second.edge_weight_)
    assert (first.logits_.argmax(1) == data.y).float().mean() > 0.8
    assert model.training
    torch.testing.assert_close(model.state_dict(), before)


@pytest.mark.parametrize(
    "model",
    [
        PlainGCN(12, 3, cached=True),
        GraphSAGE(12, 8, 2, 3),
        GAT(12, 8, 2, 3),
        GATConv(12, 3),
        SAGEConv(12, 3),
    ],
)
def test_a_backbone_that_ignores_weights_is_refused(model):
    with pytest.raises(ValueError, match="edge weights"):
        gcso.GCSO(backbone=model, episodes=1, epochs=5).fit(communities())


def test_a_backbone_that_ends_in_softmax_is_refused():
    model = PlainGCN(12, 3)
    model.register_forward_hook(lambda module, inputs, out: out.softmax(1))
    with pytest.raises(ValueError, match="Remove its softmax"):
        gcso.GCSO(backbone=model, episodes=1, epochs=5).fit(communities())
