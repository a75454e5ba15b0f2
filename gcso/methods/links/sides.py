"""Recognising a bipartite graph whose node types were not given."""

import numpy as np
import scipy.sparse as sp
import torch
from scipy.sparse.csgraph import connected_components
from torch import Tensor

# Every tree is bipartite. With this many independent cycles, all of even length, it is no accident.
FEWEST_CYCLES = 20


def find_sides(edge_index: Tensor, num_nodes: int) -> Tensor | None:
    """(nodes,) types that keep the sides of a bipartite graph apart; None for any other graph.

    If the nodes are numbered one side after the other, the types are 0 and 1. Otherwise nothing
    tells which sides of two components belong together, so each component has two types of its own.
    """
    u, v = edge_index[:, edge_index[0] != edge_index[1]].cpu().numpy()
    # Make an odd and an even copy of each node, and let every edge switch between them. The two
    # copies of a node are then connected only if an odd cycle can be reached from it.
    ends = np.concatenate([u, v]), np.concatenate([v, u]) + num_nodes
    doubled = sp.csr_array((np.ones(2 * len(u), bool), ends), (2 * num_nodes, 2 * num_nodes))
    count, component = connected_components(doubled, directed=False)
    even, odd = component[:num_nodes], component[num_nodes:]
    # A graph has edges − nodes + components independent cycles. If it is bipartite, its double
    # has twice the edges and twice the components.
    cycles = doubled.nnz // 2 - num_nodes + count // 2
    if (even == odd).any() or cycles < FEWEST_CYCLES:
        return None
    last_of_first_side = np.minimum(u, v).max()
    if last_of_first_side < np.maximum(u, v).min():
        return (torch.arange(num_nodes) > last_of_first_side).long()
    return torch.from_numpy(np.unique(even, return_inverse=True)[1])
