"""Temperature scaling, worked by hand and against a general optimiser."""

import math

import pytest
import torch
from scipy.optimize import minimize_scalar
from sklearn.metrics import log_loss
from torch_geometric.data import Data

import gcso


def fitted_temperature(logits, y):
    data = Data(y=torch.as_tensor(y), val_mask=torch.ones(len(y), dtype=torch.bool))
    scaler = gcso.TemperatureScaling().fit(logits, data)
    return scaler.temperature_, scaler.predict_proba(logits, data)


def test_temperature_by_hand():
    temperature, probs = fitted_temperature([4.0, 4, 4, 4], [1, 1, 1, 0])
    assert temperature == pytest.approx(4 / math.log(3))
    assert probs[:, 1].tolist() == pytest.approx([0.75] * 4)


def test_a_flawless_validation_set_gives_no_certainty():
    assert fitted_temperature([4.0] * 8, [1] * 8)[1][0, 1] == pytest.approx(0.9)


@pytest.mark.parametrize("scale", [1e-4, 1, 1e6])
def test_a_planted_temperature_is_recovered_at_any_scale(scale):
    torch.manual_seed(0)
    logits = 3 * torch.randn(20_000, 5).double()
    y = torch.multinomial((logits / 2).softmax(1), 1)[:, 0]
    oracle = minimize_scalar(lambda t: log_loss(y, (logits / t).softmax(1)), bounds=(0.5, 5)).x
    assert fitted_temperature(scale * logits, y)[0] / scale == pytest.approx(oracle, rel=1e-4)
    assert oracle == pytest.approx(2, abs=0.1)
