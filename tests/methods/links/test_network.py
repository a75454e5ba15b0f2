import pytest
import torch
from torch.nn import functional as F

import gcso
from benchmarks.pyg import PlainAnchored
from gcso.methods.links.network import Network
from gcso.methods.links.pairs import LinkGraph
from gcso.methods.links.reconstruction import ReconstructionLoss, without_rows
from gcso.methods.matrices import as_matrix
from tests.graphs import communities
from tests.methods.links.graphs import CPU


def network(variant, decoder="dot", depth=1, widths=(12, 128, 64)):
    torch.manual_seed(0)
    built = Network(widths, variant, decoder, depth)
    for parameter in built.parameters():  # no bias or anchor weight is left at 0
        torch.nn.init.normal_(parameter, std=0.1)
    return built


def test_v2_and_its_gradients_equal_pygs_in_which_anchors_pass_no_gradient():
    train = gcso.split_links(communities())[0]
    ours, theirs, graph = network("v2"), PlainAnchored(12), LinkGraph(train, CPU)
    first, second = ours.encoder.layers
    theirs.first.lin.weight.data = first.weight.detach().T.clone()
    theirs.second.lin.weight.data = torch.cat([second.weight, second.anchor_weight]).detach().T
    theirs.first.bias.data, theirs.second.bias.data = first.bias.detach(), second.bias.detach()
    shuffle, pairs = torch.randperm(240), torch.randint(240, (2, 5000))  # with repeats and loops
    (h,) = ours.embed(graph.x, graph.a_hat, shuffle[None])
    found, expected = ours.decoder(h, pairs), theirs(train, pairs, [shuffle])[0]
    torch.testing.assert_close(found, expected)
    (found.sin().mean() + expected.sin().mean()).backward()
    torch.testing.assert_close(first.weight.grad, theirs.first.lin.weight.grad.T)
    both = torch.cat([second.weight.grad, second.anchor_weight.grad])
    torch.testing.assert_close(both, theirs.second.lin.weight.grad.T)


def test_anchoring_the_features_equals_the_dense_equation():
    graph, ours = LinkGraph(communities(), CPU), network("v2", depth=0)
    (first, second), shuffle = ours.encoder.layers, torch.randperm(240)
    a, x = graph.a_hat.dense(), graph.x.dense()
    anchored = torch.cat([x - x[shuffle], x[shuffle]], 1)
    hidden = (a @ anchored @ torch.cat([first.weight, first.anchor_weight]) + first.bias).relu()
    (found,) = ours.embed(graph.x, graph.a_hat, shuffle[None])
    torch.testing.assert_close(found, a @ hidden @ second.weight + second.bias)


def test_v1_centres_and_scales_the_plain_embeddings():
    graph = LinkGraph(communities(), CPU)
    (plain,), (scaled,) = (network(v).embed(graph.x, graph.a_hat, None) for v in ("vanilla", "v1"))
    torch.testing.assert_close(scaled, 2 * F.normalize(plain - plain.mean(0)))


@pytest.mark.parametrize("name", ["linear", "mlp", "concat"])
def test_an_anchored_decoder_follows_the_slides_and_its_anchor_passes_no_gradient(name):
    decoder = network("v1", name, widths=(12, 8)).decoder
    h = torch.randn(3, 8, requires_grad=True)
    u, v, c = h[0] - h[2], h[1] - h[2], h[2]
    rows = (
        [torch.cat([u, v, c]), torch.cat([v, u, c])]
        if name == "concat"
        else [torch.cat([u * v, c])]
    )
    out = torch.stack(rows) @ torch.cat([decoder.weight, decoder.anchor_weight]) + decoder.bias
    if name != "linear":
        out = out.relu() @ decoder.output_weight + decoder.output_bias
    found = decoder(h, torch.tensor([[0], [1]]), torch.tensor([2]))
    torch.testing.assert_close(found, out.mean(0))
    found.backward()
    assert h.grad.any(1).tolist() == [True, True, False]


@pytest.mark.parametrize("zeros_below", [1.0, -9.0], ids=["sparse", "dense"])
def test_reconstruction_is_the_mean_norm_over_the_masked_nodes(zeros_below):
    torch.manual_seed(0)
    h, x, masked = (
        torch.randn(20, 4),
        (torch.randn(20, 30) - zeros_below).relu(),
        torch.rand(20) < 0.3,
    )
    loss = ReconstructionLoss(30, 4)
    expected = (h @ loss.weight.T - x)[masked].norm(dim=1).mean()
    torch.testing.assert_close(loss(h, as_matrix(x), masked), expected)
    assert loss(h, as_matrix(x), masked & False) == 0
    assert torch.equal(without_rows(as_matrix(x), masked).dense(), x * ~masked[:, None])
