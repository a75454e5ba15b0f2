"""The largest inputs that are read. Each is checked before the memory for it is taken.

They keep `gcso calibrate`, and the training in `gcso links`, within 16 GB.
"""

from gcso.own_graph.reading.messages import FileProblem

NODES = 2_000_000
EDGES = 20_000_000
CLASSES = 1_000
PROBABILITIES = 60_000_000  # nodes × classes
CELLS = 300_000_000  # in one table or array, and in the dense features
COLUMNS = 50_000
TABLE_BYTES = 4_000_000_000  # unzipped
WORKBOOK_BYTES = 400_000_000  # of XML, unzipped; a cell takes about 40
WORKBOOK_CELLS = 10_000_000  # each becomes a Python object
JSON_BYTES = 100_000_000  # Python's objects take up to 25 times the size of their text
SPARSE_FEATURES = 1_000_000
SPARSE_ENTRIES = 50_000_000

# Where `gcso links` trains a model, it also scores dozens of pairs for each node.
LINK_NODES = 250_000
LINK_EDGES = 2_500_000
LINK_PROPOSALS = 2_500_000  # nodes × --per-node
LINK_FEATURES = 100_000
LINK_FEATURE_VALUES = 32_000_000  # of a sparse matrix, only those that are not 0


def require(amount: int, limit: int, unit: str, remedy: str = "") -> None:
    """Raise a `FileProblem` if there are more than `limit` of `unit`."""
    if amount > limit:
        remedy = remedy or "Use a subgraph or fewer columns, or the Python API."
        raise FileProblem(f"it is over the limit of {limit:,} {unit}. {remedy}")


def require_table(rows: int, columns: int, max_rows: int) -> None:
    require(rows, max_rows, "rows")
    require(columns, COLUMNS, "columns", "Give sparse features in a file, with --features.")
    require(rows * columns, CELLS, "cells")
