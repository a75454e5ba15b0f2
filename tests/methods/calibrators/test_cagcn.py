"""CaGCN against its equations."""

import math

import pytest
import torch

import gcso
from gcso.methods.calibrators import cagcn
from gcso.methods.graph import normalise
from gcso.methods.matrices import Dense
from gcso.methods.models.gcn import Layers
from tests.graphs import communities, on_cpu, overconfident_logits


def test_its_probabilities_equal_the_dense_equations():
    data = communities(directed=True, weighted=True)
    z, a_hat = overconfident_logits(data), normalise(on_cpu(data).adjacency).dense()
    fitted = gcso.CaGCN(epochs=5, device="cpu").fit(z, data)
    w1, b1, w2, b2 = (fitted.state_[name] for name in ("w1", "b1", "w2", "b2"))
    scale = (1.1 + (a_hat @ (a_hat @ z @ w1 + b1).relu() @ w2 + b2).exp()).log()
    torch.testing.assert_close(fitted.predict_proba(z, data), (scale * z).softmax(1))


@pytest.mark.parametrize(
    ("bias", "expected"), [(-1e4, math.log(1.1)), (0, math.log(2.1)), (1e4, 1e4)]
)
def test_the_scale_has_a_floor_and_does_not_overflow(bias, expected):
    scales = cagcn.Scales(classes=3).requires_grad_(False)
    scales.w2.zero_()
    scales.b2.fill_(bias)
    layers = Layers(Dense(torch.ones(1, 3)), Dense(torch.ones(1, 1)))
    assert float(scales(layers)) == pytest.approx(expected)


def test_the_margin_penalty_and_the_loss_by_hand():
    probs = torch.tensor([[1.0, 0, 0], [1, 0, 0], [0.6, 0.3, 0.1]])
    penalty = cagcn.margin_penalty(probs, torch.tensor([0, 1, 0]))
    assert penalty.tolist() == pytest.approx([0, 1, 0.7])
    loss = cagcn.loss(probs[2:].log(), torch.tensor([0]))
    assert float(loss) == pytest.approx(-math.log(0.6) + 0.5 * 0.7)
