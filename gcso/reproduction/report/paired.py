"""From paired differences to a verdict, by the 95% t interval over seeds."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

FEWEST_SEEDS = 10  # fewer give no verdict
MOST_SEEDS = 10_000  # the search for enough seeds stops here
NEGLIGIBLE_EFFECT = 0.003  # 0.3 points
QUANTILE = 0.975  # of a two-sided 95% interval


class Verdict(StrEnum):
    """In order of weight: a claim of several comparisons gets the first that any of them has."""

    TOO_FEW = "no verdict"
    FAILS = "does not hold"
    NEGLIGIBLE = "negligible"
    SMALLER = "smaller than published"
    UNDECIDED = "undecided"
    HOLDS = "holds"


class Effect(NamedTuple):
    """A mean difference, and the published one if there is any."""

    mean: float
    error: float  # the standard error; NaN from one seed
    freedom: float  # its degrees of freedom
    seeds: int
    published: float | None = None

    @staticmethod
    def of(differences: Sequence[float], published: float | None = None) -> "Effect":
        """From one difference per seed."""
        n = len(differences)
        error = float(np.std(differences, ddof=1)) / math.sqrt(n) if n > 1 else math.nan
        return Effect(float(np.mean(differences)), error, n - 1, n, published)

    @staticmethod
    def pooled(effects: Sequence["Effect"]) -> "Effect":
        """The plain mean over G graphs, which may have different numbers of seeds.

        Its variance is Σ eᵢ² / G², with Welch and Satterthwaite's degrees of freedom. So the
        interval is about these graphs, and says nothing of others.
        """
        variances = np.square([effect.error for effect in effects])
        freedoms = np.array([effect.freedom for effect in effects])
        total, spread = variances.sum(), (variances**2 / freedoms).sum()
        published = [effect.published for effect in effects if effect.published is not None]
        return Effect(
            mean=float(np.mean([effect.mean for effect in effects])),
            error=math.sqrt(total) / len(effects),
            freedom=float(total**2 / spread if spread else freedoms.sum()),
            seeds=min(effect.seeds for effect in effects),
            published=float(np.mean(published)) if len(published) == len(effects) else None,
        )

    @property
    def margin(self) -> float:
        """Half the width of the interval."""
        return float(stdtrit(self.freedom, QUANTILE) * self.error)

    @property
    def interval(self) -> tuple[float, float]:
        return self.mean - self.margin, self.mean + self.margin


class Finding(NamedTuple):
    """An effect, and the verdict on it."""

    effect: Effect
    verdict: Verdict
    seeds_needed: float | None = None  # if undecided; infinite beyond `MOST_SEEDS`


def judge(effect: Effect, above: bool, bound: float = 0.0) -> Finding:
    """The verdict on the claim that the effect lies above, or below, a bound.

    It holds if the interval is wholly on that side, and does not hold if wholly on the other.
    Otherwise the effect is negligible if the interval is within ±0.3 points, smaller than
    published if it leaves out the published effect, and else undecided. Those two apply only to a
    bound of 0: any other is an allowance, such as a point of accuracy, and claims no effect.
    """
    if effect.seeds < FEWEST_SEEDS:
        return Finding(effect, Verdict.TOO_FEW)
    lead = effect.mean - bound if above else bound - effect.mean
    # Each verdict is reached once the margin is under its own limit.
    limits = {Verdict.HOLDS: lead, Verdict.FAILS: -lead}
    if bound == 0:
        limits[Verdict.NEGLIGIBLE] = NEGLIGIBLE_EFFECT - abs(effect.mean)
        if effect.published is not None:
            limits[Verdict.SMALLER] = abs(effect.published - effect.mean)
    for verdict, limit in limits.items():
        if effect.margin < limit:
            return Finding(effect, verdict)
    return Finding(effect, Verdict.UNDECIDED, _seeds_for(effect, max(limits.values())))


def _seeds_for(effect: Effect, limit: float) -> float:
    """The fewest seeds that bring the margin under `limit`, if the mean and the spread stay."""

    def suffice(seeds: int) -> bool:
        freedom = effect.freedom * (seeds - 1) / (effect.seeds - 1)
        return stdtrit(freedom, QUANTILE) * effect.error * math.sqrt(effect.seeds / seeds) < limit

    counts = range(effect.seeds + 1, MOST_SEEDS + 1)
    first = bisect_left(counts, True, key=suffice)  # more seeds only narrow the margin
    return counts[first] if first < len(counts) else math.inf


def weightiest(findings: Sequence[Finding]) -> Finding:
    """The finding that decides a claim which needs them all to hold."""
    order = list(Verdict)
    return min(findings, key=lambda f: (order.index(f.verdict), -(f.seeds_needed or 0)))
