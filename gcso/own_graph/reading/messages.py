"""Errors that name the file and row, and the wording that notes share."""

import contextlib
import csv
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow as pa

from gcso.methods.metrics import Array

MOST_LISTED = 8
_DAMAGED = (pa.ArrowException, OSError, EOFError, csv.Error, zipfile.BadZipFile, zlib.error)


class FileProblem(Exception):
    """What is wrong with the file being read. `reading_file` adds the file's name."""

    def __init__(self, problem: str, row: int | None = None) -> None:
        self.problem, self.row = problem, row


def file_error(path: Path, problem: str, row: int | None = None) -> ValueError:
    where = "" if row is None else f", row {row}"
    return ValueError(f"{path}{where}: {problem}")


@contextlib.contextmanager
def reading_file(name: str | Path) -> Iterator[Path]:
    """The path of a user's file. Whatever goes wrong in reading it becomes a `ValueError`."""
    path = Path(name).expanduser()
    if not str(name) or not path.exists():
        raise FileNotFoundError(f"There is no file {str(name) or repr('')}.")
    try:
        yield path
    except FileProblem as error:
        raise file_error(path, error.problem, error.row) from None
    except _DAMAGED as error:
        raise file_error(path, f"it cannot be read ({error}). Save it again.") from None


def first(mask: Array) -> int | None:
    """The position of the first true entry, which is the one that an error names."""
    return int(mask.argmax()) if mask.any() else None


def listed(names: Sequence[str]) -> str:
    """As in "'a', 'b' and 'c'". A long list is cut short."""
    shown = [repr(name) for name in names[:MOST_LISTED]]
    if len(names) > MOST_LISTED:
        shown.append(f"{len(names) - MOST_LISTED:,} more")
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))
