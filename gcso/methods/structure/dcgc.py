"""DCGC (Yang et al., 2024): decisive and homophilic edges weigh more, under a frozen GCN."""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gcso.methods.graph import Graph
from gcso.methods.matrices import Sparse, pair_sums
from gcso.methods.models.gcn import GCN, Field
from gcso.methods.models.outputs import ReweightedLogits
from gcso.methods.models.training import Adam, descend, dropout, train, uniform
from gcso.methods.runtime import Device, resolve_device, seeded

# The settings of the authors' code.
ALPHA, BETA = 0.5, 10
WIDTH_PER_CLASS, DROPOUT = 4, 0.7
LR, WEIGHT_DECAY, PATIENCE = 0.01, 5e-3, 100
BATCH_NORM_EPS = 1e-5  # torch's default


def homophily_weights(graph: Graph, logits: Tensor) -> Tensor:
    """h_uv = 1 / (‖q_u − q_v‖ + α), with q = softmax(β p). Self-loops weigh 1."""
    q = (BETA * logits.softmax(1)).softmax(1)
    u, v = graph.edge_index
    return (1 / ((q[u] - q[v]).norm(dim=1) + ALPHA)).masked_fill(graph.loops, 1)


class Edges(NamedTuple):
    """Some edges u → v, none of them a self-loop."""

    positions: Tensor  # in `graph.edge_index`
    add_ends: Sparse  # (edges, 2N): adds row u of a matrix to its row N + v

    @staticmethod
    def among(graph: Graph, positions: Tensor) -> "Edges":
        positions, n = positions[~graph.loops[positions]], graph.num_nodes
        u, v = graph.edge_index[:, positions]
        return Edges(positions, pair_sums(u, n + v, 2 * n))


class Decisive(nn.Module):
    """d_uv = ReLU(MLP([z_u ‖ z_v])), where MLP = linear, batch norm, ReLU, dropout, linear.

    The batch is all edges, and its input is constant. So batch norm's statistics follow from
    that input's covariance, and the MLP need only run on the edges that a loss depends on.

    Args:
        graph: The graph whose edges are weighted.
        z: (N, K). The frozen GCN's logits.
    """

    def __init__(self, graph: Graph, z: Tensor) -> None:
        super().__init__()
        self.given, classes = graph.adjacency.values, z.shape[1]
        u, v = graph.edge_index[:, ~graph.loops]
        inputs = torch.cat([z[u], z[v]], 1)
        self.covariance = inputs.T.cov(correction=0)
        source_mean, target_mean = inputs.mean(0).split(classes)
        # An edge's centred input is the sum of rows u and N + v.
        self.halves = torch.block_diag(z - source_mean, z - target_mean)

        width = WIDTH_PER_CLASS * classes
        # The first layer has no bias, since batch norm would cancel it.
        self.w1 = nn.Parameter(uniform(2 * classes, 2 * classes, width))
        self.scale, self.shift = nn.Parameter(torch.ones(width)), nn.Parameter(torch.zeros(width))
        self.w2, self.b2 = nn.Parameter(uniform(width, width)), nn.Parameter(uniform(width, 1))

    def forward(self, edges: Edges) -> Tensor:
        """All the graph's edge weights, of shape (E,), with those of `edges` multiplied by d."""
        hidden = dropout(self._normalised(edges).relu_(), DROPOUT if self.training else 0.0)
        d = (hidden @ self.w2 + self.b2).relu()
        return self.given * torch.ones_like(self.given).index_copy(0, edges.positions, d)

    def _normalised(self, edges: Edges) -> Tensor:
        """The first layer and batch norm as one affine map, applied to nodes and not to edges."""
        variance = (self.w1 * (self.covariance @ self.w1)).sum(0)  # wᵀ Σ w for each unit
        weight = self.w1 * self.scale * (variance + BATCH_NORM_EPS).rsqrt()
        per_end = torch.addmm(self.shift / 2, self.halves, weight)  # each end brings half the shift
        return edges.add_ends @ per_end


def _nll(backbone: GCN, decisive: Decisive, nodes: Tensor, training: bool) -> Callable[[], Tensor]:
    """The frozen GCN's loss on `nodes`, under the decisive weights of the moment."""
    graph = backbone.graph
    # Degrees make the edges into the two-hop field count as well.
    _, positions = graph.adjacency.pattern.take(Field(graph, nodes).first.sources)
    edges, y = Edges.among(graph, positions), graph.y[nodes]
    # The frozen GCN keeps its dropout. Without it the train loss is too near 0 to teach much.
    logits_under = backbone.local(nodes, backbone.dropout if training else 0.0)

    def loss() -> Tensor:
        decisive.train(training)
        return F.cross_entropy(logits_under(decisive(edges)), y)

    return loss


def _decisive_weights(backbone: GCN, epochs: int) -> Tensor:
    """A ⊙ d, with d fitted on the train nodes and stopped on the validation nodes."""
    graph = backbone.graph
    decisive = Decisive(graph, backbone.logits(graph.adjacency.values)).to(graph.device)
    optimiser = Adam(decisive.parameters(), LR, WEIGHT_DECAY)
    train_loss = _nll(backbone, decisive, graph.train, training=True)
    train(
        lambda: descend(optimiser, train_loss()),
        _nll(backbone, decisive, graph.val, training=False),
        decisive.parameters(),
        epochs=epochs,
        patience=PATIENCE,
    )
    every_edge = Edges.among(graph, torch.arange(len(graph.loops), device=graph.device))
    with torch.no_grad():
        return decisive.eval()(every_edge)


def dcgc(
    data: Any, seed: int = 0, *, epochs: int = 1000, device: Device = "auto"
) -> ReweightedLogits:
    """Train a GCN on the plain graph, and then run it, frozen, under the weights A ⊙ d ⊙ h.

    The decisive weights d are learned. The homophily weights h are high where an edge's two ends
    get like predictions.

    Args:
        data: A graph with `x`, `edge_index`, `y`, `train_mask` and `val_mask`.
        seed: Fixes every random draw.
        epochs: The most epochs for d. The GCN gets as many, but no more than its usual 600.
        device: "auto", "cpu", "cuda" or "cuda:1".

    Returns:
        `edge_weight`, of shape (E,) in `Graph.edge_index`'s order, and `logits`, of shape (N, K).

    Example:
        >>> probs = dcgc(data, seed=0).logits.softmax(1)
    """
    device = resolve_device(device)
    with seeded(seed, device):
        graph = Graph(data, device)
        backbone = GCN(graph, seed, min(epochs, GCN.epochs))
        backbone.fit(graph.adjacency.values)
        weight = _decisive_weights(backbone, epochs)
        if not weight[~graph.loops].any():
            warnings.warn(
                "DCGC gave every edge the weight 0, so its GCN sees no graph.", stacklevel=2
            )
        weight *= homophily_weights(graph, backbone.logits(weight))
        return ReweightedLogits(weight.cpu(), backbone.logits(weight).cpu())
