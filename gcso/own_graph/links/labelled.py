"""Calibrating on labelled pairs, which may not be a random sample of the pairs to score."""

from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import scipy.optimize
import torch
from scipy.stats import kstwobign
from torch import Tensor

from gcso.methods.links.calibrators import LinkCalibrator
from gcso.methods.links.pairs import pair_keys
from gcso.methods.links.prevalence import log_odds

FEWEST_LABELS = 10  # distinct links, and as many non-links
FOLDS = 3
SIGNIFICANCE = 1e-3  # of the test that two sets of pairs score alike
SUREST = 1e-12  # keeps log odds finite where a probability rounds to 0 or 1
RAREST = 1e-6  # the least share of links, or of non-links, that is ever estimated


def calibrate_on_labels(
    graph: SimpleNamespace, pairs: Tensor, scores: Tensor, labels: Tensor, kind: str, seed: int
) -> tuple[LinkCalibrator, Tensor]:
    """A calibrator fitted on the labelled pairs, and the (pairs,) log odds of all.

    A labelled pair's own log odds come from a fit on other pairs, so that they can be checked.
    """

    def part(rows: Tensor) -> SimpleNamespace:
        return SimpleNamespace(
            **vars(graph), edge_label_index=pairs[:, rows], edge_label=labels[rows]
        )

    def fit_and_apply(fitted: Tensor, applied: Tensor) -> LinkCalibrator:
        calibrator = LinkCalibrator(input=kind).fit(given[fitted], part(fitted))
        probs = calibrator.predict_proba(given[applied], part(applied), share)
        found[applied] = probs.double().logit(SUREST)
        return calibrator

    # As two columns, a few logits that happen to lie in [0, 1] are not taken for probabilities.
    given = torch.stack([-scores, scores], 1) / 2 if kind == "logits" else scores
    labelled, found = labels >= 0, torch.empty(len(labels), dtype=torch.float64)
    share = float(labels[labelled].double().mean())
    fold = _folds(pair_keys(pairs, graph.num_nodes), labels, seed)
    for index in range(FOLDS):
        fit_and_apply(labelled & (fold != index), labelled & (fold == index))
    return fit_and_apply(labelled, ~labelled), found


def _folds(keys: Tensor, labels: Tensor, seed: int) -> Tensor:
    """Each class is dealt out evenly, and the rows that repeat a pair stay together."""
    fold, rng = torch.zeros_like(keys), np.random.default_rng(seed)
    for rows in (labels == 0, labels == 1):
        distinct, position = keys[rows].unique(return_inverse=True)
        fold[rows] = torch.from_numpy(rng.permutation(len(distinct)) % FOLDS)[position]
    return fold


@dataclass
class Sampling:
    """How the labelled pairs compare with the others, by their scores.

    Args:
        alike: They could be a random sample of the others.
        prevalence: If not, but a different share of links explains the difference: that share.
    """

    alike: bool
    prevalence: float | None = None

    @staticmethod
    def of(labelled: Tensor, labels: Tensor, others: Tensor) -> "Sampling":
        """From the log odds of both, which hold at the labelled pairs' share of links."""
        if _score_alike(labelled, torch.ones_like(labelled), others):
            return Sampling(alike=True)
        share = float(labels.double().mean())
        estimate = _likeliest_share(others - log_odds(share))
        weight = torch.where(labels, estimate / share, (1 - estimate) / (1 - share)).double()
        return Sampling(False, estimate if _score_alike(labelled, weight, others) else None)


def _likeliest_share(log_ratio: Tensor) -> float:
    """The share of links that best explains pairs with these log likelihood ratios."""

    def loss(share: float) -> float:
        return -float((share * log_ratio.exp() + 1 - share).log().sum())

    bounds, options = (RAREST, 1 - RAREST), {"xatol": RAREST}
    return float(scipy.optimize.minimize_scalar(loss, bounds=bounds, options=options).x)


def _score_alike(sample: Tensor, weight: Tensor, others: Tensor) -> bool:
    """The Kolmogorov-Smirnov test, for a sample with weights."""
    if not len(others):
        return True
    steps = torch.cat([weight / weight.sum(), torch.full_like(others, -1 / len(others))])
    values, position = torch.cat([sample, others]).unique(return_inverse=True)
    gap = position.bincount(steps, len(values)).cumsum(0).abs().max()
    return bool(kstwobign.sf(gap / steps.norm()) > SIGNIFICANCE)
