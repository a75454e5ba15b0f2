"""A user's graph, checked once and put in the form that every method computes on."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from gcso.methods.checks import (
    as_nodes,
    as_pairs,
    as_tensor,
    as_whole,
    require_choice,
    require_finite,
)
from gcso.methods.edges import Edges, as_weights, holds_weights, looks_directed
from gcso.methods.matrices import Matrix, Pattern, Sparse, as_matrix


@dataclass(eq=False)
class Graph:
    """A read-only view of a PyG `Data` object. Each part is checked when it is first used.

    Methods reach labels only through `y`, which hides all but the train and validation nodes'.

    If `data.directed` is True, the edges are read as given. If it is False, each missing reverse
    is added. With neither, `assume_directed` decides; and with no assumption, a list that names
    each edge once is completed, while any other is read as given.
    """

    _data: Any
    device: torch.device
    assume_directed: bool | None = None

    @staticmethod
    def of(data: Any, device: torch.device, assume_directed: bool | None = None) -> "Graph":
        """A view of `data`. Steps that are handed one view share its checks and its matrices."""
        if not isinstance(data, Graph):
            return Graph(data, device, assume_directed)
        return data if data.device == device else Graph(data._data, device, data.assume_directed)

    def has(self, name: str) -> bool:
        """Whether the user's graph has this field."""
        return getattr(self._data, name, None) is not None

    def _get(self, name: str) -> Any:
        if not self.has(name):
            raise ValueError(f"The graph has no `{name}`, which this method needs.")
        return getattr(self._data, name)

    @cached_property
    def num_nodes(self) -> int:
        if self.has_features:
            return self._get("x").shape[0]
        if self.has("y"):
            return len(self._get("y"))
        return int(self._get("num_nodes"))

    @property
    def has_features(self) -> bool:
        return self.has("x") and 0 not in self._get("x").shape

    @cached_property
    def x(self) -> Matrix:
        """The features, of shape (nodes, features)."""
        x = as_tensor(self._get("x"))
        if x.dim() != 2 or 0 in x.shape:
            raise ValueError(f"x must have shape (nodes, features), not {tuple(x.shape)}.")
        matrix = as_matrix(x.to(self.device))
        require_finite(matrix.values, "x")
        return matrix

    @cached_property
    def adjacency(self) -> Sparse:
        """A[i, j] is the weight of the edge j → i, and every node has one self-loop.

        As in PyG's `GCNConv`, a missing self-loop weighs 1 and repeated edges add up.
        """
        return self._read_edges[0]

    @property
    def directed(self) -> bool:
        """Whether the edges were read as given, with messages from source to target only."""
        return self._read_edges[1]

    @cached_property
    def _read_edges(self) -> tuple[Sparse, bool]:
        n, edges, directed = self.num_nodes, self._listed_edges(), self._declared_direction()
        if not directed:
            missing = edges.missing_reverses()
            if directed is None:
                directed = looks_directed(len(edges.key) - n, one_way=len(missing))
            if not directed:
                edges = edges.with_reverses(missing)
        return Sparse(Pattern.of(edges.key // n, edges.key % n, n, n), edges.weight), directed

    @cached_property
    def weight_field(self) -> str | None:
        """The name of the field that holds the edges' weights, if any does."""
        if self.has("edge_weight"):
            return "edge_weight"
        if self.has("edge_attr") and holds_weights(self._get("edge_attr")):
            return "edge_attr"
        return None

    def _declared_direction(self) -> bool | None:
        if not self.has("directed"):
            return self.assume_directed
        require_choice(self._get("directed"), (True, False), "value of data.directed")
        return bool(self._get("directed"))

    def _listed_edges(self) -> Edges:
        """The edges in `edge_index`, and a self-loop for each node that has none."""
        n = self.num_nodes
        source, target = as_pairs(self._get("edge_index"), n, "edge_index").to(self.device)
        if name := self.weight_field:
            weight = as_weights(self._get(name), len(source), name).to(self.device)
        else:
            weight = torch.ones_like(source, dtype=torch.float32)
        loopless = torch.ones(n, dtype=torch.bool, device=self.device)
        loopless[source[source == target]] = False
        loops = loopless.nonzero()[:, 0]
        key = torch.cat([target * n + source, loops * n + loops])
        return Edges.merged(key, torch.cat([weight, weight.new_ones(len(loops))]), n)

    @property
    def edge_index(self) -> Tensor:
        """(source, target) of each entry of `adjacency`."""
        return torch.stack([self.adjacency.pattern.col, self.adjacency.pattern.row])

    @cached_property
    def loops(self) -> Tensor:
        """Which edges are self-loops."""
        return self.adjacency.pattern.row == self.adjacency.pattern.col

    @cached_property
    def reverse(self) -> Tensor:
        """For each edge, the position of its reverse; its own position if there is none."""
        found, exists = self._find(self.edge_index.flip(0))
        return torch.where(exists, found, torch.arange(len(found), device=self.device))

    def has_edges(self, pairs: Tensor) -> Tensor:
        """Which of these (source, target) pairs are edges."""
        return self._find(pairs)[1]

    def _find(self, pairs: Tensor) -> tuple[Tensor, Tensor]:
        """Where each pair would be among the edges, and whether it is there."""
        pattern = self.adjacency.pattern
        key = pattern.row * self.num_nodes + pattern.col
        wanted = pairs[1] * self.num_nodes + pairs[0]
        found = torch.searchsorted(key, wanted).clamp_(max=len(key) - 1)
        return found, key[found] == wanted

    @cached_property
    def neighbour_mean(self) -> Sparse:
        """Computed once for all who smooth along this graph's edges."""
        return neighbour_mean(self.adjacency)

    @property
    def once(self) -> Tensor:
        """Which edges stand for their pair: of an edge and its reverse, the earlier one."""
        return torch.arange(len(self.reverse), device=self.device) <= self.reverse

    def _nodes(self, name: str) -> Tensor:
        mask = self._get(name) if self.has(name) else []
        return as_nodes(mask, self.num_nodes, name).to(self.device)

    @cached_property
    def train(self) -> Tensor:
        """The train nodes' numbers, in order."""
        return self._nodes("train_mask")

    @cached_property
    def val(self) -> Tensor:
        """The validation nodes' numbers, in order."""
        return self._nodes("val_mask")

    @cached_property
    def labelled(self) -> Tensor:
        """The train nodes, then the validation nodes."""
        nodes = torch.cat([self.train, self.val])
        if shared := len(nodes) - len(nodes.unique()):
            raise ValueError(
                f"train_mask and val_mask share {shared} nodes. Validation nodes must be ones "
                "that the model was not trained on."
            )
        return nodes

    @cached_property
    def y(self) -> Tensor:
        """Labels, with -1 outside the train and validation masks."""
        given = as_tensor(self._get("y")).to(self.device)
        if given.shape not in [(self.num_nodes,), (self.num_nodes, 1)]:
            raise ValueError(f"y has shape {tuple(given.shape)} for {self.num_nodes} nodes.")
        labels = as_whole(given.reshape(-1)[self.labelled], "y")
        if (labels < 0).any():
            raise ValueError(
                f"Node {int(self.labelled[labels.argmin()])} is in train_mask or val_mask, but has "
                f"no label (y = {int(labels.min())}). Take unlabelled nodes out of both masks."
            )
        return labels.new_full((self.num_nodes,), -1).index_put_((self.labelled,), labels)

    @cached_property
    def num_classes(self) -> int:
        classes = int(self.y.max()) + 1
        if classes < 2:
            raise ValueError("The train and validation nodes must cover at least two classes.")
        return classes

    def require(self, *splits: str) -> None:
        """Raise unless each of "train" and "val", as named, has a node."""
        for split in splits:
            if not len(getattr(self, split)):
                raise ValueError(f"{split}_mask is missing or empty; this method needs its labels.")


def inverse_root_degree(adjacency: Sparse) -> Tensor:
    """The diagonal of D^-1/2; 0, with a finite gradient, where a node's edges all weigh 0."""
    degree = adjacency.pattern.sum(adjacency.values)
    return degree.masked_fill(degree == 0, torch.inf).rsqrt()


def normalise(adjacency: Sparse) -> Sparse:
    """Â = D^-1/2 A D^-1/2, with D the weighted in-degrees."""
    scale, pattern = inverse_root_degree(adjacency), adjacency.pattern
    both = scale.index_select(0, pattern.row) * scale.index_select(0, pattern.col)
    return adjacency.with_values(adjacency.values * both)


def neighbour_mean(adjacency: Sparse) -> Sparse:
    """P, the weighted mean over a node's neighbours. A node with none keeps its own value."""
    pattern = adjacency.pattern
    loop = pattern.row == pattern.col
    weight = adjacency.values.masked_fill(loop, 0)
    total = pattern.sum(weight).index_select(0, pattern.row)
    return adjacency.with_values(torch.where(total > 0, weight / total, loop.float()))


def fingerprint(*tensors: Tensor) -> str:
    """A SHA-256 of shapes and values."""
    digest = hashlib.sha256()
    for tensor in tensors:
        digest.update(str(tuple(tensor.shape)).encode())
        digest.update(tensor.detach().cpu().contiguous().numpy().data)
    return digest.hexdigest()
