"""OODGAT against its equations, written out densely."""

import math

import pytest
import torch
from torch.nn import functional as F

from gcso.methods.models import oodgat
from tests.graphs import communities, on_cpu, overconfident_logits


def attention(s, near):
    return (1 - (s[:, None] - s).abs()).masked_fill(~near, -math.inf).softmax(1)


def test_the_network_equals_its_dense_equations():
    torch.manual_seed(0)
    graph, network = on_cpu(communities(directed=True)), oodgat.Network(12, 3).eval()
    near = graph.adjacency.dense() > 0
    torch.nn.init.normal_(network.b1)
    torch.nn.init.normal_(network.b2)

    def layer(h, weights):
        parts = (h @ weights.w).chunk(4, dim=1)
        scores = torch.stack([u @ a for u, a in zip(parts, weights.a, strict=True)])
        heads = [attention(s.sigmoid(), near) @ u for s, u in zip(scores, parts, strict=True)]
        return heads, scores.mean(0)

    heads, first = layer(graph.x.dense(), network.first)
    heads, second = layer(F.elu(torch.cat(heads, 1) + network.b1), network.second)
    expected = sum(heads) / 4 + network.b2, torch.stack([first, second])
    torch.testing.assert_close(network(graph.x, graph.adjacency.pattern.repeat(4)), expected)


def test_attention_with_dropout_and_its_gradient_equal_dense_ones():
    torch.manual_seed(0)
    adjacency = on_cpu(communities(directed=True)).adjacency
    keep, pull = torch.rand_like(adjacency.values).round(), torch.randn(240, 5)
    inputs = s, u = torch.rand(240, requires_grad=True), torch.randn(240, 5, requires_grad=True)
    plain = (attention(s, adjacency.dense() > 0) * adjacency.with_values(keep).dense()) @ u
    ours = oodgat.attend(s, u, adjacency.pattern, keep)
    torch.testing.assert_close(ours, plain)
    torch.testing.assert_close(*(torch.autograd.grad(out, inputs, pull) for out in (ours, plain)))


def test_the_regularisers_by_hand():
    z, scores = overconfident_logits(communities()) / 4, torch.ones(2, 240)
    found = [float(loss) for loss in oodgat.regularisers(0 * z, scores, threshold=0.6)]
    assert found == pytest.approx([-1, math.log(3), -1], abs=1e-4)
    assert oodgat.regularisers(z, scores, 0.6).flatness > math.log(3)
    assert oodgat.regularisers(z, -scores, 0.6).flatness == 0


def test_consistency_is_perfect_when_the_scores_follow_the_entropy():
    z = overconfident_logits(communities()) / 4
    h = torch.distributions.Categorical(logits=z).entropy()
    scores = ((h - h.mean()) / h.std()).expand(2, -1)
    assert float(oodgat.regularisers(z, scores, 0.6).consistency) == pytest.approx(-1)
    assert oodgat.regularisers(z, -scores, 0.6).consistency > -0.8


@torch.no_grad()
def test_the_attentions_dropout_keeps_the_mean():
    torch.manual_seed(0)
    graph, layer = on_cpu(communities()), oodgat.Attention(inputs=12, width=2)
    inputs = graph.x, graph.adjacency.pattern.repeat(4)
    passes, plain = [layer(*inputs)[0] for _ in range(50)], layer.eval()(*inputs)[0]
    assert (passes[0] - plain).abs().mean() > 4 * (sum(passes) / 50 - plain).abs().mean() > 0
