"""Ordinary data on which a calibrator that takes the labels for a random sample goes wrong."""

import numpy as np
import pytest
import torch
from torch_geometric.data import Data
from torch_geometric.utils import to_undirected

import gcso
from gcso.methods import metrics
from tests.graphs import planted


def fitted(data, logits=None):
    """The calibrator and its probabilities, and how far its open ECE is above temperature's."""
    logits = gcso.train_gcn(data, device="cpu") if logits is None else logits
    calibrator, test = gcso.OpenWorldCalibrator().fit(logits, data), data.test_mask
    probs = calibrator.predict_proba(logits, data)
    closed = gcso.TemperatureScaling().fit(logits, data).predict_proba(logits, data)
    truth = data.y[test], data.y[test] < 0, 10, logits.shape[1]
    return (
        calibrator,
        probs,
        gcso.open_ece(probs[test], *truth) - gcso.open_ece(closed[test], *truth),
    )


@pytest.mark.parametrize(
    ("name", "classes", "labelling"),
    [("pubmed-years", 3, None), ("cora", 7, "crawl"), ("cora", 7, "hubs"), ("cora", 7, "domains")],
)
def test_an_unlabelled_part_of_the_known_classes_is_not_unknown(name, classes, labelling, needs):
    needs(name)
    data = gcso.load_dataset(name, id_classes=range(classes), labelling=labelling, sparse=True)
    calibrator, _, harm = fitted(data)
    assert calibrator.ood_share_ < 0.1 and calibrator.ood_share_interval_[0] == 0
    assert calibrator.labels_look_biased_
    assert harm < 0.05


def test_with_every_hub_labelled_the_rare_class_keeps_its_rate(needs):
    needs("tolokers")
    data, rng = gcso.load_dataset("tolokers"), torch.Generator().manual_seed(0)
    hubs = data.edge_index[0].bincount().argsort(descending=True, stable=True)[: 11_758 // 5]
    data.train_mask, data.val_mask = hubs[torch.randperm(len(hubs), generator=rng)].split(
        [940, 1411]
    )
    data.test_mask = torch.ones(11_758, dtype=torch.bool).index_fill(0, hubs, False)
    calibrator, probs, harm = fitted(data)
    banned = metrics.known_columns(probs[data.test_mask], 2)[:, 1].mean()
    assert calibrator.ood_share_ < 0.05 and harm < 0.05
    assert float(banned) == pytest.approx(float(data.y[data.test_mask].float().mean()), abs=0.09)


@pytest.mark.parametrize("seed", range(4))
def test_twenty_labels_each_for_two_classes_at_1_to_700(seed):
    torch.manual_seed(seed)
    nodes, rare = 20_000, 29
    index = torch.arange(nodes)
    y, source = (index < rare).long(), index.repeat(3)
    target = torch.where(
        y[source] == 1, torch.randint(rare, (3 * nodes,)), torch.randint(nodes, (3 * nodes,))
    )
    place = torch.minimum(index, nodes - 1 - index)  # the first and the last nodes get the labels
    data = Data(
        torch.randn(nodes, 16) + y[:, None], to_undirected(torch.stack([source, target])), y=y
    )
    data.update({"train_mask": place < 10, "val_mask": place // 10 == 1, "test_mask": place >= 20})
    calibrator, _, harm = fitted(data)
    assert calibrator.ood_share_ < 0.03 and harm < 0.015


USELESS = {
    "none": lambda nodes: None,
    "noise": lambda nodes: torch.randn(nodes, 3),
    "an id": lambda nodes: torch.arange(nodes).float()[:, None],
}


@pytest.mark.parametrize("kind", USELESS)
def test_useless_features_do_not_hide_unknown_nodes(kind, needs):
    needs("cora")
    data = gcso.load_dataset("cora")
    logits, true = gcso.train_gcn(data, device="cpu"), 0.22
    torch.manual_seed(0)
    data.x = USELESS[kind](2708)
    calibrator, probs, _ = fitted(data, logits)
    low, high = calibrator.ood_share_interval_
    assert low < true < high and calibrator.ood_share_ == pytest.approx(true, abs=0.1)
    assert metrics.auroc(probs[:, -1], data.ood_mask) > 0.85


@pytest.mark.parametrize("kind", USELESS)
def test_with_nothing_to_go_on_there_is_no_all_clear(kind):
    data, logits = planted([850, 850, 850, 450], 3)
    data.x, data.test_mask = USELESS[kind](3000), data.rest
    data.edge_index = to_undirected(torch.randint(3000, (2, 6000)))
    logits[data.y < 0] = logits[torch.randint(2550, (450,))]  # the model cannot tell either
    assert fitted(data, logits)[0].ood_share_interval_[1] > 0.15


def test_a_class_that_only_the_model_knows_is_not_unknown():
    shares = []
    for seed in range(3):
        data, logits = planted([900, 900, 900], 3, seed=seed)
        for mask in ("train_mask", "val_mask"):
            data[mask] = data[mask][data.y[data[mask]] != 2]
        data.test_mask = data.rest
        shares.append(fitted(data, logits)[1][data.y == 2].mean(0).numpy())
    *_, own_class, unknown = np.mean(shares, 0)
    assert unknown < 0.05 and own_class > 0.85


@pytest.mark.parametrize("masks", [["val_mask"], ["train_mask", "val_mask"]])
def test_a_class_with_no_validation_node_is_found_as_often_as_the_model_finds_it(masks, needs):
    needs("photo")
    data = gcso.load_dataset("photo", id_classes=range(8), seed=100)
    logits, members = gcso.train_gcn(data, epochs=100, device="cpu"), data.y == 1
    for mask in masks:
        data[mask] = data[mask] & ~members
    calibrator, probs, _ = fitted(data, logits)
    before, after = ((p[members].argmax(1) == 1).float().mean() for p in (logits, probs[:, :-1]))
    assert after > before - 0.03
    assert data.val_mask[calibrator.cross_fitted_proba()[0]].all()  # so none is a stand-in
