"""Text tables: CSV and its kin through Arrow's reader, and plain lists with spaces."""

import csv
import io
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from gcso.own_graph.reading import limits
from gcso.own_graph.reading.columns import Cells
from gcso.own_graph.reading.formats.header import COMMENT_MARKS, ROWS_SEARCHED, Header, Wanted
from gcso.own_graph.reading.messages import FileProblem

SEPARATORS, SPACES = ",;\t|", " "
BLOCK_BYTES = 2**24  # no row may be longer
MOST_COMMENT_LINES = 1_000  # above the data
_COMMENT = r"^\s*[#%].*|\s#\s.*"
# NetworkX ends each line with the edge's attributes, as in "0 1 {}" or "0 1 {'weight': 2.5}".
_NETWORKX_WEIGHT, _NETWORKX_REST = (
    r"\s\{.*'weight': (?:np\.\w+\()?([^,})]+).*\}\s*$",
    r"\s\{.*\}\s*$",
)


def read_delimited(path: Path, wanted: Wanted) -> Cells:
    """Every cell is read as text, so that the id 007 keeps its zeros."""
    try:
        separator, header = _find_layout(_first_lines(path, wanted.encoding), wanted)
        lines = _count_rows(path, wanted, header)
        with _open(path, wanted.encoding) as stream:
            if separator == SPACES:
                columns, rows = _read_spaced(stream, header)
            else:
                columns, rows = _read_separated(stream, separator, header)
    except (UnicodeError, pa.ArrowInvalid) as error:
        if isinstance(error, UnicodeError) or "UTF8" in str(error):
            raise _wrong_encoding(wanted.encoding) from None
        raise
    if separator != SPACES and len(rows) < lines:  # then some cell may hold a line break
        _require_closed_quotes(columns, separator, rows)
    return Cells(header.names, columns, rows, separator, not header.is_data)


def open_bytes(path: Path) -> pa.NativeFile:
    """A file's bytes, unzipped if its name says so."""
    return pa.input_stream(path, "gzip" if path.suffix.lower() == ".gz" else "detect")


def _open(path: Path, encoding: str) -> pa.NativeFile:
    return pa.transcoding_input_stream(open_bytes(path), encoding, "utf-8")


def _wrong_encoding(encoding: str) -> FileProblem:
    return FileProblem(
        f"it is not {encoding.upper()} text. Name its encoding, as in --encoding cp1252 or "
        "--encoding utf-16, or save it as CSV UTF-8."
    )


def _first_lines(path: Path, encoding: str) -> list[str]:
    lines: list[str] = []
    rows = 0
    with io.TextIOWrapper(_open(path, encoding), "utf-8-sig") as text:
        while rows < ROWS_SEARCHED and len(lines) < MOST_COMMENT_LINES:
            if not (line := text.readline(BLOCK_BYTES + 1)):
                break
            limits.require(len(line), BLOCK_BYTES, "characters in a row")
            lines.append(line)
            rows += not line.startswith(COMMENT_MARKS)
    if lines and lines[0].count("\0") > 1:  # as in UTF-16
        raise _wrong_encoding(encoding)
    if lines and lines[0].startswith("%%MatrixMarket"):
        raise FileProblem("it is a Matrix Market file. Delete its header and its line of sizes.")
    return lines


def _find_layout(lines: list[str], wanted: Wanted) -> tuple[str, Header]:
    """The separator is the one that gives the likeliest header."""
    text = "".join(lines)
    found = []
    for separator in [mark for mark in SEPARATORS if mark in text] or ",":
        if header := wanted.header([_split(line, separator) for line in lines]):
            found.append((separator, header))
    best = max(found, key=lambda layout: layout[1], default=None)
    if best and best[1].has_expected:
        return best

    # Names hold spaces too, so spaces serve only where no separator splits most of the rows.
    rows = _split_at_spaces(pa.array(lines, pa.string()), keep_comments=True).to_pylist()
    spaced = wanted.header([row or [] for row in rows])
    if spaced and (not best or _spaces_fit_better(spaced, best[1])):
        return SPACES, spaced
    if best:
        return best
    if not text.strip():
        raise FileProblem("it is empty, with no header row.")
    raise FileProblem(
        f"it has no header row with the names {', '.join(wanted.expected)}, separated by commas, "
        f"semicolons or tabs. It starts {text.strip().splitlines()[0][:40]!r}."
    )


def _spaces_fit_better(spaced: Header, separated: Header) -> bool:
    if spaced.is_data and not separated.is_data:  # then the separator is in remarks or attributes
        return spaced.rows_alike >= separated.rows_alike
    return spaced.rows_alike > 2 * separated.rows_alike


def _split(line: str, separator: str) -> list[str]:
    try:
        return next(csv.reader([line], delimiter=separator), [])
    except csv.Error:  # a cell too long for the module: a document, or a row split wrongly
        return line.split(separator)


def _count_rows(path: Path, wanted: Wanted, header: Header) -> int:
    """The lines below the header. They are counted before any is kept, so a refusal is quick."""
    size, feeds, returns, ending = 0, 0, 0, b"\n"
    with _open(path, wanted.encoding) as stream:
        while block := stream.read(BLOCK_BYTES):
            size, ending = size + len(block), block[-1:]
            feeds += _count(block, b"\n")
            returns += _count(block, b"\r")
            rows = max(feeds, returns) - header.rows_before_data
            limits.require(max(size, path.stat().st_size), limits.TABLE_BYTES, "bytes of text")
            limits.require_table(rows, len(header.names), wanted.max_rows)
    rows += ending not in b"\r\n"
    limits.require_table(rows, len(header.names), wanted.max_rows)
    return rows


