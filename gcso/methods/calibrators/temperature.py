"""Temperature scaling (Guo et al., 2017): p = softmax(z / T)."""

import math
from dataclasses import dataclass

import torch
from scipy.optimize import brentq
from torch import Tensor

from gcso.methods.calibrators.base import Calibrator
from gcso.methods.graph import Graph

# The search covers ln(1/T) within ± this bound, as scikit-learn's does, for logits of spread 1.
LOG_BOUND, TOLERANCE = 10.0, 1e-10


def fit_temperature(z: Tensor, y: Tensor) -> float:
    """The T of lowest NLL. The NLL is convex in 1/T, so this is the one root of its slope.

    If no prediction is wrong, the NLL falls for ever as T → 0. Then, by Laplace's rule, each
    label counts as 1/(n + 2) of an error toward the runner-up, so that nothing becomes certain.
    """
    z = z.double() - z.double().amax(1, keepdim=True)
    spread = float(-z.mean())
    if spread == 0:
        return 1.0
    z = z / spread
    true_logit = z.gather(1, y[:, None]).mean()
    if true_logit == 0:  # each row's largest logit is 0, so no prediction is wrong
        runner_up = z.topk(2).values[:, 1].mean()
        true_logit = runner_up / (len(z) + 2)

    def slope(log_inverse: float) -> float:
        """The NLL's slope in 1/T: the mean expected logit, less that of the true class."""
        probs = torch.softmax(z * math.exp(log_inverse), 1)
        return float((probs * z).sum(1).mean() - true_logit)

    low, high = -LOG_BOUND, LOG_BOUND
    if slope(low) * slope(high) >= 0:  # the minimum lies on a bound, as for useless logits
        return spread / math.exp(low if slope(low) >= 0 else high)
    return spread / math.exp(brentq(slope, low, high, xtol=TOLERANCE))


@dataclass(eq=False, kw_only=True)
class TemperatureScaling(Calibrator):
    """One temperature for all nodes: p = softmax(z / T), with the T of lowest validation NLL.

    Logits of shape (N, K) give probabilities of shape (N, K). It reads no edges and no features.
    Predictions never change. It applies to a changed graph.

    Args:
        input: What the model's outputs are: "logits", "log_probs" or "probs".

    Attributes:
        temperature_: T. It is above 1 for a model that was too confident.

    Example:
        >>> probs = gcso.TemperatureScaling().fit(logits, data).predict_proba(logits, data)
    """

    changes_predictions = False
    applies_to_changed_graph = True
    uses_edges = False

    def _fit(self, z: Tensor, graph: Graph) -> None:
        self.temperature_ = fit_temperature(z[graph.val], graph.y[graph.val])

    def _predict(self, z: Tensor, graph: Graph) -> Tensor:
        return (z.double() / self.temperature_).softmax(1)
