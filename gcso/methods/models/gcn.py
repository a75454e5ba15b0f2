"""The two-layer GCN (Kipf and Welling, 2017) on a weighted graph.

    Z = Â · dropout(ReLU(Â X W₁ + b₁)) · W₂ + b₂

Training touches only the two-hop field of the train nodes, and ÂX is prepared once per fit.
"""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gcso.methods.graph import Graph, inverse_root_degree, normalise
from gcso.methods.matrices import Chain, Dense, Hop, Matrix, Sparse, dense_pays, fastest
from gcso.methods.models.training import Adam, dropout, survivors, train, uniform
from gcso.methods.runtime import Device, resolve_device, seeded

# The paper's settings.
HIDDEN, DROPOUT, LR, WEIGHT_DECAY = 64, 0.5, 0.01, 5e-4
# Ours, since the paper names no early stop. Both count epochs.
PATIENCE, VALIDATE_EVERY = 100, 5

Params = dict[str, Tensor]  # a `GCNNetwork`'s parameters by name


class Layers(NamedTuple):
    """The constant factors of both layers, cut down to what some nodes' logits depend on."""

    first: Matrix | Chain  # ÂX, for the nodes' neighbours
    second: Matrix  # Â, from those neighbours to the nodes


class Field:
    """The two-hop receptive field of some nodes. It does not depend on the edge weights.

    Args:
        graph: The whole graph.
        nodes: The nodes whose logits are wanted.
        x: Features for every node, in place of the graph's own.

    Attributes:
        second: The edges into `nodes`, which the second layer uses.
        first: The edges into their neighbours, which the first layer uses.
    """

    def __init__(self, graph: Graph, nodes: Tensor, x: Matrix | None = None) -> None:
        self.graph, self.features = graph, x
        self.second = graph.adjacency.pattern.hop(nodes)
        self.first = graph.adjacency.pattern.hop(self.second.sources)

    @cached_property
    def x(self) -> Matrix:
        """The field's features: dense if forming ÂX beats computing Â(XW) in each epoch."""
        x = (self.features or self.graph.x).take(self.first.sources)
        entries = x.values.numel() + len(self.first.entries)
        if dense_pays((len(self.first.targets), x.shape[1]), entries, self.graph.device):
            return Dense(x.dense())
        return x

    def layers(self, a_hat: Tensor) -> Layers:
        """The field's part of both layers, from the whole graph's normalised edge weights."""
        first, second = self.first.of(a_hat), fastest(self.second.of(a_hat))
        if isinstance(self.x, Dense):
            return Layers(Dense(first @ self.x.values), second)
        return Layers(Chain(first, self.x), second)


def forward(p: Params, layers: Layers, rate: float = 0.0) -> Tensor:
    """The logits of a field's nodes, with dropout at this rate."""
    hidden = (layers.first @ p["w1"]).add_(p["b1"]).relu_()
    return torch.addmm(p["b2"], layers.second @ dropout(hidden, rate), p["w2"])


class GCNNetwork(nn.Module):
    """The GCN's two layers, for any graph with these features.

        H = ReLU(Â X W₁ + b₁),    Z = Â · dropout(H) · W₂ + b₂,    Â = D^-1/2 A D^-1/2

    Its methods take `x`, of shape (N, features), and `adjacency`, of shape (N, N), as `Graph`
    gives them: the adjacency has its self-loops, and is not yet normalised.

    Args:
        features: The number of input features.
        classes: The number of logits per node.
        hidden: The width of H.
        dropout: The share of H that is dropped in training mode.

    Example:
        >>> graph = Graph(data, torch.device("cpu"))
        >>> network = GCNNetwork(data.num_features, classes=7).eval()
        >>> logits = network(graph.x, graph.adjacency)
    """

    def __init__(
        self, features: int, classes: int, hidden: int = HIDDEN, dropout: float = DROPOUT
    ) -> None:
        super().__init__()
        # Each layer starts from U(±1/√its outputs).
        self.w1 = nn.Parameter(uniform(hidden, features, hidden))
        self.b1 = nn.Parameter(uniform(hidden, hidden))
        self.w2 = nn.Parameter(uniform(classes, hidden, classes))
        self.b2 = nn.Parameter(uniform(classes, classes))
        self.dropout = dropout

    def forward(self, x: Matrix, adjacency: Sparse) -> Tensor:
        """Every node's logits Z, of shape (N, classes)."""
        return self.states(x, adjacency)[0]

    def states(self, x: Matrix, adjacency: Sparse) -> tuple[Tensor, Tensor]:
        """Every node's logits Z, and its hidden state H, of shape (N, hidden)."""
        a_hat = normalise(adjacency)
        hidden = (a_hat @ (x @ self.w1) + self.b1).relu()
        pooled = a_hat @ dropout(hidden, self.dropout if self.training else 0.0)
        return torch.addmm(self.b2, pooled, self.w2), hidden


