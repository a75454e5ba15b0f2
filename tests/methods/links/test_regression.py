import pytest
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler
from torch.nn import functional as F

from gcso.methods.links.regression import RisingCurve, ranking_weights, weighted_sum

GRID = torch.tensor([-2.0, 0.0, 2.0, 4.0], dtype=torch.float64)


def draws(log_odds, count=40_000):
    torch.manual_seed(0)
    score = 3 * torch.randn(count, dtype=torch.float64)
    return score, torch.rand(count) < log_odds(score).sigmoid()


def bent(score):
    return 2 * score - 1.7 * F.softplus(score - 1)


def test_the_curve_finds_a_flatter_top():
    torch.testing.assert_close(RisingCurve.fit(*draws(bent))(GRID), bent(GRID), atol=0.3, rtol=0)


def test_the_curve_allows_for_links_that_are_labelled_0():
    score, link = draws(lambda s: s - 2)
    labels = link & (torch.rand(len(link)) < 0.5)
    found = RisingCurve.fit(score, labels, labelled_share=0.5)(GRID)
    torch.testing.assert_close(found, GRID - 2, atol=0.3, rtol=0)


def test_a_weight_counts_as_repeats():
    score, labels = draws(bent, 2000)
    weight = torch.where(labels, 1, 3)
    weighted = RisingCurve.fit(score, labels, weight)
    repeated = RisingCurve.fit(score.repeat_interleave(weight), labels.repeat_interleave(weight))
    torch.testing.assert_close(weighted(GRID), repeated(GRID), atol=1e-3, rtol=0)


def test_the_curve_rises_whatever_the_labels_do():
    assert (RisingCurve.fit(*draws(lambda s: -s, 2000))(GRID).diff() > 0).all()


def test_ranking_weights_equal_scikit_learns_with_non_links_at_ten_times_the_links():
    score, labels = draws(lambda s: s - 8, 5000)
    columns = {"a": score + torch.randn(5000), "b": 100 * score.sin(), "same": torch.ones(5000)}
    table = torch.stack(list(columns.values()), 1).numpy()
    weight = torch.where(labels, 1, 10 * labels.sum() / (~labels).sum()).numpy()
    scaled = StandardScaler().fit_transform(table, sample_weight=weight)
    expected = LogisticRegression(tol=1e-10).fit(scaled, labels, weight).decision_function(scaled)
    found = weighted_sum(ranking_weights(columns, labels), columns)
    assert found.numpy() == pytest.approx(expected, abs=1e-3)
