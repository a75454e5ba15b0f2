"""Edges that are listed once, directed graphs, and weights in `edge_attr`."""

import warnings

import pytest
import torch
from torch_geometric import transforms
from torch_geometric.data import Data
from torch_geometric.utils import add_self_loops, to_dense_adj

import gcso
from gcso.methods.graph import Graph
from tests.graphs import communities, listed_once

CPU = torch.device("cpu")


def adjacency(data, **options):
    return Graph(data, CPU, **options).adjacency.dense()


def as_given(data):
    return to_dense_adj(data.edge_index, max_num_nodes=240)[0].T + torch.eye(240)


@pytest.mark.parametrize("extra", ["nothing", "self-loops", "a stray reverse"])
def test_edges_listed_once_are_read_in_both_directions(extra):
    once = listed_once(communities())
    if extra == "self-loops":
        once.edge_index = add_self_loops(once.edge_index, num_nodes=240)[0]
    if extra == "a stray reverse":
        once.edge_index = torch.cat([once.edge_index, once.edge_index[:, :1].flip(0)], 1)
    with pytest.warns(UserWarning, match="lists each edge once.*data.directed = True"):
        assert torch.equal(adjacency(once), as_given(communities()))


def test_the_gcn_learns_the_same_from_edges_listed_once():
    with pytest.warns(UserWarning, match="once"):
        found = gcso.train_gcn(listed_once(communities()), epochs=10, device="cpu")
    assert torch.equal(found, gcso.train_gcn(communities(), epochs=10, device="cpu"))


@pytest.mark.filterwarnings("error")
def test_a_declaration_is_followed_in_silence_and_outranks_an_assumption():
    once = listed_once(communities())
    assert torch.equal(adjacency(once, assume_directed=True), as_given(once))
    assert torch.equal(adjacency(once, assume_directed=False), as_given(communities()))
    once.directed = True
    assert torch.equal(adjacency(once, assume_directed=False), as_given(once))
    once.directed = False
    assert torch.equal(adjacency(once, assume_directed=True), as_given(communities()))
    once.directed = "no"
    with pytest.raises(ValueError, match=r"data\.directed 'no'"):
        adjacency(once)


def test_a_graph_with_some_reciprocal_edges_stays_directed():
    data = communities(directed=True)
    del data.directed
    data.edge_index = torch.cat([data.edge_index, data.edge_index[:, :20].flip(0)], 1).unique(dim=1)
    with pytest.warns(UserWarning, match="taken as directed"):
        assert torch.equal(adjacency(data), as_given(data))
    nearly_symmetric = communities()
    nearly_symmetric.edge_index = nearly_symmetric.edge_index[:, 100:]
    with warnings.catch_warnings(action="error"):
        assert torch.equal(adjacency(nearly_symmetric), as_given(nearly_symmetric))
        assert Graph(nearly_symmetric, CPU).directed and not Graph(communities(), CPU).directed


def test_an_added_reverse_takes_its_edges_weight_and_a_listed_one_keeps_its_own():
    edges = torch.tensor([[0, 1, 2, 2, 0], [1, 0, 1, 1, 0]])
    weight = torch.tensor([2.0, 3, 4, 1, 7])
    data = Data(edge_index=edges, edge_weight=weight, num_nodes=3, directed=False)
    assert adjacency(data).tolist() == [[7, 3, 0], [2, 1, 5], [0, 5, 1]]


@pytest.mark.filterwarnings("ignore:Only .* have their reverse")
def test_the_weights_that_gdc_leaves_in_edge_attr_are_used():
    diffused = transforms.GDC(sparsification_kwargs={"method": "topk", "k": 8, "dim": 0})(
        communities()
    )
    expected = to_dense_adj(diffused.edge_index, edge_attr=diffused.edge_attr)[0].T
    torch.testing.assert_close(adjacency(diffused), expected)


def test_edge_features_are_no_weights_and_edge_weight_comes_first():
    data = communities()
    data.edge_attr = torch.rand(data.num_edges, 3)
    assert torch.equal(adjacency(data), as_given(data))
    data.edge_attr, data.edge_weight = data.edge_attr[:, 0], torch.ones(data.num_edges, 1)
    assert torch.equal(adjacency(data), as_given(data))


@pytest.mark.parametrize("form", [torch.Tensor.long, torch.Tensor.neg, lambda w: w[:, None]])
def test_an_edge_attr_that_may_be_no_weight_is_refused_by_name(form):
    data = communities()
    data.edge_attr = form(torch.ones(data.num_edges))
    with pytest.raises(ValueError, match="edge_attr"):
        adjacency(data)
