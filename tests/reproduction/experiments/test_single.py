import pytest
import torch
from torch_geometric.data import Data

import gcso
from gcso.reproduction.experiments.registry import BUILT_IN, METHODS
from gcso.reproduction.experiments.stages import Stage
from tests.graphs import communities

pytestmark = pytest.mark.usefixtures("registry")


def own(**options):
    """Unsorted edges with no self-loops, and some nodes that nobody has labelled."""
    data = communities(**options)
    order = torch.randperm(data.num_edges, generator=torch.Generator().manual_seed(0))
    data.edge_index = data.edge_index[:, order]
    if "edge_weight" in data:
        data.edge_weight = data.edge_weight[order]
    data.y[-20:] = -1
    return data


@pytest.mark.parametrize("method", BUILT_IN)
def test_every_method_runs_on_a_users_graph(method, monkeypatch):
    resolve, budget = Stage.resolve, {"epochs": 2, "teacher_epochs": 2, "episodes": 1}
    monkeypatch.setattr(Stage, "resolve", lambda s, graph, new, _: resolve(s, graph, new, budget))
    data = own(directed=True, weighted=True)
    data.directed = METHODS[method].task == "node"
    before = data.clone()
    scores, predictions = gcso.run(method, data, return_predictions=True)
    assert all(torch.equal(data[name], before[name]) for name in ("x", "y", "edge_weight"))
    if METHODS[method].task == "link":
        p, y = predictions.probs, predictions.edge_label
        assert scores["brier"] == pytest.approx(float((p - y).square().mean()), abs=1e-6)
    else:
        right = predictions.probs[140:220, :3].argmax(1) == data.y[140:220]
        assert scores["accuracy"] == pytest.approx(float(right.double().mean()))


def test_predictions_are_those_of_the_plain_calls():
    data = own(weighted=True)
    logits = gcso.train_gcn(data, seed=3)
    expected = gcso.TemperatureScaling().fit(logits, data).predict_proba(logits, data)
    with torch.autocast("cpu"), torch.device("meta"):  # the caller's settings change nothing
        _, predictions = gcso.run("gcn+ts", data, seed=3, return_predictions=True)
    torch.testing.assert_close(predictions.probs, expected)


def test_a_benchmark_scores_the_same_by_name_and_as_data():
    assert gcso.run("uniform", gcso.load_dataset("digits", 1), 1) == gcso.run(
        "uniform", "digits", 1
    )


def test_with_no_test_label_there_are_predictions_and_no_scores():
    data = own()
    data.y[140:] = -1
    scores, predictions = gcso.run("gcn", data, return_predictions=True)
    assert scores == {} and predictions.probs.shape == (240, 3)
    with pytest.raises(ValueError, match="return_predictions=True"):
        gcso.run("gcn", data)


def test_links_need_no_labels_and_nodes_do():
    bare = Data(x=communities().x, edge_index=communities().edge_index)
    assert gcso.run("evidence-only", bare)["auroc"] > 0.55
    with pytest.raises(ValueError, match="a label for every node"):
        gcso.run("gcn", bare)
