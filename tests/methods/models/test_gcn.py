import pytest
import torch
from torch.nn import functional as F

import gcso
from benchmarks.pyg import PlainGCN
from gcso.methods.graph import Graph, normalise
from gcso.methods.matrices import Chain, Dense
from gcso.methods.models import gcn
from gcso.methods.models.training import dropout, train
from gcso.methods.runtime import seeded
from tests.graphs import communities

CPU = torch.device("cpu")
CLOSE = {"atol": 1e-5, "rtol": 0}


def pair(sparse, **kind):
    """Our GCN and PyG's, with equal parameters."""
    data = communities(features=200 if sparse else 12, **kind)
    data.x = (data.x - 2).relu() if sparse else data.x
    ours = gcn.GCN(Graph(data, CPU), dropout=0, epochs=20, patience=None)
    ours.network, theirs = ours.start, PlainGCN(data.num_features, 3, dropout=0)
    shared = {"w1": theirs.first.lin.weight, "b1": theirs.first.bias}
    shared |= {"w2": theirs.second.lin.weight, "b2": theirs.second.bias}
    for name, param in shared.items():
        param.data = ours.params[name].t().clone()
    return data, ours, theirs, shared


@pytest.mark.parametrize("gamma", [0, 0.5])
@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("kind", [{}, {"weighted": True}, {"weighted": True, "directed": True}])
def test_logits_and_gradients_equal_pyg(kind, sparse, gamma):
    data, ours, theirs, shared = pair(sparse, **kind)
    logits = theirs(data.x, data.edge_index, data.edge_weight)
    torch.testing.assert_close(ours.logits(ours.graph.adjacency.values), logits, **CLOSE)

    nll = F.cross_entropy(logits[data.train_mask], data.y[data.train_mask], reduction="none")
    ((1 + gamma * (-nll).exp()) * nll).mean().backward()  # GCL's loss
    layers = ours.train_field.layers(normalise(ours.graph.adjacency).values)
    assert isinstance(layers.first, Chain if sparse else Dense)
    for name, grad in gcn.gradients(ours.params, layers, ours.onehot, 0, gamma).items():
        torch.testing.assert_close(grad, shared[name].grad.t(), **CLOSE)


def test_gradients_under_dropout_equal_autograd():
    _, ours, _, _ = pair(sparse=True)
    layers = ours.train_field.layers(normalise(ours.graph.adjacency).values)
    with seeded(1, CPU):
        written = gcn.gradients(ours.params, layers, ours.onehot, 0.5, 0)
    p = {name: value.requires_grad_() for name, value in ours.params.items()}
    with seeded(1, CPU):
        F.cross_entropy(gcn.forward(p, layers, 0.5), ours.onehot).backward()
    torch.testing.assert_close(written, {name: value.grad for name, value in p.items()}, **CLOSE)


def test_training_follows_pyg_with_adam():
    data, ours, theirs, _ = pair(sparse=False, weighted=True)
    optimiser = torch.optim.Adam(theirs.parameters(), 0.01, weight_decay=5e-4)
    for _ in range(20):
        optimiser.zero_grad()
        logits = theirs(data.x, data.edge_index, data.edge_weight)
        F.cross_entropy(logits[data.train_mask], data.y[data.train_mask]).backward()
        optimiser.step()
    expected = theirs(data.x, data.edge_index, data.edge_weight)[data.val_mask]
    torch.testing.assert_close(ours.fit(ours.graph.adjacency.values), expected, atol=1e-3, rtol=0)


def test_the_fitted_network_is_rebuilt_from_its_state_and_scores_another_graph():
    data, ours, theirs, shared = pair(sparse=False)
    ours.fit(ours.graph.adjacency.values)
    network = gcn.GCNNetwork(data.num_features, 3).eval()
    network.load_state_dict(ours.network.state_dict())
    for name, param in shared.items():
        param.data = network.state_dict()[name].t()
    other = communities(nodes=300, seed=1, weighted=True, directed=True)
    graph, inputs = Graph(other, CPU), (other.x, other.edge_index, other.edge_weight)
    logits, hidden = network.states(graph.x, graph.adjacency)
    torch.testing.assert_close(logits, theirs(*inputs), **CLOSE)
    torch.testing.assert_close(hidden, theirs.first(*inputs).relu(), **CLOSE)


def test_every_fit_starts_from_the_same_weights_and_stream():
    model = gcn.GCN(Graph(communities(), CPU), seed=3, epochs=20)
    weight = model.graph.adjacency.values
    first = model.fit(weight)
    assert not torch.equal(model.fit(weight * torch.rand_like(weight)), first)
    assert torch.equal(model.fit(weight), first)


def test_the_loop_stops_and_restores_the_best_state():
    state, steps = torch.zeros(()), []

    def step():
        steps.append(state.add_(1))

    best = train(step, lambda: (state - 12).abs(), [state], epochs=100, patience=20, every=5)
    assert (float(state), best, len(steps)) == (10, 2, 30)
    train(step, None, [state], epochs=7, every=5)
    assert state == 17


@pytest.mark.parametrize("rate", [0.2, 0.5, 0.7])
def test_dropout_drops_its_share_and_keeps_the_mean(rate):
    torch.manual_seed(0)
    out = dropout(torch.ones(1001, 201), rate)
    assert float((out == 0).float().mean()) == pytest.approx(rate, abs=0.006)
    assert float(out.mean()) == pytest.approx(1, abs=0.015)


@pytest.mark.parametrize(
    ("name", "accuracy", "ece"), [("cora", 0.8418, 0.099), ("pubmed", 0.9211, 0.0159)]
)
def test_ten_seeds_are_within_a_point_of_the_paper(name, accuracy, ece, needs):
    needs(name)
    runs = [gcso.run("gcn", name, seed, device="cpu") for seed in range(10)]
    assert sum(run["accuracy"] for run in runs) / 10 == pytest.approx(accuracy, abs=0.01)
    assert sum(run["ece"] for run in runs) / 10 == pytest.approx(ece, abs=0.01)


def test_a_fit_ignores_the_callers_torch_settings():
    data = communities()
    expected = gcso.train_gcn(data, epochs=10, device="cpu")
    with torch.autocast("cpu"), torch.device("meta"), torch.inference_mode():
        found = gcso.train_gcn(data, epochs=10, device="cpu")
    assert torch.equal(found, expected)
