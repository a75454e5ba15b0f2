"""The calibrator contract, for every calibrator, and temperature scaling's own values."""

import math
import random

import numpy as np
import pytest
import torch
from scipy.optimize import minimize_scalar
from sklearn.base import clone
from sklearn.metrics import log_loss
from torch_geometric.data import Data

import gcso
from gcso.methods import metrics
from tests.graphs import communities, overconfident_logits

SETTINGS = {
    "TemperatureScaling": {},
    "CaGCN": {"epochs": 60, "device": "cpu"},
    "GATS": {"epochs": 60, "device": "cpu"},
    "GETS": {"epochs": 30, "lr": 0.01, "device": "cpu"},
    "GNNSafe": {},
    "OpenWorldCalibrator": {},
}


@pytest.fixture(params=SETTINGS)
def make(request):
    return lambda **more: getattr(gcso, request.param)(**SETTINGS[request.param], **more)


def calibrated(calibrator, logits, data):
    return calibrator.fit(logits, data).predict_proba(logits, data)


@pytest.mark.parametrize("kind", [{}, {"directed": True, "weighted": True}, {"classes": 2}])
def test_it_gives_distributions_and_lowers_the_loss(make, kind):
    data, calibrator = communities(**kind), make()
    logits, classes = overconfident_logits(data), kind.get("classes", 3)
    probs = calibrated(calibrator, logits, data)
    opens = isinstance(calibrator, gcso.OpenWorldCalibrator | gcso.GNNSafe)
    assert probs.shape == (240, classes + opens)
    torch.testing.assert_close(probs.sum(1), torch.ones(240))
    known, test = metrics.known_columns(probs, classes), ~(data.train_mask | data.val_mask)
    assert metrics.nll(known[test], data.y[test]) < metrics.nll(
        logits[test].softmax(1), data.y[test]
    )
    if not calibrator.changes_predictions:
        assert torch.equal(known.argmax(1), logits.argmax(1))


def test_arrays_float_types_and_index_masks_give_the_same(make):
    data = communities()
    logits = overconfident_logits(data).half().float()
    expected, other = calibrated(make(), logits, data), data.clone()
    other.update({"train_mask": data.train_mask.nonzero()[:, 0].flip(0), "x": data.x.double()})
    other.update({"val_mask": np.flatnonzero(data.val_mask), "y": data.y[:, None].numpy()})
    for form in (logits.double().numpy(), logits.half(), logits.clone().requires_grad_()):
        torch.testing.assert_close(calibrated(make(), form, other).float(), expected)
    torch.set_default_dtype(torch.float64)
    try:
        torch.testing.assert_close(calibrated(make(), logits, data), expected)
    finally:
        torch.set_default_dtype(torch.float32)
    with torch.inference_mode():
        torch.testing.assert_close(calibrated(make(), logits.clone(), data.clone()), expected)


def test_each_declared_input_works_and_undeclared_probabilities_do_not(make):
    data = communities()
    logits = overconfident_logits(data).double()
    expected = calibrated(make(), logits - logits.mean(1, keepdim=True), data)
    for kind, outputs in (
        ("probs", logits.softmax(1)),
        ("log_probs", logits.log_softmax(1)),
        ("logits", logits.log_softmax(1)),
    ):
        torch.testing.assert_close(
            calibrated(make(input=kind), outputs, data), expected, atol=1e-3, rtol=0
        )
    assert (
        calibrated(make(input="probs"), logits.softmax(1).round(decimals=2), data).isfinite().all()
    )
    with pytest.raises(ValueError, match='input="probs"'):
        make().fit(logits.softmax(1), data)
    with pytest.raises(ValueError, match="sum to 1"):
        make(input="probs").fit(logits, data)


def test_only_masked_labels_are_read_and_nothing_of_the_callers_changes(make):
    data = communities(weighted=True)
    logits = overconfident_logits(data)
    before = logits.clone(), data.clone().to_dict(), torch.get_rng_state()
    states = random.getstate(), np.random.get_state()[1].tolist()  # noqa: NPY002
    expected = calibrated(make(), logits, data)
    torch.testing.assert_close(
        (logits, data.to_dict(), torch.get_rng_state()), before, atol=0, rtol=0
    )
    assert states == (random.getstate(), np.random.get_state()[1].tolist())  # noqa: NPY002
    data.y[~(data.train_mask | data.val_mask)] = 99
    torch.manual_seed(123)
    assert torch.equal(calibrated(make(), logits, data), expected)


@pytest.mark.parametrize("masks", [["val_mask"], ["val_mask", "train_mask"]])
def test_a_class_with_no_labels_keeps_its_column(make, masks):
    data = communities()
    for name in masks:
        data[name] &= data.y != 2
    assert calibrated(make(), overconfident_logits(data), data)[data.y == 2, 2].mean() > 0.15


def test_a_graph_with_no_edges_works(make):
    data = communities()
    data.edge_index = data.edge_index[:, :0]
    torch.testing.assert_close(
        calibrated(make(), overconfident_logits(data), data).sum(1), torch.ones(240)
    )


def test_a_grown_graph_is_served_with_no_labels(make):
    """The new nodes are a copy of the graph, apart from it, so the old nodes' answers stay."""
    data = communities()
    logits, calibrator = overconfident_logits(data), make()
    before = calibrated(calibrator, logits, data)
    edges = torch.cat([data.edge_index, data.edge_index + 240], 1)
    grown = Data(data.x.repeat(2, 1), edges, train_mask=data.train_mask.repeat(2))
    old, new = calibrator.predict_proba(logits.repeat(2, 1), grown).split(240)
    assert calibrator.applies_to_changed_graph
    torch.testing.assert_close(old, before, atol=1e-4, rtol=0)
    assert (new[:, :3].argmax(1) == before[:, :3].argmax(1)).float().mean() > 0.9


def test_fitting_and_predicting_at_once_gives_the_same(make):
    data = communities()
    logits = overconfident_logits(data).double()
    torch.testing.assert_close(
        make().fit_predict_proba(logits, data), calibrated(make(), logits, data), atol=1e-5, rtol=0
    )


def test_settings_follow_scikit_learn(make):
    data = communities()
    calibrator = make(input="log_probs").fit(overconfident_logits(data).log_softmax(1), data)
    fresh = clone(calibrator)
    assert fresh.get_params() == calibrator.get_params() and not hasattr(fresh, "num_classes_")
    assert fresh.set_params(input="probs").get_params()["input"] == "probs"
    with pytest.raises(ValueError, match="Choose from: input"):
        fresh.set_params(inptu="probs")


def test_it_survives_saving(make, tmp_path):
    data = communities()
    log_probs = overconfident_logits(data).log_softmax(1)
    calibrator = make(input="log_probs").fit(log_probs, data)
    calibrator.save(tmp_path / "saved")
    loaded = gcso.load(tmp_path / "saved")
    torch.testing.assert_close(
        loaded.predict_proba(log_probs, data), calibrator.predict_proba(log_probs, data)
    )


def test_mistakes_are_named(make):
    data = communities()
    logits = overconfident_logits(data)
    with pytest.raises(ValueError, match="not fitted"):
        make().predict_proba(logits, data)
    for outputs, message in [
        (logits[:10], "10 rows"),
        (logits[:, :2], "2 outputs"),
        (logits / 0, "infinity"),
    ]:
        with pytest.raises(ValueError, match=message):
            make().fit(outputs, data)
    with pytest.raises(ValueError, match="log_probs"):
        make(input="scores").fit(logits, data)
    data.val_mask[:] = False
    with pytest.raises(ValueError, match="val_mask"):
        make().fit(logits, data)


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
