"""What `gcso links` reads beyond the graph: the nodes' types, and the pairs to score."""

from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from torch import Tensor

from gcso.methods.links.pairs import LinkGraph, pair_keys
from gcso.methods.metrics import Array
from gcso.own_graph.reading import (
    Reading,
    Table,
    UserGraph,
    class_name,
    limits,
    read_pairs,
    read_table,
)
from gcso.own_graph.wording import counted, listed

LABEL_SPELLINGS = {"1": 1, "true": 1, "yes": 1, "0": 0, "false": 0, "no": 0, "": -1}
SCORE_COLUMNS = {"logit": "logits", "prob": "probs"}  # each with the calibrator's name for it


def require_trainable(graph: UserGraph, per_node: int) -> None:
    """Refuse a graph on which a `LinkPredictor` could run out of memory."""
    nodes, (source, target) = len(graph.ids), graph.edge_index
    sizes = [
        (nodes, limits.LINK_NODES, "nodes"),
        (int((source < target).sum()), limits.LINK_EDGES, "edges"),
        (nodes * per_node, limits.LINK_PROPOSALS, "proposals (nodes × --per-node)"),
        (len(graph.feature_names), limits.LINK_FEATURES, "features"),
        (0 if graph.x is None else graph.x.size, limits.LINK_FEATURE_VALUES, "feature values"),
    ]
    for size, limit, unit in sizes:
        if size > limit:
            raise ValueError(
                f"gcso links trains a model for at most {limit:,} {unit}, and this would take "
                f"{size:,}. Use less of the graph, give your own model's scores with --pairs, or "
                "use gcso.LinkPredictor in Python."
            )


@dataclass
class TypedGraph:
    """The graph as the link methods take it, and sentences on its node types."""

    data: SimpleNamespace
    view: LinkGraph
    notes: list[str]

    @staticmethod
    def of(graph: UserGraph, type_column: str | None, reading: Reading) -> "TypedGraph":
        column = type_column or _column_of_sides(graph)
        data = SimpleNamespace(
            x=graph.x,
            num_nodes=len(graph.ids),
            edge_index=graph.edge_index,
            edge_weight=_in_units_of_the_median(graph.edge_weight),
            node_type=_types(graph, column, reading) if column else None,
        )
        view, notes = LinkGraph(data, torch.device("cpu")), []
        if column:
            notes.append(
                f"The column {column!r} gives {counted(view.node_type.unique(), 'node type')}. "
                "Two types that no edge joins are taken never to link."
            )
        elif view.node_type.any():
            notes.append("The edges run between two sides, so links within a side are ruled out.")
            if view.node_type.max() > 1:
                notes.append(
                    "Nothing tells the sides of its separate parts, so no link is proposed between "
                    "them. Name a column of node types with --type-column."
                )
        return TypedGraph(data, view, notes)


def _in_units_of_the_median(weight: Array | None) -> Array | None:
    """The evidence compares weights with a self-loop's, which is 1."""
    if weight is None or not weight.any():
        return weight
    return weight / np.median(weight[weight > 0])


def _column_of_sides(graph: UserGraph) -> str | None:
    """A text column with two values, such as user and item, that differ across every edge."""
    source, target = graph.edge_index[:, graph.edge_index[0] != graph.edge_index[1]]
    for name, text in graph.names.items():
        side = _codes(text)
        if side.max() == 1 and (side[source] != side[target]).all():
            return name
    return None


def _types(graph: UserGraph, column: str, reading: Reading) -> Array:
    text = graph.names.get(column)
    if text is None:  # a column of numbers, or one that became a feature
        table = read_table(graph.path, [reading.column("id"), column], encoding=reading.encoding)
        table.require(column, "type")
        text = table.text(column)
    if (blank := pc.index(text, "").as_py()) >= 0:
        graph.fail(f"its {column} is blank. Give every node a type.", blank)
    return _codes(text)


def _codes(text: pa.Array) -> Array:
    return text.dictionary_encode().indices.to_numpy().astype(np.int64)


