"""Writing a command's results into a folder, without losing anything that a user put there."""

import itertools
import json
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from gcso.display.markup import FORMULA
from gcso.files import sha256, write_atomically

# Holds the SHA-256 of each file as gcso wrote it. Any other file of that name is the user's.
CHECKSUMS = "gcso-checksums.json"

Writer = Callable[[Path], object]


class OutputFolder:
    """The folder that `--out` names. Make it before the work starts, so that errors come early.

    Args:
        path: The folder, which need not exist yet.
        names: The files that will be replaced.
        inputs: The files that the command reads, and so must not replace.
    """

    def __init__(
        self, path: str | Path, names: Iterable[str], inputs: Iterable[str | Path | None]
    ) -> None:
        if not str(path).strip():
            raise ValueError("--out is empty. Name a folder, or . for this one.")
        self.path = Path(path).expanduser()
        nearest = next(p for p in (self.path, *self.path.absolute().parents) if p.exists())
        if not nearest.is_dir():
            raise ValueError(f"{nearest} is a file. --out names a folder.")
        replaced = [(self.path / name).resolve() for name in names]
        for source in filter(None, inputs):
            if Path(source).expanduser().resolve() in replaced:
                raise ValueError(
                    f"{source} would be overwritten by the results. Choose another --out."
                )

    def holds_users(self, name: str) -> bool:
        """Whether there is a file of that name which gcso did not write, or which has changed."""
        path = self.path / name
        if not path.exists():
            return False
        return path.is_dir() or sha256(path) != self._checksums().get(name)

    def write(self, writers: Mapping[str, Writer], users: Iterable[str] = ()) -> list[str]:
        """Write every file or none. Returns a sentence for each of the user's that was moved.

        Each writer is given a path to write to. A killed run may leave hidden partial files, which
        the next run takes over. The files named in `users` hold the user's work, so no later run
        will replace them.
        """
        self.path.mkdir(parents=True, exist_ok=True)
        partial = {name: self.path / f".{name}.partial" for name in writers}
        try:
            for name, writer in writers.items():
                writer(partial[name])
            notes = [self._move_aside(name) for name in writers if self.holds_users(name)]
            checksums = self._checksums() | {name: sha256(partial[name]) for name in writers}
            for name in users:
                del checksums[name]
            for name, path in partial.items():
                path.replace(self.path / name)
            write_atomically(self.path / CHECKSUMS, json.dumps(checksums, indent=2))
        finally:
            for path in partial.values():
                path.unlink(missing_ok=True)
        return notes

    def free_name(self, name: str) -> str:
        """A numbered name, such as review-1.csv, under which no file of the user's stands."""
        numbered = (Path(name).with_stem(f"{Path(name).stem}-{n}").name for n in itertools.count(1))
        return next(candidate for candidate in numbered if not self.holds_users(candidate))

    def _move_aside(self, name: str) -> str:
        path = self.path / name
        kept = self.free_name(path.with_stem(f"{path.stem}-kept").name)
        path.rename(self.path / kept)
        return f"The {name} that was there may hold work of yours, so it is now {kept}."

    def _checksums(self) -> dict[str, str]:
        try:
            return dict(json.loads((self.path / CHECKSUMS).read_bytes()))
        except (FileNotFoundError, ValueError, TypeError):  # then every file counts as the user's
            return {}


def as_spreadsheet_text(text: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """The text, with an apostrophe before whatever a spreadsheet would run as a formula."""
    text = text.cast(pa.string())
    quoted = pc.utf8_replace_slice(text, 0, 0, "'")
    return pc.if_else(pc.match_substring_regex(text, FORMULA), quoted, text)


def write_csv(table: pa.Table, path: Path) -> None:
    """Write UTF-8 in which no header or text cell is a formula."""
    columns = [
        as_spreadsheet_text(column) if column.type in (pa.string(), pa.large_string()) else column
        for column in table.columns
    ]
    names = as_spreadsheet_text(pa.array(table.column_names)).to_pylist()
    pyarrow.csv.write_csv(pa.table(columns, names), path)