def gradients(p: Params, layers: Layers, onehot: Tensor, rate: float, gamma: float) -> Params:
    """What autograd would give for the loss −mean (1 + γ p_y) ln p_y of `forward`'s logits.

    That loss is the NLL if γ = 0, and otherwise GCL's. A field is so small that autograd's
    bookkeeping is a large part of an epoch, so the chain rule is written out. `d_a` is ∂loss/∂a.
    """
    # The forward pass. Dropout's scale is applied to the logits, which are fewer.
    hidden = (layers.first @ p["w1"]).add_(p["b1"]).relu_()
    mask, scale = survivors(hidden, rate)
    kept = hidden.mul_(mask)
    pooled = layers.second @ kept
    probs = torch.addmm(p["b2"], pooled, p["w2"], alpha=scale).softmax(1)

    # The NLL's gradient. GCL multiplies each node's by 1 + γ p_y (1 + ln p_y).
    d_logits = (probs - onehot).div_(len(onehot))
    if gamma:
        p_y = (probs * onehot).sum(1, keepdim=True)
        d_logits *= 1 + gamma * (p_y + p_y.xlogy(p_y))

    # Back through the second layer. ReLU and dropout pass a gradient only where `kept` is positive.
    d_product = d_logits * scale
    d_pooled = d_product @ p["w2"].T
    d_first_layer = (layers.second.T @ d_pooled).mul_(kept.sign_())
    return {
        "w1": layers.first.T @ d_first_layer,
        "b1": d_first_layer.sum(0),
        "w2": pooled.T @ d_product,
        "b2": d_logits.sum(0),
    }


