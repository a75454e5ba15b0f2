"""From a user's files to a graph."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse

from gcso.methods.metrics import Array
from gcso.own_graph.reading.nodes import Nodes, read_edges
from gcso.own_graph.reading.options import Reading
from gcso.own_graph.reading.recipe import Recipe
from gcso.own_graph.reading.table import Table


@dataclass(eq=False, repr=False)
class UserGraph:
    """A graph as it was read. Node i is the node table's i-th row."""

    ids: pa.Array
    names: dict[str, pa.Array]
    classes: list[str]
    y: Array
    unknown: Array
    train: Array
    val: Array
    test: Array
    has_split: bool
    x: Array | scipy.sparse.csr_array | None
    feature_names: list[str]
    outputs: Array | None
    input: str
    edge_index: Array
    edge_weight: Array | None
    recipe: Recipe
    notes: list[str]
    path: Path
    rows: Array

    def find(self, ids: pa.Array | Sequence[str]) -> Array:
        """The node number of each id, or -1."""
        found = pc.index_in(pa.array(ids, pa.large_string()), self.ids)
        return found.fill_null(-1).to_numpy().astype(np.int64)

    def nodes_in(self, table: Table, column: str) -> Array:
        """The node number of each id in a table's column. An unknown id is an error."""
        ids = table.text(column)
        found = self.find(ids)
        for row in np.flatnonzero(found < 0):
            table.fail(f"{column} {ids[row].as_py()!r} is an unknown id.", row)
        return found

    def fail(self, problem: str, node: int | None = None) -> NoReturn:
        """Raise a `ValueError` that names the node table, and the node's row in it."""
        where = "" if node is None else f", row {self.rows[node]}"
        raise ValueError(f"{self.path}{where}: {problem}")


def read_graph(
    nodes: str | Path,
    edges: str | Path,
    reading: Reading,
    *,
    need_labels: bool = True,
    classes: Sequence[str] | None = None,
    recipe: Recipe | None = None,
) -> UserGraph:
    """Read a table of nodes and a table of edges."""
    classes = [] if classes is None and not need_labels else classes
    read = Nodes(
        nodes, reading.columns, reading.unknown_label, reading.blank_label, reading.ignore, classes
    )
    links = read_edges(edges, read, reading.columns, reading.directed)
    x, features = read.x, read.features
    if recipe is not None and x is not None:
        x, features = x[:, [features.index(name) for name in recipe.columns]], recipe.columns
    notes = [
        f"{Path(nodes).name} has {len(read.ids):,} nodes and {len(features):,} features.",
        f"{Path(edges).name} has {links.distinct:,} edges.",
    ]
    return UserGraph(
        read.ids, {}, read.classes, read.y, read.unknown, read.train, read.val, read.test,
        read.has_split, x if features else None, features, read.outputs, read.input, links.index,
        links.weight, Recipe(features), notes, read.table.path, read.table.rows,
    )  # fmt: skip
