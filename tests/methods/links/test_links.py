import itertools
import math

import numpy as np
import pytest
import torch
from sklearn.calibration import _sigmoid_calibration
from torch.nn import functional as F
from torch_geometric.data import Data

import gcso
from benchmarks.pyg import PlainAnchored
from gcso.methods import metrics
from gcso.methods.graph import normalise
from gcso.methods.links import eduq
from gcso.methods.links.evidence import pair_evidence
from gcso.methods.links.network import Network
from gcso.methods.links.pairs import LinkGraph
from gcso.methods.links.splits import NonEdges
from gcso.methods.matrices import as_matrix
from tests.graphs import communities

CPU = torch.device("cpu")


def unordered(pairs):
    return [frozenset(pair) for pair in pairs.T.tolist()]


def ring(nodes):
    index = torch.arange(nodes)
    return Data(edge_index=torch.stack([index, index.roll(1)]), num_nodes=nodes)


@pytest.fixture(scope="module")
def parts():
    return gcso.split_links(gcso.load_dataset("digits"))


@pytest.mark.parametrize("seed", range(20))
def test_nothing_leaks_and_negatives_are_distinct_non_edges(seed):
    data = ring(10)  # stored in one direction only
    train, val, test = gcso.split_links(data, 0.2, 0.2, seed, negatives=8)
    assert torch.equal(train.edge_index, test.edge_index) and torch.equal(
        val.edge_index, test.edge_index
    )
    assert set(unordered(train.edge_index)) == set(unordered(train.edge_label_index))
    assert train.is_undirected()
    pairs = torch.cat([part.edge_label_index for part in (train, val, test)], 1)
    labels = torch.cat([part.edge_label for part in (train, val, test)])
    assert len(set(unordered(pairs))) == len(labels) == 10 + 32
    assert set(unordered(pairs[:, labels == 1])) == set(unordered(data.edge_index))
    assert (pairs[0] != pairs[1]).all()


def test_non_edges_are_numbered_exactly():
    edges = communities(nodes=30).edge_index
    free, every = NonEdges(edges, 30), set(map(frozenset, itertools.combinations(range(30), 2)))
    listed = unordered(free[torch.arange(free.count)])
    assert len(listed) == len(set(listed)) and set(listed) == every - set(unordered(edges))


def test_a_split_depends_on_its_seed_alone():
    data, state = communities(weighted=True), torch.get_rng_state()
    first, rare = gcso.split_links(data), gcso.split_links(data, test_negatives=100)
    assert torch.equal(state, torch.get_rng_state())
    torch.testing.assert_close(first[1].to_dict(), rare[1].to_dict())
    assert float(rare[2].edge_label.mean()) == pytest.approx(1 / 101)
    assert first[0].edge_weight.shape == (first[0].num_edges,)
    assert not torch.equal(gcso.split_links(data, seed=1)[0].edge_index, first[0].edge_index)


def test_impossible_splits_are_named():
    none = NonEdges(ring(3).edge_index, 3)[torch.empty(0, dtype=torch.long)]
    assert (none.shape, none.dtype) == ((2, 0), torch.int64)
    for nodes, shares, message in [
        (3, (0.34, 0), "too dense"),
        (10, (0.05, 0.1), "too small"),
        (10, (0.5, 0.5), "less than 1"),
    ]:
        with pytest.raises(ValueError, match=message):
            gcso.split_links(ring(nodes), *shares)


def anchored(depth=1):
    torch.manual_seed(0)
    train = gcso.split_links(communities())[0]
    graph, network = LinkGraph(train, CPU), Network([12, 128, 64], depth, "dot")
    p = {name: value.requires_grad_() for name, value in network.initial().items()}
    return (
        train,
        p,
        lambda shuffles: torch.stack(
            [*network.embed(p, normalise(graph.adjacency), graph.x, shuffles)]
        ),
    )


def test_v2_equals_pyg_in_which_anchors_pass_no_gradient():
    train, p, embed = anchored()
    theirs, shuffle, pairs = PlainAnchored(12), torch.randperm(240), train.edge_label_index
    theirs.first.lin.weight.data = p["w0"].detach().T.clone()
    theirs.second.lin.weight.data = torch.cat([p["w1"], p["anchor"]]).detach().T.clone()
    expected, ours = (
        theirs(train, pairs, [shuffle])[0],
        embed(shuffle[None])[0][pairs].prod(0).sum(1),
    )
    torch.testing.assert_close(ours, expected)
    (ours.mean() + expected.mean()).backward()
    torch.testing.assert_close(p["w0"].grad, theirs.first.lin.weight.grad.T)
    torch.testing.assert_close(
        torch.cat([p["w1"].grad, p["anchor"].grad]), theirs.second.lin.weight.grad.T
    )


