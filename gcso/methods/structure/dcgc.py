"""DCGC (Yang et al., 2024): decisive and homophilic edges weigh more, under a frozen GCN."""

import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from gcso.methods.graph import Graph
from gcso.methods.matrices import Sparse, pair_sums
from gcso.methods.models.gcn import GCN, Field
from gcso.methods.models.training import Params, adam, descend, dropout, learnable, train, uniform
from gcso.methods.runtime import Device, resolve_device, seeded


def homophily_weights(graph: Graph, logits: Tensor, alpha: float = 0.5, beta: float = 10) -> Tensor:
    """h_uv = 1 / (‖q_u − q_v‖ + α), with q = softmax(β p). Self-loops weigh 1."""
    q = (beta * logits.softmax(1)).softmax(1)
    u, v = graph.edge_index
    return (1 / ((q[u] - q[v]).norm(dim=1) + alpha)).masked_fill(graph.loops, 1)


class Decisive:
    """d_uv = ReLU(MLP([z_u ‖ z_v])), where MLP = linear, batch norm, ReLU, dropout, linear.

    The batch is all edges, and its input is constant. So batch norm's statistics follow from
    that input's covariance, and the MLP need only run on the edges that a loss depends on.
    """

    def __init__(self, graph: Graph, z: Tensor) -> None:
        self.graph, k = graph, z.shape[1]
        u, v = graph.edge_index[:, ~graph.loops]
        inputs = torch.cat([z[u], z[v]], 1)
        self.covariance, mean = inputs.T.cov(correction=0), inputs.mean(0)
        self.sides = torch.block_diag(z - mean[:k], z - mean[k:])
        self.params = learnable(
            graph.device,
            w1=uniform(2 * k, 2 * k, 4 * k),
            scale=torch.ones(4 * k),
            shift=torch.zeros(4 * k),
            w2=uniform(4 * k, 4 * k),
            b2=uniform(4 * k, 1),
        )

    def on(self, edges: Tensor) -> Callable[[float], Tensor]:
        """All edges' weights as a function of the dropout rate, with d applied to `edges`."""
        graph, given = self.graph, self.graph.adjacency.values
        edges = edges[~graph.loops[edges]]
        u, v = graph.edge_index[:, edges]
        join = pair_sums(u, v + graph.num_nodes, 2 * graph.num_nodes)
        return lambda rate: (
            given * torch.ones_like(given).index_copy(0, edges, self._mlp(self.params, join, rate))
        )

    def _mlp(self, p: Params, join: Sparse, rate: float) -> Tensor:
        variance = (p["w1"] * (self.covariance @ p["w1"])).sum(0)
        folded = p["w1"] * p["scale"] * (variance + 1e-5).rsqrt()
        hidden = (join @ torch.addmm(p["shift"] / 2, self.sides, folded)).relu_()
        return (dropout(hidden, rate) @ p["w2"] + p["b2"]).relu()


def dcgc(
    data: Any, seed: int = 0, *, epochs: int = 1000, device: Device = "auto"
) -> dict[str, Tensor]:
    """The weights A ⊙ d ⊙ h, and the logits under them of the GCN trained on the plain graph."""
    graph = Graph(data, resolve_device(device))
    backbone = GCN(graph, seed, min(epochs, GCN.epochs))
    backbone.fit(graph.adjacency.values)

    def objective(nodes: Tensor, training: bool) -> Callable[[], Tensor]:
        # Degrees make the edges into the two-hop field count as well.
        _, edges = graph.adjacency.pattern.take(Field(graph, nodes).first.sources)
        weight, y = decisive.on(edges), graph.y[nodes]
        # The frozen GCN keeps its dropout. Without it the train loss is too near 0 to teach much.
        logits = backbone.local(nodes, backbone.dropout * training)
        return lambda: F.cross_entropy(logits(weight(0.7 * training)), y)

    with seeded(seed, graph.device):
        decisive = Decisive(graph, backbone.logits(graph.adjacency.values))
        params, loss = decisive.params.values(), objective(graph.train, training=True)
        optimiser = adam(params, 0.01, 5e-3)
        validate = objective(graph.val, training=False)
        train(lambda: descend(optimiser, loss()), validate, params, epochs=epochs, patience=100)
    with torch.no_grad():
        weight = decisive.on(torch.arange(len(graph.loops), device=graph.device))(0.0)
    if not weight[~graph.loops].any():
        warnings.warn("DCGC gave every edge the weight 0, so its GCN sees no graph.", stacklevel=2)
    weight *= homophily_weights(graph, backbone.logits(weight))
    return {"edge_weight": weight.cpu(), "logits": backbone.logits(weight).cpu()}
