"""Splitting a graph's edges for link prediction, and drawing pairs that are not edges."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from gcso.methods.graph import Graph
from gcso.methods.pyg import Data, new_data


class NonEdges:
    """Numbers the unordered pairs that are not among `edges`, from 0 to `count` − 1.

    Drawing numbers then draws true non-edges exactly, with no rejection, in any density.
    """

    def __init__(self, edges: Tensor, num_nodes: int) -> None:
        node = torch.arange(num_nodes, device=edges.device)
        self.before = node * (node - 1) // 2  # pairs u < v are in order of v, then u
        u, v = edges[:, edges[0] != edges[1]].aminmax(dim=0)
        taken = (self.before[v] + u).unique()
        self.free_before = taken - torch.arange(len(taken), device=edges.device)
        self.count = num_nodes * (num_nodes - 1) // 2 - len(taken)

    def __getitem__(self, numbers: Tensor) -> Tensor:
        pair = numbers + torch.searchsorted(self.free_before, numbers, right=True)
        v = torch.searchsorted(self.before, pair, right=True) - 1
        return torch.stack([pair - self.before[v], v])

    def distinct(self, count: int, rng: np.random.Generator) -> Tensor:
        if count > self.count:
            raise ValueError(
                f"The graph is too dense: {count} negatives are needed, but only {self.count} "
                "pairs are left that are not edges. Ask for fewer negatives."
            )
        return self[torch.from_numpy(rng.choice(self.count, count, replace=False))]


def split_links(
    data: Any,
    val: float = 0.05,
    test: float = 0.10,
    seed: int = 0,
    *,
    negatives: float = 1.0,
    test_negatives: float | None = None,
) -> tuple[Data, Data, Data]:
    """Split the edges, taken as undirected and without self-loops, into train, val and test.

    Each part has `x`, `edge_index` (the train edges, in both directions, the same for all
    three), `edge_label_index` and `edge_label`. The train part lists only its positives, since
    negatives chosen to avoid held-out edges would tell of them.

    Args:
        val, test: The shares of edges to hold out.
        negatives: True non-edges per held-out edge. No pair is drawn twice.
        test_negatives: Another ratio for the test part. It leaves the other parts as they are.
    """
    ratios = negatives, negatives if test_negatives is None else test_negatives
    if not (val >= 0 and test >= 0 and val + test < 1 and min(ratios) >= 0):
        raise ValueError(
            f"val ({val}) and test ({test}) must be shares that sum to less than 1, and the "
            f"ratio of negatives ({min(ratios)}) at least 0."
        )
    graph = Graph(data, torch.device("cpu"))
    once = ~graph.loops & graph.once
    weight = graph.adjacency.values.maximum(graph.adjacency.values[graph.reverse])[once]
    edges = graph.edge_index[:, once].sort(0).values
    sizes = [int(share * len(weight) + 1e-9) for share in (val, test)]
    if (val and not sizes[0]) or (test and not sizes[1]) or sum(sizes) >= len(weight):
        raise ValueError(
            f"The graph is too small: {len(weight)} edges leave a part empty at val={val} and "
            f"test={test}. Hold out larger shares."
        )
    rng = np.random.default_rng(seed)
    order = torch.from_numpy(rng.permutation(len(weight)))
    *held_out, kept = order.split([*sizes, len(order) - sum(sizes)])

    def part(positive: Tensor, negative: Tensor) -> Data:
        return new_data(
            x=getattr(data, "x", None),
            num_nodes=graph.num_nodes,
            edge_index=torch.cat([edges[:, kept], edges[:, kept].flip(0)], 1),
            edge_weight=weight[kept].repeat(2) if graph.has("edge_weight") else None,
            edge_label_index=torch.cat([positive, negative], 1),
            edge_label=torch.cat([torch.ones(positive.shape[1]), torch.zeros(negative.shape[1])]),
        )

    parts, taken = [part(edges[:, kept], edges[:, :0])], edges
    for chosen, ratio in zip(held_out, ratios, strict=True):
        drawn = NonEdges(taken, graph.num_nodes).distinct(round(ratio * len(chosen)), rng)
        parts.append(part(edges[:, chosen], drawn))
        taken = torch.cat([taken, drawn], 1)
    return parts[0], parts[1], parts[2]
