"""What a feature file holds, and the steps that all its formats share."""

import re
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from gcso.methods.metrics import Array
from gcso.own_graph.reading import limits, node_columns
from gcso.own_graph.reading.blocks import FILE, Block, Column, columns_of
from gcso.own_graph.reading.ids import Ids
from gcso.own_graph.reading.labels import class_name, plainest
from gcso.own_graph.reading.messages import FileProblem, first
from gcso.own_graph.reading.table import FLOAT32_MAX
from gcso.own_graph.wording import counted


@dataclass(eq=False)
class FeatureFile:
    """Dense `columns` or a sparse `block`, with rows in the node table's order."""

    path: Path
    columns: list[Column] = field(default_factory=list)
    block: Block | None = None
    unused: list[str] = field(default_factory=list)  # columns of a table
    notes: list[str] = field(default_factory=list)


def match_ids(file: FeatureFile, spellings: list[str], ids: Ids) -> Array:
    """The node number of each of the file's ids, or -1."""
    nodes = ids.find(spellings)
    strangers = [spellings[position] for position in np.flatnonzero(nodes < 0)]
    if not spellings:
        raise FileProblem("it lists no nodes.")
    if len(strangers) == len(spellings):
        raise FileProblem(f"none of its ids, such as {strangers[0]!r}, is in {ids.path}.")
    if strangers:
        file.notes.append(
            f"{file.path.name} has {counted(len(strangers), 'id')} that {ids.path.name} lacks, "
            f"such as {strangers[0]!r}. Those features are not used."
        )
    if absent := len(ids) - len(np.unique(nodes[nodes >= 0])):
        file.notes.append(f"{file.path.name} gives no features for {counted(absent, 'node')}.")
    return nodes


def require_once(nodes: Array, spellings: list[str], rows: Array | None = None) -> None:
    is_repeat = nodes >= 0
    is_repeat[np.unique(nodes, return_index=True)[1]] = False
    if (position := first(is_repeat)) is not None:
        problem = f"it lists the node {spellings[position]!r} twice. Keep one."
        raise FileProblem(problem, None if rows is None else rows[position])


def add_dense(file: FeatureFile, matrix: Array) -> None:
    matrix = matrix if matrix.dtype.kind == "f" else _exact_floats(matrix)
    if (node := node_columns.first_too_large(matrix)) is not None:
        raise FileProblem(f"the features of node number {node} are infinite or too large.")
    file.columns = columns_of(matrix, "feature", FILE)


def _exact_floats(matrix: Array) -> Array:
    return matrix.astype(np.promote_types(matrix.dtype, np.float32))


def add_sparse(
    file: FeatureFile,
    nodes: Array,
    items: pa.Array,
    values: Array | None,
    ids: Ids,
    rows: Array | None = None,
) -> None:
    """From one entry per (node, feature). A feature with no value is 1."""
    limits.require(len(nodes), limits.SPARSE_ENTRIES, "entries in sparse features")
    keys, columns = _number_keys(items)
    file.notes += _near_namesakes(keys, file.path)
    known = np.flatnonzero(nodes >= 0)
    cells = nodes[known] * len(keys) + columns[known]
    if values is None:
        cells.sort()
        cells = cells[np.diff(cells, prepend=-1) > 0]
        data = np.ones(len(cells), np.float32)
    else:
        cells, earliest, cell = np.unique(cells, return_index=True, return_inverse=True)
        data, given = values[known[earliest]], values[known]
        if (position := first((given != data[cell]) & ~np.isnan(given))) is not None:
            entry = known[position]
            raise FileProblem(
                f"the node {ids.text[nodes[entry]].as_py()!r} has two values for the feature "
                f"{keys[columns[entry]]!r}. Keep one.",
                None if rows is None else rows[entry],
            )
    row, column = np.divmod(cells, max(len(keys), 1))
    starts = np.searchsorted(row, np.arange(len(ids) + 1))
    add_matrix(file, keys, sp.csr_array((data, column, starts), (len(ids), len(keys))))


def _number_keys(items: pa.Array) -> tuple[list[str], Array]:
    """The features in order, and each item's place. Column numbers keep their own places."""
    coded = items.dictionary_encode()
    limits.require(len(coded.dictionary), limits.SPARSE_FEATURES, "features")
    spelt = [class_name(" ".join(str(item).split())) for item in coded.dictionary.to_pylist()]
    keys = sorted(set(spelt))
    if keys and all(re.fullmatch(r"0|[1-9][0-9]*", name) for name in keys):
        keys.sort(key=int)
        if int(keys[-1]) < 2 * len(keys):
            keys = [str(number) for number in range(int(keys[-1]) + 1)]
    place = {name: position for position, name in enumerate(keys)}
    return keys, np.array([place[name] for name in spelt], np.int64)[coded.indices.to_numpy()]


def _near_namesakes(keys: list[str], path: Path) -> list[str]:
    """Apple and apple may be two words or one, and little hangs on which."""
    spelling: dict[str, str] = {}
    for name in keys:
        if (other := spelling.setdefault(plainest(name), name)) != name:
            return [f"In {path.name}, spellings such as {other!r} and {name!r} are two features."]
    return []


def add_matrix(file: FeatureFile, keys: list[str], matrix: sp.csr_array) -> None:
    matrix.data = matrix.data if matrix.dtype.kind == "f" else _exact_floats(matrix.data)
    if (blank := np.isnan(matrix.data)).any():
        matrix.data[blank] = 0
        blanks = counted(blank.sum(), "missing value")
        file.notes.append(f"In {file.path.name}, 0 was filled in for {blanks}.")
    if (entry := first(np.abs(matrix.data) > FLOAT32_MAX)) is not None:
        name = keys[matrix.indices[entry]]
        raise FileProblem(f"the feature {name!r} has a value that is infinite or too large.")
    matrix.eliminate_zeros()
    file.block = Block(file.path.name, FILE, keys, matrix)
