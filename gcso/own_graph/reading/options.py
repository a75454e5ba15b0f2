"""What a user can say about their files."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Reading:
    """How to read a graph's files. The fields are the command's options."""

    columns: Mapping[str, str] | None = None
    directed: bool = False
    unknown_label: str | None = None
    blank_label: str | None = None
    ignore: Sequence[str] = ()
    text: Sequence[str] = ()
    categorical: Sequence[str] = ()
    features: str | Path | None = None
    encoding: str = "utf-8"