def _count(block: bytes, byte: bytes) -> int:
    """Several times as fast as `bytes.count`."""
    return int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord(byte)))


def _read_text(stream: pa.NativeFile, width: int, skip: int, **parsing: Any) -> pa.Table:
    names = [str(number) for number in range(width)]
    return pyarrow.csv.read_csv(
        stream,
        pyarrow.csv.ReadOptions(  # without threads, Arrow knows the number of a bad row
            use_threads=False, block_size=BLOCK_BYTES, skip_rows=skip, column_names=names
        ),
        pyarrow.csv.ParseOptions(ignore_empty_lines=False, **parsing),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
    )


def _ragged(row: int, cells: int, header: Header, remedy: str) -> FileProblem:
    model = "the first row" if header.is_data else "the header"
    return FileProblem(
        f"it has {cells} cells, but {model} has {len(header.names)}. Fill or delete the row, and "
        f"{remedy}.",
        row,
    )


def _read_separated(stream: pa.NativeFile, separator: str, header: Header) -> tuple[list, Any]:
    """The columns, and the number of each row that is in them."""
    skipped: list[int] = []
    ragged: list[Any] = []

    def on_ragged_row(row: Any) -> str:
        is_comment = row.text.startswith(COMMENT_MARKS) and (
            header.is_data or row.actual_columns == 1
        )
        if is_comment or not row.text.strip(f' \t"{separator}'):
            skipped.append(row.number)
            return "skip"
        ragged.append(row)
        return "error"

    try:
        table = _read_text(
            stream,
            len(header.names),
            header.rows_before_data,
            delimiter=separator,
            newlines_in_values=True,
            invalid_row_handler=on_ragged_row,
        )
    except pa.ArrowInvalid as error:
        if ragged:
            remedy = f"put quotes around any cell that holds {separator!r}"
            raise _ragged(ragged[0].number, ragged[0].actual_columns, header, remedy) from None
        if "Could not skip" not in str(error):
            raise
        nothing = pa.chunked_array([], pa.string())  # a header with no line end after it
        return [nothing] * len(header.names), np.arange(0)
    start = header.rows_before_data + 1
    rows = np.arange(start, start + len(table) + len(skipped), dtype=np.int32)
    rows = np.delete(rows, np.array(skipped, int) - start)
    if header.is_data:
        is_comment = pc.match_substring_regex(table[0], r"^\s*[#%]").to_numpy()
        if is_comment.any():
            table, rows = table.filter(~is_comment), rows[~is_comment]
    return table.columns, rows


def _split_at_spaces(lines: pa.Array, keep_comments: bool = False) -> pa.ListArray:
    """Each line's cells, or null if it has none."""
    data = lines.buffers()[2].to_pybytes() if len(lines) else b""
    if keep_comments:  # the header may be one
        lines = pc.replace_substring_regex(lines, r"^([#%])\s+|\s#\s.*", r"\1")
    elif b"#" in data or b"%" in data:
        lines = pc.replace_substring_regex(lines, _COMMENT, "")
    if b"{" in data:
        lines = pc.replace_substring_regex(lines, _NETWORKX_WEIGHT, r" \1")
        lines = pc.replace_substring_regex(lines, _NETWORKX_REST, "")
    if b'"' in data:
        lines = pc.replace_substring_regex(lines, r'"(\S*)"', r"\1")
    lines = pc.ascii_trim_whitespace(lines)
    return pc.ascii_split_whitespace(pc.if_else(pc.equal(lines, ""), None, lines))


def _read_spaced(stream: pa.NativeFile, header: Header) -> tuple[list, Any]:
    """Arrow's reader cannot take a run of spaces as one, so it reads whole lines to be split."""
    width, start = len(header.names), header.rows_before_data + 1
    lines = _read_text(stream, 1, start - 1, delimiter="\x1f", quote_char=False)[0]
    chunks: list[list[pa.Array]] = [[] for _ in range(width)]
    rows = [np.arange(0)]
    for block in lines.chunks:
        cells = _split_at_spaces(block)
        counts = pc.list_value_length(cells).fill_null(0).to_numpy()
        for row in np.flatnonzero((counts > 0) & (counts != width)).tolist():
            remedy = "use commas between cells if any holds a space"
            raise _ragged(start + row, counts[row], header, remedy)
        rows.append(start + np.flatnonzero(counts))
        start += len(block)
        flat = cells.flatten()
        for position, column in enumerate(chunks):
            column.append(flat.take(np.arange(position, len(flat), width)))
    return [pa.chunked_array(column, pa.string()) for column in chunks], np.concatenate(rows)


def _require_closed_quotes(columns: list[pa.ChunkedArray], separator: str, rows: Any) -> None:
    """A stray quote makes one cell of all the rows up to the next quote, or to the end."""
    gaps = len(columns) - 1
    for position, column in enumerate(columns):
        for row in np.flatnonzero(pc.match_substring(column, "\n")).tolist():
            cell = column[row].as_py()
            later = [line.count(separator) for line in cell.split("\n")[1:] if line.strip()]
            holds_whole_rows = cell.count(separator) >= gaps * len(later)
            ends_in_this_column = later[-1:] == [position] and set(later[:-1]) <= {gaps}
            if holds_whole_rows and ends_in_this_column:
                raise FileProblem(
                    f"a quote in column {position + 1} is not closed on its line, and the next "
                    "lines look like rows. Close or delete the quote, or take the line breaks "
                    "out of that cell.",
                    rows[row],
                )
