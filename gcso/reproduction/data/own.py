"""A user's own `Data` as a benchmark. Its nodes, edges, weights and masks stay as they are."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from gcso.methods.checks import as_nodes, as_pairs, as_tensor, as_whole
from gcso.methods.graph import Graph, fingerprint
from gcso.methods.pyg import Data, new_data
from gcso.methods.runtime import isolated
from gcso.reproduction.data.readers import Raw

PLAIN_FIELDS = ("x", "edge_index", "y")
OTHER_FIELDS = (
    *("train_mask", "val_mask", "test_mask", "ood_mask"),
    *("edge_weight", "edge_attr", "node_type", "directed"),
)


def private_copy(data: Any) -> Data:
    """The fields that methods read, on the CPU, safe from the caller's later changes."""
    given = {name: getattr(data, name, None) for name in (*PLAIN_FIELDS, *OTHER_FIELDS)}
    if given["x"] is None or given["edge_index"] is None:
        raise ValueError(
            "Expected a data set's name, or a PyG Data with x and edge_index, but this "
            f"{type(data).__name__} has not both."
        )
    directed = given.pop("directed")
    tensors = {name: as_tensor(v).cpu().clone() for name, v in given.items() if v is not None}
    if tensors["x"].layout != torch.strided:
        tensors["x"] = tensors["x"].to_sparse_coo().coalesce()
    if "y" in tensors:
        tensors["y"] = as_whole(tensors["y"], "y").reshape(-1)
    return new_data(**tensors, directed=directed)


def classes(data: Data) -> range:
    """Every class up to the highest label, so that a class keeps its number."""
    return range(0 if data.y is None else int(data.y.max()) + 1)


def is_plain(data: Data) -> bool:
    """Whether it is only features, edges and a label for every node, as a published graph is."""
    return _fully_labelled(data) and not any(name in data for name in OTHER_FIELDS)


def _fully_labelled(data: Data) -> bool:
    return data.y is not None and len(data.y) == len(data.x) and bool((data.y >= 0).all())


def checksum(data: Data) -> str:
    """A hash of every field."""
    parts = []
    for name in sorted(data.keys()):
        value = as_tensor(data[name])
        tensors = (value.indices(), value.values()) if value.is_sparse else (value,)
        parts.append(f"{name} {tuple(value.shape)} {fingerprint(*(t.double() for t in tensors))}")
    return " ".join(parts)


def as_raw(data: Data) -> Raw:
    """The graph in the form from which the protocol draws its own labels."""
    if not _fully_labelled(data) or _is_weighted(data):
        raise ValueError(
            "To have its labels drawn, a graph needs a label for every node, and no edge weights. "
            "Otherwise give it a train_mask and a val_mask, and use a setting that keeps them."
        )
    edges = as_pairs(data.edge_index, len(data.x), "edge_index")
    return Raw(data.x.to_dense().float().numpy(), edges.numpy(), data.y.numpy())


def _is_weighted(data: Data) -> bool:
    if "edge_weight" not in data and "edge_attr" not in data:
        return False
    return bool(
        (Graph(data, torch.device("cpu"), assume_directed=True).adjacency.values != 1).any()
    )


def has_masks(data: Data) -> bool:
    return any(name in data for name in ("train_mask", "val_mask", "test_mask"))


@isolated()
def with_its_masks(data: Data, id_classes: Sequence[int], seed: int) -> Data:
    """The problem that the graph's own masks define, in the form that `load_dataset` gives.

    A node is OOD if it is in `ood_mask`, or if its class is not among `id_classes`. Any other node
    with y = −1 is merely unlabelled, and is not scored.
    """
    for name in ("y", "train_mask", "val_mask"):
        if name not in data:
            raise ValueError(f"The graph has no `{name}`, which node methods need.")
    if len(data.y) != len(data.x):
        raise ValueError(f"y has {len(data.y)} labels for {len(data.x)} nodes.")
    y = torch.full_like(data.y, -1)
    for number, label in enumerate(id_classes):
        y[data.y == label] = number
    ood = ((data.y >= 0) & (y < 0)) | _mask(data, "ood_mask", seed)
    y[ood] = -1

    train, val = _mask(data, "train_mask", seed), _mask(data, "val_mask", seed)
    test = _mask(data, "test_mask", seed) if "test_mask" in data else ~(train | val)
    if shared := int((test & (train | val)).sum()):
        raise ValueError(f"test_mask shares {shared} nodes with train_mask or val_mask.")
    _require_labelled(id_classes, y, (train | val) & ~ood)

    # Learned weights come in the order of `Graph.edge_index`, which also has every self-loop.
    graph = Graph(data, torch.device("cpu"))
    weight = graph.adjacency.values
    return new_data(
        x=data.x.clone(),
        edge_index=graph.edge_index,
        edge_weight=weight if (weight != 1).any() else None,
        directed=graph.directed or None,
        y=y,
        train_mask=train & ~ood,
        val_mask=val & ~ood,
        test_mask=test & (ood | (y >= 0)),
        ood_mask=ood,
    )


def _mask(data: Data, name: str, seed: int) -> Tensor:
    """A boolean mask; empty if absent. Of several stored splits, the seeds take turns."""
    mask = torch.zeros(len(data.x), dtype=torch.bool)
    if name in data:
        given = data[name]
        if given.dim() == 2:
            given = given[:, seed % given.shape[1]]
        mask[as_nodes(given, len(mask), name)] = True
    return mask


def _require_labelled(id_classes: Sequence[int], y: Tensor, labelled: Tensor) -> None:
    unseen = set(y[y >= 0].tolist()) - set(y[labelled].tolist())
    if unseen:
        raise ValueError(
            f"Class {id_classes[min(unseen)]} has no node in train_mask or val_mask. If it is "
            "meant to be unknown, list the other classes in id_classes."
        )
