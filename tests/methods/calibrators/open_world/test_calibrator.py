"""The whole calibrator, on planted graphs."""

import pytest
import torch
from torch_geometric.data import Data

import gcso
from gcso.methods import metrics
from gcso.methods.calibrators.open_world import judge
from tests.graphs import communities, overconfident_logits, planted


@pytest.mark.parametrize(
    ("labelling", "homophily", "features"),
    [
        ("uniform", 0.8, True),
        ("per-class", 0.8, True),
        ("degree", 0.8, True),
        ("uniform", 0.05, True),
        ("uniform", 0.95, False),
    ],
)
def test_a_planted_unknown_class_is_found(labelling, homophily, features):
    data, logits = planted([1400, 500, 200, 900], 3, labelling, homophily)
    if not features:  # an isolated node then shows nothing, so it may pass for known
        data.x, linked = None, data.edge_index[0].bincount(minlength=3000) > 0
    calibrator = gcso.OpenWorldCalibrator().fit(logits, data)
    probs, y = calibrator.predict_proba(logits, data)[data.rest], data.y[data.rest]
    truth, (low, high) = float((y < 0).float().mean()), calibrator.ood_share_interval_
    seen = float((data.y < 0)[data.rest & linked].sum() / len(y)) if not features else truth
    assert low <= seen <= high < low + 0.3
    assert calibrator.ood_share_ == pytest.approx(float(probs[:, -1].mean()), abs=1e-5)
    assert metrics.auroc(probs[:, -1], y < 0) > 0.9
    closed = gcso.TemperatureScaling().fit(logits, data).predict_proba(logits, data)[data.rest]
    assert gcso.open_ece(probs[:, :3], y, y < 0) < 0.07 < 0.2 < gcso.open_ece(closed, y, y < 0)


@pytest.mark.parametrize("labelling", ["uniform", "per-class", "degree"])
def test_no_unknown_class_is_invented(labelling):
    worlds = [planted([2000, 600, 200], 3, labelling, seed=seed) for seed in range(3)]
    assert sum(gcso.OpenWorldCalibrator().fit(z, data).ood_share_ for data, z in worlds) / 3 < 0.02


def test_without_balancing_a_large_class_looks_unfamiliar():
    data, logits = planted([2000, 600, 200], 3, "per-class")
    shares = [
        gcso.OpenWorldCalibrator(without=part).fit(logits, data).unfamiliar_share_
        for part in (None, "balance")
    ]
    assert shares[0] < 0.03 and shares[1] > 0.1


def test_with_few_unlabelled_nodes_the_world_is_closed():
    data = communities()
    data.val_mask[60:230] = True
    logits = overconfident_logits(data)
    with pytest.warns(UserWarning, match="closed world"):
        calibrator = gcso.OpenWorldCalibrator().fit(logits, data)
    assert (calibrator.closed_world_, calibrator.ood_share_) == (True, 0)
    assert not calibrator.predict_proba(logits, data)[:, -1].any()


@pytest.mark.parametrize("few_unlabelled", [False, True])
@pytest.mark.filterwarnings("ignore:With 10 unlabelled")
def test_predictions_can_be_kept(few_unlabelled):
    data = communities()
    data.val_mask[60:230] |= few_unlabelled
    logits = overconfident_logits(data)
    kept, free = (
        gcso.OpenWorldCalibrator(keep_predictions=keep)
        .fit(logits, data)
        .predict_proba(logits, data)
        for keep in (True, False)
    )
    assert torch.equal(kept[:, :3].argmax(1), logits.argmax(1))
    assert (free[:, :3].argmax(1) != logits.argmax(1)).sum() > 10
    torch.testing.assert_close(kept[:, -1], free[:, -1])


@pytest.mark.parametrize("labelling", ["hubs", "crawl", "direction", "domains"])
def test_biased_labels_neither_invent_nor_hide_unknown_classes(labelling):
    def scores(id_classes):
        data = gcso.load_dataset("digits", 100, id_classes=id_classes, labelling=labelling)
        logits, test = gcso.train_gcn(data, device="cpu"), data.test_mask
        fitted = [
            c().fit(logits, data) for c in (gcso.OpenWorldCalibrator, gcso.TemperatureScaling)
        ]
        truth = data.y[test], data.ood_mask[test], 10, len(id_classes)
        return [gcso.open_ece(c.predict_proba(logits, data)[test], *truth) for c in fitted]

    ours, temperature = scores(range(10))
    assert ours < temperature + 0.04
    ours, temperature = scores(range(7))
    assert ours < 0.6 * temperature


def test_labels_declared_random_that_are_not_get_a_warning():
    data = gcso.load_dataset("digits", 100, labelling="crawl")
    with pytest.warns(UserWarning, match='Use labels="any"'):
        gcso.OpenWorldCalibrator(labels="random").fit(gcso.train_gcn(data, device="cpu"), data)
    with pytest.raises(ValueError, match="any, random"):
        gcso.OpenWorldCalibrator(labels="crawled").fit(torch.zeros(1797, 7), data)


def test_a_saved_calibrator_scores_new_nodes_like_a_refit(tmp_path, monkeypatch):
    data, logits = planted([1400, 500, 200, 900], 3)
    shuffled = torch.randperm(3000)
    order = shuffled[data.rest[shuffled].float().argsort(stable=True)]
    del data.train_mask, data.val_mask
    grown, logits = data.subgraph(order), logits[order]
    grown.train_mask, grown.val_mask = (
        torch.arange(3000) < 100,
        ~grown.rest & (torch.arange(3000) >= 100),
    )
    old = grown.subgraph(torch.arange(2700))
    fitted = gcso.OpenWorldCalibrator().fit(logits[:2700], old)
    fitted.save(tmp_path / "saved")
    refit = gcso.OpenWorldCalibrator().fit(logits, grown).predict_proba(logits, grown)

    monkeypatch.setattr(judge, "WEIGHTS", tmp_path / "gone")  # the file holds its own judges
    judge.shipped_weights.cache_clear()
    probs = gcso.load(tmp_path / "saved").predict_proba(logits, Data(grown.x, grown.edge_index))
    ours, theirs = (metrics.auroc(p[2700:, -1], grown.y[2700:] < 0) for p in (probs, refit))
    assert ours > max(0.95, theirs - 0.01)
    moved = (probs[:2700] - fitted.predict_proba(logits[:2700], old)).abs().amax(1) > 0.2
    assert moved.float().mean() < 0.02


def test_a_graph_that_did_not_grow_from_the_fitted_one_is_refused():
    data = communities()
    logits = overconfident_logits(data)
    calibrator = gcso.OpenWorldCalibrator().fit(logits, data)
    for other, message in [
        (data.subgraph(torch.arange(200)), "200 nodes, and that one had 240"),
        (data.subgraph(torch.arange(240).flip(0)), "edges are missing"),
        (Data(data.x[:, :5], data.edge_index), "12 features, but x has 5"),
    ]:
        with pytest.raises(ValueError, match=message):
            calibrator.predict_proba(logits[: other.num_nodes], other)