@dataclass(eq=False)
class GCN:
    """Trains a `GCNNetwork` on one graph, as often as needed, under any weights for its edges.

    Every fit starts from the same weights and random stream. Edge weights have shape (E,), in the
    order of `graph.edge_index`.

    Args:
        graph: The graph, with its train and validation nodes.
        seed: Fixes the first weights and the dropout.
        epochs: The most epochs to run.
        patience: Stop this many epochs after the best validation NLL, and keep that epoch's
            weights. If None, run all epochs and keep the last weights.
        hidden: The width of the hidden layer.
        dropout: The share of it that is dropped in training.
        lr: Adam's learning rate.
        weight_decay: Adam's L2 term.
        gamma: γ of the graph calibration loss, −(1 + γ p_y) ln p_y. At 0 that is the NLL.

    Attributes:
        network: The latest fit's `GCNNetwork`, frozen and in evaluation mode.

    Example:
        >>> model = GCN(graph, seed=0)
        >>> val_logits = model.fit(graph.adjacency.values)
        >>> logits = model.network(graph.x, graph.adjacency)
    """

    graph: Graph
    seed: int = 0
    epochs: int = 600
    patience: float | None = PATIENCE
    hidden: int = HIDDEN
    dropout: float = DROPOUT
    lr: float = LR
    weight_decay: float = WEIGHT_DECAY
    gamma: float = 0.0

    def __post_init__(self) -> None:
        graph = self.graph
        graph.require("train")
        if self.patience is not None:
            graph.require("val")
        self.train_field, self.val_field = Field(graph, graph.train), Field(graph, graph.val)
        self.onehot = F.one_hot(graph.y[graph.train], graph.num_classes).float()
        with seeded(self.seed, graph.device):
            self.start = GCNNetwork(graph.x.shape[1], graph.num_classes, self.hidden, self.dropout)
        self.start.requires_grad_(False).eval()

    @property
    def params(self) -> Params:
        """The fitted network's weights by name."""
        return dict(self.network.named_parameters())

    def fit(self, weight: Tensor) -> Tensor:
        """Train on these edge weights, and return the validation nodes' logits."""
        graph = self.graph
        a_hat = normalise(graph.adjacency.with_values(weight)).values
        on_train, on_val = self.train_field.layers(a_hat), self.val_field.layers(a_hat)
        self.network = copy.deepcopy(self.start).to(graph.device)
        p = self.params
        optimiser, y_val = Adam(p.values(), self.lr, self.weight_decay), graph.y[graph.val]

        def step() -> None:
            for name, grad in gradients(p, on_train, self.onehot, self.dropout, self.gamma).items():
                p[name].grad = grad
            optimiser.step()

        def validate() -> Tensor:
            return F.cross_entropy(forward(p, on_val), y_val)

        with seeded(self.seed + 1, graph.device):  # not the stream that drew the weights
            train(
                step,
                None if self.patience is None else validate,
                p.values(),
                epochs=self.epochs,
                patience=self.patience or math.inf,
                every=VALIDATE_EVERY,
            )
        return forward(p, on_val)

    def logits(self, weight: Tensor) -> Tensor:
        """Every node's logits under these edge weights."""
        return self.network(self.graph.x, self.graph.adjacency.with_values(weight))

    def local(self, nodes: Tensor, rate: float = 0.0) -> Callable[[Tensor], Tensor]:
        """The logits of `nodes` as a differentiable function of the edge weights.

        XW₁ is computed once, and each call propagates over the nodes' two-hop field alone.
        `rate` is the dropout rate.
        """
        p, field = self.params, Field(self.graph, nodes)
        projected = (self.graph.x @ p["w1"]).index_select(0, field.first.sources)

        def logits(weight: Tensor) -> Tensor:
            scale = inverse_root_degree(self.graph.adjacency.with_values(weight))[:, None]

            def propagate(hop: Hop, h: Tensor) -> Tensor:
                """D^-1/2 A D^-1/2 h. There are fewer nodes to scale than edges."""
                summed = hop.of(weight) @ (h * scale.index_select(0, hop.sources))
                return summed * scale.index_select(0, hop.targets)

            hidden = propagate(field.first, projected).add_(p["b1"]).relu_()
            return torch.addmm(p["b2"], propagate(field.second, dropout(hidden, rate)), p["w2"])

        return logits


def train_gcn(
    data: Any,
    seed: int = 0,
    *,
    epochs: int = 600,
    patience: float | None = PATIENCE,
    gamma: float = 0.0,
    device: Device = "auto",
) -> Tensor:
    """Train the paper's GCN, Z = Â · dropout(ReLU(Â X W₁ + b₁)) · W₂ + b₂.

    Args:
        data: A graph with `x`, `edge_index`, `y`, `train_mask` and `val_mask`, and perhaps
            `edge_weight`.
        seed: Fixes the first weights and the dropout.
        epochs: The most epochs to run.
        patience: Stop this many epochs after the best validation NLL, and keep that epoch's
            weights. If None, run all epochs and keep the last weights; no `val_mask` is needed.
        gamma: Above 0, train with the graph calibration loss −(1 + γ p_y) ln p_y in place of the
            NLL (GCL; Wang, Yang and Cheng, 2022).
        device: "auto", "cpu", "cuda" or "cuda:1".

    Returns:
        Every node's logits, of shape (N, K), on the CPU.

    Example:
        >>> probs = gcso.train_gcn(data, seed=0).softmax(1)
    """
    device = resolve_device(device)
    with seeded(seed, device):
        graph = Graph(data, device)
        model = GCN(graph, seed, epochs, patience, gamma=gamma)
        model.fit(graph.adjacency.values)
        return model.logits(graph.adjacency.values).cpu()
