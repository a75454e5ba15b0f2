"""Tables of node pairs: which columns are the ends, and the graph's edges and weights."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from gcso.methods.metrics import Array
from gcso.own_graph.reading import limits
from gcso.own_graph.reading.columns import words
from gcso.own_graph.reading.formats import open_table
from gcso.own_graph.reading.formats.header import Wanted
from gcso.own_graph.reading.ids import Ids
from gcso.own_graph.reading.messages import first, listed
from gcso.own_graph.reading.options import Reading
from gcso.own_graph.reading.table import Table
from gcso.own_graph.wording import counted

SOURCE_WORDS = {"source", "src", "from", "start", "origin", "sender", "citing", "follower"}
TARGET_WORDS = {"target", "dst", "dest", "destination", "tgt", "trg", "to", "end", "receiver"}
TARGET_WORDS |= {"recipient", "cited", "followee", "followed"}
ROWS_TRIED = 1_000  # to see whether a column holds ids, before all of it is matched
SMALLEST_WEIGHT = 1e-30  # float32 cannot tell weights apart much below this


class Pairs(NamedTuple):
    table: Table
    ends: list[str]  # the keys of the source and the target column
    nodes: Array  # (2, rows)


class Edges(NamedTuple):
    pairs: Array  # (2, edges), in both directions unless the graph is directed
    weight: Array | None
    notes: list[str]


def read_pair_table(path: str | Path, ids: Ids, reading: Reading) -> Pairs:
    def is_data(row: Sequence[str]) -> bool:
        """A row with an id or a number at either end is no header."""
        ends = [cell.strip() for cell in row[:2]]
        if len(ends) < 2 or not all(ends) or _direction(ends[0]) * _direction(ends[1]) < 0:
            return False
        if ends[0].startswith(("#", "%")):
            ends = ends[:1]
        return any(re.fullmatch(r"-?[\d.]+", end) for end in ends) or max(ids.find(ends)) >= 0

    expected = [reading.column("source"), reading.column("target")]
    table = open_table(path, Wanted(expected, limits.EDGES, reading.encoding, is_data))
    for role in filter(reading.renames, ("source", "target")):
        table.require(reading.column(role), role)
    if (table.separator == " " or not table.has_header) and ids.any_like_comments():
        table.fail(
            "some node ids start with # or %, as comments do. Give this list the header "
            "source,target and commas between its cells."
        )
    ends = _find_ends(table, ids, reading)
    index = np.empty((2, len(table)), np.int64)
    for side, name in zip(index, ends, strict=True):
        side[:] = ids.in_column(table, name)
    return Pairs(table, ends, index)


def _direction(name: str) -> int:
    """1 if a column's name says source, -1 if it says target, and else 0."""
    return bool(words(name) & SOURCE_WORDS) - bool(words(name) & TARGET_WORDS)


def _find_ends(table: Table, ids: Ids, reading: Reading) -> list[str]:
    """By their names, or by names that mean the same, or else the first two columns."""
    ends = [reading.column("source"), reading.column("target")]
    if all(name in table for name in ends):
        return ends
    if not table.has_header:
        return list(table.names)[:2]
    taken = {*ends, reading.column("weight"), *table.indexes}
    others = [name for name in table.names if name not in taken]
    with_ids = [name for name in others if _holds_ids(table, name, ids)]
    for side, direction in enumerate((1, -1)):
        alike = [name for name in with_ids if _direction(table.names[name]) == direction]
        if ends[side] not in table and len(alike) == 1:
            ends[side] = alike[0]
    if all(name in table for name in ends):
        return ends

    others = [name for name in others if name not in ends]
    ends = [name if name in table or not others else others.pop(0) for name in ends]
    for name, role in zip(ends, ("source", "target"), strict=True):
        table.require(name, role)
    for name in set(others) & set(with_ids):
        if (ids.find(table.columns[name]) >= 0).all():
            table.fail(
                f"column {table.names[name]!r} holds node ids too, so the edges' ends are not "
                "clear. Name them with --source-column and --target-column."
            )
    return ends


