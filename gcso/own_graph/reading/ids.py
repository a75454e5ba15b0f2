"""Node ids, and how the ids in other files are matched with them."""

import bisect
import re
import unicodedata
from collections.abc import Sequence
from decimal import Decimal
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gcso.methods.metrics import Array
from gcso.own_graph.reading.columns import distinct, is_text, key, positions, words
from gcso.own_graph.reading.messages import first
from gcso.own_graph.reading.options import Reading
from gcso.own_graph.reading.table import Table, as_text

ID_WORDS = {"id", "uid", "uuid", "guid", "key", "index", "idx", "node", "row", "serial"}
SHOWN_DIGITS = 6  # Excel and C's %g round to so many when they write an exponent
_TOTALS = ("total", "totals", "grand total")
_NUMBER = re.compile(r"[+-]?[0-9]{1,40}([.,][0-9]{0,40})?([eE][+-]?[0-9]{1,2})?")
_PADDED = r"^[+-]?0\d"


class Ids:
    """The node table's ids. An id that is spelt exactly as in the table always wins.

    Other programs respell ids on the way: they compose accents, put an apostrophe before what
    looks like a formula, and write 7 as 7.0, 10000000000 as 1e+10, or 007 as 7. Such a spelling
    is matched if it can stand for only one node.
    """

    def __init__(self, text: pa.Array, path: Path) -> None:
        self.text, self.path = text, path

    def __len__(self) -> int:
        return len(self.text)

    def find(self, ids: pa.Array | pa.ChunkedArray | Sequence[str]) -> Array:
        """The node number of each id, or -1."""
        if not isinstance(ids, pa.Array | pa.ChunkedArray):
            ids = pa.array(list(map(str, ids)), pa.large_string())
        ids = pa.chunked_array([ids]) if isinstance(ids, pa.Array) else ids
        if pa.types.is_signed_integer(ids.type) and self._integers is not None:
            found = positions(ids.cast(pa.int64()), self._integers)
        else:
            found = positions(ids if is_text(ids) else as_text(ids), self.text)
        if (missed := found < 0).any():
            spellings, codes = distinct(as_text(ids.filter(missed)))
            found[missed] = self._find_respelt(spellings, ids, found)[codes]
        return found

    def in_column(self, table: Table, name: str) -> Array:
        """The node number of each id in a column. An unknown id is an error."""
        table.require(name)
        column = table.columns[key(name)]
        is_plain = is_text(column) or pa.types.is_integer(column.type)
        found = self.find(column if is_plain else table.text(name))
        if (row := first(found < 0)) is not None:
            shown, spelling = table.names[key(name)], table.text(name)[row].as_py()
            if not spelling:
                table.fail(f"{shown} is blank. Fill it in, or delete the row.", row)
            remedy = "Add that node, or delete the row."
            if _NUMBER.fullmatch(spelling) and ("e" in spelling.lower() or self._equal(spelling)):
                remedy = "If a program rewrote it as a number, save the ids again as text."
            table.fail(
                f"{shown} {spelling!r} is an unknown id: it is not in {self.path}. {remedy}", row
            )
        return found

    def are_shuffled_row_numbers(self) -> bool:
        """Whether the ids count the nodes from 0 or from 1, but not in the table's order."""
        if self._integers is None:
            return False
        numbers = self._integers.to_numpy()
        are_counted = numbers.min() in (0, 1) and np.ptp(numbers) == len(numbers) - 1
        return bool(are_counted and (np.diff(numbers) < 0).any())

    def any_like_comments(self) -> bool:
        return pc.any(pc.match_substring_regex(self.text, "^[#%]")).as_py()

    @cached_property
    def _integers(self) -> pa.Array | None:
        """The ids as integers, which are much faster to match, if that loses nothing."""
        if not pc.all(pc.match_substring_regex(self.text, r"^(0|-?[1-9]\d{0,17})$")).as_py():
            return None
        return self.text.cast(pa.int64())

    def _find_respelt(self, spellings: list[str], ids: pa.ChunkedArray, exact: Array) -> Array:
        found = positions(pa.array(spellings, pa.large_string()), self.text)  # once trimmed
        if (found >= 0).all():
            return found
        spelt_out = np.zeros(len(self), bool)
        spelt_out[exact[exact >= 0]] = spelt_out[found[found >= 0]] = True
        keeps_zeros = pc.any(pc.match_substring_regex(as_text(ids), _PADDED)).as_py()
        rounded = []
        for position in np.flatnonzero(found < 0).tolist():
            spelling = spellings[position]
            if not _NUMBER.fullmatch(spelling):
                nodes = self._by_text.get(_composed(spelling), [])
            elif re.match(_PADDED, spelling):
                nodes = []
            else:
                nodes = self._equal(spelling)
            if len(nodes) != 1 or (keeps_zeros and re.match(_PADDED, self.text[nodes[0]].as_py())):
                continue
            found[position] = nodes[0]
            if "e" in spelling.lower() and _NUMBER.fullmatch(spelling):
                rounded.append(position)
            else:
                spelt_out[nodes[0]] = True
        for position in rounded:
            rivals = [n for n in self._rounding_to(spellings[position]) if n != found[position]]
            if rivals and not spelt_out[rivals].any():
                found[position] = -1
        return found

    def _equal(self, spelling: str) -> list[int]:
        """The nodes whose ids are the same whole number."""
        return self._by_number.get(_whole_number(spelling), [])

    def _rounding_to(self, spelling: str) -> list[int]:
        """The nodes whose ids would be rounded to this spelling with an exponent."""
        value = Decimal(spelling.replace(",", "."))
        digits = max(SHOWN_DIGITS, len(value.as_tuple().digits))
        half_step = Decimal(10) ** (value.adjusted() + 1 - digits) / 2
        start = bisect.bisect_left(self._numbers, value - half_step)
        stop = bisect.bisect_right(self._numbers, value + half_step)
        return [node for number in self._numbers[start:stop] for node in self._by_number[number]]

    @cached_property
    def _by_text(self) -> dict[str, list[int]]:
        nodes: dict[str, list[int]] = {}
        for node, text in enumerate(self.text.to_pylist()):
            nodes.setdefault(_composed(text), []).append(node)
        return nodes

    @cached_property
    def _by_number(self) -> dict[int | None, list[int]]:
        nodes: dict[int | None, list[int]] = {}
        for node, text in enumerate(self.text.to_pylist()):
            if _NUMBER.fullmatch(text) and (number := _whole_number(text)) is not None:
                nodes.setdefault(number, []).append(node)
        return nodes

    @cached_property
    def _numbers(self) -> list[int]:
        return sorted(number for number in self._by_number if number is not None)


