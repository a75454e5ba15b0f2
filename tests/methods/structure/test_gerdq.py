import copy
from types import SimpleNamespace

import torch
from torch.nn import functional as F
from torch_geometric.data import Data
from torch_geometric.utils import to_undirected

from gcso.methods.graph import Graph
from gcso.methods.models.gcn import GCN
from gcso.methods.structure import gerdq
from gcso.methods.structure.learning import Replay, Transitions
from tests.graphs import communities

CPU = torch.device("cpu")


def path(nodes, **fields):
    index = torch.arange(nodes - 1)
    edges = to_undirected(torch.stack([index, index + 1]))
    return Graph(Data(edge_index=edges, num_nodes=nodes, **fields), CPU)


def test_gerdq_walks_depth_first_and_is_judged_by_labelled_neighbours():
    line = path(6, y=torch.zeros(6), train_mask=[0], val_mask=[3, 5])
    edges = gerdq.walk(line, torch.tensor([2]), limit=10)
    assert line.edge_index[:, edges].flip(0).T.tolist() == [[2, 1], [1, 0], [2, 3], [3, 4]]
    assert gerdq.judges(line, edges).tolist() == [
        [0.5, 0.5, 0],
        [1, 0, 0],
        [0, 1, 0],
        [0, 0.5, 0.5],
    ]


def test_gerdq_learns_a_planted_choice():
    torch.manual_seed(0)
    agent, states = gerdq.QLearner(2, CPU), torch.eye(2)
    replay = Replay(agent.update, 2, 2000, CPU)
    for _ in range(200):
        which, action = torch.randint(2, (2, 32))
        replay.add(
            Transitions(states[which], action, which == action, states[which], torch.zeros(32))
        )
    torch.testing.assert_close(agent.q(states), torch.eye(2), atol=0.1, rtol=0)


def test_an_update_follows_the_gradient_of_the_bellman_error():
    torch.manual_seed(0)
    agent = gerdq.QLearner(5, CPU)
    q, slow_q = copy.deepcopy(agent.q), agent.slow_q.network
    for param in slow_q.parameters():
        param.add_(0.2 * torch.randn_like(param))  # so that using the wrong network shows
    s, r, s_next = torch.randn(64, 5), torch.randn(64), torch.randn(64, 5)
    a, alive = torch.randint(2, (2, 64))
    y = torch.where(alive == 1, r + 0.95 * slow_q(s_next).max(1).values, r)
    F.mse_loss(q(s)[torch.arange(64), a], y).backward()
    agent.update(Transitions(s, a.float(), r, s_next, alive.float()))
    torch.testing.assert_close(*([p.grad for p in net.parameters()] for net in (agent.q, q)))


def test_gerdq_weights_are_symmetric_with_two_values():
    data = communities()
    graph = Graph(data, CPU)
    weight = gerdq.gerdq(data, low=0.25, episodes=3, epochs=10, device="cpu")
    assert weight.unique().tolist() == [0.25, 1]
    assert torch.equal(weight, weight[graph.reverse])
    assert (weight[graph.loops] == 1).all()
    assert (gerdq.gerdq(data, low=1, episodes=1, epochs=5) == 1).all()
    data.y[~(data.train_mask | data.val_mask)] = 0
    assert torch.equal(gerdq.gerdq(data, low=0.25, episodes=3, epochs=10, device="cpu"), weight)


def test_an_episode_stores_mean_features_and_the_accuracy_near_each_edge(monkeypatch):
    torch.manual_seed(0)
    data, steps = communities(), []
    graph = Graph(data, CPU)
    backbone, weight = GCN(graph, epochs=10), graph.adjacency.values.clone()
    backbone.fit(weight)
    edges = (~graph.loops).nonzero()[:40, 0]
    monkeypatch.setattr(gerdq, "walk", lambda *_: edges)
    replay = SimpleNamespace(seen=0, add=steps.append)
    gerdq._play(backbone, gerdq.QLearner(12, CPU), replay, weight, low=0.1)

    labelled, linked = data.train_mask | data.val_mask, graph.adjacency.dense() > 0
    for step, now in zip(steps, edges.split(32), strict=True):
        u, v = graph.edge_index[:, now]
        weight[now] = torch.where(step.action == 1, 1, 0.1)
        correct = backbone.logits(weight).argmax(1) == data.y
        near = (linked[u] | linked[v]) & labelled
        torch.testing.assert_close(step.state, (data.x[u] + data.x[v]) / 2)
        torch.testing.assert_close(step.reward, (near & correct).sum(1) / near.sum(1))
    assert [step.alive.tolist() for step in steps] == [[True] * 8 + [False] * 24, [False] * 8]
    assert torch.equal(steps[0].next_state[:8], steps[1].state)
