"""Which columns hold numbers, and their values. Arrow parses; we refuse what is ambiguous."""

import itertools
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gcso.methods.metrics import Array
from gcso.own_graph.reading.columns import is_text
from gcso.own_graph.reading.messages import first

# How R, pandas, SQL and spreadsheets write "no value".
MISSING = {"na", "n/a", "n.a.", "nan", "null", "none", "<na>", "\\n", "?", "-", "--", "—", "."}
MISSING |= {"#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}
MOST_WORDS = 0.1  # with more of its cells in words, a column is text, not numbers with slips
SAMPLE_PLACES, SAMPLE_ROWS = 5, 100  # a column is first judged on so many runs of so many rows
EVIDENCE_CELLS = 200_000  # are searched for the decimal mark

_NUMBER = r"^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf(inity)?)$"
# Also what people take for a number: 1,234.5 and 1 234, (12) and 12-, $5 and 5%.
_DIGITS = r"(\p{Nd}*|\p{Nd}{1,3}([,.'\pZ]\p{Nd}{2,3})*[,.'\pZ]\p{Nd}{3})([.,．]\p{Nd}*)?"
_LIKE_A_NUMBER = (
    rf"^[(+−－\-\p{{Sc}}\pZ]*{_DIGITS}(e[+-]?\d+)?[)%\-\p{{Sc}}\pZ]*$|^[+-]?inf(inity)?$"
)
_TWO_POINTS = r"\.\d{1,2}\."  # a date, a version or a network address
_GROUPED = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"  # as 1,234 or 1.234


class NotANumber(Exception):
    """A cell's problem, for the table to add its file, row and column to."""

    def __init__(self, problem: str, index: int) -> None:
        self.problem, self.index = problem, index


def is_number_type(kind: pa.DataType) -> bool:
    kinds = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean
    return any(test(kind) for test in kinds) or pa.types.is_null(kind)


def holds_numbers(column: pa.ChunkedArray) -> bool:
    """Whether a column is meant as numbers or as true and false, even if some cells are not."""
    if not is_text(column):
        return is_number_type(column.type)
    if _parsed(_sample(column)) is not None:
        return True
    counts = pc.value_counts(_cleaned(_sample(column)).drop_null())
    if len(counts) < SAMPLE_ROWS:  # mostly blank or repeated, so the sample may mislead
        counts = pc.value_counts(_cleaned(column).drop_null())
    cells, times = counts.field("values"), counts.field("counts").to_numpy()
    is_number = _matches(cells, _LIKE_A_NUMBER) & _matches(cells, r"\p{Nd}|inf")
    is_number &= ~_matches(cells, _TWO_POINTS)
    in_digits, in_words = times[is_number].sum(), times[~is_number].sum()
    return bool(in_words <= MOST_WORDS * times.sum() or (in_words == 1 and in_digits > 2))


def decimal_mark(columns: Sequence[pa.ChunkedArray]) -> str | None:
    """The mark in the first cells that can be read only one way, such as 0,5; if there are any."""
    texts = list(filter(is_text, columns))
    if not texts:
        return None
    heads = [column[: 1 + EVIDENCE_CELLS // len(texts)].cast(pa.string()) for column in texts]
    chunks = itertools.chain.from_iterable(head.chunks for head in heads)
    return _clear_mark(pa.chunked_array(list(chunks), pa.string()).combine_chunks())


def as_numbers(column: pa.Array | pa.ChunkedArray, mark: str | None, separator: str) -> Array:
    """Floats, with NaN where a value is missing. `mark` is the table's decimal mark, if known."""
    if not is_text(column):
        wide = pa.float32() if column.type == pa.float32() else pa.float64()
        return column.cast(wide, safe=False).to_numpy(zero_copy_only=False)
    usual = "," if separator == ";" else "."  # semicolons come from lands of the decimal comma
    if (mark or usual) == "." and (values := _parsed(column)) is not None:
        return values

    cells = _cleaned(column)
    mark = mark or _clear_mark(cells) or usual
    other = "." if mark == "," else ","
    stray = pc.match_substring(cells, other).fill_null(False).to_numpy(zero_copy_only=False)
    if stray.any() and (row := first(stray & _matches(cells, _LIKE_A_NUMBER))) is not None:
        raise NotANumber(
            f"holds {column[row].as_py()!r}, whose mark could be for decimals or thousands. Use "
            "one decimal mark throughout, and no thousands separator; or save the table with "
            "commas between cells and decimal points.",
            row,
        )
    cells = pc.replace_substring(cells, ",", ".") if mark == "," else cells
    if (values := _parsed(cells)) is not None:
        return values
    row = first(~_matches(cells.fill_null("0"), _NUMBER)) or 0
    raise NotANumber(
        f"holds {column[row].as_py()!r}, which is not a plain number. Put a number there or "
        "nothing, or leave the column out with --ignore.",
        row,
    )


def _sample(column: pa.ChunkedArray) -> pa.ChunkedArray:
    step = max(SAMPLE_ROWS, -(-len(column) // SAMPLE_PLACES))
    runs = [column.slice(start, SAMPLE_ROWS) for start in range(0, len(column), step)]
    return pa.chunked_array([chunk for run in runs for chunk in run.chunks], column.type)


def _parsed(cells: pa.Array | pa.ChunkedArray) -> Array | None:
    try:
        return cells.cast(pa.float64()).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return None


def _cleaned(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Lower case, with null for a missing value, and 1 and 0 for true and false."""
    cells = pc.ascii_lower(pc.utf8_trim_whitespace(column))
    meaning = dict.fromkeys(["", *MISSING]) | {"true": "1", "false": "0"}
    found = pc.index_in(cells, pa.array(meaning.keys(), cells.type))
    replaced = pa.array(meaning.values(), cells.type).take(found)
    return pc.if_else(found.is_valid(), replaced, cells)


def _matches(cells: pa.Array | pa.ChunkedArray, pattern: str) -> Array:
    return np.asarray(pc.match_substring_regex(cells, pattern).fill_null(False))


def _clear_mark(cells: pa.Array | pa.ChunkedArray) -> str | None:
    for mark in ".,":
        marked = pc.utf8_trim_whitespace(cells.filter(pc.match_substring(cells, mark)))
        is_decimal = _matches(marked, rf"^[+-]?\d*[{mark}]\d+([eE][+-]?\d+)?$")
        if (is_decimal & ~_matches(marked, _GROUPED)).any():
            return mark
    return None
