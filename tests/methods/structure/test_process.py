import math

import pytest
import torch
from torch_geometric.data import Data
from torch_geometric.utils import to_undirected

from gcso.methods.graph import Graph
from gcso.methods.models.gcn import GCN
from gcso.methods.structure import process
from gcso.methods.structure.states import Standardiser
from tests.graphs import communities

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
    reward, scaler = process.Reward(torch.ones(10)), Standardiser.of(graph.x)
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
        torch.testing.assert_close(
            episode.logits_under(episode.weight), z[nodes], atol=1e-5, rtol=0
        )
        torch.testing.assert_close(step.reward[:1], reward(z[:1], graph.y[:1]))
        if left:
            z, (u, v) = z.log_softmax(1), graph.edge_index[:, left]
            best = int(process.discrepancy(z[u], z[v], z[0]).argmin())
            assert episode.edge[0] == left[best]
            expected = 0.95 * (x[u[best]] + x[v[best]]) / 2 + 0.05 * step.state[0]
            torch.testing.assert_close(step.next_state[0], expected)
    assert alive == [[True, True]] * 4 + [[True, False]] + [[True]] * 3 + [[False]]


@pytest.mark.parametrize("opposite_directions", [False, True])
def test_targets_on_one_edge_both_store_the_action_that_was_applied(opposite_directions):
    edges, given = torch.tensor([[0, 1, 2, 3], [1, 0, 3, 2]]), torch.tensor([2.0, 4, 1, 1])
    labels = {"y": torch.tensor([0, 1, 0, 1]), "train_mask": [0, 1], "val_mask": [2, 3]}
    graph = Graph(Data(torch.eye(4), edges, edge_weight=given, **labels), CPU)
    at = {tuple(edge): i for i, edge in enumerate(graph.edge_index.T.tolist())}
    lists = {
        0: torch.tensor([at[0, 0], at[1, 0]]),
        1: torch.tensor([at[1, 1], at[0, 1] if opposite_directions else at[1, 0]]),
        2: torch.tensor([at[2, 2], at[3, 2]]),
    }
    episode = process.Episode(
        graph,
        lists,
        graph.adjacency.values,
        lambda nodes: lambda weight: torch.zeros(len(nodes), 2),
        process.Reward(torch.ones(10)),
        Standardiser.of(graph.x),
        0.95,
    )
    action = torch.tensor([0.25, 0.5, 0.75])
    assert episode.step(action).action.tolist() == [0.25, 0.5, 0.75]  # three self-loops
    assert episode.step(action).action.tolist() == [0.25, 0.25, 0.75]
    weights = [float(episode.weight[at[edge]]) for edge in [(0, 1), (1, 0), (2, 3), (3, 2)]]
    assert weights == [0.5, 1, 0.75, 0.75]
