"""Features in JSON: for each id, a list of features, a map to values, or a vector."""

import contextlib
import gc
import itertools
import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from gcso.methods.metrics import Array
from gcso.own_graph.reading import limits, node_columns
from gcso.own_graph.reading.feature_files.file import (
    FeatureFile,
    add_dense,
    add_sparse,
    match_ids,
    require_once,
)
from gcso.own_graph.reading.formats.delimited import open_bytes
from gcso.own_graph.reading.ids import Ids
from gcso.own_graph.reading.messages import FileProblem

_JSON_FORMS = 'Use {"id": [feature, ...]}, {"id": {"feature": value}} or {"id": [number, ...]}.'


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


@_no_garbage_collection()
def read_json(file: FeatureFile, ids: Ids) -> None:
    by_id = _load_json(file.path)
    if not isinstance(by_id, dict):
        raise FileProblem(f"it is not a map from ids to features. {_JSON_FORMS}")
    nodes = match_ids(file, [name.strip() for name in by_id], ids)
    require_once(nodes, list(by_id))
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
        add_dense(file, node_columns.spread_rows(matrix[rows >= 0], rows[rows >= 0], len(ids)))
        return
    if items.null_count:
        raise FileProblem(f"a list of features holds null. {_JSON_FORMS}")
    add_sparse(file, np.repeat(nodes, lengths), items, values, ids)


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