def _composed(text: str) -> str:
    """With composed accents, and without the apostrophe that keeps a formula from running."""
    return re.sub(r"^'(?=[=@+-])", "", unicodedata.normalize("NFC", text))


def _whole_number(text: str) -> int | None:
    if re.search(r"[.,]000$", text):  # 1,000 may be one or a thousand
        return None
    value = Decimal(text.replace(",", "."))
    return int(value) if value == int(value) else None


def id_column(table: Table, reading: Reading) -> str:
    """The column of ids. Without one, a pandas index serves, unless another column might."""
    name = reading.column("id")
    if name not in table and table.indexes and not reading.renames("id"):
        index = table.indexes[0]
        others = [other for other in table.names if other != index]
        if not any(_could_be_ids(table, other, table.text(index)) for other in others):
            return index
    table.require(name, "id")
    return name


def _could_be_ids(table: Table, name: str, index: pa.Array) -> bool:
    column = table.columns[name]
    if not (is_text(column) or pa.types.is_integer(column.type)):
        return False
    if pc.count_distinct(column).as_py() < len(table):
        return False
    is_named_so = words(table.names[name]) & ID_WORDS
    return bool(is_named_so or (positions(table.text(name), index) >= 0).mean() > 0.5)


def read_ids(table: Table, column: str) -> Ids:
    """Each row's id, as it is in the file but for the spaces around it."""
    ids = table.text(column)
    if not len(ids):
        table.fail("it has a header but no rows. List one node per row.")
    if (row := first(pc.binary_length(ids).to_numpy() == 0)) is not None:
        table.fail("the id is blank. Give every node an id, or delete the row.", row)
    if key(last := ids[-1].as_py()) in _TOTALS:
        problem = f"{last!r} looks like a row of totals. Delete it or, if it is a node, move it up."
        table.fail(problem, len(ids) - 1)
    if len(table.names) > 1 and (row := pc.index(ids, table.names[column]).as_py()) >= 0:
        other = next(name for name in table.names if name != column)
        if table.columns[other][row].as_py() == table.names[other]:
            table.fail("it repeats the header. Delete the row.", row)
    earliest = positions(ids, ids)
    if (row := first(earliest != np.arange(len(ids)))) is not None:
        table.fail(
            f"the id {ids[row].as_py()!r} is a duplicate of row {table.rows[earliest[row]]}. "
            "Keep one row per node.",
            row,
        )
    return Ids(ids, table.path)
