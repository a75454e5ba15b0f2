"""From a file's name to the reader of its format."""

from collections.abc import Collection
from pathlib import Path

from gcso.own_graph.reading import limits
from gcso.own_graph.reading.columns import key
from gcso.own_graph.reading.formats.delimited import read_delimited
from gcso.own_graph.reading.formats.header import Wanted
from gcso.own_graph.reading.formats.parquet import read_parquet
from gcso.own_graph.reading.formats.workbook import read_workbook
from gcso.own_graph.reading.messages import FileProblem, reading_file
from gcso.own_graph.reading.table import Table

# Files that people try as tables, and whose bytes would otherwise be taken for a wrong encoding.
_NOT_TABLES = {".xls", ".xlsb", ".ods", ".numbers", ".zip", ".npy", ".npz", ".json", ".jsonl"}
_NOT_TABLES |= {".pt", ".pkl", ".pickle", ".feather", ".arrow", ".gml", ".graphml", ".gexf"}


def read_table(path: str | Path, expected: Collection[str], encoding: str = "utf-8") -> Table:
    """Read a user's table: CSV or its kin, gzipped or not, Parquet, or an Excel workbook.

    Args:
        path: The file, or a folder of Parquet files.
        expected: Names that tell the header from any rows above it. They are not required.
        encoding: The encoding of a text table.

    Example:
        >>> from gcso.files import EXAMPLE
        >>> read_table(EXAMPLE / "nodes.csv", ["id"]).text("id")[0].as_py()
        'd000'
    """
    return open_table(path, Wanted(list(map(key, expected)), limits.EDGES, encoding))


def open_table(name: str | Path, wanted: Wanted) -> Table:
    with reading_file(name) as path:
        suffix = path.suffix.lower()
        if path.is_dir() or suffix in (".parquet", ".pq", ".parq"):
            return Table(path, read_parquet(path, wanted))
        if suffix in (".xlsx", ".xlsm"):
            return Table(path, read_workbook(path, wanted))
        if suffix in _NOT_TABLES:
            raise FileProblem(f"{suffix} files are not read as tables. Use CSV, Parquet or .xlsx.")
        return Table(path, read_delimited(path, wanted))
