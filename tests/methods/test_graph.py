import numpy as np
import pytest
import scipy.sparse
import torch
from torch_geometric import EdgeIndex
from torch_geometric.data import Data

from gcso.methods.graph import Graph, neighbour_mean, normalise
from tests.graphs import communities

CPU = torch.device("cpu")


def graph(edges, nodes, **fields):
    data = Data(edge_index=torch.tensor(edges).T, num_nodes=nodes, directed=True, **fields)
    return Graph(data, CPU)


def test_messages_flow_from_source_to_target():
    out = normalise(graph([[0, 1]], 2).adjacency) @ torch.tensor([[1.0], [0.0]])
    assert out[:, 0].tolist() == pytest.approx([1, 0.7071], abs=1e-4)


def test_repeated_edges_add_up_and_a_given_loop_keeps_its_weight():
    g = graph([[0, 1], [0, 1], [1, 1]], 2, edge_weight=torch.tensor([1, 2, 0.5]))
    assert g.adjacency.dense().tolist() == [[1, 0], [3, 0.5]]
    assert neighbour_mean(g.adjacency).dense().tolist() == [[1, 0], [1, 0]]


@pytest.mark.parametrize("loop", [0.0, 1.0])
def test_zero_weights_give_finite_gradients(loop):
    adjacency = graph([[0, 1], [1, 0]], 2).adjacency
    weight = torch.tensor([loop, 0, 0, loop], requires_grad=True)
    out = normalise(adjacency.with_values(weight)) @ torch.eye(2)
    out.sum().backward()
    assert torch.equal(out, loop * torch.eye(2))
    assert weight.grad.isfinite().all()


def test_learned_weights_on_a_large_ring_need_no_dense_gradient():
    nodes = torch.arange(300_000)  # a dense gradient would take 360 GB
    edges = torch.stack([nodes, nodes.roll(1)])
    ring = Graph(Data(edge_index=edges, num_nodes=len(nodes), directed=True), CPU)
    weight = ring.adjacency.values.requires_grad_()
    (ring.adjacency @ torch.ones(len(nodes), 4)).sum().backward()
    assert (weight.grad == 4).all()


@pytest.mark.filterwarnings("ignore:Sparse")
@pytest.mark.parametrize(
    "form", [torch.Tensor.to_sparse, torch.Tensor.to_sparse_csr, np.asarray, scipy.sparse.csr_array]
)
def test_features_and_edges_may_come_in_any_form(form):
    data = communities()
    x, edges = (data.x - 1).relu(), data.edge_index
    g = Graph(Data(x=form(x), edge_index=EdgeIndex(edges)), CPU)
    assert torch.equal(g.x.dense(), x)
    assert torch.equal(g.edge_index, Graph(data, CPU).edge_index)


@pytest.mark.parametrize(
    ("change", "part", "message"),
    [
        (lambda d: d.update({"edge_weight": -torch.ones(d.num_edges)}), "adjacency", "negative"),
        (lambda d: d.update({"edge_weight": torch.ones(3)}), "adjacency", "edge_weight has shape"),
        (lambda d: d.edge_index[0, :1].fill_(999), "adjacency", "node 999"),
        (lambda d: d.update({"edge_index": d.edge_index.T}), "adjacency", r"\(2, pairs\)"),
        (lambda d: d.x[3].fill_(torch.nan), "x", "NaN"),
        (lambda d: d.y[7:8].fill_(-1), "y", "Node 7"),
        (lambda d: d.val_mask[:2].fill_(True), "y", "share 2 nodes"),
        (lambda d: d.update({"val_mask": d.val_mask.long()}), "val", "0/1 mask"),
        (lambda d: d.update({"val_mask": d.val_mask[:, None]}), "val", "one column"),
    ],
)
def test_a_bad_graph_is_named(change, part, message):
    data = communities()
    change(data)
    with pytest.raises(ValueError, match=message):
        getattr(Graph(data, CPU), part)
