"""Parquet: one file, or a folder of parts as Spark and pandas write them."""

import re
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from gcso.own_graph.reading import limits
from gcso.own_graph.reading.columns import Cells, key, without
from gcso.own_graph.reading.formats.header import Wanted
from gcso.own_graph.reading.messages import FileProblem

BATCH_CELLS = 2**22  # decoding a list column takes several times its size, so it goes in steps
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def read_parquet(path: Path, wanted: Wanted) -> Cells:
    parts = _parts(path) if path.is_dir() else [path]
    _check_size(parts, wanted.max_rows)
    tables = [_read_part(part, path, wanted) for part in parts]
    table = pa.concat_tables(tables, promote_options="permissive") if parts[1:] else tables[0]
    table = table.flatten()
    names = [re.sub(r"^__index_level_(\d+)__$", r"Unnamed: \1", n) for n in table.column_names]
    columns = [
        column.cast(column.type.value_type) if pa.types.is_dictionary(column.type) else column
        for column in table.columns
    ]
    return Cells(names, columns, np.arange(1, len(table) + 1, dtype=np.int32))


def _parts(folder: Path) -> list[Path]:
    """The data files, with part-2 before part-10. Markers and checksums start with _ or a dot."""
    parts = [
        path
        for path in folder.rglob("*")
        if path.is_file()
        and path.suffix.lower() in (".parquet", ".pq", ".parq", "")
        and not any(name.startswith(("_", ".")) for name in path.relative_to(folder).parts)
    ]
    if not parts:
        raise FileProblem("it is a folder with no Parquet files in it. Name a table.")
    return sorted(parts, key=lambda path: re.sub(r"\d+", lambda n: n[0].zfill(20), str(path)))


def _check_size(parts: list[Path], max_rows: int) -> None:
    """From the footers alone."""
    rows = cells = size = 0
    for part in parts:
        footer = pyarrow.parquet.read_metadata(part)
        cells += _cells(footer)
        size += sum(footer.row_group(i).total_byte_size for i in range(footer.num_row_groups))
        rows += footer.num_rows
        limits.require_table(rows, footer.num_columns, max_rows)
        limits.require(cells, limits.CELLS, "cells")
        limits.require(size, limits.TABLE_BYTES, "bytes once unzipped")


def _cells(footer: pyarrow.parquet.FileMetaData) -> int:
    """Each number of a list column counts as one."""
    groups = map(footer.row_group, range(footer.num_row_groups))
    return sum(group.column(i).num_values for group in groups for i in range(group.num_columns))


def _read_part(part: Path, root: Path, wanted: Wanted) -> pa.Table:
    """Two kinds of column are not among a file's data: a range index, and partition keys."""
    with pyarrow.parquet.ParquetFile(part, pre_buffer=False) as file:
        rows, cells = file.metadata.num_rows, _cells(file.metadata)
        if cells > rows * file.metadata.num_columns:  # it has lists
            batches = file.iter_batches(1 + BATCH_CELLS * rows // cells)
            table = pa.Table.from_batches(batches, file.schema_arrow)
        else:
            table = file.read()
    for index in (table.schema.pandas_metadata or {}).get("index_columns", []):
        may_be_ids = part == root and without(wanted.expected, map(key, table.column_names))
        if isinstance(index, dict) and (index["name"] or may_be_ids):
            name = str(index["name"] or "__index_level_0__")
            values = np.arange(index["start"], index["stop"], index["step"])
            if len(values) == len(table) and name not in table.column_names:
                table = table.add_column(0, name, [values])
    for folder in part.relative_to(root).parts[:-1]:
        name, equals, value = map(unquote, folder.partition("="))
        if equals and name not in table.column_names:
            text = pa.repeat("" if value == _NULL_PARTITION else value, len(table))
            table = table.append_column(name, text)
    return table
