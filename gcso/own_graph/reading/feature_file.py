"""The file of --features: a JSON map, a long or wide table, NumPy's .npy or SciPy's .npz."""

import contextlib
import gc
import itertools
import json
import re
import zipfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from gcso.methods.metrics import Array
from gcso.own_graph.reading import limits, node_columns
from gcso.own_graph.reading.blocks import FILE, Block, Column, columns_of
from gcso.own_graph.reading.columns import distinct, without, words
from gcso.own_graph.reading.delimited import open_bytes
from gcso.own_graph.reading.formats import open_table
from gcso.own_graph.reading.header import Wanted
from gcso.own_graph.reading.ids import Ids, id_column
from gcso.own_graph.reading.labels import class_name, plainest
from gcso.own_graph.reading.messages import FileProblem, counted, first, listed, reading_file
from gcso.own_graph.reading.options import Reading
from gcso.own_graph.reading.outputs import output_columns
from gcso.own_graph.reading.table import FLOAT32_MAX, Table

KEY_WORDS = {"feature", "word", "term", "token", "tag", "attribute", "variable"}
ENTRY_BYTES = 24  # the most that SciPy stores for an entry: a value and two coordinates
_JSON_FORMS = 'Use {"id": [feature, ...]}, {"id": {"feature": value}} or {"id": [number, ...]}.'


@dataclass(eq=False)
class FeatureFile:
    """Dense `columns` or a sparse `block`, with rows in the node table's order."""

    path: Path
    columns: list[Column] = field(default_factory=list)
    block: Block | None = None
    unused: list[str] = field(default_factory=list)  # columns of a table
    notes: list[str] = field(default_factory=list)


def read_feature_file(name: str | Path, ids: Ids, reading: Reading) -> FeatureFile:
    with reading_file(name) as path:
        file = FeatureFile(path)
        suffix = Path(path.name.lower().removesuffix(".gz")).suffix
        if suffix == ".json":
            with _no_garbage_collection():
                _read_json(file, ids)
        elif suffix == ".npy":
            _read_npy(file, ids)
        elif suffix == ".npz":
            _read_npz(file, ids)
        else:
            _read_table(file, ids, reading)
    return file


