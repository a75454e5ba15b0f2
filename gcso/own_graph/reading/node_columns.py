"""The node table's other columns, as numbers, lists of numbers, words, categories or names."""

import unicodedata
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from gcso.methods.metrics import Array
from gcso.own_graph.reading import numbers
from gcso.own_graph.reading.blocks import Block, Column, columns_of
from gcso.own_graph.reading.columns import distinct, is_list
from gcso.own_graph.reading.labels import class_name
from gcso.own_graph.reading.messages import first
from gcso.own_graph.reading.table import FLOAT32_MAX, Table, as_text

MOST_WORDS = 20_000  # of one text column; the most frequent are kept
# A word runs up to a space or a mark. Chinese and Japanese have no spaces, so each sign is one.
_SIGNS = "\u3040-\u30ff\u3400-\u9fff"
_MARKS = r"\s!-/:-@\[-^`{-~" + "¡«»¿،؟।\u2000-\u206f\u3000-\u303f"
_WORD = f"[{_SIGNS}]|[^{_SIGNS}{_MARKS}]+"


def is_numeric(table: Table, name: str) -> bool:
    """Lists of floats are embeddings. Lists of integers are too, if they have one length."""
    column = table.columns[name]
    if not is_list(column):
        return numbers.holds_numbers(column)
    item = column.type.value_type
    lengths = pc.count_distinct(pc.list_value_length(column)).as_py()
    return numbers.is_number_type(item) and (pa.types.is_floating(item) or lengths == 1)


def take_numbers(table: Table, names: Sequence[str], source: str | None = None) -> Iterator[Column]:
    """Each column leaves the table as it is read, so that the two are never held in full."""
    lists = {name for name in names if is_list(table.columns[name])}
    scalars = table.each_as_numbers([name for name in names if name not in lists])
    for name in names:
        if name in lists:
            columns = columns_of(_vectors(table, name), table.names[name], source or name)
        else:
            columns = [Column(table.names[name], source or name, next(scalars))]
        del table.columns[name]
        yield from columns


def _vectors(table: Table, name: str) -> Array:
    """(rows, length), with NaN throughout where a row has no list."""
    column, shown = table.columns[name], f"column {table.names[name]!r}"
    lengths = pc.list_value_length(column).fill_null(0).to_numpy()
    present = lengths > 0
    width = lengths[present.argmax()]
    if (row := first(present & (lengths != width))) is not None:
        table.fail(
            f"{shown} holds {lengths[row]} numbers here, but {width} in earlier rows. Give every "
            "list one length, or leave the column out with --ignore.",
            row,
        )
    values = numbers.as_numbers(pc.list_flatten(column), None, ",").reshape(present.sum(), width)
    values = spread_rows(values, np.flatnonzero(present), len(column))
    if (row := first_too_large(values)) is not None:
        table.fail(f"{shown} holds a number that is infinite or too large. Replace it.", row)
    return values


def spread_rows(values: Array, rows: Array, height: int) -> Array:
    """`values` at those rows of a taller array, which is NaN elsewhere."""
    if np.array_equal(rows, np.arange(height)):
        return values
    spread = np.full((height, *values.shape[1:]), np.nan, values.dtype)
    spread[rows] = values
    return spread


def first_too_large(matrix: Array) -> int | None:
    """The first row with a number that float32 cannot hold."""
    high, low = np.fmax.reduce(matrix, 1, initial=0), np.fmin.reduce(matrix, 1, initial=0)
    return first(np.maximum(high, -low) > np.float64(FLOAT32_MAX))


def as_name(table: Table, name: str) -> pa.Array | None:
    """A column as text to show beside the ids, or None if its type has no text form."""
    try:
        return as_text(table.columns[name])
    except pa.ArrowException:
        return None


def categories(table: Table, name: str) -> Block:
    """One feature for each value. A blank has none."""
    from sklearn.preprocessing import OneHotEncoder

    values, codes = distinct(table.text(name))
    spelt = np.array([class_name(value) for value in values], object)[:, None]
    encoder = OneHotEncoder(dtype=np.float32)
    matrix = sp.csr_array(encoder.fit_transform(spelt))[codes]
    keys, shown = encoder.categories_[0].tolist(), table.names[name]
    block = Block(shown, name, keys, matrix, f"{shown}=", matrix.indices)
    return block.with_keys([value for value in keys if value])


def bag_of_words(table: Table, name: str, vocabulary: list[str] | None = None) -> Block:
    """One feature for each word, in lower case: 1 where the cell holds it."""
    from sklearn.feature_extraction.text import CountVectorizer

    counter = CountVectorizer(
        preprocessor=lambda text: unicodedata.normalize("NFKC", text).casefold(),
        token_pattern=_WORD,
        binary=True,
        max_features=MOST_WORDS,
        vocabulary=vocabulary,
        dtype=np.float32,
    )
    texts, shown = table.text(name).to_pylist(), table.names[name]
    if vocabulary is None and not any(map(counter.build_analyzer(), texts)):
        return Block(shown, name, [], sp.csr_array((len(texts), 0), dtype=np.float32))
    matrix = sp.csr_array(counter.fit_transform(texts)).sorted_indices()
    return Block(shown, name, counter.get_feature_names_out().tolist(), matrix, f"{shown}: ")
