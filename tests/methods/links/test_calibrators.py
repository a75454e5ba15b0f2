import math

import numpy as np
import pytest
import torch
from sklearn.calibration import _sigmoid_calibration

import gcso
from gcso.methods import metrics
from gcso.methods.links import extra_pairs
from gcso.methods.links.evidence import PairEvidence
from gcso.methods.links.outliers import believed_range
from gcso.methods.links.pairs import LinkGraph, among
from tests.methods.links.graphs import CPU, groups, ring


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


@pytest.mark.parametrize("features", [True, False])
def test_evidence_rescues_a_useless_model_at_any_prevalence(features, tmp_path):
    data = gcso.load_dataset("digits")
    data.x = data.x if features else None
    _, val, test = gcso.split_links(data, val=0.1, negatives=3, test_negatives=20)
    gcso.LinkCalibrator().fit(torch.zeros_like(val.edge_label), val).save(tmp_path / "saved")
    calibrator, y = gcso.load(tmp_path / "saved"), test.pop("edge_label")
    logits = torch.zeros_like(y).double()
    plain, converted = (calibrator.predict_proba(logits, test, share) for share in (None, 1 / 21))
    assert metrics.auroc(plain, y) > 0.95
    assert float(converted.mean()) == pytest.approx(1 / 21, rel=0.05)
    expected = plain.logit() - math.log(20 / 3)
    torch.testing.assert_close(converted.logit(), expected, atol=1e-4, rtol=0)
    test.edge_label_index = test.edge_label_index.flip(0)
    assert torch.equal(calibrator.predict_proba(logits, test), plain)


def test_the_top_of_a_list_gets_its_own_slope():
    """A tenth of the non-links score as links do, so the highest logits are no surer."""
    torch.manual_seed(0)
    val = gcso.split_links(ring(12_000), val=0.4, test=0, negatives=11)[1]
    y = val.edge_label.bool()
    looks_linked = y | (torch.rand(len(y)) < 0.1)  # so 1 in 2.1 of these is a link
    logits = torch.randn(len(y)) + 6 * looks_linked
    val.edge_index = val.edge_index[:, :0]  # no evidence but the logit
    probs = gcso.LinkCalibrator().fit(logits, val).predict_proba(logits, val)
    assert float(probs[logits > 7].mean()) == pytest.approx(1 / 2.1, abs=0.05)
    assert probs[logits < 2].mean() < 0.005


def test_the_top_of_a_rare_list_is_right_after_a_balanced_fit(needs):
    needs("cora")
    data, gaps = gcso.load_dataset("cora", normalise=False, sparse=True), []
    for seed in (100, 101, 102):
        _, val, test = gcso.split_links(data, seed=seed, test_negatives=100)
        probs = gcso.LinkCalibrator().fit(None, val).predict_proba(None, test, 1 / 101)
        error = (probs - test.edge_label)[probs.argsort(descending=True)]
        gaps.append([error[:100].mean(), error[:500].mean()])
    assert torch.tensor(gaps).mean(0).abs().max() < 0.05


@pytest.mark.parametrize(
    "noise",
    [
        lambda rng, count: rng.normal(size=count),
        lambda rng, count: rng.standard_t(2, count),
        lambda rng, count: rng.normal(size=count) + 10 * (rng.random(count) < 0.003),
    ],
    ids=["normal", "heavy tails", "rare errors"],
)
def test_a_models_outliers_do_not_lead_a_rare_list(noise):
    rng, data = np.random.default_rng(100), groups(1500, density=0.3)
    data.x, data.num_nodes = None, 1500
    _, val, test = gcso.split_links(data, val=0.1, seed=100, test_negatives=100)
    fitted, applied = (
        3 * y.numpy() + noise(rng, len(y)) for y in (val.edge_label, test.edge_label)
    )
    top = gcso.LinkCalibrator().fit(fitted, val).predict_proba(applied, test, 1 / 101).topk(50)
    real = float(test.edge_label[top.indices].mean())
    assert real > 0.9 and float(top.values.mean()) == pytest.approx(real, abs=0.06)


