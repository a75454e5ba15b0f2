"""Splitting a graph's edges for link prediction."""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gcso.methods.links.formats import Relation, is_hetero
from gcso.methods.links.negatives import NonEdges
from gcso.methods.links.pairs import LinkGraph
from gcso.methods.pyg import Data, new_data
from gcso.methods.runtime import isolated

ROUNDING = 1e-9  # so that 0.29 of 100 edges is 29, not 28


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

    Each part has `x`, `edge_index` (the train edges, in both directions, the same for all three),
    `edge_label_index` of shape (2, pairs) and `edge_label` of shape (pairs,). The train part lists
    only its links, since negatives chosen to avoid held-out edges would tell of them.

    Negatives join only those node types that some edge joins. The types come from `node_type`, or
    from a `HeteroData`; without either, a bipartite graph is recognised by its edges.

    Args:
        data: A `Data`, or a `HeteroData` with one edge type and perhaps its reverse. The parts are
            of the same kind.
        val: The share of edges to hold out for validation.
        test: The share of edges to hold out for testing.
        seed: Fixes the split and the negatives.
        negatives: True non-edges per held-out edge. No pair is drawn twice.
        test_negatives: Another ratio for the test part. It leaves the other parts as they are.

    Example:
        >>> train, val, test = gcso.split_links(data, val=0.05, test=0.10, seed=0)
    """
    ratios = negatives, negatives if test_negatives is None else test_negatives
    if not (val >= 0 and test >= 0 and val + test < 1 and min(ratios) >= 0):
        raise ValueError(
            f"val ({val}) and test ({test}) must be shares that sum to less than 1, and the "
            f"ratio of negatives ({min(ratios)}) at least 0."
        )
    with isolated():
        graph = LinkGraph(data, torch.device("cpu"))
        typed = graph.has("node_type") or graph.node_type.any()
        parts = []
        for fields in hold_out(graph, [val, test], ratios, seed):
            # The parts keep the user's own numbers for the types, or else get the sides found.
            fields.node_type = getattr(data, "node_type", fields.node_type) if typed else None
            part = new_data(**vars(fields))
            parts.append(Relation.of(data).as_hetero(part) if is_hetero(data) else part)
    return parts[0], parts[1], parts[2]


def hold_out(
    graph: LinkGraph, shares: Sequence[float], negatives: Sequence[float], seed: int
) -> list[SimpleNamespace]:
    """The fields of a train part, then of a part for each share of edges and ratio of negatives."""
    rng, (edges, weight) = np.random.default_rng(seed), undirected_edges(graph)
    *held_out, kept = _deal(len(weight), shares, rng)

    def part(links: Tensor, non_links: Tensor) -> SimpleNamespace:
        return SimpleNamespace(
            x=graph.given_x,
            num_nodes=graph.num_nodes,
            node_type=graph.node_type,
            edge_index=torch.cat([edges[:, kept], edges[:, kept].flip(0)], 1),
            edge_weight=weight[kept].repeat(2) if graph.weight_field else None,
            edge_label_index=torch.cat([links, non_links], 1),
            edge_label=torch.cat([torch.ones(links.shape[1]), torch.zeros(non_links.shape[1])]),
        )

    parts = [part(links=edges[:, kept], non_links=edges[:, :0])]
    taken = edges  # the pairs that may not be drawn as negatives
    for chosen, ratio in zip(held_out, negatives, strict=True):
        drawn = NonEdges(taken, graph.node_type).distinct(round(ratio * len(chosen)), rng)
        parts.append(part(edges[:, chosen], drawn))
        taken = torch.cat([taken, drawn], 1)
    return parts


def undirected_edges(graph: LinkGraph) -> tuple[Tensor, Tensor]:
    """Each edge once, with its lower node first, and the larger of its two directions' weights."""
    once, weights = ~graph.loops & graph.once, graph.adjacency.values
    return graph.edge_index[:, once].sort(0).values, weights.maximum(weights[graph.reverse])[once]


def _deal(edges: int, shares: Sequence[float], rng: np.random.Generator) -> tuple[Tensor, ...]:
    """The numbers of the edges in each share, and then of the rest."""
    sizes = [int(share * edges + ROUNDING) for share in shares]
    if np.count_nonzero(sizes) < np.count_nonzero(shares) or sum(sizes) >= edges:
        raise ValueError(
            f"The graph is too small: {edges} edges leave a part empty at the shares {shares}. "
            "Hold out larger shares."
        )
    return torch.from_numpy(rng.permutation(edges)).split([*sizes, edges - sum(sizes)])
