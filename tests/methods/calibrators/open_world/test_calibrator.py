"""The whole calibrator, on planted graphs."""

import math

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
    assert low <= seen <= high < low + 0.45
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


def test_the_class_shares_follow_the_unlabelled_nodes():
    """The labels and the model are even, but four in five of the other nodes are of class 0."""
    y = torch.cat([torch.arange(600) % 2, (torch.arange(4000) % 5 == 0).long()])
    position = torch.randn(4600, generator=torch.Generator().manual_seed(0)) + 3 * (y - 0.5)
    no_edges, logits = torch.empty(2, 0, dtype=torch.long), 3 * position
    data = Data(position[:, None], no_edges, y=y, train_mask=torch.arange(200))
    data.val_mask = torch.arange(200, 600)
    probs = gcso.OpenWorldCalibrator(labels="random").fit_predict_proba(logits, data)
    undecided = position.abs() < 0.15  # there, only the classes' shares speak
    assert 0.1 < metrics.known_columns(probs, 2)[undecided, 1].mean() < 0.35


@pytest.mark.parametrize("keep", [False, True])
def test_a_cross_fitted_answer_has_not_seen_its_own_label(keep):
    data = communities(600, classes=10)
    data.y = data.y[torch.randperm(600, generator=torch.Generator().manual_seed(0))]
    calibrator = gcso.OpenWorldCalibrator(keep_predictions=keep).fit(torch.randn(600, 10), data)
    nodes, probs = calibrator.cross_fitted_proba()
    assert sorted(nodes.tolist()) == data.val_mask.nonzero()[:, 0].tolist()
    assert metrics.nll(probs, data.y[nodes]) > math.log(10) - 0.02  # nothing can predict these

    validation = calibrator._validation
    calibrator._validation = validation._replace(
        y=validation.y.where(validation.nodes != nodes[0], 9 - data.y[nodes[0]])
    )
    changed = calibrator.cross_fitted_proba()[1]
    assert torch.equal(changed[0], probs[0]) and (keep or not torch.equal(changed[1], probs[1]))
