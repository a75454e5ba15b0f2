"""Edge weights that nothing learned, to show how much of an effect needs no learning.

Each takes a graph whose `edge_index` holds its self-loops, and returns one weight per edge.
"""

from typing import Any

import torch
from torch import Tensor

from gcso.methods.graph import Graph
from gcso.methods.runtime import seeded


def uniform(data: Any, *, weight: float = 0.6) -> Tensor:
    """Every edge but the self-loops gets the same weight.

    Args:
        data: A graph with `edge_index`.
        weight: That weight. Self-loops get 1.

    Example:
        >>> data.edge_weight = uniform(data)
    """
    source, target = data.edge_index
    return torch.where(source == target, 1.0, weight)


def oracle(data: Any, ood_mask: Tensor, *, weight: float = 0.6) -> Tensor:
    """Table 1: edges with an OOD end are lowered. It is told which nodes are OOD.

    Args:
        data: A graph with `edge_index`.
        ood_mask: (N,). Which nodes are OOD.
        weight: The lowered weight. Self-loops and all other edges get 1.

    Example:
        >>> data.edge_weight = oracle(data, data.ood_mask)
    """
    return uniform(data, weight=weight).where(ood_mask[data.edge_index].any(0), 1.0)


def shuffled(data: Any, seed: int = 0) -> Tensor:
    """The graph's weights dealt to other edges: self-loops among themselves, pairs as pairs.

    Args:
        data: A graph with `edge_index` and `edge_weight`.
        seed: Fixes the deal.

    Example:
        >>> data.edge_weight = shuffled(data, seed=0)
    """
    cpu = torch.device("cpu")
    with seeded(seed, cpu):
        graph = Graph(data, cpu)
        weight, edges = graph.adjacency.values.clone(), torch.arange(len(graph.loops))
        for group in (edges[graph.loops], edges[~graph.loops & graph.once]):
            dealt = weight[group[torch.randperm(len(group))]]
            weight[group] = dealt
            weight[graph.reverse[group]] = dealt
        return weight