@contextlib.contextmanager
def _no_garbage_collection() -> Iterator[None]:
    """A list per node would set off collections that find nothing, and take most of the time."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def _read_json(file: FeatureFile, ids: Ids) -> None:
    by_id = _load_json(file.path)
    if not isinstance(by_id, dict):
        raise FileProblem(f"it is not a map from ids to features. {_JSON_FORMS}")
    nodes = _match(file, [name.strip() for name in by_id], ids)
    _require_once(nodes, list(by_id))
    entries: list[Any] = [value or [] for value in by_id.values()]
    kinds = {type(entry) for entry in entries if entry}
    if not (kinds <= {list} or kinds == {dict}):
        raise FileProblem(f"its ids do not all have a list, or all have a map. {_JSON_FORMS}")
    lengths = np.fromiter(map(len, entries), np.int64, len(entries))
    items = _json_array(list(itertools.chain.from_iterable(entries)))

    values = None
    if kinds == {dict}:
        values = _json_numbers([v for entry in entries if entry for v in entry.values()])
    elif _are_vectors(items, entries, lengths):
        matrix = _json_numbers(items).reshape(-1, lengths.max())
        rows = nodes[lengths > 0]
        _add_dense(file, node_columns.spread_rows(matrix[rows >= 0], rows[rows >= 0], len(ids)))
        return
    if items.null_count:
        raise FileProblem(f"a list of features holds null. {_JSON_FORMS}")
    _add_sparse(file, np.repeat(nodes, lengths), items, values, ids)


def _load_json(path: Path) -> Any:
    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(found := dict(pairs)) < len(pairs):
            [(name, _)] = Counter(name for name, _ in pairs).most_common(1)
            raise FileProblem(f"it lists {name!r} twice in one map. Keep one.")
        return found

    with open_bytes(path) as stream:
        text = stream.read(limits.JSON_BYTES + 1)
    limits.require(len(text), limits.JSON_BYTES, "bytes of JSON", "Use .npz or .npy.")
    try:
        return json.loads(text, object_pairs_hook=without_repeats)
    except UnicodeError:
        raise FileProblem("it is not UTF-8 text, as JSON must be. Save it as UTF-8.") from None
    except (ValueError, RecursionError) as error:
        raise FileProblem(f"it is not valid JSON ({error}). {_JSON_FORMS}") from None


def _json_array(items: list[Any]) -> pa.Array:
    """Numbers if all are numbers, and otherwise text."""
    kinds = set(map(type, items)) - {type(None)}
    if kinds & {list, dict}:
        raise FileProblem(f"a feature is itself a list or a map. {_JSON_FORMS}")
    if kinds == {int} and max(map(abs, filter(None, items)), default=0) >= 2**63:
        kinds = {str}
    if str in kinds:
        return pa.array([item if item is None else str(item).strip() for item in items])
    return pa.array(items) if kinds == {int} else pa.array(np.array(items, float), from_pandas=True)


def _json_numbers(items: list[Any] | pa.Array) -> Array:
    array = _json_array(items) if isinstance(items, list) else items
    try:
        return array.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid as error:
        raise FileProblem(f"a feature's value is not a number ({error}).") from None


def _are_vectors(items: pa.Array, entries: list[list], lengths: Array) -> bool:
    """Lists of features differ in length and seldom repeat an item. Vectors do the opposite."""
    if pa.types.is_string(items.type) or not len(items):
        return False
    if len(np.unique(lengths[lengths > 0])) > 1:
        if pa.types.is_floating(items.type) and np.modf(_json_numbers(items))[0].any():
            raise FileProblem("its lists of numbers differ in length. Give them all one length.")
        return False
    with_repeats = sum(len(set(entry)) < len(entry) for entry in entries)
    return bool(pa.types.is_floating(items.type) or 2 * with_repeats > np.count_nonzero(lengths))


def _read_npy(file: FeatureFile, ids: Ids) -> None:
    try:
        matrix = np.asarray(np.lib.format.open_memmap(file.path, "r"))  # reads only the header
    except ValueError as error:
        raise FileProblem(f"it is no array of numbers from numpy.save ({error}).") from None
    matrix = matrix[:, None] if matrix.ndim == 1 else matrix
    _require_a_row_per_node(matrix, ids)
    limits.require_table(len(matrix), matrix.shape[1], limits.NODES)
    _add_dense(file, matrix)


def _read_npz(file: FeatureFile, ids: Ids) -> None:
    with zipfile.ZipFile(file.path) as archive:
        sizes = {part.filename: part.file_size for part in archive.infolist()}
        if "data.npy" not in sizes:
            raise FileProblem("it is not from scipy.sparse.save_npz. Save a dense array as .npy.")
        with archive.open("data.npy") as data:
            np.lib.format.read_magic(data)
            entries = int(np.prod(np.lib.format.read_array_header_1_0(data)[0]))
    entries = max(entries, sum(sizes.values()) // (2 * ENTRY_BYTES))
    limits.require(entries, limits.SPARSE_ENTRIES, "entries in sparse features")
    try:
        matrix = sp.load_npz(file.path)
        if matrix.format in ("csr", "csc", "bsr"):
            matrix.check_format(full_check=True)
    except (ValueError, KeyError, NotImplementedError) as error:
        raise FileProblem(f"it is no matrix from scipy.sparse.save_npz ({error}).") from None
    _require_a_row_per_node(matrix, ids)
    limits.require(matrix.shape[1], limits.SPARSE_FEATURES, "features")
    matrix = sp.csr_array(matrix)
    matrix.sum_duplicates()
    _add_matrix(file, [str(number) for number in range(matrix.shape[1])], matrix)


def _require_a_row_per_node(matrix: Any, ids: Ids) -> None:
    if matrix.dtype.kind not in "biuf" or matrix.ndim != 2 or matrix.shape[0] != len(ids):
        raise FileProblem(
            f"it holds {matrix.dtype} of shape {matrix.shape}, but it takes one row of numbers "
            f"for each of the {len(ids):,} nodes of {ids.path.name}, in that table's order."
        )
    if ids.are_shuffled_row_numbers():
        raise FileProblem(
            f"its rows could follow the rows of {ids.path.name}, or the ids, which count the "
            "nodes in another order. Put both files in the order of the ids, or give the "
            "features in a file that has ids."
        )


def _read_table(file: FeatureFile, ids: Ids, reading: Reading) -> None:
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
    nodes = _match(file, spellings, ids)[codes]

    if long := _long_columns(table, others, ids_repeat=len(spellings) < len(table)):
        _read_long(file, table, nodes, long, ids)
        file.unused = [table.names[name] for name in without(others, long)]
    else:
        _require_once(nodes, table.text(id_name).to_pylist(), table.rows)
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
    _add_sparse(file, nodes, keys, values, ids, table.rows)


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


def _match(file: FeatureFile, spellings: list[str], ids: Ids) -> Array:
    """The node number of each of the file's ids, or -1."""
    nodes = ids.find(spellings)
    strangers = [spellings[position] for position in np.flatnonzero(nodes < 0)]
    if not spellings:
        raise FileProblem("it lists no nodes.")
    if len(strangers) == len(spellings):
        raise FileProblem(f"none of its ids, such as {strangers[0]!r}, is in {ids.path}.")
    if strangers:
        file.notes.append(
            f"{file.path.name} has {counted(len(strangers), 'id')} that {ids.path.name} lacks, "
            f"such as {strangers[0]!r}. Those features are not used."
        )
    if absent := len(ids) - len(np.unique(nodes[nodes >= 0])):
        file.notes.append(f"{file.path.name} gives no features for {counted(absent, 'node')}.")
    return nodes


