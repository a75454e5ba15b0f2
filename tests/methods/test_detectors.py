"""The detectors, the share estimator and the backbones under them."""

import math

import pytest
import torch
from torch_geometric.data import Data

import gcso
from gcso.methods import detectors, metrics
from gcso.methods.detectors import ModelStates
from gcso.methods.graph import Graph
from gcso.methods.models import backbones
from tests.graphs import communities

CPU = torch.device("cpu")


def only(logits):
    return ModelStates(logits, None, None, None)


def test_grasp_by_hand():
    """On the path 0 - 1 - 2 - 3, node 0 trains, and every top probability starts at 1/2."""
    edges = torch.tensor([[0, 1, 1, 2, 2, 3], [1, 0, 2, 1, 3, 2]])
    graph, value = Graph(Data(edge_index=edges, num_nodes=4, train_mask=[0]), CPU), [0.5] * 4
    for _ in range(8):
        value = [value[1], (1 + value[2]) / 2, (value[1] + value[3]) / 2, value[2]]
    assert (-detectors.grasp(only(torch.zeros(4, 2)), graph)).tolist() == pytest.approx(value)


def test_knn_is_the_distance_to_the_tenth_train_node():
    data = communities()
    points = torch.nn.functional.normalize(data.x)
    expected = torch.cdist(points, points[data.train_mask]).kthvalue(10).values
    found = detectors.knn(only(5 * data.x), Graph(data, CPU)).float()
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=0)


def test_gebm_by_hand():
    """With no edges its three energies agree. Both classes are unit normals, at 0 and at 4."""
    hidden, y = torch.tensor([[-1.0], [1], [3], [5]]).repeat(20, 1), torch.tensor([0, 0, 1, 1] * 20)
    data = Data(edge_index=torch.zeros(2, 0).long(), y=y, train_mask=torch.arange(80))
    logits = 12 * torch.eye(2)[y]  # they span 12, as the densities do: from −12.5 to −0.5
    states = ModelStates(logits, hidden, torch.zeros(80, 2), torch.full((80, 1), 10.0))
    corrected = [12.5 - 10**2 / 2, 12.5 - 6**2 / 2]
    expected = -3 * math.log(sum(map(math.exp, corrected)))
    assert detectors.gebm(states, Graph(data, CPU)).tolist() == pytest.approx([expected] * 80, 1e-4)


@pytest.mark.parametrize("true", [0.0, 0.3])
def test_best_bin_estimation_finds_a_planted_share(true):
    torch.manual_seed(0)
    unlabelled = torch.randn(20_000) + 4 * (torch.rand(20_000) < true)
    assert detectors.best_bin_share(torch.randn(2000), unlabelled) == pytest.approx(true, abs=0.02)


def test_best_bin_estimation_distrusts_a_cut_with_few_nodes_below_it():
    """No unlabelled node lies below the lowest known one, which alone would give a share of 1."""
    known = torch.arange(100.0)
    unlabelled = torch.cat([known[1:], torch.tensor([1.0]), known + 1000])
    assert detectors.best_bin_share(known, unlabelled) == pytest.approx(0.5)


@pytest.mark.parametrize("kind", backbones.BACKBONES)
def test_a_backbone_learns_and_its_lone_states_ignore_the_edges(kind):
    data = communities()
    states = backbones.train_backbone(data, kind=kind, device="cpu")
    assert metrics.accuracy(states.logits[140:].softmax(1), data.y[140:]) > 0.75
    same = torch.isclose(states.logits, states.logits_alone, atol=1e-5).all(1)
    assert same.nonzero()[:, 0].tolist() == list(range(235, 240))  # the isolated nodes
    if kind == "gcn":
        assert torch.equal(states.logits, gcso.train_gcn(data, device="cpu"))


@pytest.mark.parametrize("kind", ["sage", "gat"])
def test_a_field_gives_the_whole_graphs_logits(kind):
    graph, nodes = Graph(communities(directed=True), CPU), torch.tensor([3, 50, 238])
    model, edges = backbones.TwoLayers(kind, 12, 3).eval(), graph.edge_index[:, ~graph.loops]
    whole = model.on_field(backbones.Field(graph.x, edges, edges, nodes))
    torch.testing.assert_close(model.on_field(backbones.Field.of(nodes, graph.x, edges)), whole)


def test_the_gcn_on_all_labels_learns_a_class_that_only_validates():
    data = communities()
    data.train_mask &= data.y != 1
    found = [f(data, device="cpu").argmax(1) for f in (gcso.train_gcn, backbones.gcn_on_all_labels)]
    recalls = [(predicted == 1)[140:][data.y[140:] == 1].float().mean() for predicted in found]
    assert recalls[0] == 0 and recalls[1] > 0.7
