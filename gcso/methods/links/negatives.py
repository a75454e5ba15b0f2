"""Drawing pairs of nodes that could be edges, and are not."""

import numpy as np
import torch
from torch import Tensor


class NonEdges:
    """Numbers the unordered pairs that are not among `edges`, from 0 to `count` − 1.

    Drawing numbers then draws true non-edges exactly, with no rejection, at any density. Only
    pairs of node types that some edge joins are counted.

    The pairs are laid out in rows. Each two joined types a ≤ b have a row for each node v of type
    b, which pairs v with the nodes of type a in order; or, if a = b, with those before v.

    Args:
        edges: (2, edges) pairs to leave out, in either order. Self-loops are ignored.
        node_type: (nodes,) types, numbered from 0.
    """

    def __init__(self, edges: Tensor, node_type: Tensor) -> None:
        # Sort the nodes by type.
        sizes = node_type.bincount()
        self.by_type = node_type.argsort(stable=True)
        position, type_start = self.by_type.argsort(), _starts(sizes)
        rank = position - type_start[node_type]  # among the nodes of its type

        # Each two joined types a ≤ b make a block of rows. An edge's end u is of type a.
        first, last = position[edges[:, edges[0] != edges[1]]].aminmax(dim=0)
        u, v = self.by_type[first], self.by_type[last]
        joined, edge_block = (node_type[u] * len(sizes) + node_type[v]).unique(return_inverse=True)
        a, b = joined // len(sizes), joined % len(sizes)

        # Lay all the rows end to end, which gives each pair a place.
        block_start, row_block = _starts(sizes[b]), torch.repeat_interleave(sizes[b])
        row_rank = torch.arange(len(row_block), device=edges.device) - block_start[row_block]
        row_length = torch.where((a == b)[row_block], row_rank, sizes[a][row_block])
        self.row_start = _starts(row_length)
        self.row_node = self.by_type[type_start[b][row_block] + row_rank]
        self.row_first_partner = type_start[a][row_block]

        # The edges take some of the places. A non-edge's number counts the free ones before it.
        edge_row = block_start[edge_block] + rank[v]
        taken = (self.row_start[edge_row] + rank[u]).unique()
        self.free_before_taken = taken - torch.arange(len(taken), device=edges.device)
        self.count = int(row_length.sum()) - len(taken)

    def __getitem__(self, numbers: Tensor) -> Tensor:
        """The (2, numbers) pairs that have these numbers."""
        taken_before = torch.searchsorted(self.free_before_taken, numbers, right=True)
        place = numbers + taken_before
        row = torch.searchsorted(self.row_start, place, right=True) - 1
        partner = self.by_type[self.row_first_partner[row] + place - self.row_start[row]]
        return torch.stack([partner, self.row_node[row]])

    def sample(self, count: int) -> Tensor:
        """So many independent draws, from torch's random stream."""
        numbers = torch.randint(self.count, (count,), device=self.by_type.device)
        return self[numbers.sort().values]  # bisection is quicker in order

    def distinct(self, count: int, rng: np.random.Generator) -> Tensor:
        """So many draws, with no pair twice."""
        if count > self.count:
            raise ValueError(
                f"The graph is too dense: {count} negatives are needed, but only {self.count} "
                "pairs are left that are not edges. Ask for fewer negatives."
            )
        return self[torch.from_numpy(rng.choice(self.count, count, replace=False))]


def _starts(lengths: Tensor) -> Tensor:
    """Where each of these runs starts, if they are laid end to end."""
    return lengths.cumsum(0) - lengths
