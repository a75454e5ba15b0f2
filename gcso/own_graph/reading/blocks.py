"""Features on their way into x: dense columns and sparse blocks, and how they are joined."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from gcso.methods.metrics import Array
from gcso.own_graph.reading import limits
from gcso.own_graph.reading.columns import key, positions

FILE = "--features"  # the source of what comes from the feature file
OFFSET_RATIO = 256  # values this many times their range from 0 have lost 8 of float32's 24 bits
NEARLY_FULL = 0.9  # a sparse column with so many rows filled is a measurement, not a word
MEDIAN_ROWS = 5_000  # evenly spaced, they stand for a column when its median is taken
DENSE_SHARE = 1 / 8  # of the cells; with fewer filled, any table within the limits fits as sparse
ROWS_AT_ONCE = 8_192  # so that the rows being written stay in the processor's cache


@dataclass(eq=False)
class Column:
    """One dense feature. `values` has NaN for a blank, until `settled` fills it in."""

    name: str
    source: str  # the key of a column of the node table, or FILE
    values: Array
    blank: Array | None = None

    @property
    def key(self) -> str:
        """Its name in a recipe."""
        return key(f"{FILE} {self.name}" if self.source == FILE else self.name)

    @property
    def entries(self) -> int:
        return int(np.count_nonzero(self.values != 0))  # booleans are counted much faster

    def offset_and_fill(self) -> tuple[float, float] | None:
        """None if it has no values."""
        blank = np.isnan(self.values)
        present = self.values[~blank] if blank.any() else self.values
        if not len(present):
            return None
        ordered = np.sort(present[:: 1 + len(present) // MEDIAN_ROWS])  # faster than np.median
        lower, upper = ordered[(len(ordered) - 1) // 2], ordered[len(ordered) // 2]
        return offset_of(present), (float(lower) + float(upper)) / 2

    def settled(self, offset: float, fill: float) -> "Column":
        """In float32, with its blanks filled in and its offset gone."""
        blank = np.isnan(self.values)
        values = np.where(blank, fill, self.values) if blank.any() else self.values
        values = values.astype(np.float64) - offset if offset else values
        values = np.ascontiguousarray(values, np.float32)
        return replace(self, values=values, blank=blank if blank.any() else None)


def offset_of(values: Array) -> float:
    """The least value, if the values are so far from 0 that float32 would blur them; else 0."""
    low, high = float(values.min()), float(values.max())
    return low if 0 < OFFSET_RATIO * (high - low) < abs(low) else 0.0


def columns_of(matrix: Array, name: str, source: str) -> list[Column]:
    """Views of a matrix's columns, named name[0], name[1] and so on."""
    return [Column(f"{name}[{j}]", source, matrix[:, j]) for j in range(matrix.shape[1])]


@dataclass(eq=False)
class Block:
    """Sparse features from one source: a column's words or categories, or the feature file."""

    name: str
    source: str
    keys: list[str]
    matrix: sp.csr_array
    prefix: str = ""  # goes before a key, to make the feature's name
    codes: Array | None = None  # each node's category

    @property
    def names(self) -> list[str]:
        return [self.prefix + name for name in self.keys]

    @property
    def nodes_per_key(self) -> Array:
        return np.bincount(self.matrix.indices, minlength=len(self.keys))

    def column(self, position: int) -> Array:
        return self.matrix[:, [position]].toarray()[:, 0]

    def nearly_full(self) -> list[int]:
        return np.flatnonzero(self.nodes_per_key >= NEARLY_FULL * self.matrix.shape[0]).tolist()

    def with_keys(self, keys: list[str]) -> "Block":
        """Those columns in that order. A key that the block lacks gives a column of zeros."""
        if keys == self.keys:
            return self
        moved = positions(pa.array(self.keys, pa.string()), pa.array(keys, pa.string()))
        old = self.matrix.tocoo()
        kept = moved[old.col] >= 0
        entries = old.data[kept], (old.row[kept], moved[old.col[kept]])
        return replace(self, keys=keys, matrix=sp.csr_array(entries, (old.shape[0], len(keys))))

    def subtract(self, offsets: dict[str, float]) -> None:
        """From the stored entries alone, so that it stays sparse."""
        if offsets.keys() & self.keys:
            by_column = np.array([offsets.get(name, 0.0) for name in self.keys])
            self.matrix.data = self.matrix.data - by_column[self.matrix.indices]


def joined(columns: Sequence[Column], blocks: Sequence[Block]) -> Array | sp.csr_array | None:
    """x, which is sparse if it all came sparse, or if it is mostly zeros."""
    if not columns and not blocks:
        return None
    nodes = len(columns[0].values) if columns else blocks[0].matrix.shape[0]
    width = len(columns) + sum(len(block.keys) for block in blocks)
    sparse = [block.matrix.astype(np.float32, copy=False) for block in blocks]
    entries = sum(matrix.nnz for matrix in sparse) + sum(column.entries for column in columns)
    if columns and entries >= DENSE_SHARE * nodes * width:
        limits.require(nodes * width, limits.CELLS, "cells of features")
        return _side_by_side(columns, sparse, width)
    limits.require(width, limits.SPARSE_FEATURES, "features")
    limits.require(entries, limits.SPARSE_ENTRIES, "entries in sparse features")
    parts = [_as_sparse(columns), *sparse] if columns else sparse
    return parts[0] if len(parts) == 1 else sp.hstack(parts, format="csr")


def _as_sparse(columns: Sequence[Column]) -> sp.csr_array:
    rows = [np.flatnonzero(column.values != 0) for column in columns]
    values = [column.values[at] for column, at in zip(columns, rows, strict=True)]
    starts = np.cumsum([0, *map(len, rows)])
    shape = len(columns[0].values), len(columns)
    return sp.csc_array((np.concatenate(values), np.concatenate(rows), starts), shape).tocsr()


def _side_by_side(columns: Sequence[Column], sparse: list[sp.csr_array], width: int) -> Array:
    x = np.empty((len(columns[0].values), width), np.float32)
    for start in range(0, len(x), ROWS_AT_ONCE):
        rows = slice(start, start + ROWS_AT_ONCE)
        dense = np.stack([column.values[rows] for column in columns]).T
        np.concatenate([dense, *(matrix[rows].toarray() for matrix in sparse)], 1, out=x[rows])
    return x
