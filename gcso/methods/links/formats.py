"""The forms in which PyG holds a link problem, brought to one: a `Data` with `node_type`."""

from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor

from gcso.methods.checks import as_pairs, as_tensor

EdgeType = tuple[str, str, str]


def labelled_pairs(store: Any) -> tuple[Any, Any]:
    """`edge_label_index` and `edge_label`, or None for either.

    `RandomLinkSplit(split_labels=True)` lists links and non-links apart. The links come first.
    """
    links = getattr(store, "pos_edge_label_index", None)
    if links is None or getattr(store, "edge_label_index", None) is not None:
        return getattr(store, "edge_label_index", None), getattr(store, "edge_label", None)
    links, others = as_tensor(links), getattr(store, "neg_edge_label_index", None)
    pairs = links if others is None else torch.cat([links, as_tensor(others)], 1)
    return pairs, torch.arange(pairs.shape[1]) < links.shape[1]


def is_hetero(data: Any) -> bool:
    """Whether this is a `HeteroData`, told without importing PyG."""
    return hasattr(data, "edge_types") and hasattr(data, "node_types")


@dataclass
class Relation:
    """The one edge type of a `HeteroData`, and the type that mirrors it, if there is one.

    In the numbering of one graph, the source type's nodes come first, and then the target type's.
    """

    data: Any
    edge_type: EdgeType
    mirror: EdgeType | None

    @staticmethod
    def of(data: Any) -> "Relation":
        # The type that has pairs to score comes first, and `ToUndirected`'s additions last.
        types = sorted(
            data.edge_types,
            key=lambda t: (labelled_pairs(data[t])[0] is None, t[1].startswith("rev_")),
        )
        ends = [(source, target) for source, _, target in types]
        mirrored = len(types) == 2 and ends[1] == ends[0][::-1]
        if len(types) != 1 and not mirrored:
            raise ValueError(
                f"Link methods take a HeteroData with one edge type, and perhaps its reverse, but "
                f"this has {data.edge_types}. Choose one with data.edge_type_subgraph([...])."
            )
        relation = Relation(data, types[0], types[1] if mirrored else None)
        relation._require_true_mirror()
        return relation

    @property
    def node_types(self) -> list[str]:
        source, _, target = self.edge_type
        return [source] if source == target else [source, target]

    @property
    def sizes(self) -> list[int]:
        sizes = [self.data[name].num_nodes for name in self.node_types]
        if None in sizes:
            raise ValueError(f"Set x or num_nodes for each of the node types {self.node_types}.")
        return sizes

    def as_one_graph(self) -> SimpleNamespace:
        """The fields of a `Data`. `featureless` marks the nodes of a type that has no `x`."""
        store, sizes = self.data[self.edge_type], torch.tensor(self.sizes)
        features = [getattr(self.data[name], "x", None) for name in self.node_types]
        pairs, labels = labelled_pairs(store)
        return SimpleNamespace(
            num_nodes=int(sizes.sum()),
            node_type=torch.repeat_interleave(sizes),
            x=_joint_features(features, self.sizes),
            featureless=torch.tensor([x is None for x in features]).repeat_interleave(sizes),
            edge_index=self._joint_numbers(store.edge_index, "edge_index"),
            edge_weight=getattr(store, "edge_weight", None),
            edge_attr=getattr(store, "edge_attr", None),
            edge_label_index=None if pairs is None else self._joint_numbers(pairs, "a pair"),
            edge_label=labels,
        )

    def as_hetero(self, part: Any) -> Any:
        """A part of a split as a `HeteroData` again, with each type's own node numbers."""
        hetero = type(self.data)()
        for name in self.node_types:
            hetero[name].update(self.data[name].to_dict())
        edges, weight = part.edge_index, part.edge_weight
        if len(self.node_types) == 2:  # keep the direction from source to target
            outward = edges[0] < edges[1]
            edges, weight = edges[:, outward], None if weight is None else weight[outward]
        store = hetero[self.edge_type]
        store.edge_index, store.edge_weight = edges - self._offsets(), weight
        store.edge_label_index = part.edge_label_index - self._offsets()
        store.edge_label = part.edge_label
        if self.mirror:
            hetero[self.mirror].edge_index = store.edge_index.flip(0)
            hetero[self.mirror].edge_weight = weight
        return hetero

    def _offsets(self) -> Tensor:
        """(2, 1): what the numbering of one graph adds to each source, and to each target."""
        return torch.tensor([[0], [sum(self.sizes[:-1])]])

    def _joint_numbers(self, pairs: Any, name: str) -> Tensor:
        pairs = as_pairs(pairs, max(self.sizes), name).cpu()
        source, _, target = self.edge_type
        for end, node_type in zip(pairs, (source, target), strict=True):
            if len(end) and end.max() >= (size := self.data[node_type].num_nodes):
                raise ValueError(
                    f"{name} names {node_type} {int(end.max())}, but there are {size}."
                )
        return pairs + self._offsets()

    def _require_true_mirror(self) -> None:
        if not self.mirror:
            return
        u, v = self._joint_numbers(self.data[self.edge_type].edge_index, "edge_index")
        flipped = as_tensor(self.data[self.mirror].edge_index).flip(0)
        source, target = self._joint_numbers(flipped, "edge_index")
        nodes = sum(self.sizes)
        if extra := int(torch.isin(source * nodes + target, u * nodes + v, invert=True).sum()):
            raise ValueError(
                f"{self.mirror} has {extra} edges that {self.edge_type} lacks. If they are "
                "held-out links, a model can see them: pass rev_edge_types to RandomLinkSplit. "
                "If it is another relation, choose one with data.edge_type_subgraph([...])."
            )


def _joint_features(features: list[Any], sizes: list[int]) -> Tensor | None:
    """Features of one width share their columns. Otherwise each type has columns of its own."""
    if all(x is None for x in features):
        return None
    blocks = [
        torch.empty(size, 0) if x is None else as_tensor(x).cpu()
        for x, size in zip(features, sizes, strict=True)
    ]
    if any(block.dim() != 2 for block in blocks):
        raise ValueError("Each node type's x must have shape (nodes, features).")
    one_width = len({block.shape[1] for block in blocks}) == 1
    if one_width and all(block.layout == torch.strided for block in blocks):
        return torch.cat(blocks)
    sparse = [block.float().to_sparse_coo().coalesce() for block in blocks]
    return torch.cat(sparse) if one_width else _block_diagonal(*sparse)


def _block_diagonal(first: Tensor, second: Tensor) -> Tensor:
    index = torch.cat([first.indices(), second.indices() + torch.tensor(first.shape)[:, None]], 1)
    shape = first.shape[0] + second.shape[0], first.shape[1] + second.shape[1]
    values = torch.cat([first.values(), second.values()])
    return torch.sparse_coo_tensor(index, values, shape, check_invariants=False)
