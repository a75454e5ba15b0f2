"""Features in a table: long, with a row per entry, or wide, with a row per node."""

import re

import numpy as np
import pyarrow.compute as pc

from gcso.methods.metrics import Array
from gcso.own_graph.reading import limits, node_columns
from gcso.own_graph.reading.blocks import FILE
from gcso.own_graph.reading.columns import distinct, without, words
from gcso.own_graph.reading.feature_files.file import (
    FeatureFile,
    add_sparse,
    match_ids,
    require_once,
)
from gcso.own_graph.reading.formats import open_table
from gcso.own_graph.reading.formats.header import Wanted
from gcso.own_graph.reading.ids import Ids, id_column
from gcso.own_graph.reading.messages import first, listed
from gcso.own_graph.reading.options import Reading
from gcso.own_graph.reading.outputs import output_columns
from gcso.own_graph.reading.table import Table

KEY_WORDS = {"feature", "word", "term", "token", "tag", "attribute", "variable"}


def read_long_or_wide(file: FeatureFile, ids: Ids, reading: Reading) -> None:
    """Long, if a column names the features or ids repeat; else wide, with a row per node."""
    wanted = Wanted([reading.column("id")], limits.SPARSE_ENTRIES, reading.encoding)
    table = open_table(file.path, wanted)
    names = [name for name in table.names if name not in table.indexes]
    id_name = next((name for name in (reading.column("id"), "id") if name in table), None)
    if id_name is None:
        is_named_so = names and words(table.names[names[0]]) & {"id", "node"}
        id_name = names[0] if is_named_so else id_column(table, reading)
    others = [name for name in names if name != id_name]
    spellings, codes = distinct(table.text(id_name))
    nodes = match_ids(file, spellings, ids)[codes]

    if long := _long_columns(table, others, ids_repeat=len(spellings) < len(table)):
        _read_long(file, table, nodes, long, ids)
        file.unused = [table.names[name] for name in without(others, long)]
    else:
        require_once(nodes, table.text(id_name).to_pylist(), table.rows)
        _read_wide(file, table, nodes, others, ids, reading)
    if file.unused:
        file.notes.append(f"The features do not use {listed(file.unused)} of {file.path.name}.")


def _long_columns(table: Table, names: list[str], ids_repeat: bool) -> list[str]:
    """The column of features, and that of values if there is one; neither if the table is wide."""
    keyed = [name for name in names if _names_features(table.names[name])]
    if len(names) > 2:
        return [*keyed, "value"] if len(keyed) == 1 and "value" in names else []
    if len(keyed) == 1:
        return [*keyed, *without(names, keyed)]
    if ids_repeat and names == ["value"]:
        table.require("feature")
    return sorted(names, key="value".__eq__) if ids_repeat else []


def _names_features(name: str) -> bool:
    """As `feature` and `word_id` do, but not `feature_1` or `word_count`."""
    rest = words(name) - {"id", "name", "index", "idx"}
    return len(rest) == 1 and rest <= KEY_WORDS and not re.search(r"\d", name)


def _read_long(file: FeatureFile, table: Table, nodes: Array, names: list[str], ids: Ids) -> None:
    key_name, *value = names
    keys = table.text(key_name)
    if (row := first(np.asarray(pc.equal(keys, "")))) is not None:
        table.fail("the feature is blank. Name it, or delete the row.", row)
    values = next(table.each_as_numbers(value)) if value else None
    add_sparse(file, nodes, keys, values, ids, table.rows)


def _read_wide(
    file: FeatureFile, table: Table, nodes: Array, names: list[str], ids: Ids, reading: Reading
) -> None:
    if outputs := output_columns(table, names):
        table.fail(f"{table.names[outputs[0].column]!r} is an output. Put it in the node table.")
    taken = {reading.column("label"), reading.column("split"), *reading.named("ignore")}
    numeric = [n for n in names if n not in taken and node_columns.is_numeric(table, n)]
    file.unused = [table.names[name] for name in names if name not in numeric]
    known = nodes >= 0
    for column in node_columns.take_numbers(table, numeric, FILE):
        column.values = node_columns.spread_rows(column.values[known], nodes[known], len(ids))
        file.columns.append(column)