def test_the_believed_range_by_hand():
    labels = torch.arange(22) < 11
    logits = torch.cat([torch.arange(11.0), -1 - torch.arange(11.0)])
    logits[10] = 1e6
    assert believed_range(logits, labels) == pytest.approx((-10 - 8.5, 7))
    assert believed_range(logits, labels, headroom=True) == pytest.approx((-10 - 8.5, 7 + 8.5))
    mostly_zero = (torch.arange(22) < 2).float()
    assert believed_range(mostly_zero, labels) == pytest.approx((-0.5, 1))


def sample_for(val, logits=None):
    graph = LinkGraph(val, CPU)
    evidence = PairEvidence(graph)
    columns = evidence(graph.pairs) | ({} if logits is None else {"logit": logits})
    return extra_pairs.with_random_pairs(extra_pairs.Sample(columns, graph.labels), evidence)


def test_drawn_pairs_get_the_logits_of_non_links_and_count_their_hidden_links(parts):
    torch.manual_seed(0)
    val, test = parts[1:]
    given = len(val.edge_label)
    logits = 5 * val.edge_label - 1 + 2 * torch.randn(given)
    sample = sample_for(val, logits)
    assert (~sample.labels).sum() == 50_000 and sample.labels.sum() == given / 2
    drawn, real = sample.columns["logit"][given:], logits[val.edge_label == 0]
    torch.testing.assert_close(torch.std_mean(drawn), torch.std_mean(real), atol=0.1, rtol=0)
    rate_of_test_links = test.edge_label.sum() / math.comb(val.num_nodes, 2)
    assert sample.hidden_links == pytest.approx(50_000 * float(rate_of_test_links), rel=0.02)


@pytest.mark.parametrize("hard_share", [1.0, 0.05])
def test_random_pairs_never_join_hard_non_links(hard_share, parts):
    val = parts[1].clone()
    near = LinkGraph(val, CPU).a_hat.dense().matrix_power(2).triu(1).nonzero().T
    near = near[:, ~among(near, gcso.load_dataset("digits").edge_index, val.num_nodes)]
    count = int(hard_share * len(val.edge_label) / 2)
    val.edge_label_index[:, -count:] = near[:, ::20][:, :count]
    assert len(sample_for(val).labels) == len(val.edge_label)


def test_mistakes_are_named(parts):
    val = parts[1]
    logits, leaky = 2 * val.edge_label - 1, val.clone()
    leaky.edge_index = torch.cat([val.edge_index, val.edge_label_index[:, :3].flip(0)], 1)
    fitted = gcso.PlattScaling().fit(logits, val)
    for call, message in [
        (lambda: gcso.LinkCalibrator().fit(logits, leaky), "3 validation links"),
        (lambda: gcso.LinkCalibrator().fit(logits, val).predict_proba(None, val), "to neither"),
        (lambda: fitted.predict_proba(torch.nn.Identity(), val), "not an? Identity"),
        (lambda: fitted.predict_proba(logits[:5], val), "one output for each"),
        (lambda: fitted.predict_proba(logits, val, prevalence=100), "between 0 and 1"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


def test_test_links_among_the_drawn_pairs_do_not_lower_the_probabilities():
    _, val, test = gcso.split_links(groups(), negatives=5, test_negatives=0)
    every, links = torch.triu_indices(300, 300, 1), test.edge_label_index
    known = torch.cat([val.edge_index, val.edge_label_index[:, val.edge_label == 1]], 1)
    test.edge_label_index = pairs = every[:, ~among(every, known, 300)]
    probs = (
        gcso.LinkCalibrator()
        .fit(None, val)
        .predict_proba(None, test, links.shape[1] / pairs.shape[1])
    )
    within = pairs[0] // 10 == pairs[1] // 10
    assert float(probs[within].sum()) == pytest.approx(links.shape[1], rel=0.25)
