"""GNNSafe (Wu, Chen, Yang and Yan, 2023): an OOD score from energies, smoothed along edges."""

from dataclasses import dataclass

import torch
from scipy.optimize import brentq
from torch import Tensor

from gcso.methods.calibrators.base import Calibrator
from gcso.methods.calibrators.temperature import fit_temperature
from gcso.methods.detectors import smoothed_energy
from gcso.methods.graph import Graph

LEAST_SHARE = 1e-4  # a logistic curve cannot have a mean of exactly 0 or 1
# The offset is sought up to this far beyond every score, since σ(−20) is well below LEAST_SHARE.
SEARCH_MARGIN = 20


def storey_share(known: Tensor, unlabelled: Tensor) -> float:
    """The share of OOD nodes among the unlabelled ones, from the scores of both (Storey, 2002).

    Half of the known nodes lie at or below their median, and few OOD nodes do. So twice the share
    of unlabelled nodes down there is the share that is known.
    """
    below = float((unlabelled <= known.median()).double().mean())
    return min(max(1 - 2 * below, LEAST_SHARE), 1 - LEAST_SHARE)


def offset_for(share: float, score: Tensor) -> float:
    """The c for which the mean of σ(score − c) is that share."""

    def excess(offset: float) -> float:
        return float((score - offset).sigmoid().mean()) - share

    return brentq(excess, float(score.min()) - SEARCH_MARGIN, float(score.max()) + SEARCH_MARGIN)


@dataclass(eq=False, kw_only=True)
class GNNSafe(Calibrator):
    """K + 1 probabilities from GNNSafe's score, with temperature scaling for the known classes.

        P(OOD) = σ(E / s − c),    P(class k) = (1 − P(OOD)) · softmax(z / T)_k

    The method itself gives only the score E: −logsumexp(z), averaged twice with its mean over the
    neighbours. s is its spread on the validation nodes, and c makes the unlabelled nodes' mean
    P(OOD) equal to Storey's estimate of their share.

    Logits of shape (N, K) give probabilities of shape (N, K + 1). Predictions never change. It
    applies to a changed graph, with the s and c that it was fitted to.

    Args:
        input: What the model's outputs are: "logits", "log_probs" or "probs". The last two have
            lost each node's offset, so their logits are taken to have a mean of 0.

    Attributes:
        ood_share_: The estimated share of the unlabelled nodes that are of no known class.
        temperature_: T.

    Example:
        >>> p_unknown = gcso.GNNSafe().fit(logits, data).predict_proba(logits, data)[:, -1]
    """

    changes_predictions = False
    applies_to_changed_graph = True

    def _fit(self, z: Tensor, graph: Graph) -> None:
        self.temperature_ = fit_temperature(z[graph.val], graph.y[graph.val])
        energy = smoothed_energy(z, graph).double()
        known, unlabelled = energy[graph.val], energy[graph.y < 0]
        unlabelled = unlabelled if len(unlabelled) else known
        self.ood_share_ = storey_share(known, unlabelled)
        self.scale_ = float(known.std(correction=0)) or 1.0
        self.offset_ = offset_for(self.ood_share_, unlabelled / self.scale_)

    def _predict(self, z: Tensor, graph: Graph) -> Tensor:
        log_odds = (smoothed_energy(z, graph).double() / self.scale_ - self.offset_)[:, None]
        known = (z.double() / self.temperature_).softmax(1)
        return torch.cat([known * (-log_odds).sigmoid(), log_odds.sigmoid()], 1)
