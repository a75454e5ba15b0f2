"""The calibrator contract, for every calibrator."""

import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from sklearn.base import clone
from torch_geometric.data import Data

import gcso
from gcso.methods import metrics
from tests.graphs import communities, listed_once, overconfident_logits

SETTINGS = {
    "TemperatureScaling": {},
    "CaGCN": {"epochs": 40, "device": "cpu"},
    "GATS": {"epochs": 60, "device": "cpu"},
    "GETS": {"epochs": 12, "lr": 0.02, "device": "cpu"},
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
def test_a_class_with_no_labels_keeps_its_recall(make, masks):
    data = communities()
    for name in masks:
        data[name] &= data.y != 2
    logits, absent = overconfident_logits(data), data.y == 2
    known = metrics.known_columns(calibrated(make(), logits, data), 3)[absent]
    before = metrics.accuracy(logits.softmax(1)[absent], data.y[absent])
    assert before > 0.7
    assert metrics.accuracy(known, data.y[absent]) >= before - 0.05
    assert known[:, 2].mean() > 0.45


def test_edges_listed_once_give_the_result_for_both_directions(make, recwarn):
    data = communities()
    logits, calibrator = overconfident_logits(data), make()
    found = calibrated(calibrator, logits, listed_once(data))
    assert sum("each edge once" in str(w.message) for w in recwarn) == calibrator.uses_edges
    assert torch.equal(found, calibrated(make(), logits, data))


def test_a_later_graph_is_directed_if_the_fitted_one_was(make):
    undeclared = listed_once(communities())
    declared = undeclared.clone().update({"directed": True})
    logits = overconfident_logits(declared)
    fitted = make().fit(logits, declared)
    one_way = fitted.predict_proba(logits, declared)
    assert torch.equal(fitted.predict_proba(logits, undeclared), one_way)
    assert torch.equal(fitted.predict_proba(logits, communities()), one_way) != fitted.uses_edges


def test_autocast_another_default_device_and_threads_change_nothing(make):
    data = communities()
    logits = overconfident_logits(data)
    expected, state = calibrated(make(), logits, data), torch.get_rng_state()

    def under_other_settings(_):
        with torch.autocast("cpu"), torch.device("meta"):
            return calibrated(make(), logits, data)

    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(under_other_settings, range(4)))
    torch.testing.assert_close(found, [expected] * 4, atol=0, rtol=0)
    assert torch.equal(torch.get_rng_state(), state)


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


def test_a_renumbered_graph_gets_the_same_answers_or_an_error(make):
    data = communities(weighted=True)
    logits, calibrator = overconfident_logits(data), make()
    before = calibrated(calibrator, logits, data)
    order = torch.randperm(240, generator=torch.Generator().manual_seed(0))
    edges, weight = order.argsort()[data.edge_index], data.edge_weight
    changed = Data(data.x[order], edges, edge_weight=weight, train_mask=data.train_mask[order])
    if isinstance(calibrator, gcso.OpenWorldCalibrator):  # it serves only a grown graph
        with pytest.raises(ValueError, match="not the graph"):
            calibrator.predict_proba(logits[order], changed)
    else:
        torch.testing.assert_close(calibrator.predict_proba(logits[order], changed), before[order])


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
