"""A short list of possible missing links for each node, found without scoring every pair."""

from collections.abc import Iterator

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from gcso.methods.links.evidence import PairEvidence
from gcso.methods.links.pairs import LinkGraph, pair_keys
from gcso.methods.links.regression import Columns
from gcso.methods.links.walks import batches
from gcso.methods.matrices import matmul
from gcso.methods.metrics import Array

BEAM = 24  # a walk goes on from this many nodes, to this many neighbours of each
LEAF_SIZE = 2048  # within a group of up to this many similar nodes, every pair is compared
TREES = 2  # of random splits, so that two nodes which one tree parts can meet in another


def candidate_pairs(evidence: PairEvidence, count: int) -> Tensor:
    """Distinct (2, pairs) non-edges of types that can link, with the lower node first.

    Each node brings up to `count` partners from two steps away, as many from three steps away, and
    about as many whose features, averaged over their neighbours, are most like its own.
    """
    graph = evidence.graph
    found = [*_by_walks(graph, evidence.walk, count)]
    if evidence.smoothed:
        found += _by_similarity(graph, evidence.walk, evidence.smoothed[1], count)
    keys = pair_keys(torch.cat(found, 1), graph.num_nodes).unique()
    return torch.stack([keys // graph.num_nodes, keys % graph.num_nodes])


def rank_columns(pairs: Tensor, score: Tensor) -> Columns:
    """The log of each pair's rank among the pairs of either end. Ties share their mean rank.

    Of two pairs with one score, that which has no better rival at its ends is the likelier link.
    """
    from scipy.stats import rankdata

    ends, sizes = pairs.flatten().numpy(), pairs.flatten().bincount().numpy()
    rank = rankdata(_sort_keys(ends, score.repeat(2).numpy())) - (sizes.cumsum() - sizes)[ends]
    better, worse = torch.from_numpy(rank).view(pairs.shape).log().float().aminmax(dim=0)
    return {"better rank": better, "worse rank": worse}


def largest_in_each_group(group: Array, value: Array, count: int) -> Array:
    """The positions of each group's `count` largest values."""
    order, sizes = _sort_keys(group, value).argsort(), np.bincount(group)
    rank = np.arange(len(order)) - np.repeat(sizes.cumsum() - sizes, sizes)
    return order[rank < count]


def _sort_keys(group: Array, value: Array) -> Array:
    """Numbers that sort by group, and within each group by falling value."""
    spread = np.ptp(value) if len(value) else 0
    # The values are shrunk until they span half the gap between two group numbers.
    return group - value.astype(float) / (2 * spread or 1)


def _by_walks(graph: LinkGraph, walk: sp.csr_array, count: int) -> Iterator[Tensor]:
    """A beam search. Small neighbours tell most about a node, and large ones link most often."""
    edges = walk - sp.diags_array(walk.diagonal())
    degree = np.diff(edges.indptr)
    first_step = _keep(edges, edges.data, BEAM)
    next_step = _keep(edges, degree[edges.indices], BEAM)
    most_reached = np.full(graph.num_nodes, BEAM**2)
    for batch in batches(most_reached):
        known, reached = walk[batch].astype(bool), first_step[batch]
        for _ in ("two steps", "three steps"):
            reached = _keep(reached, reached.data, BEAM) @ next_step
            new = (reached - reached.multiply(known)).tocoo()
            pairs = torch.from_numpy(np.stack([new.row + batch.start, new.col])).long()
            allowed = graph.types_can_link(*pairs).numpy()
            best = largest_in_each_group(new.row[allowed], new.data[allowed], count)
            yield pairs[:, allowed][:, best]


def _keep(matrix: sp.csr_array, value: Array, count: int) -> sp.csr_array:
    """The matrix with only those entries that have one of their row's largest values."""
    entries = matrix.tocoo()
    kept = largest_in_each_group(entries.row, value, count)
    return sp.csr_array((entries.data[kept], (entries.row[kept], entries.col[kept])), matrix.shape)


def _by_similarity(
    graph: LinkGraph, walk: sp.csr_array, rows: Tensor, count: int
) -> Iterator[Tensor]:
    """Approximate nearest neighbours by cosine, from random projection trees."""
    everyone, rng = torch.arange(graph.num_nodes), torch.Generator().manual_seed(0)
    for _ in range(TREES if graph.num_nodes > LEAF_SIZE else 1):
        for leaf in _leaves(everyone, rows, rng):
            similarity = matmul(rows[leaf], rows[leaf].T)
            known = walk[leaf.numpy()][:, leaf.numpy()].tocoo()  # edges and self-loops
            similarity[known.row, known.col] = -torch.inf
            if graph.node_type.any():
                similarity.masked_fill_(~graph.types_can_link(leaf[:, None], leaf), -torch.inf)
            best, partner = similarity.topk(min(count, len(leaf)))
            pairs = torch.stack([leaf[:, None].expand_as(partner), leaf[partner]])
            yield pairs[:, best.isfinite()]


def _leaves(nodes: Tensor, rows: Tensor, rng: torch.Generator) -> Iterator[Tensor]:
    """Halve the nodes along the line between two of them, until the groups are small."""
    if len(nodes) <= LEAF_SIZE:
        yield nodes
        return
    one, other = rows[nodes[torch.randint(len(nodes), (2,), generator=rng)]]
    for half in nodes[(rows[nodes] @ (one - other)).argsort()].chunk(2):
        yield from _leaves(half, rows, rng)
