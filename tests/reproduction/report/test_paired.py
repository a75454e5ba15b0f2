import math

import numpy as np
import pytest
from scipy import stats

from gcso.reproduction.report.paired import Effect, Verdict, judge


def around(mean, margin, seeds=10):
    """Differences whose 95% interval is exactly mean ± margin."""
    noise = stats.zscore(np.arange(seeds), ddof=1)
    return mean + noise * margin * seeds**0.5 / stats.t.ppf(0.975, seeds - 1)


def test_the_interval_is_scipys():
    differences = np.random.default_rng(0).normal(size=12)
    expected = stats.ttest_1samp(differences, 0).confidence_interval()
    assert Effect.of(differences).interval == pytest.approx(expected)


@pytest.mark.parametrize(
    ("mean", "margin", "published", "verdict"),
    [
        (-0.001, 0.0009, -0.02, Verdict.HOLDS),
        (0.010, 0.009, -0.02, Verdict.FAILS),
        (-0.001, 0.0019, -0.02, Verdict.NEGLIGIBLE),
        (-0.001, 0.0021, -0.02, Verdict.SMALLER),
        (-0.001, 0.0021, -0.003, Verdict.UNDECIDED),
        (-0.001, 0.0021, None, Verdict.UNDECIDED),
    ],
)
def test_each_verdict_at_its_edge(mean, margin, published, verdict):
    assert judge(Effect.of(around(mean, margin), published), above=False).verdict == verdict
    mirrored = Effect.of(around(-mean, margin), published and -published)
    assert judge(mirrored, above=True).verdict == verdict
    assert judge(Effect.of(around(mean, margin, 9)), above=False).verdict == Verdict.TOO_FEW


def test_the_seeds_needed_are_the_fewest_that_decide():
    differences = around(-0.005, 0.01)
    needed = judge(Effect.of(differences), above=False).seeds_needed

    def with_seeds(n):
        again = -0.005 + differences.std(ddof=1) * stats.zscore(np.arange(n), ddof=1)
        return judge(Effect.of(again), above=False).verdict

    assert [with_seeds(needed - 1), with_seeds(needed)] == [Verdict.UNDECIDED, Verdict.HOLDS]
    assert judge(Effect.of(around(-0.01, 0.01)), True, bound=-0.01).seeds_needed == math.inf


def test_pooling_two_graphs_is_welchs_interval():
    rng = np.random.default_rng(0)
    a, b = rng.normal(1, 1, 100), rng.normal(0, 3, 10)
    pooled = Effect.pooled([Effect.of(a, 0.1), Effect.of(b, 0.3)])
    welch = stats.ttest_ind(a / 2, -b / 2, equal_var=False).confidence_interval()
    assert pooled.interval == pytest.approx(welch) and pooled.published == pytest.approx(0.2)
    assert Effect.pooled([Effect.of(a, 0.1), Effect.of(b)]).published is None
