"""GATS (Hsu, Shen, Tomani and Cremers, 2022): attention over neighbours sets each temperature.

T_i = T₀ + mean_h softplus(ω δ_i + Σ_j α_ij γ_j τ_jh),    z'_i = z_i / T_i
α_ij = softmax over j ∈ N[i] of LeakyReLU(⟨z_i, z_j⟩ / (γ_i γ_j))
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from gcso.methods.calibrators.base import Calibrator
from gcso.methods.graph import Graph, fingerprint
from gcso.methods.matrices import Sparse, entrywise_dot
from gcso.methods.models.training import Params, adam, descend, frozen, glorot, learnable, train
from gcso.methods.runtime import Device


class Temperatures:
    """T_i of some nodes, as a function of the parameters. All else is computed once."""

    def __init__(self, z: Tensor, graph: Graph, nodes: Tensor, train: Tensor) -> None:
        whole = graph.adjacency.pattern
        self.pattern, _, _, sources = whole.hop(nodes)
        is_train = torch.zeros_like(z[:, 0]).index_fill_(0, train, 1)
        near_train = (whole.sum(is_train[whole.col]) > 0) * (1 - is_train)
        role = torch.stack([is_train, near_train], 1)
        self.role, self.source_role = role[nodes], role[sources]

        confidence = z.softmax(1).amax(1)
        around = self.pattern.sum(confidence[sources][self.pattern.col]) / self.pattern.counts
        self.delta = (confidence[nodes] - around)[:, None]
        self.dot = entrywise_dot(self.pattern, z[nodes], z[sources])
        ordered = z[sources].sort(1).values
        self.shape = (ordered - ordered[:, :1]) / (ordered[:, -1:] - ordered[:, :1] + 1e-8)

    def __call__(self, p: Params) -> Tensor:
        pattern = self.pattern
        gamma_i = (1 + self.role @ (p["gamma"] - 1)).index_select(0, pattern.row)
        gamma_j = (1 + self.source_role @ (p["gamma"] - 1)).index_select(0, pattern.col)
        alpha = pattern.softmax(F.leaky_relu(self.dot / (gamma_i * gamma_j), 0.2))
        heads = Sparse(pattern, alpha * gamma_j) @ (self.shape @ p["theta"])
        temperature = p["t0"] + F.softplus(p["omega"] * self.delta + heads).mean(1, keepdim=True)
        return temperature.clamp(min=1e-3)  # T ≤ 0 would flip predictions


@dataclass(eq=False, kw_only=True)
class GATS(Calibrator):
    """Fitted on the validation nodes and stopped on the train nodes, with unweighted neighbours.

    Predictions never change. It applies to a changed graph, which must have a `train_mask`.
    """

    changes_predictions = False
    applies_to_changed_graph = True

    seed: int = 0
    epochs: int = 2000
    heads: int = 8
    weight_decay: float = 5e-3
    device: Device = "auto"

    def _fit(self, z: Tensor, graph: Graph) -> None:
        graph.require("train")
        p = learnable(
            graph.device,
            theta=glorot(z.shape[1], self.heads),
            gamma=torch.ones(2),  # for train nodes, and for their neighbours
            omega=torch.zeros(1),
            t0=torch.ones(1),
        )
        optimiser = adam(p.values(), 0.01, self.weight_decay)
        on_val, on_train = (
            Temperatures(z, graph, n, graph.train) for n in (graph.val, graph.train)
        )

        def nll(nodes: Tensor, temperatures: Temperatures) -> Tensor:
            return F.cross_entropy(z[nodes] / temperatures(p), graph.y[nodes])

        train(
            lambda: descend(optimiser, nll(graph.val, on_val)),
            lambda: nll(graph.train, on_train),
            p.values(),
            epochs=self.epochs,
            patience=100,
        )
        self.params_, self.train_ = frozen(p), graph.train.cpu()
        self.edges_ = fingerprint(graph.edge_index)

    def _predict(self, z: Tensor, graph: Graph) -> Tensor:
        if graph.has("train_mask"):
            train = graph.train
        elif fingerprint(graph.edge_index) == getattr(self, "edges_", None):
            train = self.train_.to(z.device)
        else:
            raise ValueError(
                "On a changed graph, GATS must be told which nodes the model was trained on, even "
                "if none. Give the graph a train_mask, or the nodes' table a split column."
            )
        temperatures = Temperatures(z, graph, torch.arange(len(z), device=z.device), train)
        return (z / temperatures(frozen(self.params_, z.device))).softmax(1)
