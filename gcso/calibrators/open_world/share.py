"""From familiarity scores to P(known), and to the share of unknown nodes with its interval.

P(known | score) is a logistic curve. If a curve is right, then the labelled nodes of each class
are a sample of that class's unlabelled nodes, thinned by the curve. That gives a likelihood for
each curve on a grid, and for the flat line at 1, which says that no node is unknown.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from gcso.graph import Graph
from gcso.metrics import auroc

LEVELS = torch.linspace(-4, 4, 161)  # of the standardised score
SHARES = torch.arange(0.005, 0.9, 0.01)
PRIOR_OF_NONE = 0.4


class Unknowns(NamedTuple):
    known: Tensor  # P(known) per node
    share: float
    interval: tuple[float, float]


def estimate_unknowns(
    score: Tensor, probs: Tensor, popularity: Tensor, graph: Graph, without: str | None
) -> Unknowns:
    """`probs` is P(class | known), and `popularity` each node's relative chance of a label."""
    unlabelled, y, classes = graph.y < 0, graph.y[graph.labelled], probs.shape[1]
    standard = (score - score[unlabelled].mean()) / (score[unlabelled].std() + 1e-9)
    level = torch.bucketize(standard, (LEVELS[1:] + LEVELS[:-1]) / 2)
    counts = y.bincount(minlength=classes).float()
    # A class with no label at all cannot be told from an unknown one, so the model is believed.
    vouched = probs[:, counts == 0].sum(1).clamp(max=1)
    mass = torch.zeros(len(LEVELS), classes)
    mass.index_add_(0, level[unlabelled], (probs * popularity[:, None])[unlabelled])
    if without == "balance":
        mass, counts = mass.sum(1, keepdim=True), counts.sum(0, keepdim=True)
    density = level[unlabelled].bincount(minlength=len(LEVELS)) / unlabelled.sum()
    seen = level[graph.labelled].bincount(minlength=len(LEVELS)).float()

    separation, error = _known_classes_differ_by(probs[graph.val], graph.y[graph.val])
    curves = _curves(density, separation)
    prior = _prior(curves, density)
    none = 0.0 if without == "gate" else PRIOR_OF_NONE
    curves = torch.cat([torch.ones(1, len(LEVELS)), curves]).double()
    log_prior = torch.cat([torch.tensor([none]), (1 - none) * prior]).log()
    log_likelihood = (
        curves.log() @ seen.double() - (curves @ mass.double() + 1e-9).log() @ counts.double()
    )
    # Scores depend on each other's labels, and the unlabelled nodes are a sample too.
    log_likelihood *= 0.7 * unlabelled.double().mean()

    # Where known classes pass for each other, some unknown nodes pass for known ones, unseen.
    hidden = torch.linspace(0, min(3 * error**2, 0.8), 5)[:, None, None]
    visible = (curves @ density.double())[:, None]
    curves = (curves * (1 - hidden) / (1 - hidden * visible)).flatten(0, 1)
    shares = 1 - curves @ density.double()

    def posterior(trust: float) -> Tensor:
        return (log_prior + trust * log_likelihood).repeat(len(hidden)).softmax(0)

    # The median minimises absolute error, and is 1 unless the evidence is good. The mean
    # minimises squared error, and still ranks the nodes when the evidence is weak.
    curve = (_quantile(curves, posterior(1), 0.5) + posterior(1) @ curves) / 2
    known = torch.from_numpy(np.interp(standard, LEVELS, curve.clamp(max=1)))
    known += (1 - known) * vouched
    share = 1 - float(known[unlabelled].mean())
    # No curve is exactly right, so the interval trusts the data less, and 400 labels at most.
    cautious = posterior(0.7 * min(1, 400 / len(y)))
    low, high = (float(_quantile(shares, cautious, q)) for q in (0.05, 0.95))
    interval = max(0.0, min(low - 0.01, share)), min(1.0, max(high + 0.01, share))
    return Unknowns(known, share, interval)


def _quantile(values: Tensor, weights: Tensor, q: float) -> Tensor:
    """The weighted quantile along the first dimension."""
    ordered, order = values.sort(0)
    return ordered.gather(0, (weights[order].cumsum(0) < q).sum(0, keepdim=True))[0]


def _known_classes_differ_by(probs: Tensor, y: Tensor) -> tuple[float, float]:
    """The known classes' separation from each other (d′), and the error rate among them."""
    scores = probs.clamp(min=1e-30).log()
    area = auroc((scores - scores.mean(0)).flatten(), F.one_hot(y, probs.shape[1]).flatten())
    separation = math.sqrt(2) * torch.special.ndtri(torch.tensor(area).clamp(0.6, 0.999))
    return float(separation), float((probs.argmax(1) != y).float().mean())


def _curves(density: Tensor, separation: float) -> Tensor:
    """(slopes · shares, levels). An unknown class is taken to stand apart as the known ones do."""
    slopes = separation * torch.logspace(-1, 2, 12, base=2)[:, None, None]
    low = torch.full((len(slopes), len(SHARES), 1), -40.0)
    high = -low
    for _ in range(18):  # bisect for the midpoint that gives each share
        middle = (low + high) / 2
        curves = (slopes * (LEVELS - middle)).sigmoid()
        too_many = (1 - curves @ density > SHARES)[..., None]
        low, high = low.where(too_many, middle), middle.where(too_many, high)
    return 0.002 + 0.998 * curves.flatten(0, 1)


def _prior(curves: Tensor, density: Tensor) -> Tensor:
    """Favours small shares, and curves that split the unlabelled scores into two bell shapes."""
    mixture = torch.zeros_like(curves)
    for part in (curves * density, (1 - curves) * density):
        size = part.sum(1, keepdim=True).clamp(min=1e-9)
        squared = (LEVELS - (part @ LEVELS)[:, None] / size).square()
        variance = (part * squared).sum(1, keepdim=True) / size + 0.003
        mixture += size * (-squared / (2 * variance)).exp() / variance.sqrt()
    return (25 * (mixture + 1e-4).log() @ density + (curves @ density).log()).softmax(0)