def test_a_decoders_anchor_passes_no_gradient_and_batches_add_up():
    network = Network([12, 8], depth=1, decoder="mlp")
    p = {name: value.requires_grad_() for name, value in network.initial().items()}
    u, v, anchor = (torch.randn(5, 8, requires_grad=True) for _ in range(3))
    network.decode(p, u, v, anchor).sum().backward()
    assert anchor.grad is None and u.grad.any()

    h, pairs, target = (
        torch.randn(9, 8, requires_grad=True),
        torch.randint(9, (2, 50)),
        torch.rand(50).round(),
    )
    loss = F.binary_cross_entropy_with_logits(network.decode(p, *h[pairs], None), target)
    pull = gcso.EdgeDeltaUQ("vanilla", batch_size=7)._pull(network, p, h.detach(), pairs, target)
    torch.testing.assert_close(pull, torch.autograd.grad(loss, h)[0])


@pytest.mark.parametrize("depth", [0, 1])
def test_identical_anchors_give_no_spread(depth):
    _, _, embed = anchored(depth)
    shuffles = torch.stack([torch.randperm(240) for _ in range(3)])
    same, different = (embed(s)[:, :, 0].detach() for s in (shuffles[[0, 0, 0]], shuffles))
    rescaled, spread = eduq.summarise(same, rescale=True)
    assert spread.max() < 1e-7 < 1e-3 < eduq.summarise(different)[1].mean()
    torch.testing.assert_close(rescaled, (same[0] / 2).sigmoid())


def test_reconstruction_error_equals_the_plain_norm():
    h, back, x = torch.randn(20, 4), torch.randn(30, 4), (torch.randn(20, 30) - 1).relu()
    torch.testing.assert_close(
        eduq.reconstruction_error(h, back, as_matrix(x)), (h @ back.T - x).norm(dim=1)
    )


@pytest.mark.parametrize(
    ("variant", "options"),
    [
        ("vanilla", {}),
        ("v1", {}),
        ("v1-unanchored", {"seed": np.int64(1)}),
        ("v1", {"decoder": "concat"}),
        ("v2", {"decoder": "mlp"}),
        ("v2", {}),
        ("v3", {"depth": 0}),
    ],
)
def test_each_variant_learns_and_ignores_order_and_batching(variant, options, parts, tmp_path):
    train, val, test = parts
    model = gcso.EdgeDeltaUQ(variant, epochs=50, hidden=(32, 16), **options).fit(train, val)
    mean, spread = model.predict(test)
    assert metrics.auroc(mean, test.edge_label) > 0.75
    assert bool(spread.any()) == (variant in ("v1", "v2", "v3"))
    torch.testing.assert_close(model.decision_function(test).sigmoid(), mean)
    model.save(tmp_path / "model")
    loaded, flipped = gcso.load(tmp_path / "model"), test.clone()
    loaded.batch_size, flipped.edge_label_index = 100, test.edge_label_index.flip(0)[:, 7:]
    torch.testing.assert_close(loaded.predict(flipped), (mean[7:], spread[7:]))


def test_v1s_control_differs_from_it_by_the_anchor_alone(parts):
    train, val, test = parts
    v1 = gcso.EdgeDeltaUQ("v1", epochs=5, device="cpu").fit(train, val)
    control, graph = gcso.EdgeDeltaUQ("v1-unanchored", device="cpu"), LinkGraph(test, CPU)
    control.params_, network = v1.params_, v1._network(12)
    h = next(network.embed(v1.params_, normalise(graph.adjacency), graph.x, torch.zeros(1)))
    expected = network.decode(v1.params_, *h[graph.pairs], torch.zeros(1, 64))
    torch.testing.assert_close(control.decision_function(test), expected)


def test_the_link_calibrator_ignores_the_default_dtype(parts):
    _, val, test = parts
    expected = gcso.LinkCalibrator().fit(None, val).predict_proba(None, test)
    torch.set_default_dtype(torch.float64)
    try:
        found = gcso.LinkCalibrator().fit(None, val).predict_proba(None, test)
    finally:
        torch.set_default_dtype(torch.float32)
    torch.testing.assert_close(found.float(), expected)


