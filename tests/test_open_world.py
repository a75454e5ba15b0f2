import pytest
import torch
from sklearn.linear_model import Ridge
from torch_geometric.data import Data
from torch_geometric.utils import to_undirected

import gcso
from gcso import metrics
from gcso.calibrators.open_world import classes, familiarity
from gcso.graph import Graph
from tests.graphs import communities, overconfident_logits


def planted(sizes, known, labelling="uniform", homophily=0.8, seed=0):
    """Gaussian classes with skewed degrees, and a noisy model of the first `known`."""
    torch.manual_seed(seed)
    y = torch.arange(len(sizes)).repeat_interleave(torch.tensor(sizes))
    nodes, centres = len(y), 0.8 * torch.randn(len(sizes), 24)
    u, v = torch.multinomial(torch.rand(nodes) ** 3, 40 * nodes, replacement=True).view(2, -1)
    keep = torch.rand(len(u)) < torch.where(y[u] == y[v], homophily, (1 - homophily) / 3) / 2
    edges, x = to_undirected(torch.stack([u, v])[:, keep]), centres[y] + torch.randn(nodes, 24)
    chance = {
        "uniform": torch.ones(nodes),
        "per-class": 1 / torch.tensor(sizes)[y],
        "degree": edges[0].bincount(minlength=nodes).log1p(),
    }[labelling]
    labelled = torch.multinomial(chance * (y < known), 250)
    data = Data(
        x, edges, y=y.where(y < known, -1), train_mask=labelled[:100], val_mask=labelled[100:]
    )
    data.rest = torch.ones(nodes, dtype=torch.bool).index_fill(0, labelled, False)
    return data, -torch.cdist(x + torch.randn(nodes, 24), centres[:known]).square() / 2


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


def test_without_balancing_a_large_class_looks_unknown():
    data, logits = planted([2000, 600, 200], 3, "per-class")
    shares = [
        gcso.OpenWorldCalibrator(without=part).fit(logits, data).ood_share_
        for part in (None, "balance")
    ]
    assert shares[0] < 0.02 and shares[1] > 0.1


def test_with_few_unlabelled_nodes_the_world_is_closed():
    data = communities()
    data.val_mask[60:230] = True
    logits = overconfident_logits(data)
    with pytest.warns(UserWarning, match="closed world"):
        calibrator = gcso.OpenWorldCalibrator().fit(logits, data)
    assert (calibrator.closed_world_, calibrator.ood_share_) == (True, 0)
    assert not calibrator.predict_proba(logits, data)[:, -1].any()


def test_a_labelled_node_is_scored_as_if_it_had_no_label():
    data, cpu = communities(), torch.device("cpu")
    graph = Graph(data, cpu)
    embedding, without = familiarity.embed(graph), data.clone()
    without.train_mask[0] = False
    torch.manual_seed(0)
    scorer, ones = familiarity.Scorer(embedding, graph), torch.ones(240)
    y, phi = graph.y[graph.labelled], scorer.phi
    means = torch.stack([phi[1:][y[1:] == k].mean(0) for k in range(3)])
    expected = (y.bincount() / len(y)) @ means @ phi[0]
    torch.testing.assert_close(scorer(ones, balance=False)[0], expected)

    inputs, others = embedding[graph.labelled], graph.labelled[1:]
    penalty = 3 * float((inputs - inputs.mean(0)).square().sum(1).mean())
    onehot = torch.eye(3)[data.y[others]]
    refit = (
        Ridge(penalty).fit(embedding[others], onehot).predict(embedding[:1])[0]
        - onehot.mean(0).numpy()
    )
    ours = classes.evidence(embedding, graph, 3)[0]
    assert (ours / ours.norm()).tolist() == pytest.approx(refit / (refit**2).sum() ** 0.5, abs=1e-4)
