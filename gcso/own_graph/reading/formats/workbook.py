"""Excel workbooks, through calamine. Cells become text, and are then read as those of a CSV."""

import re
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from gcso.own_graph.reading import limits
from gcso.own_graph.reading.columns import Cells
from gcso.own_graph.reading.formats.header import ROWS_SEARCHED, Header, Wanted
from gcso.own_graph.reading.messages import FileProblem, listed

_REMEDY = "Clear any stray cells far from the table, or save the sheet as CSV."
_LAST_CELL = re.compile(rb'<(?:\w+:)?dimension ref="\w+:([A-Z]+)(\d+)"')
_PREAMBLE_BYTES = 4096  # a sheet states its extent within its first few tags


def read_workbook(path: Path, wanted: Wanted) -> Cells:
    """The sheet whose header has the expected names. So one workbook can hold both tables."""
    import python_calamine

    _check_size(path)
    try:
        with python_calamine.CalamineWorkbook.from_path(path) as book:
            sheets = {name: book.get_sheet_by_name(name) for name in book.sheet_names}
    except python_calamine.CalamineError as error:
        raise FileProblem(f"it cannot be read ({error}). Save it again.") from None
    headers = {}
    for name, sheet in sheets.items():
        rows = sheet.to_python(skip_empty_area=False, nrows=ROWS_SEARCHED)
        if header := wanted.header([list(map(_text, row)) for row in rows]):
            headers[name] = header
    name = _choose(headers, wanted)

    header = headers[name]
    start = header.rows_before_data
    rows = sheets[name].to_python(skip_empty_area=False)[start:]
    limits.require_table(len(rows), len(header.names), wanted.max_rows)
    columns = [
        pa.chunked_array([[_text(row[position]) for row in rows]], pa.string())
        for position in range(len(header.names))
    ]
    numbers = np.arange(start + 1, start + 1 + len(rows))
    return Cells(header.names, columns, numbers, has_header=not header.is_data)


def _choose(headers: dict[str, Header], wanted: Wanted) -> str:
    names = [name for name, header in headers.items() if header.has_expected] or list(headers)
    expected = listed(list(wanted.expected))
    if not names:
        raise FileProblem(f"no sheet has a header row with {expected}.")
    if len(names) > 1:
        raise FileProblem(
            f"the table could be on the sheets {listed(names)}. Give exactly one sheet a header "
            f"with {expected}, or save that sheet as its own file."
        )
    return names[0]


def _check_size(path: Path) -> None:
    """A sheet takes memory for its whole rectangle, however few cells are filled."""
    cells = 0
    with zipfile.ZipFile(path) as archive:
        parts = [part for part in archive.infolist() if part.filename.endswith(".xml")]
        size = sum(part.file_size for part in parts)
        limits.require(size, limits.WORKBOOK_BYTES, "bytes once unzipped", _REMEDY)
        for part in parts:
            with archive.open(part) as xml:
                last = _LAST_CELL.search(xml.read(_PREAMBLE_BYTES))
            if last:
                letters = enumerate(reversed(last[1]))
                width = sum((letter - ord("A") + 1) * 26**place for place, letter in letters)
                cells += width * int(last[2])
    limits.require(cells, limits.WORKBOOK_CELLS, "cells in a workbook", _REMEDY)


def _text(cell: Any) -> str:
    """Excel stores the id 7 as the float 7.0."""
    return repr(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)
