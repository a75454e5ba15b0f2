"""From familiarity to P(unfamiliar): that a node lies where labels never fall.

Let P(familiar | score) be a logistic curve. If a curve is right, each class's labelled nodes are
its unlabelled nodes, thinned by the curve. That gives a likelihood for each curve on a grid, and
for the flat line at 1, which says that no node is unfamiliar. The result is their posterior mean.

With random labels, an unfamiliar node is of no known class. With biased labels it may as well be
in an unlabelled part of a known one, which is for the judge to weigh.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from gcso.methods.calibrators.open_world.labels import Labels
from gcso.methods.calibrators.open_world.propensity import log_likelihood
from gcso.methods.storage import Part

LEVELS = torch.linspace(-4, 4, 81, dtype=torch.float32, device="cpu")  # of the standardised score
SHARES = torch.arange(
    0.005, 0.97, 0.02, dtype=torch.float32, device="cpu"
)  # unfamiliar, under each curve
# A curve's slope is 2 to one of these powers, times the separation of the known classes.
STEEPNESS = torch.linspace(-1, 2, 8, dtype=torch.float32, device="cpu")
LEAST_FAMILIAR = 0.002  # one wrong label must not rule a curve out
BISECTIONS, FARTHEST_MIDPOINT = 14, 20.0  # which place a curve to within 0.003

PRIOR_OF_NONE = 0.4  # many graphs have no unknown class
# The prior favours curves that cut the scores into two bell shapes. Real scores are only roughly
# so, and their shape counts as much as this many nodes would.
BELL_NODES = 25
LEAST_BELL_DENSITY = 1e-4  # an outlier must not decide that
TEMPERING = 0.7  # neighbours' scores are not independent, so a label counts as less than one
SEPARATION_RANGE = (0.6, 0.999)  # as an AUROC; outside it the curves would be flat or vertical


class Evidence(NamedTuple):
    """What the posterior says beyond its mean."""

    log_odds: float  # that any node is unfamiliar
    steepness: float  # the mean of STEEPNESS: how sharp the border of the unfamiliar nodes is
    two_bells: float  # how much better two bell shapes fit the scores than one, in nats per node


@dataclass(eq=False)
class Share(Part):
    mean: float
    spread: float
    curve: Tensor  # P(familiar) at each of LEVELS, given that some nodes are unfamiliar
    some: float  # the probability that some are

    @staticmethod
    def fit(
        score: Tensor, pool: Tensor, separation: float, labels: Labels, by_class: bool = True
    ) -> tuple["Share", Evidence]:
        """Fit the curve.

        Args:
            score: Each node's familiarity; for a labelled node, from a fit without it.
            pool: (nodes, K), P(class | known) times the node's propensity to be labelled.
            separation: Of the known classes. An unknown one is taken to stand about as far apart.
            by_class: Whether each class may have its own rate of labels.
        """
        unlabelled, counts = labels.unlabelled, labels.counts
        spread, mean = map(float, torch.std_mean(score[unlabelled]))
        spread += 1e-9
        level = torch.bucketize((score - mean) / spread, (LEVELS[1:] + LEVELS[:-1]) / 2)
        density = level[unlabelled].bincount(minlength=len(LEVELS)) / unlabelled.sum()
        labelled = level[labels.nodes].bincount(minlength=len(LEVELS))
        pool = torch.zeros(len(LEVELS), len(counts)).index_add_(
            0, level[unlabelled], pool[unlabelled]
        )
        if not by_class:
            pool, counts = pool.sum(1, keepdim=True), counts.sum(0, keepdim=True)

        curves, flat = _curves(density, separation), torch.ones(1, len(LEVELS))
        two_bells = _bell_fit(curves, density) - _bell_fit(flat, density)
        log_prior = (BELL_NODES * two_bells + (curves @ density).log()).log_softmax(0)
        gain = log_likelihood(curves, labelled, pool, counts)
        gain -= log_likelihood(flat, labelled, pool, counts)
        # The unlabelled nodes are a sample too, and a poor one where most nodes are labelled.
        log_posterior = log_prior + TEMPERING * unlabelled.float().mean() * gain

        posterior = log_posterior.softmax(0).float()
        log_odds = log_posterior.logsumexp(0) + math.log((1 - PRIOR_OF_NONE) / PRIOR_OF_NONE)
        steepness = posterior @ STEEPNESS.repeat_interleave(len(SHARES))
        evidence = Evidence(float(log_odds), float(steepness), float(posterior @ two_bells))
        return Share(mean, spread, posterior @ curves, float(log_odds.sigmoid())), evidence

    def transform(self, score: Tensor) -> Tensor:
        """P(unfamiliar), given that some nodes are. Multiply by `some` to drop the condition."""
        familiar = np.interp((score - self.mean) / self.spread, LEVELS, self.curve)
        return (1 - torch.from_numpy(familiar).float()).clamp(0, 1)


def separation_of_classes(logits: Tensor, labels: Labels) -> float:
    """d′ of a validation node's own class against the others: √2 Φ⁻¹(AUROC)."""
    scores = logits[labels.val].log_softmax(1)
    scores, is_own = scores - scores.mean(0), labels.onehot[labels.is_val] > 0
    own, other = scores[is_own], scores[~is_own].sort().values
    area = torch.searchsorted(other, own).float().mean() / len(other)
    return math.sqrt(2) * float(torch.special.ndtri(area.clamp(*SEPARATION_RANGE)))


def _curves(density: Tensor, separation: float) -> Tensor:
    """(STEEPNESS · SHARES, LEVELS): for each slope, the curves that give each share."""
    slopes = separation * 2 ** STEEPNESS[:, None, None]
    high = torch.full((len(slopes), len(SHARES), 1), FARTHEST_MIDPOINT)
    low = -high
    for _ in range(BISECTIONS):
        midpoint = (low + high) / 2
        curves = (slopes * (LEVELS - midpoint)).sigmoid()
        too_many = (1 - curves @ density > SHARES)[..., None]
        low, high = low.where(too_many, midpoint), midpoint.where(too_many, high)
    return LEAST_FAMILIAR + (1 - LEAST_FAMILIAR) * curves.flatten(0, 1)


def _bell_fit(curves: Tensor, density: Tensor) -> Tensor:
    """The scores' mean log density, if the nodes on each side of a curve are normal."""
    mixture, least_variance = torch.zeros_like(curves), (LEVELS[1] - LEVELS[0]) ** 2
    for side in (curves * density, (1 - curves) * density):
        size = side.sum(1, keepdim=True).clamp(min=1e-9)
        squared = (LEVELS - (side @ LEVELS)[:, None] / size).square()
        variance = (side * squared).sum(1, keepdim=True) / size + least_variance
        mixture += size * (-squared / (2 * variance)).exp() / variance.sqrt()
    return (mixture + LEAST_BELL_DENSITY).log() @ density
