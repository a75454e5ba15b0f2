"""CaGCN (Wang, Liu, Shi and Yang, 2021): a GCN on the logits scales each node's logits.

z'_i = t_i z_i,    t_i = ln(1.1 + exp(GCN(Z)_i))
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from gcso.methods.calibrators.base import Calibrator
from gcso.methods.graph import Graph, normalise
from gcso.methods.matrices import Dense
from gcso.methods.models import gcn
from gcso.methods.models.training import Params, adam, descend, frozen, learnable, train
from gcso.methods.runtime import Device


def scale(p: Params, layers: gcn.Layers, rate: float = 0.0) -> Tensor:
    g = gcn.forward(p, layers, rate)
    return torch.logaddexp(g, torch.full_like(g, math.log(1.1)))


def margin_penalty(probs: Tensor, y: Tensor) -> Tensor:
    """With m the lead of the top class: 1 − m for a right prediction, and m for a wrong one."""
    top, index = probs.topk(2)
    margin = top[:, 0] - top[:, 1]
    return torch.where(index[:, 0] == y, 1 - margin, margin)


@dataclass(eq=False, kw_only=True)
class CaGCN(Calibrator):
    """Fitted and stopped on the validation nodes. It propagates with the graph's edge weights.

    Predictions never change. It applies to a changed graph.
    """

    changes_predictions = False
    applies_to_changed_graph = True

    seed: int = 0
    epochs: int = 2000
    weight_decay: float = 5e-3
    device: Device = "auto"

    def _fit(self, z: Tensor, graph: Graph) -> None:
        p = learnable(graph.device, **gcn.initial(z.shape[1], 16, 1))
        layers = gcn.Field(graph, graph.val, Dense(z)).layers(normalise(graph.adjacency).values)
        z, y, optimiser = (
            z[graph.val],
            graph.y[graph.val],
            adam(p.values(), 0.01, self.weight_decay),
        )

        def step() -> None:
            scaled = scale(p, layers, 0.5) * z
            penalty = margin_penalty(scaled.softmax(1), y).mean()
            descend(optimiser, F.cross_entropy(scaled, y) + 0.5 * penalty)

        def validate() -> Tensor:
            return F.cross_entropy(scale(p, layers) * z, y)

        train(step, validate, p.values(), epochs=self.epochs, patience=100)
        self.params_ = frozen(p)

    def _predict(self, z: Tensor, graph: Graph) -> Tensor:
        a_hat = normalise(graph.adjacency)
        layers = gcn.Layers(Dense(a_hat @ z), a_hat)
        return (scale(frozen(self.params_, graph.device), layers) * z).softmax(1)
