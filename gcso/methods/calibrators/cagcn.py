"""CaGCN (Wang, Liu, Shi and Yang, 2021): a GCN on the logits scales each node's logits."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gcso.methods.calibrators.neural import NeuralCalibrator
from gcso.methods.graph import Graph, normalise
from gcso.methods.matrices import Dense
from gcso.methods.models.gcn import Field, Layers
from gcso.methods.models.training import Adam, descend, dropout, train, uniform

# The authors' settings.
HIDDEN, DROPOUT, LR, PATIENCE = 16, 0.5, 0.01, 100
PENALTY_WEIGHT = 0.5  # of the margin penalty, beside the NLL
LEAST_SCALE = math.log(1.1)  # so that no node's logits are scaled to nothing


class Scales(nn.Module):
    """t = ln(1.1 + exp(Â ReLU(Â Z W₁ + b₁) W₂ + b₂)), of shape (nodes, 1)."""

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.w1 = nn.Parameter(uniform(HIDDEN, classes, HIDDEN))
        self.b1 = nn.Parameter(uniform(HIDDEN, HIDDEN))
        self.w2 = nn.Parameter(uniform(1, HIDDEN, 1))
        self.b2 = nn.Parameter(uniform(1, 1))

    def forward(self, layers: Layers) -> Tensor:
        hidden = (layers.first @ self.w1 + self.b1).relu()
        pooled = layers.second @ dropout(hidden, DROPOUT * self.training)
        output = torch.addmm(self.b2, pooled, self.w2)
        return torch.logaddexp(output, torch.full_like(output, LEAST_SCALE))


def margin_penalty(probs: Tensor, y: Tensor) -> Tensor:
    """With m the lead of the top class: 1 − m for a right prediction, and m for a wrong one."""
    top, index = probs.topk(2)
    margin = top[:, 0] - top[:, 1]
    return torch.where(index[:, 0] == y, 1 - margin, margin)


def loss(scaled: Tensor, y: Tensor) -> Tensor:
    """The NLL of the scaled logits, plus their mean margin penalty at its weight."""
    penalty = margin_penalty(scaled.softmax(1), y).mean()
    return F.cross_entropy(scaled, y) + PENALTY_WEIGHT * penalty


@dataclass(eq=False, kw_only=True)
class CaGCN(NeuralCalibrator[Scales]):
    """A scale for each node's logits, from a small GCN that reads the logits.

        p_i = softmax(t_i z_i),    t_i = ln(1.1 + exp(GCN(Z)_i))

    It is fitted and stopped on the validation nodes, and propagates with the graph's edge weights.
    Logits of shape (N, K) give probabilities of shape (N, K). Predictions never change. It
    applies to a changed graph.

    Args:
        input: What the model's outputs are: "logits", "log_probs" or "probs".
        seed: Fixes the starting weights and the dropout.
        device: Where it computes: "auto", "cpu" or "cuda".
        epochs: The most epochs. It stops 100 epochs after the lowest validation NLL.
        weight_decay: Adam's L2 penalty.

    Example:
        >>> probs = gcso.CaGCN().fit(logits, data).predict_proba(logits, data)
    """

    changes_predictions = False
    applies_to_changed_graph = True

    epochs: int = 2000
    weight_decay: float = 5e-3

    def _fit(self, z: Tensor, graph: Graph) -> None:
        scales = Scales(classes=z.shape[1]).to(graph.device)
        optimiser = Adam(scales.parameters(), LR, self.weight_decay)
        layers = Field(graph, graph.val, Dense(z)).layers(normalise(graph.adjacency).values)
        z_val, y_val = z[graph.val], graph.y[graph.val]

        def step() -> None:
            descend(optimiser, loss(scales.train()(layers) * z_val, y_val))

        def validate() -> Tensor:
            return F.cross_entropy(scales.eval()(layers) * z_val, y_val)

        train(step, validate, scales.parameters(), epochs=self.epochs, patience=PATIENCE)
        self._keep(scales)

    def _predict(self, z: Tensor, graph: Graph) -> Tensor:
        a_hat = normalise(graph.adjacency)
        scale = self._restored(graph.device)(Layers(Dense(a_hat @ z), a_hat))
        return (scale * z).softmax(1)

    def _like_fitted(self) -> Scales:
        return Scales(self.num_classes_)
