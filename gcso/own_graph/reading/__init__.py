"""Reading a user's files. `read_graph` is the way in, and `docs/files.md` is the manual.

- Files become tables: `formats` reads CSV, Parquet and workbooks, within `limits`.
- Columns get their meaning: `numbers`, `ids`, `labels`, `outputs` and `edges`.
- The other `node_columns` and the `feature_files` become `features`, and a `recipe` records how.
- `selection` leaves out the identifiers and leaks that `screening` finds.
"""

from gcso.own_graph.reading.formats import read_table
from gcso.own_graph.reading.labels import class_name
from gcso.own_graph.reading.options import Reading
from gcso.own_graph.reading.recipe import Recipe
from gcso.own_graph.reading.table import Table
from gcso.own_graph.reading.user_graph import UserGraph, read_graph, read_pairs

__all__ = [
    "Reading",
    "Recipe",
    "Table",
    "UserGraph",
    "class_name",
    "read_graph",
    "read_pairs",
    "read_table",
]
