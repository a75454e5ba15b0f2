import math

import numpy as np
import pytest
import torch
from torch.nn import functional as F

import gcso
from gcso.methods import metrics
from gcso.methods.links import eduq
from gcso.methods.links.negatives import NonEdges
from gcso.methods.links.pairs import LinkGraph
from gcso.methods.links.reconstruction import ReconstructionLoss
from gcso.methods.matrices import Dense
from tests.graphs import communities
from tests.methods.links.graphs import CPU, ratings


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


def test_v3s_loss_is_cross_entropy_on_masked_features_plus_a_tenth_of_the_reconstruction():
    graph, model = LinkGraph(gcso.split_links(communities())[0], CPU), gcso.EdgeDeltaUQ("v3")
    network, side_task = model._network(12), ReconstructionLoss(12, 64)
    network.reset_parameters()
    non_edges, x = NonEdges(graph.edge_index, graph.node_type), graph.x.dense()
    torch.manual_seed(0)
    found = model._loss(network, side_task, graph, non_edges)

    torch.manual_seed(0)  # the same draws, in the same order
    shuffle, masked = torch.rand(1, 240).argsort(), torch.rand(240) < 0.15
    u, v = non_edges.sample(graph.links.shape[1])
    (h,) = network.embed(Dense(x * ~masked[:, None]), graph.a_hat, shuffle)
    on_links, on_others = h[graph.links].prod(0).sum(1), (h[u] * h[v]).sum(1)
    cross_entropy = -(F.logsigmoid(on_links).mean() + F.logsigmoid(-on_others).mean()) / 2
    reconstruction = (h @ side_task.weight.T - x)[masked].norm(dim=1).mean()
    torch.testing.assert_close(found, cross_entropy + 0.1 * reconstruction)


def test_v1_predicts_as_it_trains_with_an_anchor_for_each_pair(parts):
    train, val, test = parts
    model = gcso.EdgeDeltaUQ("v1", epochs=1, hidden=(8,), device="cpu").fit(train, val)
    model.params_["decoder.weight"].zero_()  # so that a logit depends on its anchor alone
    model.params_["decoder.anchor_weight"].fill_(1)
    by_anchor = model.anchor_logits(test)
    assert all(len(row.unique()) > 500 for row in by_anchor)
    assert by_anchor.mean(1).std() < 0.1 * by_anchor.std(1).mean()
    model.from_format_1_ = True
    assert model.anchor_logits(test).std(1).max() < 1e-6


def test_v1s_control_differs_from_it_by_the_anchor_alone(parts):
    train, val, test = parts
    v1 = gcso.EdgeDeltaUQ("v1", epochs=5, device="cpu").fit(train, val)
    control = gcso.EdgeDeltaUQ("v1-unanchored", epochs=1, device="cpu").fit(train, val)
    control.params_ = {name: v1.params_[name] for name in control.params_}
    graph = LinkGraph(test, CPU)
    network = v1._fitted_network(graph)
    (h,) = network.embed(graph.x, graph.a_hat, None)
    at_origin = torch.full((graph.pairs.shape[1],), len(h))
    expected = network.decoder(F.pad(h, (0, 0, 0, 1)), graph.pairs, at_origin)
    torch.testing.assert_close(control.decision_function(test), expected)


def test_the_summaries_of_two_anchors_by_hand():
    logits = torch.tensor([[0.2], [0.6]]).logit()
    spread = 0.4 / math.sqrt(2)
    assert [float(value) for value in eduq.summarise(logits)] == pytest.approx([0.4, spread])
    rescaled = (logits.mean() / (1 + math.exp(spread))).sigmoid()
    assert float(eduq.summarise(logits, rescale=True)[0]) == pytest.approx(float(rescaled))
    assert float(eduq.mean_logit(logits)) == pytest.approx(math.log(0.4 / 0.6))
    assert float(eduq.mean_logit(torch.full((2, 1), 90.0))) == pytest.approx(90)


def test_the_stopping_score_is_one_minus_auroc():
    scores, y = torch.randn(100, generator=torch.Generator().manual_seed(0)), torch.arange(100) < 30
    found = eduq.misranked_share(scores[~y], scores[y])
    assert float(found) == pytest.approx(1 - metrics.auroc(scores, y))


def test_the_callers_torch_settings_change_nothing():
    def probabilities():
        train, val, test = gcso.split_links(data)
        model = gcso.EdgeDeltaUQ("v3", epochs=5, hidden=(16, 8), device="cpu").fit(train, val)
        calibrator = gcso.LinkCalibrator().fit(model.decision_function(val), val)
        return *model.predict(test), calibrator.predict_proba(model.decision_function(test), test)

    data, state = communities(), torch.get_rng_state()
    expected = probabilities()
    torch.set_default_dtype(torch.float64)
    try:
        with torch.autocast("cpu"), torch.device("meta"), torch.no_grad():
            found = probabilities()
    finally:
        torch.set_default_dtype(torch.float32)
    torch.testing.assert_close(found, expected, atol=0, rtol=0)
    assert torch.equal(state, torch.get_rng_state())


def test_mistakes_are_named(parts):
    train, val, _ = parts
    leaky, narrow = val.clone(), val.clone()
    leaky.edge_index = torch.cat([val.edge_index, val.edge_label_index[:, :3].flip(0)], 1)
    narrow.x = val.x[:, :5]
    for call, message in [
        (lambda: gcso.EdgeDeltaUQ().fit(train, train), "both links and non-links"),
        (lambda: gcso.EdgeDeltaUQ().fit(leaky, val), "3 validation links .* train part's edge"),
        (lambda: gcso.EdgeDeltaUQ().fit(val, val), "train part's links"),
        (lambda: gcso.EdgeDeltaUQ(hidden=16).fit(train, val), "a width per layer"),
        (lambda: gcso.EdgeDeltaUQ("v3", mask_rate=15).fit(train, val), "share below 1"),
        (lambda: gcso.EdgeDeltaUQ("v4").fit(train, val), "vanilla, v1, v2, v3"),
        (lambda: gcso.EdgeDeltaUQ(epochs=1).fit(train, val).predict(narrow), "features, not 5"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


def test_training_draws_its_negatives_between_users_and_items(monkeypatch):
    drawn, sample = [], NonEdges.sample

    def recording(self, count):
        drawn.append(sample(self, count))
        return drawn[-1]

    monkeypatch.setattr(NonEdges, "sample", recording)
    gcso.EdgeDeltaUQ(epochs=2, device="cpu").fit(*gcso.split_links(ratings())[:2])
    assert ((torch.cat(drawn, 1) >= 150).sum(0) == 1).all()
