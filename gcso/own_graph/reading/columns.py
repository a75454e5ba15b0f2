"""Small tools for column names and Arrow columns, which every format shares."""

import re
import unicodedata
from collections.abc import Iterable
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from gcso.methods.metrics import Array


class Cells(NamedTuple):
    """What a format's reader finds in a file."""

    names: list[str]  # as in the header; blank where there is none
    columns: list[pa.ChunkedArray]
    rows: Array  # each row's number, as a spreadsheet shows it
    separator: str = ","
    has_header: bool = True


def key(name: str) -> str:
    """Headers match whatever their case, the spaces around them and how accents are stored."""
    return unicodedata.normalize("NFC", name).strip().casefold()


def words(name: str) -> set[str]:
    """The words of a name, whether it is written as `FromNodeId` or as `from_node_id`."""
    return {word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)}


def without(names: Iterable[str], others: Iterable[str]) -> list[str]:
    unwanted = set(others)
    return [name for name in names if name not in unwanted]


def is_text(column: pa.ChunkedArray) -> bool:
    return pa.types.is_string(column.type) or pa.types.is_large_string(column.type)


def is_list(column: pa.ChunkedArray) -> bool:
    kinds = pa.types.is_list, pa.types.is_large_list, pa.types.is_fixed_size_list
    return any(kind(column.type) for kind in kinds)


def filled(column: pa.ChunkedArray) -> Array:
    """Which cells hold more than spaces."""
    if not is_text(column):
        return column.is_valid().to_numpy()
    return pc.not_equal(pc.utf8_trim_whitespace(column), "").fill_null(False).to_numpy()


def distinct(text: pa.Array) -> tuple[list[str], Array]:
    """The distinct values in order of appearance, and each row's position among them."""
    coded = text.dictionary_encode()
    return coded.dictionary.to_pylist(), coded.indices.to_numpy()


def positions(values: pa.Array | pa.ChunkedArray, among: pa.Array) -> Array:
    """Where each value first occurs `among` the others, or -1."""
    return pc.index_in(values, among).fill_null(-1).to_numpy().astype("int64")
