"""Edge weights that nothing learned, to show how much of an effect needs no learning.

Each takes a graph whose `edge_index` holds its self-loops, and returns one weight per edge.
"""

from typing import Any

import torch
from torch import Tensor

from gcso.methods.graph import Graph
from gcso.methods.runtime import seeded


def uniform(data: Any, *, weight: float = 0.6) -> Tensor:
    """Every edge but the self-loops gets the same weight."""
    source, target = data.edge_index
    return torch.where(source == target, 1.0, weight)


def oracle(data: Any, ood_mask: Tensor, *, weight: float = 0.6) -> Tensor:
    """Table 1: edges with an OOD end are lowered. It is told which nodes are OOD."""
    return uniform(data, weight=weight).where(ood_mask[data.edge_index].any(0), 1.0)


def shuffled(data: Any, seed: int = 0) -> Tensor:
    """The graph's weights dealt to other edges: self-loops among themselves, pairs as pairs."""
    graph = Graph(data, torch.device("cpu"))
    weight, edges = graph.adjacency.values.clone(), torch.arange(len(graph.loops))
    with seeded(seed, graph.device):
        for group in (edges[graph.loops], edges[~graph.loops & graph.once]):
            weight[group] = weight[graph.reverse[group]] = weight[group[torch.randperm(len(group))]]
    return weight
