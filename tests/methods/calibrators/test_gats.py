"""GATS against its equations, written out densely."""

import math

import pytest
import torch
from torch.nn import functional as F

import gcso
from gcso.methods.calibrators.gats import Neighbourhoods, Temperatures
from tests.graphs import communities, on_cpu, overconfident_logits

NODES = torch.arange(40, 240)  # the last are isolated


def temperatures(z, graph, theta, omega=2.0, t0=0.3):
    network = Temperatures(classes=3, heads=8)
    others = {"gamma": [1.5, 0.7], "omega": [omega], "t0": [t0]}
    network.load_state_dict({"theta": theta} | {k: torch.tensor(v) for k, v in others.items()})
    return network(Neighbourhoods.of(NODES, z, graph, graph.train))


def test_the_temperatures_equal_the_dense_equations():
    graph, z = on_cpu(communities()), overconfident_logits(communities()) / 4
    theta = torch.randn(3, 8, generator=torch.Generator().manual_seed(0))
    near, c = graph.adjacency.dense() > 0, z.softmax(1).amax(1)
    gamma = torch.where(near[:, graph.train].any(1), 0.7, 1).index_fill(0, graph.train, 1.5)
    alpha = F.leaky_relu(z @ z.T / gamma.outer(gamma), 0.2).masked_fill(~near, -math.inf).softmax(1)
    s = ((z - z.amin(1, True)) / (z.amax(1, True) - z.amin(1, True))).sort(1).values
    delta = c - near.float() @ c / near.sum(1)
    expected = 0.3 + F.softplus(2 * delta[:, None] + (alpha * gamma) @ s @ theta).mean(1, True)
    torch.testing.assert_close(temperatures(z, graph, theta), expected[NODES])
    torch.testing.assert_close(temperatures(z.flip(1), graph, theta), expected[NODES])


@pytest.mark.parametrize(("t0", "expected"), [(0.3, 0.3 + math.log(2)), (-5.0, 1e-3)])
def test_a_flat_temperature_stays_positive(t0, expected):
    found = temperatures(torch.zeros(240, 3), on_cpu(communities()), torch.zeros(3, 8), 0.0, t0)
    assert found[:, 0].tolist() == pytest.approx([expected] * 200)


def test_the_train_nodes_are_remembered_for_the_fitted_graph_alone():
    data = communities()
    z = overconfident_logits(data)
    fitted = gcso.GATS(epochs=10, device="cpu").fit(z, data)
    expected = fitted.predict_proba(z, data)
    del data.train_mask
    assert torch.equal(fitted.predict_proba(z, data), expected)
    data.edge_index = data.edge_index[:, :0]
    with pytest.raises(ValueError, match="train_mask"):
        fitted.predict_proba(z, data)


def test_it_learns_from_the_validation_nodes_and_stops_on_the_train_nodes():
    """The validation labels ask for softer probabilities, which flawless train nodes veto."""
    data = communities()
    z = overconfident_logits(data)

    def confidence(epochs):
        probs = gcso.GATS(epochs=epochs, device="cpu").fit_predict_proba(z, data)
        return float(probs.amax(1).mean())

    at_the_start = confidence(1)
    assert confidence(20) < at_the_start - 0.01
    data.y[data.train_mask] = z[data.train_mask].argmax(1)
    assert confidence(20) == at_the_start
