"""The record of one finished run. Tables and figures come from records alone.

A run folder has one small JSON file per record, so that each is saved as it finishes. The committed
run is packed: one gzipped file per graph, with a record on each line.
"""

import gzip
import json
import math
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from gcso.files import write_atomically

FORMAT = 1
SCORE_DIGITS, FIGURE_DIGITS = 8, 4
Record = dict[str, Any]  # as in its file; docs/reproducing.md lists the fields


class Name(NamedTuple):
    """Which cell of which table a record is."""

    task: str
    setting: str
    dataset: str
    method: str
    seed: int

    @staticmethod
    def of(record: Record) -> "Name":
        return Name(*(record[field] for field in Name._fields))

    def path(self, folder: Path) -> Path:
        return folder.joinpath("records", *self[:3], f"{self.method}.{self.seed}.json")


def make(name: Name, *, scores: Any, figures: Any, **rest: Any) -> Record:
    """A record as it will be read back: rounded, and with undefined scores null."""
    content = {"scores": rounded(scores), "figures": rounded(figures, FIGURE_DIGITS)}
    return json.loads(json.dumps({"format": FORMAT, **name._asdict(), **content, **rest}))


def rounded(value: Any, digits: int = SCORE_DIGITS) -> Any:
    """Every float in nested dicts and lists, rounded; None where it is not finite."""
    if isinstance(value, dict):
        return {key: rounded(item, digits) for key, item in value.items()}
    if isinstance(value, list):
        return [rounded(item, digits) for item in value]
    if isinstance(value, float):
        return round(value, digits) if math.isfinite(value) else None
    return value


def as_lines(records: Iterable[Record]) -> bytes:
    """One record on each line, in the order of their names."""
    ordered = sorted(records, key=Name.of)
    return "".join(json.dumps(r, separators=(",", ":")) + "\n" for r in ordered).encode()


def write(record: Record, folder: Path) -> None:
    """Save one record in a run folder."""
    write_atomically(Name.of(record).path(folder), as_lines([record]))


def write_packed(records: Iterable[Record], folder: Path) -> None:
    """Save these records as one file per graph. The same records give the same bytes."""
    by_graph = defaultdict(list)
    for record in records:
        by_graph[record["dataset"]].append(record)
    for graph, found in by_graph.items():
        packed = gzip.compress(as_lines(found), mtime=0)
        write_atomically(folder / "records" / f"{graph}.jsonl.gz", packed)


def read(path: Path) -> Record:
    """The record in a file of its own."""
    return _parse(path.read_bytes(), path)


def read_lines(path: Path) -> list[Record]:
    """The records in a file with one on each line, gzipped or not."""
    content = path.read_bytes()
    lines = (gzip.decompress(content) if path.suffix == ".gz" else content).splitlines()
    return [_parse(line, path) for line in lines]


def _parse(text: bytes, path: Path) -> Record:
    try:
        record = json.loads(text)
        version = int(record["format"])
    except (ValueError, KeyError, TypeError) as error:
        raise ValueError(f"The record {path} is damaged. Delete it, and it will rerun.") from error
    if version > FORMAT:
        raise ValueError(
            f"The record {path} has format version {version}, newer than the {FORMAT} that this "
            "gcso reads. Upgrade gcso."
        )
    return record


def read_all(folder: Path) -> list[Record]:
    """Every record of a folder, packed or not, in the order of their names."""
    packed = [record for path in folder.glob("records/*.jsonl.gz") for record in read_lines(path)]
    single = map(read, folder.glob("records/*/*/*/*.json"))
    by_name = {Name.of(record): record for record in (*packed, *single)}
    return [by_name[name] for name in sorted(by_name)]


def results_table(records: Iterable[Record]) -> pd.DataFrame:
    """Test scores, one row per value."""
    rows = [
        (*Name.of(record), metric, value)
        for record in sorted(records, key=Name.of)
        for metric, value in record["scores"]["test"].items()
    ]
    return pd.DataFrame(rows, columns=[*Name._fields, "metric", "value"]).astype({"value": float})


def write_results(records: Iterable[Record], folder: Path) -> None:
    """Save the test scores as the folder's results.csv."""
    text = results_table(records).to_csv(index=False, lineterminator="\n")
    write_atomically(folder / "results.csv", text)
