"""Calibrating the search for missing links, by hiding some known links and looking for them.

Among the pairs of such a rehearsal, the hidden links are labelled 1. The links that are really
missing are among them too, labelled 0, and an assumed share of missing links says how many.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from gcso.methods.links.regression import Columns, RisingCurve, ranking_weights, weighted_sum
from gcso.methods.storage import Part

MOST_RANKED = 200_000  # non-links; more would not change the few weights that rank the pairs
FOLDS = 3  # each pair's score comes from a fit on the other folds
BANDS = (0.01, 0.03, 0.1, 0.3, 0.6)  # of probability, wider where pairs are fewer


@dataclass(eq=False)
class Check(Part):
    """Forecasts against outcomes, in each band of probability that `BANDS` sets off."""

    pairs: Tensor
    expected: Tensor  # the number of links that was forecast
    found: Tensor

    @staticmethod
    def of(probability: Tensor, forecast: Tensor, labels: Tensor) -> "Check":
        """`probability` picks each pair's band, and `forecast` is its chance of label 1."""
        band = torch.bucketize(probability, probability.new_tensor(BANDS), right=True)
        totals = (torch.ones_like(forecast), forecast, labels)
        return Check(*(band.bincount(total.double(), len(BANDS) + 1) for total in totals))


@dataclass(eq=False)
class MissingLinkOdds(Part):
    """From a pair's evidence to the log odds that it is a missing link.

    A short-listed pair is likelier than another of the same score, so it has a curve of its own.
    Evidence beyond the `ranges` that the rehearsal met counts as their nearest end.
    """

    weights: dict[str, float]
    ranges: dict[str, list[float]]
    short_listed: RisingCurve
    any_pair: RisingCurve

    def __call__(self, columns: Columns, short_listed: bool) -> Tensor:
        curve = self.short_listed if short_listed else self.any_pair
        within = {name: column.clamp(*self.ranges[name]) for name, column in columns.items()}
        return curve(weighted_sum(self.weights, within))

    def shifted(self, log_odds: float) -> "MissingLinkOdds":
        curves = self.short_listed.shifted(log_odds), self.any_pair.shifted(log_odds)
        return MissingLinkOdds(self.weights, self.ranges, *curves)


@dataclass
class Rehearsal:
    """Scored pairs of a graph that lacks its hidden links.

    Args:
        columns: Each pair's evidence.
        hidden: Which pairs are hidden links.
        short_listed: Which pairs the search found.
        stands_for: How many of the graph's pairs each one represents.
        missing_per_hidden: The assumed number of missing links, for each hidden one.
    """

    columns: Columns
    hidden: Tensor
    short_listed: Tensor
    stands_for: Tensor
    missing_per_hidden: float

    def __post_init__(self) -> None:
        # A pair is hidden or not, and short-listed or not. Each of those four kinds is shuffled,
        # and dealt evenly to the folds.
        kind = (2 * self.hidden + self.short_listed).double()
        place = (kind + torch.rand_like(kind)).argsort().argsort()
        self.fold = place % FOLDS

        # Curves are fitted on scores whose weights did not see the pair. On a small graph, the
        # weights would otherwise pass their own noise off as skill.
        self.score = torch.empty_like(kind)
        for held_out in self._folds():
            self.score[held_out] = weighted_sum(self._ranking(~held_out), self.columns)[held_out]

    def odds(self) -> MissingLinkOdds:
        """Fitted on all the pairs."""
        everything = torch.ones_like(self.hidden)
        ranges = {name: [*map(float, column.aminmax())] for name, column in self.columns.items()}
        curves = self._short_list_curve(everything), self._curve(everything)
        return MissingLinkOdds(self._ranking(everything), ranges, *curves)

    def check(self) -> tuple[Check, float]:
        """From fits on other pairs: forecasts on the short list, and the AUROC over all pairs."""
        from sklearn.metrics import roc_auc_score

        auroc = roc_auc_score(self.hidden, self.score, sample_weight=self.stands_for)
        log_odds = torch.empty_like(self.score)
        for held_out in self._folds():
            log_odds[held_out] = self._short_list_curve(~held_out)(self.score[held_out])
        log_odds, hidden = log_odds[self.short_listed], self.hidden[self.short_listed]
        hidden_or_missing = (log_odds - self._shift()).sigmoid()
        forecast = hidden_or_missing * self._hidden_share
        return Check.of(log_odds.sigmoid(), forecast, hidden), float(auroc)

    @property
    def recall(self) -> float:
        """The share of the hidden links that were short-listed."""
        return float(self.short_listed[self.hidden].double().mean())

    @property
    def _hidden_share(self) -> float:
        """The share that was hidden, of all the links that the rehearsal's graph lacks."""
        return 1 / (1 + self.missing_per_hidden)

    def _folds(self) -> list[Tensor]:
        return [self.fold == index for index in range(FOLDS)]

    def _shift(self) -> float:
        """The change in log odds when the hidden links are put back, leaving the missing ones."""
        return math.log(1 - self._hidden_share)

    def _ranking(self, chosen: Tensor) -> dict[str, float]:
        """Weights from the chosen pairs: all hidden links, and up to about MOST_RANKED others."""
        sampled = torch.rand(len(chosen)) * chosen.sum() < MOST_RANKED
        chosen = chosen & (self.hidden | sampled)
        columns = {name: column[chosen] for name, column in self.columns.items()}
        return ranking_weights(columns, self.hidden[chosen])

    def _short_list_curve(self, chosen: Tensor) -> RisingCurve:
        """If the search found no hidden link, the curve of all pairs has to serve."""
        listed = chosen & self.short_listed
        return self._curve(listed if self.hidden[listed].any() else chosen)

    def _curve(self, chosen: Tensor) -> RisingCurve:
        hidden, stands_for = self.hidden[chosen], self.stands_for[chosen]
        curve = RisingCurve.fit(self.score[chosen], hidden, stands_for, self._hidden_share)
        return curve.shifted(self._shift())
