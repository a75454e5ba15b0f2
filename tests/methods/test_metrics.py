import math

import numpy as np
import pytest
import torch
from sklearn.calibration import calibration_curve
from sklearn.metrics import brier_score_loss, log_loss

import gcso
from gcso.methods import metrics


def test_a_probability_of_one_falls_in_the_last_bin():
    assert gcso.binary_ece([0.92, 1.0], [1, 0]) == pytest.approx(0.46)


def test_the_two_kinds_of_binary_ece_differ():
    assert gcso.binary_ece([0.25, 0.75], [1, 1]) == pytest.approx(0.5)
    assert gcso.ece([[0.75, 0.25], [0.25, 0.75]], [1, 1]) == pytest.approx(0.25)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_bins_are_open_below_and_closed_above(dtype):
    edges = torch.tensor([0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1], dtype=dtype)
    assert metrics.reliability(edges, torch.zeros(11)).count.tolist() == [2] + [1] * 9


def test_predictions_on_ood_nodes_are_wrong():
    probs, y, ood = [[0.9, 0.05], [0.1, 0.85], [0.3, 0.1]], [0, -1, -1], [False, True, True]
    assert gcso.open_ece(probs, y, ood) == pytest.approx((abs(1 - 0.9 - 0.85) + 0.3) / 3)
    assert gcso.open_ece(probs, [0, 1, 0], ood) == gcso.open_ece(probs, y, ood)


@pytest.mark.parametrize("copies", [1, 20])
def test_an_unknown_column_must_be_declared(copies):
    probs = torch.tensor([[0.7, 0.1, 0.2]] * 3 + [[0.1, 0.05, 0.85]] * 2).repeat(copies, 1)
    y = torch.tensor([0, 0, 0, -1, -1]).repeat(copies)
    with pytest.raises(ValueError, match="num_classes=2"):
        gcso.open_ece(probs, y, y < 0)
    expected = pytest.approx(0.6 * 0.3 + 0.4 * 0.1)
    assert gcso.open_ece(probs, y, y < 0, num_classes=2) == expected
    assert gcso.open_ece(probs[:, :-1], y, y < 0) == expected
    assert gcso.open_ece(probs, y, y < 0, num_classes=3) == pytest.approx(0.6 * 0.3 + 0.4 * 0.85)
    with pytest.raises(ValueError, match="num_classes is 4"):
        gcso.open_ece(probs, y, y < 0, num_classes=4)


def test_an_unknown_column_is_caught_with_no_known_row():
    with pytest.raises(ValueError, match="num_classes=2"):
        gcso.open_ece([[0.1, 0.1, 0.8]], [-1], [True])


def test_a_last_column_that_cannot_mislead_needs_no_declaring():
    assert gcso.open_ece([[0.7, 0.1, 0.2]], [0], [False]) == pytest.approx(0.3)  # it never wins
    assert gcso.open_ece([[0.1, 0.2, 0.7]], [2], [False]) == pytest.approx(0.3)  # it has a label
    assert gcso.open_ece([[0.1, 0.2, 0.4]], [0], [False]) == pytest.approx(0.4)  # one was cut off


@pytest.mark.parametrize("shape", [(-1,), (-1, 1)])
def test_single_columns_are_read(shape):
    p, y, ood = (np.reshape(v, shape) for v in ([0.25, 0.75, 0.95], [1, 1, 1], [0, 0, 1]))
    assert gcso.binary_ece(p, y) == pytest.approx((0.75 + 0.25 + 0.05) / 3)
    assert gcso.ece(p, y) == pytest.approx((0.5 + 0.05) / 3)
    assert gcso.ece([[0.75, 0.25], [0.25, 0.75], [0.05, 0.95]], y) == pytest.approx(0.55 / 3)
    assert gcso.open_ece(p, y, ood) == pytest.approx((0.5 + 0.95) / 3)
    assert gcso.noise_floor(p) == gcso.noise_floor([0.25, 0.75, 0.95])
    assert metrics.binary_brier(p, y) == pytest.approx((0.75**2 + 0.25**2 + 0.05**2) / 3)
    assert metrics.auroc(p, ood) == metrics.aupr(p, ood) == 1
    with pytest.raises(ValueError, match="one column"):
        gcso.open_ece(p, 0 * y, ood)
    assert gcso.open_ece(p, 0 * y, ood, num_classes=1) == pytest.approx((0.75 + 0.25 + 0.95) / 3)


def test_probabilities_that_were_rounded_over_many_classes_are_scored():
    assert gcso.ece([[0.9] + [0.0] * 39], [0]) == pytest.approx(0.1)


@pytest.mark.parametrize("seed", range(3))
def test_scores_agree_with_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    probs, y = rng.dirichlet([0.5] * 4, 300), rng.integers(4, size=300)
    observed, forecast = calibration_curve(probs.argmax(1) == y, probs.max(1), n_bins=10)
    count = np.histogram(probs.max(1), 10, (0, 1))[0]
    scores = metrics.summary(probs, y)
    assert scores["ece"] == pytest.approx(count[count > 0] @ abs(observed - forecast) / 300)
    assert scores["ece_over"] == pytest.approx(
        count[count > 0] @ (forecast - observed).clip(0) / 300
    )
    assert scores["nll"] == pytest.approx(log_loss(y, probs))
    assert scores["brier"] == pytest.approx(brier_score_loss(y, probs))


def test_the_noise_floor_of_a_constant_is_the_binomial_mean_deviation():
    expected = math.sqrt(2 / math.pi * 0.75 * 0.25 / 1000)
    assert gcso.noise_floor(np.full(1000, 0.75), draws=2000) == pytest.approx(expected, rel=0.05)
    assert gcso.noise_floor(np.ones(10)) == 0


def test_detection_scores():
    score, positive = [0.1, 0.4, 0.35, 0.8], [0, 0, 1, 1]
    assert metrics.auroc(score, positive) == 0.75
    assert metrics.aupr(score, positive) == pytest.approx((1 + 2 / 3) / 2)
    assert metrics.auroc(score, [0] * 4) is None


@pytest.mark.parametrize(
    ("probs", "y", "message"),
    [
        ([[0.5, 0.5]], [-1], "no label"),
        ([[0.5, 0.5]], [2], "2 columns"),
        ([[2.0, -1.0]], [0], "softmax"),
        ([[0.2, 0.2]], [0], "sum to 1"),
        ([[math.nan, 0.5]], [0], r"\[0, 1\]"),
        ([[0.5, 0.5]], [0, 1], "shape"),
        (np.empty((0, 2)), [], "shape"),
    ],
)
def test_bad_input_is_named(probs, y, message):
    with pytest.raises(ValueError, match=message):
        gcso.ece(probs, y)
