"""Which way a graph's edges run, and what they weigh.

PyG lists an undirected edge twice, once in each direction, but files usually list it once. Taken
as given, such a list would let messages flow one way only, by the accident of which end came first.
"""

import warnings
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from gcso.methods.checks import as_tensor, require_finite

# Shares of the edges whose reverse is listed too. Below the first, the few that are count as stray
# repeats in a list that names each edge once. Below the second, a direction is worth a mention.
LISTED_ONCE, MOSTLY_ONE_WAY = 0.01, 0.5


class Edges(NamedTuple):
    """Distinct edges, in the order of their keys. A key is target · nodes + source."""

    key: Tensor
    weight: Tensor
    nodes: int

    @staticmethod
    def merged(key: Tensor, weight: Tensor, nodes: int) -> "Edges":
        """From keys in any order. The weights of repeated edges add up."""
        if (key.diff() > 0).all():
            return Edges(key, weight, nodes)
        if (weight == 1).all():  # then the sort need not keep track of where each key was
            key, repeats = _sorted(key).unique_consecutive(return_counts=True)
            return Edges(key, repeats.to(weight), nodes)
        key, position = key.unique(return_inverse=True)
        return Edges(key, weight.new_zeros(len(key)).index_add_(0, position, weight), nodes)

    def reverse(self, key: Tensor) -> Tensor:
        """The keys of the same edges in the other direction."""
        return (key % self.nodes) * self.nodes + key // self.nodes  # source · nodes + target

    def missing_reverses(self) -> Tensor:
        """The keys of the edges that are listed only in the other direction."""
        reverses = _sorted(self.reverse(self.key))
        if torch.equal(self.key, reverses):
            return self.key[:0]
        key, wanted = self.key.cpu().numpy(), reverses.cpu().numpy()
        listed = key.take(key.searchsorted(wanted), mode="clip") == wanted
        return torch.from_numpy(wanted[~listed]).to(self.key.device)

    def with_reverses(self, missing: Tensor) -> "Edges":
        """These edges and the `missing` ones, each of which weighs what its reverse does."""
        if not len(missing):
            return self
        if (self.weight == 1).all():  # then no weight needs looking up
            weight = self.weight.new_ones(len(missing))
        else:
            weight = self.weight[torch.searchsorted(self.key, self.reverse(missing))]
        return Edges.merged(
            torch.cat([self.key, missing]), torch.cat([self.weight, weight]), self.nodes
        )


def _sorted(key: Tensor) -> Tensor:
    """NumPy sorts many times faster than torch."""
    return torch.from_numpy(np.sort(key.cpu().numpy())).to(key.device)


def looks_directed(edges: int, one_way: int) -> bool:
    """Whether an undeclared graph is directed, from its counts of edges without self-loops."""
    if not one_way:
        return False
    reciprocal = 1 - one_way / edges
    if reciprocal < LISTED_ONCE:
        warnings.warn(
            "edge_index lists each edge once, so the graph is taken as undirected, with every edge "
            "in both directions. Set data.directed = False to confirm that, or data.directed = "
            "True if messages should flow from source to target only.",
            stacklevel=2,
        )
        return False
    if reciprocal < MOSTLY_ONE_WAY:
        warnings.warn(
            f"Only {reciprocal:.0%} of the edges in edge_index have their reverse, so the graph is "
            "taken as directed. Set data.directed = True to confirm that, or data.directed = False "
            "to use every edge in both directions.",
            stacklevel=2,
        )
    return True


def as_weights(value: Any, edges: int, name: str) -> Tensor:
    """One float32 weight per edge, none of them negative."""
    weight = as_tensor(value).float()
    if weight.shape not in [(edges,), (edges, 1)]:
        raise ValueError(f"{name} has shape {tuple(weight.shape)} for {edges} edges.")
    require_finite(weight, name)
    if (weight < 0).any():
        raise ValueError(
            f"{name} is read as the edges' weights, which must not be negative, but it has "
            f"{float(weight.min()):g}."
        )
    return weight.reshape(edges)


def holds_weights(edge_attr: Any) -> bool:
    """Whether an `edge_attr` is the edges' weights, as PyG's `GDC` leaves them, or features."""
    attr = as_tensor(edge_attr)
    if attr.shape[1:].numel() != 1:
        return False
    if attr.dim() == 1 and attr.is_floating_point():
        return True
    raise ValueError(
        f"edge_attr holds one number per edge ({attr.dtype}, shape {tuple(attr.shape)}), which "
        "could be a weight, a distance or a type. For weights, set data.edge_weight = "
        "data.edge_attr. Otherwise remove it with `del data.edge_attr`."
    )
