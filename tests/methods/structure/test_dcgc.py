import pytest
import torch
from torch.nn import functional as F

from gcso.methods.graph import Graph
from gcso.methods.models import gcn
from gcso.methods.structure import dcgc
from tests.graphs import communities, overconfident_logits

CPU = torch.device("cpu")


@pytest.fixture
def graph():
    torch.manual_seed(0)
    return Graph(communities(), CPU)


@pytest.fixture
def z():
    return overconfident_logits(communities()) / 4


def test_decisive_weights_and_gradients_equal_an_mlp_with_batch_norm(graph, z):
    model, (u, v) = dcgc.Decisive(graph, z).eval(), graph.edge_index[:, ~graph.loops]
    for param in (model.scale, model.shift):
        torch.nn.init.uniform_(param, 0.5, 1.5)
    torch.nn.init.constant_(model.b2, 1)
    linear = torch.cat([z[u], z[v]], 1) @ model.w1
    hidden = F.batch_norm(linear, None, None, model.scale, model.shift, training=True).relu()
    expected = (hidden @ model.w2 + model.b2).relu()
    weight = model(dcgc.Edges.among(graph, torch.arange(len(graph.loops))))
    assert expected.std() > 0.1
    torch.testing.assert_close(weight[~graph.loops], expected)
    assert (weight[graph.loops] == 1).all()
    params = list(model.parameters())
    gradients = (torch.autograd.grad(w.sum() / len(u), params) for w in (weight, expected))
    torch.testing.assert_close(*gradients)


def test_dcgc_homophily_weights_and_frozen_backbone(graph, z):
    h = dcgc.homophily_weights(graph, 10 * z)
    assert torch.equal(h, h[graph.reverse])
    assert 1 / (2**0.5 + 0.5) <= h.min() < h.max() <= 2
    assert (dcgc.homophily_weights(graph, z[:1].expand(240, 3))[~graph.loops] == 2).all()
    out, backbone = dcgc.dcgc(communities(), epochs=20, device="cpu"), gcn.GCN(graph, epochs=20)
    backbone.fit(graph.adjacency.values)
    assert torch.equal(out.logits, backbone.logits(out.edge_weight))


def test_the_loss_on_a_field_equals_the_loss_with_every_edge_weighted(graph):
    backbone, nodes = gcn.GCN(graph, epochs=10), graph.train[:3]
    backbone.fit(graph.adjacency.values)
    model = dcgc.Decisive(graph, backbone.logits(graph.adjacency.values)).eval()
    torch.nn.init.constant_(model.b2, 3)
    weight = model(dcgc.Edges.among(graph, torch.arange(len(graph.loops))))
    expected = F.cross_entropy(backbone.logits(weight)[nodes], graph.y[nodes])
    found = dcgc._nll(backbone, model, nodes, training=False)()
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(*(torch.autograd.grad(loss, model.w1) for loss in (found, expected)))
