"""Reading a user's table (CSV, TSV, gzipped or Parquet), with errors that name file and row."""

import csv
import io
import itertools
from collections.abc import Collection
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from gcso.methods.metrics import Array

MAX_CELLS = 400_000_000
MAX_TEXT_BYTES = 4_000_000_000
_GROUPED = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"  # as 1,234 or 1.234


def key(name: str) -> str:
    """Headers match whatever their case and the spaces around them."""
    return name.strip().casefold()


class Table:
    """Columns by `key`. The header is the first row that has all of `expected`, if any does."""

    def __init__(self, path: str | Path, expected: Collection[str], max_rows: int) -> None:
        self.path, self.max_rows = Path(path), max_rows
        self.delimiter, self.header_row = ",", 0
        if not self.path.is_file():
            raise FileNotFoundError(f"There is no file {path}.")
        try:
            parquet = self.path.suffix.lower() in (".parquet", ".pq")
            names, columns = self._read_parquet() if parquet else self._read_text(expected)
        except (UnicodeError, pa.ArrowException, OSError, csv.Error) as error:
            if isinstance(error, UnicodeError) or "UTF8" in str(error):
                self.fail("it is not UTF-8 text. Save it as CSV UTF-8, or as a .parquet file.")
            self.fail(f"it cannot be read ({error}). Save it again as CSV or Parquet.")
        self._keep(names, columns)

    def fail(self, problem: str, index: int | None = None) -> NoReturn:
        """`index` counts the rows that were kept; the message counts rows as a spreadsheet does."""
        where = "" if index is None else f", row {self.rows[index]}"
        raise ValueError(f"{self.path}{where}: {problem}") from None

    def _limit(self, rows: int, columns: int) -> None:
        if rows > self.max_rows or rows * columns > MAX_CELLS:
            self.fail(
                f"it is over the limit of {self.max_rows:,} rows and {MAX_CELLS:,} cells. Use a "
                "subgraph or fewer columns, or the Python API."
            )

    def _read_parquet(self) -> tuple[list[str], list[Any]]:
        file = pyarrow.parquet.ParquetFile(self.path)
        self._limit(file.metadata.num_rows, file.metadata.num_columns)
        table = file.read()
        table = table.drop_columns(
            [n for n in table.column_names if n.startswith("__index_level_")]
        )
        self.rows = np.arange(1, len(table) + 1)
        return table.column_names, table.columns

    def _read_text(self, expected: Collection[str]) -> tuple[list[str], list[Any]]:
        size, lines, quoted = 0, 0, False
        with pa.input_stream(self.path) as stream:  # count first, so that refusal is quick
            while max(size, self.path.stat().st_size) <= MAX_TEXT_BYTES:
                if not (chunk := stream.read(2**24)):
                    break
                size, lines = size + len(chunk), lines + chunk.count(b"\n")
                quoted = quoted or b'"' in chunk
                self._limit(lines - 100, 1)
            else:
                self.fail(f"it is over the limit of {MAX_TEXT_BYTES:,} bytes of text. Use Parquet.")
        names = self._find_header(expected)
        self._limit(lines - 100, len(names))
        skipped: list[Any] = []
        ragged: list[Any] = []

        def on_ragged_row(row: Any) -> str:
            (ragged if row.text.strip(f' \t"{self.delimiter}') else skipped).append(row)
            return "error" if ragged else "skip"

        labels = [str(number) for number in range(len(names))]
        try:
            table = pyarrow.csv.read_csv(
                self.path,
                pyarrow.csv.ReadOptions(
                    use_threads=False,
                    block_size=2**24,
                    skip_rows=self.header_row,
                    column_names=labels,
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=self.delimiter,
                    newlines_in_values=True,
                    ignore_empty_lines=False,
                    invalid_row_handler=on_ragged_row,
                ),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(labels, pa.string())),
            )
        except pa.ArrowInvalid:
            if not ragged:
                raise
            raise ValueError(
                f"{self.path}, row {ragged[0].number}: it has {ragged[0].actual_columns} cells, "
                f"but the header has {len(names)}. Fill or delete the row, and put quotes around "
                f"any cell that holds {self.delimiter!r}."
            ) from None
        numbers = self.header_row + 1 + np.arange(len(table) + len(skipped))
        self.rows = np.delete(numbers, [row.number - numbers[0] for row in skipped])
        if quoted:
            self._require_closed_quotes(table.columns)
        return names, [pc.utf8_trim_whitespace(column) for column in table.columns]

    def _require_closed_quotes(self, columns: list[Any]) -> None:
        """A stray quote makes one cell of all the rows up to the next quote, or to the end."""
        gaps = len(columns) - 1
        for position, column in enumerate(columns):
            for row in np.flatnonzero(pc.match_substring(column, "\n")).tolist():
                lines = filter(str.strip, column[row].as_py().split("\n")[1:])
                found = [line.count(self.delimiter) for line in lines]
                whole = column[row].as_py().count(self.delimiter) >= gaps * len(found)
                if whole and found[-1:] == [position] and set(found[:-1]) <= {gaps}:
                    self.fail(
                        f"a quote in column {position + 1} is not closed on its line, and the "
                        "next lines look like rows. Close or delete the quote, or take the line "
                        "breaks out of that cell.",
                        row,
                    )

    def _find_header(self, expected: Collection[str]) -> list[str]:
        """Failing a row with the expected names, the first one of the usual width is the header."""
        with io.TextIOWrapper(pa.input_stream(self.path), "utf-8-sig") as text:
            lines = list(itertools.islice(text, 50))
        candidates = []
        for delimiter in ",;\t|":
            rows = [next(csv.reader([line], delimiter=delimiter), []) for line in lines]
            widths = [len(row) for row in rows if any(row)]
            for number, row in enumerate(rows, 1):
                filled = {key(cell) for cell in row} - {""}
                if len(filled) > 1 or filled == set(expected):
                    rank = set(expected) <= filled, widths.count(len(row)), -number, len(row)
                    candidates.append((rank, row, number, delimiter))
        if not candidates:
            self.fail("it has no header row of names separated by commas, semicolons or tabs.")
        _, names, self.header_row, self.delimiter = max(candidates)
        return names

    def _keep(self, names: list[str], columns: list[Any]) -> None:
        """Drop empty rows, and empty columns that have no name."""
        self.names: dict[str, str] = {}
        self.columns: dict[str, Any] = {}
        used = np.zeros(len(self.rows), bool)
        for number, (name, column) in enumerate(zip(names, columns, strict=True), 1):
            if not name.strip() or name.startswith("Unnamed: "):
                if _filled(column).any():
                    self.fail(
                        f"column {number} has no name. Name it, or delete it if it is an index."
                    )
                continue
            if key(name) in self.columns:
                self.fail(f"two columns are named {name.strip()!r}. Rename or delete one.")
            self.names[key(name)], self.columns[key(name)] = name.strip(), column
            if not used.all():
                used |= _filled(column)
        if not used.all():
            self.rows = self.rows[used]
            self.columns = {name: column.filter(used) for name, column in self.columns.items()}

    def __contains__(self, name: str) -> bool:
        return key(name) in self.names

    def __len__(self) -> int:
        return len(self.rows)

    def require(self, name: str, role: str | None = None) -> None:
        if name not in self.columns:
            found = ", ".join(itertools.islice(self.names.values(), 8))
            self.fail(
                f"it has no column {name!r}; its header starts {found!r}. Rename the column"
                + (f", or name it with --{role}-column." if role else ".")
            )

    def text(self, name: str) -> pa.Array:
        """A column as text, where blank is "". An absent column is all blank."""
        if name not in self.columns:
            return pa.repeat(pa.scalar("", pa.large_string()), len(self))
        column = self.columns[name]
        if pa.types.is_floating(column.type):
            column = pc.if_else(pc.is_nan(column), None, column)
        try:
            text = (
                pc.utf8_trim_whitespace(column.cast(pa.large_string()))
                .fill_null("")
                .combine_chunks()
            )
        except pa.ArrowException:
            self.fail(f"column {self.names[name]!r} holds {column.type}. Store it as text.")
        return text if pc.all(pc.string_is_ascii(text)).as_py() else pc.utf8_normalize(text, "NFC")

    def numbers(self, names: list[str], remedy: str | None = None) -> Array:
        """(rows, columns) of finite numbers. With no remedy for it, a blank is NaN."""
        out = np.empty((len(names), len(self)), np.float32)
        columns = self._with_decimal_points({name: self.columns[name] for name in names})
        for row, (name, column) in zip(out, columns.items(), strict=True):
            blank = ~_filled(column) & (remedy is None)
            column = pc.if_else(blank, None, column)
            try:
                with np.errstate(over="ignore"):
                    row[:] = column.cast(pa.float64(), safe=False).to_numpy()
            except pa.ArrowException:
                number = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
                shown = column if _is_text(column) else self.text(name)
                row[:] = np.where(
                    pc.match_substring_regex(shown, number).fill_null(False), 0, np.nan
                )
                row[0] = row[0] if np.isnan(row).any() else np.nan
            if (bad := ~np.isfinite(row) & ~blank).any():
                value = self.text(name)[int(bad.argmax())].as_py()
                what = f"holds {value!r}, which is not a finite number" if value else "is blank"
                self.fail(f"column {self.names[name]!r} {what}. {remedy}", int(bad.argmax()))
        return np.ascontiguousarray(out.T)

    def _with_decimal_points(self, columns: dict[str, Any]) -> dict[str, Any]:
        """Decimal commas become points. A mark that might separate thousands is refused."""
        texts = {name: column for name, column in columns.items() if _is_text(column)}

        def marked(mark: str) -> dict[str, Any]:
            found = {n: c.filter(pc.match_substring(c, mark)) for n, c in texts.items()}
            return {name: cells for name, cells in found.items() if len(cells)}

        commas = marked(",")
        # Files with semicolons come from places where the comma is the usual decimal mark.
        if not commas and self.delimiter != ";":
            return columns
        points = marked(".")
        unusual = points if self.delimiter == ";" else commas
        grouped = all(
            pc.all(pc.match_substring_regex(c, _GROUPED)).as_py() for c in unusual.values()
        )
        if unusual and (grouped or (commas and points)):
            name, cells = next(iter(unusual.items()))
            self.fail(
                f"the mark in {cells[0].as_py()!r} (column {self.names[name]!r}) could be for "
                "decimals or thousands. Use one decimal mark throughout, and no thousands "
                "separator; or save the table with commas between cells and decimal points.",
                pc.index(texts[name], cells[0]).as_py(),
            )
        return columns | {name: pc.replace_substring(texts[name], ",", ".") for name in commas}


def read_table(path: str | Path, expected: Collection[str], encoding: str = "utf-8") -> Table:
    """A user's table, whose header holds the `expected` names."""
    return Table(path, expected, 50_000_000)


def _is_text(column: Any) -> bool:
    return pa.types.is_string(column.type) or pa.types.is_large_string(column.type)


def _filled(column: Any) -> Array:
    return (
        pc.not_equal(column, "").fill_null(False) if _is_text(column) else column.is_valid()
    ).to_numpy()
