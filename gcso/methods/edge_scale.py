"""Edge weights in a unit of their own.

A missing self-loop weighs 1. Beside edges that all weigh 0.01, it would drown a node's neighbours.
"""

import torch

from gcso.methods.graph import Graph
from gcso.methods.matrices import Sparse


def typical_weight(graph: Graph) -> float:
    """The median of the positive weights between two different nodes; 1 if there are none."""
    weights = graph.adjacency.values
    if (weights == 1).all():
        return 1.0
    positive = weights[~graph.loops & (weights > 0)]
    return float(positive.median()) if len(positive) else 1.0


def rescaled(graph: Graph, unit: float) -> Sparse:
    """The adjacency with its weights divided by `unit`, and with every self-loop at 1."""
    adjacency = graph.adjacency
    if unit == 1 and (adjacency.values == 1).all():
        return adjacency
    return adjacency.with_values(torch.where(graph.loops, 1, adjacency.values / unit))
