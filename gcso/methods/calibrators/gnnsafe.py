"""GNNSafe (Wu, Chen, Yang and Yan, 2023): an OOD score from energies, smoothed along edges."""

from dataclasses import dataclass

import torch
from torch import Tensor

from gcso.methods.calibrators.base import Calibrator
from gcso.methods.calibrators.temperature import fit_temperature
from gcso.methods.detectors import smoothed_energy
from gcso.methods.graph import Graph


@dataclass(eq=False, kw_only=True)
class GNNSafe(Calibrator):
    """K + 1 probabilities from GNNSafe's score, with temperature scaling for the known classes.

    The method itself gives only a score. The share of OOD nodes is Storey's estimate: half of
    the ID nodes lie below the validation nodes' median energy, and few OOD nodes do. P(OOD) is
    a logistic curve in the score, per standard deviation, whose mean is that share.

    Predictions never change. It applies to a changed graph, with the share that it was fitted to.
    """

    changes_predictions = False
    applies_to_changed_graph = True

    def _fit(self, z: Tensor, graph: Graph) -> None:
        from scipy.optimize import brentq

        self.temperature_ = fit_temperature(z[graph.val], graph.y[graph.val])
        energy = smoothed_energy(z, graph).double()
        known, unlabelled = energy[graph.val], energy[graph.y < 0]
        unlabelled = unlabelled if len(unlabelled) else known
        below = float((unlabelled <= known.median()).double().mean())
        self.ood_share_ = min(max(1 - 2 * below, 1e-4), 1 - 1e-4)
        self.scale_ = float(known.std(correction=0)) or 1.0
        score = unlabelled / self.scale_

        def excess(offset: float) -> float:
            return float((score - offset).sigmoid().mean()) - self.ood_share_

        self.offset_ = brentq(excess, float(score.min()) - 20, float(score.max()) + 20)

    def _predict(self, z: Tensor, graph: Graph) -> Tensor:
        odds = (smoothed_energy(z, graph).double() / self.scale_ - self.offset_)[:, None]
        known = (z.double() / self.temperature_).softmax(1)
        return torch.cat([known * (-odds).sigmoid(), odds.sigmoid()], 1)