@dataclass
class Pairs:
    """The rows of a `--pairs` file.

    Args:
        table: The file, for errors.
        nodes: (2, rows) node numbers.
        labels: (rows,) 1, 0, or -1 where there is none.
        scores: (rows,) a model's outputs, or None.
        score_column: The name of their column.
        is_edge: Which rows are edges already.
        ruled_out: Which cannot be links.
        notes: Sentences on what was read.
    """

    table: Table
    nodes: Tensor
    labels: Tensor
    scores: Tensor | None
    score_column: str | None
    is_edge: Tensor
    ruled_out: Tensor
    notes: list[str]

    @staticmethod
    def read(path: str | Path, graph: UserGraph, view: LinkGraph, reading: Reading) -> "Pairs":
        table, numbers = read_pairs(path, graph, reading)
        if not len(table):
            table.fail("it lists no pairs.")
        nodes, label_column = torch.from_numpy(numbers).long(), reading.column("label")
        labels = _labels(table, label_column, reading)
        _require_agreement(table, pair_keys(nodes, view.num_nodes), labels)
        column = next((name for name in SCORE_COLUMNS if name in table), None)
        scores = None if column is None else _scores(table, column)
        ruled_out = view.rules_out(nodes)
        is_edge = view.has_edges(nodes) & ~ruled_out
        pairs = Pairs(table, nodes, labels, scores, column, is_edge, ruled_out, [])
        pairs.notes = pairs._describe(label_column)
        return pairs

    @property
    def open(self) -> Tensor:
        """Which rows the graph does not settle."""
        return ~(self.is_edge | self.ruled_out)

    @property
    def labelled(self) -> Tensor:
        return self.open & (self.labels >= 0)

    def _describe(self, label_column: str) -> list[str]:
        links, others = (int((self.labels == label).sum()) for label in (1, 0))
        said = [f"{self.table.path.name} has {counted(self.labels, 'pair')}."]
        if links or others:
            said.append(f"Of those, {links:,} are labelled as links and {others:,} as non-links.")
        used = {label_column, self.score_column}
        others_named = [name for key, name in self.table.names.items() if key not in used]
        if len(others_named) > 2:
            said.append(
                f"Of its columns {listed(others_named)}, only the two of ids are read. A model's "
                "scores go in a column named logit or prob, and answers in one named label."
            )
        if edges := int(self.is_edge.sum()):
            said.append(
                f"Pairs that are edges already, in either direction: {edges:,}. They get "
                "probability 1, and are not calibrated on, since a model may have seen them."
            )
        if ruled_out := int(self.ruled_out.sum()):
            said.append(
                f"Pairs of a node with itself, or of types that never link: {ruled_out:,}. They "
                "get probability 0."
            )
        against = (self.is_edge & (self.labels == 0)) | (self.ruled_out & (self.labels == 1))
        if against.any():
            count, row = int(against.sum()), self.table.rows[int(against.nonzero()[0])]
            said.append(
                f"Labels that contradict the graph: {count:,}, the first in row {row}. "
                "The graph was believed."
            )
        return said


def _labels(table: Table, column: str, reading: Reading) -> Tensor:
    if reading.renames("label"):
        table.require(column, "label")
    text = table.text(column).dictionary_encode()
    rows, values = text.indices.to_numpy(), []
    for index, written in enumerate(text.dictionary.to_pylist()):
        spelling = "" if written == reading.blank_label else class_name(written).lower()
        if spelling not in LABEL_SPELLINGS:
            table.fail(
                f"its {column} is {written!r}. Write 1 for a link, 0 for a non-link, or nothing. "
                "If that stands for no label, name it with --blank-label.",
                int((rows == index).argmax()),
            )
        values.append(LABEL_SPELLINGS[spelling])
    return torch.from_numpy(np.array(values)[rows])


def _require_agreement(table: Table, keys: Tensor, labels: Tensor) -> None:
    clashes = (labels == 0) & torch.isin(keys, keys[labels == 1])
    if clashes.any():
        table.fail(
            "this pair is labelled 0, and 1 in another row. Links have no direction here, so a "
            "pair is the same in either order.",
            int(clashes.nonzero()[0]),
        )


def _scores(table: Table, column: str) -> Tensor:
    (scores,) = table.each_as_numbers([column], f"Give every pair a {column}.")
    outside = (scores < 0) | (scores > 1)
    if column == "prob" and outside.any():
        table.fail(
            "its prob is not in [0, 1]. For logits, name the column logit.", int(outside.argmax())
        )
    if column == "logit" and scores.any() and not outside.any():
        table.fail("its logits all lie in [0, 1]. For probabilities, name the column prob.")
    return torch.from_numpy(scores.astype(float))
