"""HyperU-GCN against its equations, written out densely."""

import pytest
import torch

from gcso.methods.graph import normalise
from gcso.methods.models.hyperu import HyperU
from tests.graphs import communities, on_cpu

START = [0.3, 0.1, 0.2, 0.4, 3e-4]


@pytest.fixture
def model():
    torch.manual_seed(0)
    return HyperU(on_cpu(communities()), torch.tensor(START), lr=0.01)


def test_it_starts_from_the_given_hyperparameters(model):
    keep, rates, weight_decay = model.hyperparameters(model.lam)
    assert [float(keep), *rates.tolist(), float(weight_decay)] == pytest.approx(START, rel=1e-5)
    assert torch.equal(model.sampler(model.lam), model.lam)
    kept = model.a_tilde(keep)[~model.graph.loops] > 0
    assert float(kept.float().mean()) == pytest.approx(0.3, abs=0.04)


def test_the_network_equals_its_dense_equations(model):
    graph, lam = model.graph, model.lam
    h, a_tilde = graph.x.dense(), torch.eye(240) + normalise(graph.adjacency).dense()
    for depth, p in enumerate(model.network.layers):
        h = h.relu() if depth else h
        h = p.s * (a_tilde @ h @ p.w + p.b) + h @ p.v * (p.u @ lam) + p.c * (p.u_c @ lam)
    torch.testing.assert_close(model.logits(), h)
    torch.testing.assert_close(model.network(model.on_val, lam, model.a_tilde(1.0)), h[graph.val])


def test_each_step_touches_only_its_own_parameters(model):
    def changed_by(step):
        parts = [*model.network.parameters()], [*model.sampler.parameters(), model.lam]
        before = [[t.clone() for t in part] for part in parts]
        step()
        return [not all(map(torch.equal, old, new)) for old, new in zip(before, parts, strict=True)]

    assert changed_by(model.weight_step) == [True, False]
    assert changed_by(model.hyper_step) == [False, True]


@torch.no_grad()
def test_dropout_keeps_the_mean(model):
    """The last layer is linear, so dropout just before it averages out."""
    inputs, rates = (model.on_train, model.lam, model.a_tilde(1.0)), torch.tensor([0, 0, 0.5])
    passes, plain = [model.network(*inputs, rates) for _ in range(50)], model.network(*inputs)
    assert (passes[0] - plain).abs().mean() > 4 * (sum(passes) / 50 - plain).abs().mean() > 0
