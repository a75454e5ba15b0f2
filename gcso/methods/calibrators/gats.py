"""GATS (Hsu, Shen, Tomani and Cremers, 2022): attention over neighbours sets each temperature."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gcso.methods.calibrators.neural import NeuralCalibrator
from gcso.methods.checks import require_at_least
from gcso.methods.graph import Graph, fingerprint
from gcso.methods.matrices import Pattern, Sparse, entrywise_dot
from gcso.methods.models.training import Adam, descend, glorot, train

LR, PATIENCE, LEAKY_SLOPE = 0.01, 100, 0.2  # the authors' settings
LEAST_TEMPERATURE = 1e-3  # T ≤ 0 would flip predictions
LEAST_RANGE = 1e-8  # of a node's logits, which may all be equal


class Neighbourhoods(NamedTuple):
    """All that the temperatures of some nodes i depend on, but for the parameters.

    A role is two 0/1 columns: the node is a train node, or it is not but has one for a neighbour.
    """

    edges: Pattern  # a row for each node i, and a column for each of their neighbours j
    role_i: Tensor
    role_j: Tensor
    delta: Tensor  # δ_i: the node's confidence, less the mean over its neighbours
    dot: Tensor  # ⟨z_i, z_j⟩ for each edge
    profile: Tensor  # s_j: the logits in rising order, stretched to [0, 1]

    @staticmethod
    def of(nodes: Tensor, z: Tensor, graph: Graph, train_nodes: Tensor) -> "Neighbourhoods":
        whole = graph.adjacency.pattern
        is_train = torch.zeros_like(z[:, 0]).index_fill_(0, train_nodes, 1)
        near_train = (whole.sum(is_train[whole.col]) > 0) * (1 - is_train)
        role = torch.stack([is_train, near_train], 1)

        hop = whole.hop(nodes)
        edges, neighbours = hop.pattern, hop.sources
        confidence = z.softmax(1).amax(1)
        around = edges.sum(confidence[neighbours][edges.col]) / edges.counts
        ordered = z[neighbours].sort(1).values
        lowest, highest = ordered[:, :1], ordered[:, -1:]
        return Neighbourhoods(
            edges,
            role_i=role[nodes],
            role_j=role[neighbours],
            delta=(confidence[nodes] - around)[:, None],
            dot=entrywise_dot(edges, z[nodes], z[neighbours]),
            profile=(ordered - lowest) / (highest - lowest + LEAST_RANGE),
        )


class Temperatures(nn.Module):
    """T_i, of shape (nodes, 1). The parameters are named as in the equations of `GATS`."""

    def __init__(self, classes: int, heads: int) -> None:
        super().__init__()
        self.theta = nn.Parameter(glorot(classes, heads))
        self.gamma = nn.Parameter(torch.ones(2))  # for each role; a node with neither has γ = 1
        self.omega = nn.Parameter(torch.zeros(1))
        self.t0 = nn.Parameter(torch.ones(1))

    def forward(self, near: Neighbourhoods) -> Tensor:
        edges = near.edges
        gamma_i = (1 + near.role_i @ (self.gamma - 1)).index_select(0, edges.row)
        gamma_j = (1 + near.role_j @ (self.gamma - 1)).index_select(0, edges.col)
        alpha = edges.softmax(F.leaky_relu(near.dot / (gamma_i * gamma_j), LEAKY_SLOPE))
        heads = Sparse(edges, alpha * gamma_j) @ (near.profile @ self.theta)
        temperature = self.t0 + F.softplus(self.omega * near.delta + heads).mean(1, keepdim=True)
        return temperature.clamp(min=LEAST_TEMPERATURE)


@dataclass(eq=False, kw_only=True)
class GATS(NeuralCalibrator[Temperatures]):
    """A temperature for each node, from attention over its neighbours' logits.

        p_i = softmax(z_i / T_i),    T_i = T₀ + mean_h softplus(ω δ_i + Σ_j α_ij γ_j ⟨θ_h, s_j⟩)
        α_ij = softmax over the neighbours j of LeakyReLU(⟨z_i, z_j⟩ / (γ_i γ_j))

    δ_i is how much more confident node i is than its neighbours, s_j holds node j's sorted logits,
    and γ marks the train nodes and their neighbours. Edge weights are not used. It is fitted on
    the validation nodes, and stopped on the train nodes.

    Logits of shape (N, K) give probabilities of shape (N, K). Predictions never change. It applies
    to a changed graph, which must have a `train_mask`.

    Args:
        input: What the model's outputs are: "logits", "log_probs" or "probs".
        seed: Fixes the starting weights.
        device: Where it computes: "auto", "cpu" or "cuda".
        epochs: The most epochs. It stops 100 epochs after the train nodes' lowest NLL.
        heads: The number of vectors θ_h.
        weight_decay: Adam's L2 penalty.

    Example:
        >>> probs = gcso.GATS().fit(logits, data).predict_proba(logits, data)
    """

    changes_predictions = False
    applies_to_changed_graph = True

    epochs: int = 2000
    heads: int = 8
    weight_decay: float = 5e-3

    def _fit(self, z: Tensor, graph: Graph) -> None:
        require_at_least(1, heads=self.heads)
        graph.require("train")
        temperatures = Temperatures(z.shape[1], self.heads).to(graph.device)
        optimiser = Adam(temperatures.parameters(), LR, self.weight_decay)
        near_val = Neighbourhoods.of(graph.val, z, graph, graph.train)
        near_train = Neighbourhoods.of(graph.train, z, graph, graph.train)

        def nll(nodes: Tensor, near: Neighbourhoods) -> Tensor:
            return F.cross_entropy(z[nodes] / temperatures(near), graph.y[nodes])

        train(
            lambda: descend(optimiser, nll(graph.val, near_val)),
            lambda: nll(graph.train, near_train),
            temperatures.parameters(),
            epochs=self.epochs,
            patience=PATIENCE,
        )
        self._keep(temperatures)
        self.train_, self.edges_ = graph.train.cpu(), fingerprint(graph.edge_index)

    def _predict(self, z: Tensor, graph: Graph) -> Tensor:
        nodes = torch.arange(len(z), device=z.device)
        near = Neighbourhoods.of(nodes, z, graph, self._train_nodes(graph))
        return (z / self._restored(graph.device)(near)).softmax(1)

    def _train_nodes(self, graph: Graph) -> Tensor:
        if graph.has("train_mask"):
            return graph.train
        if fingerprint(graph.edge_index) == self.edges_:
            return self.train_.to(graph.device)
        raise ValueError(
            "On a changed graph, GATS must be told which nodes the model was trained on, even "
            "if none. Give the graph a train_mask, or the nodes' table a split column."
        )

    def _like_fitted(self) -> Temperatures:
        return Temperatures(*self.state_["theta"].shape)

    def _migrate(self, version: int) -> None:
        super()._migrate(version)
        vars(self).setdefault("edges_", "")  # some files of format 1 have no fingerprint
