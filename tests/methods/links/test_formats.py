"""Link problems in the forms that PyG gives them."""

import pytest
import torch
from torch_geometric import seed_everything
from torch_geometric import transforms as T
from torch_geometric.data import HeteroData

import gcso
from gcso.methods import metrics
from gcso.methods.links.pairs import LinkGraph
from tests.graphs import communities
from tests.methods.links.graphs import CPU, RATES, ratings

MIRROR = ("item", "rev_rates", "user")


def calibrated(train, val, test, epochs=10):
    model = gcso.EdgeDeltaUQ(epochs=epochs, hidden=(16, 8)).fit(train, val)
    calibrator = gcso.LinkCalibrator().fit(model.decision_function(val), val)
    return model.predict(test)[0], calibrator.predict_proba(model.decision_function(test), test)


def pyg_split(data, **options):
    seed_everything(0)
    return T.RandomLinkSplit(**options)(data)


def test_pygs_split_of_a_graph_with_self_loops_fits_as_if_they_were_not_listed():
    train, val, test = pyg_split(T.AddSelfLoops()(communities()), is_undirected=True)
    found = calibrated(train, val, test)
    for part in (train, val):
        proper = part.edge_label_index[0] != part.edge_label_index[1]
        assert not proper.all()
        part.edge_label_index = part.edge_label_index[:, proper]
        part.edge_label = part.edge_label[proper]
    torch.testing.assert_close(found, calibrated(train, val, test))


def test_labels_that_were_split_are_read_links_first():
    together = pyg_split(communities(), is_undirected=True)
    apart = pyg_split(communities(), is_undirected=True, split_labels=True)
    torch.testing.assert_close(calibrated(*apart), calibrated(*together))


def test_edges_listed_once_pass_messages_both_ways():
    parts = gcso.split_links(communities())
    expected = calibrated(*parts)
    for part in parts:
        part.edge_index = parts[0].edge_label_index
    torch.testing.assert_close(calibrated(*parts), expected)


@pytest.mark.parametrize("mirrored", [False, True])
def test_a_hetero_graph_gives_what_its_node_types_give(mirrored):
    data = ratings()
    data[RATES].edge_weight = 1.0 + data[RATES].edge_index[1]
    flat = gcso.split_links(data.to_homogeneous())
    parts = gcso.split_links(T.ToUndirected()(data) if mirrored else data)
    assert all(isinstance(part, HeteroData) and part.validate() for part in parts)
    test = parts[2]
    assert test.edge_types == [RATES, MIRROR][: 1 + mirrored]
    assert torch.equal(test[RATES].edge_weight, 1.0 + test[RATES].edge_index[1])
    offsets = torch.tensor([[0], [150]])
    assert torch.equal(test[RATES].edge_label_index + offsets, flat[2].edge_label_index)
    torch.testing.assert_close(calibrated(*parts), calibrated(*flat))


def test_one_node_type_that_links_to_itself_is_an_ordinary_graph():
    data = communities()
    hetero = HeteroData(
        {"paper": {"x": data.x}, ("paper", "cites", "paper"): {"edge_index": data.edge_index}}
    )
    found, expected = (calibrated(*gcso.split_links(graph)) for graph in (hetero, data))
    torch.testing.assert_close(found, expected)


@pytest.mark.parametrize("featureless", [[], ["user"], ["user", "item"]])
def test_tastes_are_learned_from_pygs_split_whichever_side_has_features(featureless):
    data = T.ToUndirected()(ratings())
    data["item"].x = torch.eye(5).repeat(20, 1)
    for name in featureless:
        data[name].num_nodes = len(data[name].pop("x"))
    parts = pyg_split(data, edge_types=RATES, rev_edge_types=MIRROR)
    for probs in calibrated(*parts, epochs=40):
        assert metrics.auroc(probs, parts[2][RATES].edge_label) > 0.8


def test_each_type_has_columns_of_its_own():
    data = HeteroData({RATES: {"edge_index": torch.tensor([[0], [0]])}})
    data["user"].x, data["item"].x = torch.tensor([[2.0], [3.0]]), torch.tensor([[4.0, 5.0]])
    assert LinkGraph(data, CPU).model_input.dense().tolist() == [[2, 0, 0], [3, 0, 0], [0, 4, 5]]
    data["user"].num_nodes = len(data["user"].pop("x"))
    expected = [[0, 0, 1, 0], [0, 0, 0, 1], [4, 5, 0, 0]]
    assert LinkGraph(data, CPU).model_input.dense().tolist() == expected


def test_hetero_mistakes_are_named():
    data = T.ToUndirected()(ratings())
    leaky = pyg_split(data, edge_types=RATES)[1]
    with pytest.raises(ValueError, match="pass rev_edge_types"):
        gcso.LinkCalibrator().fit(None, leaky)
    data["user", "follows", "user"].edge_index = torch.tensor([[0], [1]])
    with pytest.raises(ValueError, match="edge_type_subgraph"):
        gcso.split_links(data)
    data = ratings()
    data[RATES].edge_index[1, 0] = 120
    with pytest.raises(ValueError, match="item 120, but there are 100"):
        gcso.split_links(data)
