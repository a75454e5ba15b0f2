"""One small JSON file per finished run. Tables and figures come from these alone."""

import json
import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from gcso.files import write_atomically

FORMAT = 1
Record = dict[str, Any]


class Name(NamedTuple):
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
    """A record as it will be read back: scores to 8 decimals, and undefined ones null."""
    rounded = {"scores": _round(scores, 8), "figures": _round(figures, 4)}
    return json.loads(json.dumps({"format": FORMAT, **name._asdict(), **rounded, **rest}))


def _round(value: Any, digits: int) -> Any:
    if isinstance(value, dict):
        return {key: _round(item, digits) for key, item in value.items()}
    if isinstance(value, list):
        return [_round(item, digits) for item in value]
    if isinstance(value, float):
        return round(value, digits) if math.isfinite(value) else None
    return value


def write(record: Record, folder: Path) -> None:
    text = json.dumps(record, separators=(",", ":"))
    write_atomically(Name.of(record).path(folder), text + "\n")


def read(path: Path) -> Record:
    try:
        record = json.loads(path.read_bytes())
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
    return sorted(map(read, folder.glob("records/*/*/*/*.json")), key=Name.of)


def results_table(records: Iterable[Record]) -> pd.DataFrame:
    """Test scores, one row per value."""
    rows = [
        (*Name.of(record), metric, value)
        for record in sorted(records, key=Name.of)
        for metric, value in record["scores"]["test"].items()
    ]
    return pd.DataFrame(rows, columns=[*Name._fields, "metric", "value"]).astype({"value": float})


def write_results(records: Iterable[Record], folder: Path) -> None:
    text = results_table(records).to_csv(index=False, lineterminator="\n")
    write_atomically(folder / "results.csv", text)