def _require_once(nodes: Array, spellings: list[str], rows: Array | None = None) -> None:
    is_repeat = nodes >= 0
    is_repeat[np.unique(nodes, return_index=True)[1]] = False
    if (position := first(is_repeat)) is not None:
        problem = f"it lists the node {spellings[position]!r} twice. Keep one."
        raise FileProblem(problem, None if rows is None else rows[position])


def _add_dense(file: FeatureFile, matrix: Array) -> None:
    matrix = matrix if matrix.dtype.kind == "f" else _exact_floats(matrix)
    if (node := node_columns.first_too_large(matrix)) is not None:
        raise FileProblem(f"the features of node number {node} are infinite or too large.")
    file.columns = columns_of(matrix, "feature", FILE)


def _exact_floats(matrix: Array) -> Array:
    return matrix.astype(np.promote_types(matrix.dtype, np.float32))


def _add_sparse(
    file: FeatureFile,
    nodes: Array,
    items: pa.Array,
    values: Array | None,
    ids: Ids,
    rows: Array | None = None,
) -> None:
    """From one entry per (node, feature). A feature with no value is 1."""
    limits.require(len(nodes), limits.SPARSE_ENTRIES, "entries in sparse features")
    keys, columns = _number_keys(items)
    file.notes += _near_namesakes(keys, file.path)
    known = np.flatnonzero(nodes >= 0)
    cells = nodes[known] * len(keys) + columns[known]
    if values is None:
        cells.sort()
        cells = cells[np.diff(cells, prepend=-1) > 0]
        data = np.ones(len(cells), np.float32)
    else:
        cells, earliest, cell = np.unique(cells, return_index=True, return_inverse=True)
        data, given = values[known[earliest]], values[known]
        if (position := first((given != data[cell]) & ~np.isnan(given))) is not None:
            entry = known[position]
            raise FileProblem(
                f"the node {ids.text[nodes[entry]].as_py()!r} has two values for the feature "
                f"{keys[columns[entry]]!r}. Keep one.",
                None if rows is None else rows[entry],
            )
    row, column = np.divmod(cells, max(len(keys), 1))
    starts = np.searchsorted(row, np.arange(len(ids) + 1))
    _add_matrix(file, keys, sp.csr_array((data, column, starts), (len(ids), len(keys))))


def _number_keys(items: pa.Array) -> tuple[list[str], Array]:
    """The features in order, and each item's place. Column numbers keep their own places."""
    coded = items.dictionary_encode()
    limits.require(len(coded.dictionary), limits.SPARSE_FEATURES, "features")
    spelt = [class_name(" ".join(str(item).split())) for item in coded.dictionary.to_pylist()]
    keys = sorted(set(spelt))
    if keys and all(re.fullmatch(r"0|[1-9][0-9]*", name) for name in keys):
        keys.sort(key=int)
        if int(keys[-1]) < 2 * len(keys):
            keys = [str(number) for number in range(int(keys[-1]) + 1)]
    place = {name: position for position, name in enumerate(keys)}
    return keys, np.array([place[name] for name in spelt], np.int64)[coded.indices.to_numpy()]


def _near_namesakes(keys: list[str], path: Path) -> list[str]:
    """Apple and apple may be two words or one, and little hangs on which."""
    spelling: dict[str, str] = {}
    for name in keys:
        if (other := spelling.setdefault(plainest(name), name)) != name:
            return [f"In {path.name}, spellings such as {other!r} and {name!r} are two features."]
    return []


def _add_matrix(file: FeatureFile, keys: list[str], matrix: sp.csr_array) -> None:
    matrix.data = matrix.data if matrix.dtype.kind == "f" else _exact_floats(matrix.data)
    if (blank := np.isnan(matrix.data)).any():
        matrix.data[blank] = 0
        blanks = counted(blank.sum(), "missing value")
        file.notes.append(f"In {file.path.name}, 0 was filled in for {blanks}.")
    if (entry := first(np.abs(matrix.data) > FLOAT32_MAX)) is not None:
        name = keys[matrix.indices[entry]]
        raise FileProblem(f"the feature {name!r} has a value that is infinite or too large.")
    matrix.eliminate_zeros()
    file.block = Block(file.path.name, FILE, keys, matrix)
