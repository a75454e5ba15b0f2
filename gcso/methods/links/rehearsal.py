"""Calibrating the search for missing links, by hiding some known links and looking for them.

Among the pairs of such a rehearsal, the hidden links are labelled 1. The links that are really
missing are among them too, labelled 0, and an assumed share of missing links says how many.
"""

import math
from dataclasses import dataclass, replace

import torch
from scipy.special import expit
from torch import Tensor

from gcso.methods.links.candidates import rank_columns
from gcso.methods.links.prevalence import log_odds
from gcso.methods.links.regression import Columns, RisingCurve, ranking_weights, weighted_sum
from gcso.methods.storage import Part

MOST_RANKED = 200_000  # non-links; more would not change the few weights that rank the pairs
# The other pairs together count for at most this many times the hidden links. The short list gives
# the fit many hard non-links, and with 10 or 100 the development graphs' were ranked worse.
NON_LINK_WEIGHT = 1000
FOLDS = 3  # each pair's score comes from a fit on the other folds
FEWEST_LISTED = 10  # hidden links, and others, for the short list to have a fit of its own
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
class Odds(Part):
    """From a pair's evidence to the log odds that it is a missing link.

    It reads the columns that it has `ranges` for. A value beyond them counts as their nearest end.
    """

    weights: dict[str, float]
    ranges: dict[str, list[float]]
    curve: RisingCurve

    def __call__(self, columns: Columns) -> Tensor:
        return self.curve(self.score(columns))

    def score(self, columns: Columns) -> Tensor:
        within = {name: columns[name].clamp(*ends) for name, ends in self.ranges.items()}
        return weighted_sum(self.weights, within)

    def shifted(self, log_odds: float) -> "Odds":
        return replace(self, curve=self.curve.shifted(log_odds))


@dataclass(eq=False)
class MissingLinkOdds(Part):
    """The odds of any pair, and those of a short-listed one, of which more is known."""

    any_pair: Odds
    short_listed: Odds

    def of_short_list(self, pairs: Tensor, columns: Columns) -> Tensor:
        """The log odds of a graph's whole short list, in which each pair has its rivals."""
        return self.short_listed(columns | rank_columns(pairs, self.any_pair.score(columns)))


@dataclass
class CrossFit:
    """Pairs of a graph that lacks its hidden links, each scored by a fit on other pairs.

    Args:
        columns: Each pair's evidence.
        hidden: Which pairs are hidden links.
        stands_for: How many of the graph's pairs each one represents.
        hidden_share: The share that was hidden, of all the links that the graph lacks.
    """

    columns: Columns
    hidden: Tensor
    stands_for: Tensor
    hidden_share: float

    def __post_init__(self) -> None:
        # The hidden links and the other pairs are each shuffled, and dealt evenly to the folds.
        kind = self.hidden.double()
        place = (kind + torch.rand_like(kind)).argsort().argsort()
        self.folds = [place % FOLDS == index for index in range(FOLDS)]

        # Curves are fitted on scores whose weights did not see the pair. On a small graph, the
        # weights would otherwise pass their own noise off as skill.
        self.score = torch.empty_like(kind)
        for held_out in self.folds:
            self.score[held_out] = weighted_sum(self._ranking(~held_out), self.columns)[held_out]

    def odds(self) -> Odds:
        """Fitted on all the pairs."""
        everything = torch.ones_like(self.hidden)
        ranges = {name: [*map(float, column.aminmax())] for name, column in self.columns.items()}
        odds = Odds(self._ranking(everything), ranges, self._curve(everything))
        return odds.shifted(self._shift)

    def check(self, chosen: Tensor) -> Check:
        """The chosen pairs' forecasts, from fits on other pairs."""
        lacking = torch.empty_like(self.score)  # the log odds of being hidden or missing
        for held_out in self.folds:
            lacking[held_out] = self._curve(~held_out)(self.score[held_out])
        missing = (lacking[chosen] + self._shift).sigmoid()
        forecast = lacking[chosen].sigmoid() * self.hidden_share
        return Check.of(missing, forecast, self.hidden[chosen])

    @property
    def _shift(self) -> float:
        """The change in log odds when the hidden links are put back, leaving the missing ones."""
        return math.log(1 - self.hidden_share)

    def _ranking(self, chosen: Tensor) -> dict[str, float]:
        """Weights from the chosen pairs, with those that stand only for themselves thinned out."""
        plentiful = chosen & ~self.hidden & (self.stands_for == 1)
        chance = torch.where(plentiful, MOST_RANKED / plentiful.sum(), 1).clamp(max=1)
        kept = chosen & (torch.rand(len(chosen)) < chance)
        stands_for = (self.stands_for / chance)[kept]
        columns, hidden = _rows(self.columns, kept), self.hidden[kept]
        return ranking_weights(columns, hidden, stands_for, NON_LINK_WEIGHT)

    def _curve(self, chosen: Tensor) -> RisingCurve:
        hidden, stands_for = self.hidden[chosen], self.stands_for[chosen]
        return RisingCurve.fit(self.score[chosen], hidden, stands_for, self.hidden_share)


@dataclass
class Rehearsal:
    """What a search for hidden links taught.

    Args:
        odds: Of being a missing link, once the hidden links are back.
        check: Forecasts on the short list, from fits on other pairs.
        auroc: Over all pairs, from fits on other pairs.
    """

    odds: MissingLinkOdds
    check: Check
    auroc: float

    @staticmethod
    def of(every: CrossFit, short_list: Tensor) -> "Rehearsal":
        """From a sample of all pairs, which starts with the (2, pairs) short list."""
        from sklearn.metrics import roc_auc_score

        auroc = float(roc_auc_score(every.hidden, every.score, sample_weight=every.stands_for))
        any_pair, listed = every.odds(), torch.arange(len(every.hidden)) < short_list.shape[1]
        hidden = every.hidden[listed]
        if hidden.long().bincount(minlength=2).min() < FEWEST_LISTED:
            return Rehearsal(MissingLinkOdds(any_pair, any_pair), every.check(listed), auroc)
        columns = _rows(every.columns, listed) | rank_columns(short_list, every.score[listed])
        own = CrossFit(columns, hidden, every.stands_for[listed], every.hidden_share)
        check = own.check(torch.ones_like(hidden))
        return Rehearsal(MissingLinkOdds(any_pair, own.odds()), check, auroc)


def whole_graph_recall(hidden: int, found: int, found_if_thinner: int) -> float:
    """The share of the missing links that the whole graph's short list should hold.

    The rehearsal's search `found` so many of the `hidden` links, but it lacked the walks through
    them. Putting them back is taken to add as much, in log odds, as hiding as many again took away.
    """
    # By Laplace's rule, neither share is 0 or 1.
    rehearsed, thinner = (log_odds((n + 1) / (hidden + 2)) for n in (found, found_if_thinner))
    return float(expit(rehearsed + (rehearsed - thinner)))


def _rows(columns: Columns, chosen: Tensor) -> Columns:
    return {name: column[chosen] for name, column in columns.items()}
