"""A user's table, whatever its format, with errors that name the file and the row."""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gcso.methods.metrics import Array
from gcso.own_graph.reading import numbers
from gcso.own_graph.reading.columns import Cells, filled, is_list, is_text, key, without
from gcso.own_graph.reading.messages import MOST_LISTED, file_error, first, listed

FLOAT32_MAX = float(np.finfo(np.float32).max)
_PANDAS_NO_NAME = re.compile(r"Unnamed: \d+(\.\d+)?")
_EXACT_FLOATS = 2**53  # every whole number up to this is a float64


class Table:
    """Columns by name, in any case. Blank rows, and blank columns with no name, are gone.

    Args:
        path: The file, for errors.
        cells: What the format's reader found. `read_table` supplies both.

    Attributes:
        names: Each column's name as it was written, by its key: the name in lower case.
        rows: (rows,) Each row's number, as a spreadsheet shows it.
        indexes: The keys of columns that pandas wrote from an index with no name.

    Example:
        >>> from gcso.files import EXAMPLE
        >>> from gcso.own_graph.reading import read_table
        >>> read_table(EXAMPLE / "nodes.csv", ["id"]).numbers(["ink_1"])[0]
        array([46.], dtype=float32)
    """

    def __init__(self, path: Path, cells: Cells) -> None:
        self.path, self.rows = path, cells.rows
        self.separator, self.has_header = cells.separator, cells.has_header
        self.names: dict[str, str] = {}
        self.columns: dict[str, pa.ChunkedArray] = {}
        self.indexes: list[str] = []
        for number, (name, column) in enumerate(zip(cells.names, cells.columns, strict=True), 1):
            self._add(name.strip(), column, number)
        self._drop_blank_rows()

    def _add(self, name: str, column: pa.ChunkedArray, number: int) -> None:
        if not name or _PANDAS_NO_NAME.fullmatch(name):
            if not filled(column).any():
                return
            if self.has_header and not name and len(self.names) > len(self.indexes):
                self.fail(f"column {number} has no name. Name it, or delete it.")
            name = name or f"column {number}"
            self.indexes += [key(name)] if self.has_header else []
        if key(name) in self.names:
            self.fail(f"two columns are named {name!r}. Rename or delete one.")
        self.names[key(name)], self.columns[key(name)] = name, column

    def _drop_blank_rows(self) -> None:
        used = np.zeros(len(self), bool)
        for column in self.columns.values():
            used |= filled(column)
            if used.all():
                return
        self.rows = self.rows[used]
        for name, column in self.columns.items():
            self.columns[name] = column.filter(used)

    def __len__(self) -> int:
        return len(self.rows)

    def __contains__(self, name: str) -> bool:
        return key(name) in self.names

    def fail(self, problem: str, index: int | None = None) -> NoReturn:
        """Raise a `ValueError` that names the file, and the row at position `index`."""
        raise file_error(self.path, problem, None if index is None else self.rows[index]) from None

    def require(self, name: str, role: str | None = None) -> None:
        """Fail unless the column is there. The error names the option for its `role`, if any."""
        if name not in self:
            found = ", ".join(itertools.islice(self.names.values(), MOST_LISTED))
            remedy = f", or name it with --{role}-column" if role else ""
            self.fail(
                f"it has no column {name!r}; its header starts {found!r}. Rename the "
                f"column{remedy}."
            )

    def require_for_option(self, option: str, names: Iterable[str]) -> None:
        """Fail if an option names a column that is not there."""
        for name in without(names, self.names):
            found = listed(list(self.names.values()))
            self.fail(f"it has no column {name!r} for --{option}. It has {found}.")

    def text(self, name: str) -> pa.Array:
        """A column as text without the spaces around it. Blank is "", as is an absent column."""
        if name not in self:
            return pa.repeat(pa.scalar("", pa.large_string()), len(self))
        column = self.columns[key(name)]
        try:
            return as_text(column)
        except pa.ArrowException:
            self.fail(f"column {self.names[key(name)]!r} holds {column.type}. Store it as text.")

    def numbers(self, names: Sequence[str], remedy: str | None = None) -> Array:
        """(rows, columns) of float32. A blank is an error with that `remedy`, or else NaN."""
        out = np.empty((len(names), len(self)), np.float32)
        for row, values in zip(out, self.each_as_numbers(names, remedy), strict=True):
            row[:] = values
        return np.ascontiguousarray(out.T)

    def each_as_numbers(self, names: Sequence[str], remedy: str | None = None) -> Iterator[Array]:
        """One column at a time, with all its precision. The columns share one decimal mark."""
        keys = list(map(key, names))
        mark = numbers.decimal_mark([self.columns[name] for name in keys])
        for name in keys:
            shown = f"column {self.names[name]!r}"
            column = self.columns[name]
            try:
                is_readable = is_text(column) or numbers.is_number_type(column.type)
                column = column if is_readable else self.text(name)
                values = numbers.as_numbers(column, mark, self.separator)
            except numbers.NotANumber as error:
                self.fail(f"{shown} {error.problem}", error.index)
            if not np.abs(values).max(initial=0) <= FLOAT32_MAX:  # a NaN fails this test too
                if (row := first(np.abs(values) > FLOAT32_MAX)) is not None:
                    self.fail(
                        f"{shown} holds {self.text(name)[row].as_py()!r}, which is infinite or "
                        "too large. Put a finite number there, or use --ignore.",
                        row,
                    )
                if remedy:
                    self.fail(f"{shown} is blank. {remedy}", first(np.isnan(values)))
            yield values


def as_text(column: pa.ChunkedArray) -> pa.Array:
    if is_list(column):
        column = pc.binary_join(column.cast(pa.list_(pa.string())), " ")
    elif pa.types.is_floating(column.type):
        values = column.cast(pa.float64()).to_numpy()
        blank = np.isnan(values)
        whole = (values == values.round()) & (np.abs(values) <= _EXACT_FLOATS)
        column = pc.if_else(blank, None, column)
        if (whole | blank).all():  # so that 1e10 is written in full
            column = column.cast(pa.int64(), safe=False)
    text = column.cast(pa.large_string())
    if is_text(column):
        text = pc.utf8_trim_whitespace(text)
    return text.fill_null("").combine_chunks()
