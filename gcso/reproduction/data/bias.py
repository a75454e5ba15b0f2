"""Labels that are not a random sample: they come from hubs, a crawl, one side, or one domain.

Each bias gives every node a *rank* in (0, 1), lowest for the nodes that a labeller meets first.
Labels are then drawn among the nodes whose rank is below the labeller's *reach*.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.random import Generator

from gcso.methods.metrics import Array

REACH = {"hubs": 0.3, "crawl": 0.4, "direction": 0.5, "domains": 0.5}
CRAWL_STARTS = 3  # per class, among its nodes of at least median degree
TELEPORT = 0.1  # of the crawler, back to where it started
CRAWL_STEPS = 30  # after which under 5% of the PageRank is still on its way
DIRECTION_STEPS = 2  # power iterations; they turn a random direction toward where features vary


class Population(NamedTuple):
    """A fully labelled, undirected graph from which labels are still to be drawn."""

    x: Any  # a SciPy sparse matrix or a NumPy array
    links: sp.csr_array  # boolean and symmetric, without self-loops
    y: Array

    def subgraph(self, nodes: Array) -> "Population":
        return Population(self.x[nodes], self.links[nodes][:, nodes], self.y[nodes])


def rank(preference: Array, rng: Generator) -> Array:
    """Ranks in (0, 1), lowest for the highest preference. Ties are broken at random."""
    order = np.lexsort((rng.random(len(preference)), -preference))
    return (order.argsort() + 0.5) / len(order)


def page_rank(links: sp.csr_array, starts: Array) -> Array:
    """Personalised PageRank from the given nodes."""
    restart = np.bincount(starts, minlength=links.shape[0]) / len(starts)
    degree, visits = links.sum(1).clip(1), restart
    for _ in range(CRAWL_STEPS):
        visits = TELEPORT * restart + (1 - TELEPORT) * (links @ (visits / degree))
    return visits


def hubs(graph: Population, rng: Generator) -> Array:
    """The best connected nodes come first."""
    return rank(graph.links.sum(1), rng)


def crawl(graph: Population, rng: Generator) -> Array:
    """Each class is ranked on its own, by PageRank from a few of its well-connected nodes."""
    degree, ranks = graph.links.sum(1), np.empty(len(graph.y))
    for label in np.unique(graph.y):
        members = np.flatnonzero(graph.y == label)
        connected = members[degree[members] >= np.median(degree[members])]
        starts = rng.permutation(connected)[:CRAWL_STARTS]
        ranks[members] = rank(page_rank(graph.links, starts)[members], rng)
    return ranks


def direction(graph: Population, rng: Generator) -> Array:
    """Nodes are ranked along a random direction in which their features vary."""
    position = rng.standard_normal(len(graph.y))
    inverse_length = 1 / np.sqrt((graph.x * graph.x).sum(1).clip(1e-12))
    for _ in range(DIRECTION_STEPS):
        axis = graph.x.T @ (inverse_length * (position - position.mean()))
        position = inverse_length * (graph.x @ axis)
    return rank(position, rng)


def two_domains(
    graph: Population,
    away: Array,
    rng: Generator,
    cut: float = 0.9,
    thinned: float = 0.3,
    permuted: float = 0.3,
) -> Population:
    """Move the nodes in the mask `away` to another domain.

    Args:
        cut: The share of the edges between the two domains that is removed.
        thinned: The share of the moved nodes' feature values that is set to 0.
        permuted: The share of the features that swap their meanings in the other domain.
    """
    pairs = sp.triu(graph.links).tocoo()
    crossing = away[pairs.row] != away[pairs.col]
    links = keep_entries(pairs, ~crossing | (rng.random(pairs.nnz) >= cut))

    x = sp.coo_array(graph.x)
    meaning = np.arange(x.shape[1])
    swapped = rng.permutation(meaning)[: round(permuted * len(meaning))]
    meaning[swapped] = np.roll(swapped, 1)
    moved = away[x.row]
    x = sp.coo_array((x.data, (x.row, np.where(moved, meaning[x.col], x.col))), shape=x.shape)
    x = keep_entries(x, ~moved | (rng.random(x.nnz) >= thinned))
    return Population(x if sp.issparse(graph.x) else x.toarray(), links + links.T, graph.y)


def keep_entries(matrix: sp.coo_array, kept: Array) -> sp.csr_array:
    """The matrix with only the entries in the mask `kept`."""
    return sp.csr_array((matrix.data[kept], (matrix.row[kept], matrix.col[kept])), matrix.shape)


RANKINGS: dict[str, Callable[[Population, Generator], Array]] = {
    "hubs": hubs,
    "crawl": crawl,
    "direction": direction,
}


def apply(name: str, graph: Population, rng: Generator) -> tuple[Population, Array]:
    """The graph as the labeller finds it, and a mask of the nodes within the labeller's reach."""
    if name in RANKINGS:
        return graph, RANKINGS[name](graph, rng) < REACH[name]
    home = rng.random(len(graph.y)) < REACH[name]
    return two_domains(graph, ~home, rng), home