def _holds_ids(table: Table, name: str, ids: Ids) -> bool:
    """Most of the first rows will do, so that one unknown id gets an error of its own."""
    try:
        found = ids.find(table.columns[name][:ROWS_TRIED])
    except pa.ArrowException:  # a type with no text form
        return False
    return 2 * int((found >= 0).sum()) > len(found)


def read_edges(path: str | Path, ids: Ids, reading: Reading) -> Edges:
    """Each edge once, sorted by target and source; then, if undirected, their reverses."""
    table, ends, index = read_pair_table(path, ids, reading)
    weight_column = _weight_column(table, reading)
    for name in table.names.keys() - {weight_column}:
        del table.columns[name]
    source, target = index if reading.directed else (index.min(0), index.max(0))
    keys = target * len(ids) + source
    del index, source, target

    if weight_column is None:
        keys.sort()
        keys, weight = keys[np.diff(keys, prepend=-1) > 0], None
    else:
        keys, weight = _weighted_once(keys, table, weight_column)
    notes = _describe(table, ends, weight_column, len(keys), reading.directed)

    target, source = np.divmod(keys, len(ids))
    mirrored = np.zeros(len(keys), bool) if reading.directed else source != target
    index = np.empty((2, len(keys) + mirrored.sum()), np.int64)
    np.concatenate([source, target[mirrored]], out=index[0])
    np.concatenate([target, source[mirrored]], out=index[1])
    return Edges(index, None if weight is None else np.append(weight, weight[mirrored]), notes)


def _weight_column(table: Table, reading: Reading) -> str | None:
    name = reading.column("weight")
    if reading.renames("weight"):
        table.require(name, "weight")
    if name in reading.named("ignore"):
        return None
    if not table.has_header and len(table.names) > 2:
        return list(table.names)[2]
    return name if name in table else None


def _weighted_once(keys: Array, table: Table, column: str) -> tuple[Array, Array]:
    """The distinct keys in order, and their weights. Repeats must agree."""
    [exact] = table.each_as_numbers([column], "Give every edge a weight, or use --ignore weight.")
    if (row := first(exact < 0)) is not None:
        problem = f"the weight {exact[row]:g} is negative. Use 0 or more, or delete the edge."
        table.fail(problem, row)
    largest = exact.max(initial=0)
    order = np.argsort(keys, kind="stable")
    keys = keys[order]
    weight = (exact / largest if 0 < largest < SMALLEST_WEIGHT else exact).astype(np.float32)[order]
    is_new = np.diff(keys, prepend=-1) > 0
    conflicts = 1 + np.flatnonzero(~is_new[1:] & (weight[1:] != weight[:-1]))
    if len(conflicts):
        position = conflicts[order[conflicts].argmin()]
        row, earlier = order[position], order[position - 1]
        table.fail(
            f"the weight {exact[row]:g} conflicts with {exact[earlier]:g} for the same edge in "
            f"row {table.rows[earlier]}. Keep one, pass --directed if direction matters, or use "
            "--ignore weight.",
            row,
        )
    return keys[is_new], weight[is_new]


def _describe(
    table: Table, ends: list[str], weight: str | None, edges: int, directed: bool
) -> list[str]:
    source, target = (repr(table.names[name]) for name in ends)
    if directed:
        said = f"{counted(edges, 'directed edge')}, from {source} to {target}"
    else:
        said = f"{counted(edges, 'undirected edge')}, between {source} and {target}"
    weighted = f", weighted by {table.names[weight]!r}" if weight else ""
    notes = [f"{table.path.name} has {said}{weighted}."]
    if not table.has_header:
        notes.append("It has no header, so its first row was read as an edge.")
    if repeats := len(table) - edges:
        notes.append(f"Repeats of an edge, in {counted(repeats, 'row')}, were counted once.")
    used = {*ends, weight, *table.indexes}
    if unused := [shown for name, shown in table.names.items() if name not in used]:
        notes.append(f"The edges do not use {listed(unused)}.")
    return notes
