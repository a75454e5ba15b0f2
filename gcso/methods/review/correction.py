"""Moving the probabilities toward the answers of a review.

Two chances are corrected: that a node is of no known class, and that its predicted class is right
if it is of a known one. Each gets a logistic regression with a normal prior on no change:

    new log odds = old log odds + a + b · (the old log odds, centred) + c · (cluster memberships)

The random sample fits a, b and c. Nodes that a user picked, such as the most flagged, say little
about other nodes, so they only adjust c, which acts on the clusters that they lie in.
"""

from typing import NamedTuple

import torch
from scipy.optimize import minimize
from torch import Tensor
from torch.nn import functional as F

from gcso.methods.metrics import Array


class Prior(NamedTuple):
    """Standard deviations of a, b and c."""

    offset: float
    slope: float
    clusters: float


# No label has checked P(unknown), so it may be far off. Validation labels have checked the other.
UNKNOWN_PRIOR, RIGHT_PRIOR = Prior(2.5, 0.3, 1.25), Prior(0.4, 0.2, 0.7)
PICKED_WEIGHT = 0.2  # picked nodes resemble each other, so each counts as less than a drawn one
LEAST_PROBABILITY = 1e-3  # so that a few answers can overrule a 0 or a 1
LEAST_LEAD = 1e-3  # of the predicted class over the next, so that rounding keeps the prediction


class Answers(NamedTuple):
    """Some rows, their true columns, and which of them are from the random sample."""

    rows: Tensor
    labels: Tensor
    drawn: Tensor

    def where(self, kept: Tensor) -> "Answers":
        return Answers(*(field[kept] for field in self))


def corrected(probs: Tensor, memberships: Tensor, answers: Answers) -> Tensor:
    """New (rows, K + 1) probabilities. Each row keeps its likeliest known class.

    Args:
        probs: (rows, K + 1).
        memberships: (rows, clusters), each row of length 1.
        answers: A label of K stands for no known class.
    """
    classes = probs.shape[1] - 1
    if_known = F.normalize(
        probs[:, :classes].double() + torch.finfo(torch.float64).tiny, p=1, eps=0
    )
    top, predicted = if_known.max(1)
    odds = torch.stack([probs[:, -1].double(), top], 1).logit(LEAST_PROBABILITY).float()

    is_unknown = answers.labels == classes
    unknown = _regress(odds[:, 0], odds, memberships, answers, is_unknown, UNKNOWN_PRIOR)
    known = answers.where(~is_unknown)
    is_right = known.labels == predicted[known.rows]
    right = _regress(odds[:, 1], odds[:, 1:], memberships, known, is_right, RIGHT_PRIOR)

    if_known = with_top_probability(if_known, predicted, right)
    return torch.cat([(1 - unknown[:, None]) * if_known, unknown[:, None]], 1)


def _regress(
    odds: Tensor, scores: Tensor, memberships: Tensor, answers: Answers, hit: Tensor, prior: Prior
) -> Tensor:
    """Each row's new chance. `scores` are the log odds that get a slope."""
    slopes = prior.slope * (scores - scores.mean(0))
    overall = F.pad(slopes, (1, 0), value=prior.offset)

    rows = answers.rows[answers.drawn]
    inputs = torch.cat([overall[rows], prior.clusters * memberships[rows]], 1)
    weights = posterior_mode(inputs, odds[rows], hit[answers.drawn])
    of_overall, of_clusters = weights.split([overall.shape[1], memberships.shape[1]])
    odds = odds + overall @ of_overall + memberships @ (prior.clusters * of_clusters)

    rows = answers.rows[~answers.drawn]
    inputs = prior.clusters * memberships[rows]
    of_clusters = posterior_mode(inputs, odds[rows], hit[~answers.drawn], PICKED_WEIGHT)
    return (odds + memberships @ (prior.clusters * of_clusters)).double().sigmoid()


def posterior_mode(inputs: Tensor, offsets: Tensor, hit: Tensor, weight: float = 1.0) -> Tensor:
    """The w of P(hit) = σ(offset + inputs · w), under a standard normal prior."""
    inputs, offsets, hit = inputs.double(), offsets.double(), hit.double()

    def loss_and_gradient(values: Array) -> tuple[float, Array]:
        w = torch.from_numpy(values)
        odds = offsets + inputs @ w
        misfit = F.binary_cross_entropy_with_logits(odds, hit, reduction="sum")
        gradient = weight * (odds.sigmoid() - hit) @ inputs + w
        return float(weight * misfit + w @ w / 2), gradient.numpy()

    start = inputs.new_zeros(inputs.shape[1]).numpy()
    return torch.from_numpy(
        minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B").x
    ).float()


def with_top_probability(probs: Tensor, predicted: Tensor, top: Tensor) -> Tensor:
    """Distributions that give the predicted class the probability `top`, and still predict it.

    The other classes share the rest in their old proportions, levelled as far as it takes to keep
    each of them below the predicted class. So `top` cannot fall below 1 / K.
    """
    classes, top = probs.shape[1], top[:, None]
    top = top.clamp(min=(1 + 2 * LEAST_LEAD) / classes)
    is_other = 1 - F.one_hot(predicted, classes).double()
    others, level = F.normalize(probs * is_other, p=1, eps=0), is_other / (classes - 1)
    largest, allowed = others.amax(1, keepdim=True), top / (1 - top) / (1 + LEAST_LEAD)
    levelling = ((largest - allowed) / (largest - 1 / (classes - 1))).where(largest > allowed, 0)
    return (1 - is_other) * top + (1 - top) * others.lerp(level, levelling)
