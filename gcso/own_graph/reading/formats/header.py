"""Which of a table's first rows is its header.

The sniffers of DuckDB, CleverCSV and the standard library each misjudge some files that have
title rows, blank rows or names such as "Lee, Ann". Unlike them, we know which names to look for.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from gcso.own_graph.reading.columns import key

ROWS_SEARCHED = 50
COMMENT_MARKS = ("#", "%")


class Header(NamedTuple):
    """The greater of two headers is the likelier."""

    has_expected: bool
    rows_alike: int  # of its width, from it on
    rank: int  # minus its position, so that the earlier one wins a tie
    names: list[str]  # all blank if the row is data
    is_data: bool

    @property
    def rows_before_data(self) -> int:
        return -self.rank + (not self.is_data)


@dataclass(frozen=True)
class Wanted:
    """What the caller knows of a table before it is read."""

    expected: Collection[str]
    max_rows: int
    encoding: str = "utf-8"
    is_data: Callable[[Sequence[str]], bool] | None = None  # for tables that may have no header

    def header(self, rows: Sequence[Sequence[str]]) -> Header | None:
        """The row with the expected names or, failing that, the first of the usual width."""
        widths = [0 if self._is_filler(row) else len(row) for row in rows]
        found = []
        for position, row in enumerate(rows):
            names = self._names(row)
            keys = {key(name) for name in set(names)} - {""}
            has_expected = bool(keys) and set(self.expected) <= keys
            if has_expected or (widths[position] and sum(map(bool, names)) > 1):
                alike = widths[position + 1 :].count(len(names))
                found.append(Header(has_expected, alike, -position, names, False))
        best = max(found, default=None)
        if best and not best.has_expected and self.is_data and self.is_data(best.names):
            return best._replace(names=[""] * len(best.names), is_data=True)
        return best

    def _is_filler(self, row: Sequence[str]) -> bool:
        if self.is_data and row and row[0].lstrip().startswith(COMMENT_MARKS):
            return not self.is_data(row) or row[0].strip() in COMMENT_MARKS
        return not any(cell.strip() for cell in row)

    def _names(self, row: Sequence[str]) -> list[str]:
        """NumPy writes its header as a comment, as in "# source,target"."""
        names = [cell.strip() for cell in row]
        if names and key(names[0].lstrip("#%")) in self.expected:
            names[0] = names[0].lstrip("#% ")
        return names