def test_platt_scaling_equals_scikit_learn(parts):
    torch.manual_seed(0)
    val = parts[1]
    logits = 3 * val.edge_label + 2 * torch.randn(len(val.edge_label))
    slope, bias = _sigmoid_calibration(logits.double().numpy(), val.edge_label.numpy())
    expected = (-slope * logits - bias).sigmoid()
    for kind, outputs in (("logits", logits), ("probs", logits.double().sigmoid())):
        probs = gcso.PlattScaling(input=kind).fit(outputs, val).predict_proba(outputs, val)
        torch.testing.assert_close(probs.float(), expected, atol=1e-4, rtol=0)
    with pytest.raises(ValueError, match="probabilities"):
        gcso.PlattScaling().fit(logits.sigmoid(), val)


def test_a_saturated_probability_is_scored_alike_in_any_batch(parts):
    val = parts[1]
    fitted, two = gcso.PlattScaling(input="probs").fit(0.2 + 0.6 * val.edge_label, val), val.clone()
    two.edge_label_index = val.edge_label_index[:, :2]
    first, second = (fitted.predict_proba([1.0, other], two) for other in (0.5, 0.99999))
    assert first[0] == second[0] >= second[1]


def test_walk_evidence_equals_dense_powers():
    graph = LinkGraph(gcso.split_links(communities(), 0.3)[1], CPU)
    a_hat, evidence = normalise(graph.adjacency).dense(), pair_evidence(graph)
    for name, power in (("two-step walks", 2), ("three-step walks", 3)):
        torch.testing.assert_close(
            evidence[name], (1000 * a_hat.matrix_power(power)[*graph.pairs]).log1p()
        )


@pytest.mark.parametrize("features", [True, False])
def test_evidence_rescues_a_useless_model_at_any_prevalence(features, tmp_path):
    data = gcso.load_dataset("digits")
    data.x = data.x if features else None
    _, val, test = gcso.split_links(data, val=0.1, test_negatives=20)
    gcso.LinkCalibrator().fit(torch.zeros_like(val.edge_label), val).save(tmp_path / "saved")
    calibrator, logits, y = (
        gcso.load(tmp_path / "saved"),
        torch.zeros_like(test.edge_label),
        test.pop("edge_label"),
    )
    plain, converted = (
        calibrator.predict_proba(logits.double(), test, share) for share in (None, 1 / 21)
    )
    assert metrics.auroc(plain, y) > 0.95
    assert float(converted.mean()) == pytest.approx(1 / 21, rel=0.25)
    torch.testing.assert_close(converted.logit(), plain.logit() - math.log(20), atol=1e-4, rtol=0)
    test.edge_label_index = test.edge_label_index.flip(0)
    assert torch.equal(calibrator.predict_proba(logits.double(), test), plain)


def test_mistakes_are_named(parts):
    train, val, _ = parts
    logits, leaky = 2 * val.edge_label - 1, val.clone()
    leaky.edge_index = torch.cat([val.edge_index, val.edge_label_index[:, :3].flip(0)], 1)
    fitted = gcso.PlattScaling().fit(logits, val)
    for call, message in [
        (lambda: gcso.LinkCalibrator().fit(logits, leaky), "3 validation links"),
        (lambda: gcso.EdgeDeltaUQ().fit(train, train), "both links and non-links"),
        (lambda: gcso.EdgeDeltaUQ().fit(leaky, val), "3 validation links .* train part's edge"),
        (lambda: gcso.EdgeDeltaUQ().fit(val, val), "train part's links"),
        (lambda: gcso.EdgeDeltaUQ(hidden=16).fit(train, val), "a width per layer"),
        (lambda: gcso.EdgeDeltaUQ("v3", mask_rate=15).fit(train, val), "share below 1"),
        (lambda: fitted.predict_proba(torch.nn.Identity(), val), "not an? Identity"),
        (lambda: gcso.EdgeDeltaUQ("v4").fit(train, val), "vanilla, v1, v2, v3"),
        (lambda: fitted.predict_proba(logits[:5], val), "one output for each"),
        (lambda: fitted.predict_proba(logits, val, prevalence=100), "between 0 and 1"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
