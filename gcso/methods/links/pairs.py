"""A graph with candidate pairs, checked once."""

from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from gcso.methods.checks import as_pairs, as_whole, require_finite
from gcso.methods.graph import Graph, normalise
from gcso.methods.links.formats import Relation, is_hetero, labelled_pairs
from gcso.methods.links.sides import find_sides
from gcso.methods.matrices import Matrix, Sparse, as_matrix


class LinkGraph(Graph):
    """A view of one part of a link split: the message graph, and the pairs to score.

    Edges pass messages both ways, unless the data declares that it is `directed`.
    """

    def __init__(self, data: Any, device: torch.device, assume_directed: bool = False) -> None:
        one_graph = Relation.of(data).as_one_graph() if is_hetero(data) else data
        super().__init__(one_graph, device, assume_directed)

    @property
    def given_x(self) -> Any:
        """The features in the form that the user gave them, or None."""
        return self._get("x") if self.has("x") else None

    @cached_property
    def a_hat(self) -> Sparse:
        """The normalised adjacency, Â."""
        return normalise(self.adjacency)

    @cached_property
    def node_type(self) -> Tensor:
        """(nodes,) types from 0: as given, or else the sides of a bipartite graph, or all 0."""
        if self.has("node_type"):
            given = as_whole(self._get("node_type"), "node_type")
            if given.shape != (self.num_nodes,):
                raise ValueError(
                    f"node_type has shape {tuple(given.shape)} for {self.num_nodes} nodes."
                )
            return given.unique(return_inverse=True)[1].to(self.device)
        sides = find_sides(self.edge_index, self.num_nodes)
        if sides is None:
            return torch.zeros(self.num_nodes, dtype=torch.long, device=self.device)
        return sides.to(self.device)

    def types_can_link(self, u: Tensor, v: Tensor) -> Tensor:
        """Whether some edge joins the types of u and v, which broadcast against each other."""
        return torch.isin(self._type_keys(u, v), self._joined_types)

    def rules_out(self, pairs: Tensor) -> Tensor:
        """Which pairs cannot be links: a node with itself, or nodes of types that never link."""
        u, v = pairs
        never = ~self.types_can_link(u, v)
        if not self.has("node_type"):  # the sides of different components may yet link
            never &= self.node_type[u] == self.node_type[v]
        return (u == v) | never

    @cached_property
    def _joined_types(self) -> Tensor:
        u, v = self.edge_index[:, ~self.loops]
        return torch.cat([self._type_keys(u, v), self._type_keys(v, u)]).unique()

    def _type_keys(self, u: Tensor, v: Tensor) -> Tensor:
        """One number for the types of u and v, in that order. No type reaches `num_nodes`."""
        return self.node_type[u] * self.num_nodes + self.node_type[v]

    @cached_property
    def model_input(self) -> Matrix:
        """The features, followed by a one-hot column for each node that has none."""
        if not self.has_features:
            no_columns = torch.zeros(self.num_nodes, 0)
            return _with_one_hot(no_columns, torch.arange(self.num_nodes), self.device)
        if self.has("featureless") and (featureless := self._get("featureless")).any():
            return _with_one_hot(self._get("x"), featureless.nonzero()[:, 0], self.device)
        return self.x

    @cached_property
    def pairs(self) -> Tensor:
        """The (2, pairs) pairs to score."""
        name, given = "edge_label_index", labelled_pairs(self._data)[0]
        pairs = self._get(name) if given is None else given
        return as_pairs(pairs, self.num_nodes, name).to(self.device)

    @cached_property
    def labels(self) -> Tensor:
        """Which pairs are links."""
        name, given = "edge_label", labelled_pairs(self._data)[1]
        labels = as_whole(self._get(name) if given is None else given, name).to(self.device)
        if labels.shape == (self.pairs.shape[1], 1):
            labels = labels[:, 0]
        if labels.shape != self.pairs.shape[1:] or ((labels != 0) & (labels != 1)).any():
            raise ValueError("edge_label must hold a 0 or a 1 for each pair in edge_label_index.")
        return labels.bool()

    @cached_property
    def proper(self) -> Tensor:
        """Which pairs join two different nodes. A self-loop says nothing about other links."""
        return self.pairs[0] != self.pairs[1]

    @cached_property
    def links(self) -> Tensor:
        return self.pairs[:, self.proper & self.labels]

    @cached_property
    def non_links(self) -> Tensor:
        return self.pairs[:, self.proper & ~self.labels]

    def require_held_out(self, trained_on: "LinkGraph | None" = None) -> None:
        """Raise unless the pairs can show how a model does on links that it has not seen."""
        if not self.links.numel() or not self.non_links.numel():
            raise ValueError("The validation pairs must include both links and non-links.")
        seen = {"edge_index": self.edge_index}
        if trained_on:
            if trained_on.num_nodes <= int(self.pairs.max()):
                raise ValueError("The validation pairs name nodes that the train part lacks.")
            if trained_on.num_nodes == self.num_nodes:
                seen["the train part's edge_index"] = trained_on.edge_index
                seen["the train part's links"] = trained_on.links
        for where, edges in seen.items():
            if leaked := int(among(self.links, edges, self.num_nodes).sum()):
                raise ValueError(
                    f"{leaked} validation links are also in {where}, where a model can see them. "
                    "Hold them out in both directions, as gcso.split_links does."
                )


def pair_keys(pairs: Tensor, num_nodes: int) -> Tensor:
    """One number for each pair, the same in either order."""
    return pairs[0].minimum(pairs[1]) * num_nodes + pairs[0].maximum(pairs[1])


def among(pairs: Tensor, others: Tensor, num_nodes: int) -> Tensor:
    """Which of the pairs are among the others, in either order."""
    return torch.isin(pair_keys(pairs, num_nodes), pair_keys(others, num_nodes))


def _with_one_hot(x: Tensor, nodes: Tensor, device: torch.device) -> Matrix:
    """The features, and a new column for each of these nodes."""
    index = torch.stack([nodes, torch.arange(len(nodes))])
    shape = len(x), len(nodes)
    one_hot = torch.sparse_coo_tensor(index, torch.ones(len(nodes)), shape, check_invariants=False)
    matrix = as_matrix(torch.cat([x.to_sparse_coo(), one_hot], 1).to(device))
    require_finite(matrix.values, "x")
    return matrix
