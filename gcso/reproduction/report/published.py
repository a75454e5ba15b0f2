"""The values that the two papers publish."""

import csv
from functools import cache
from pathlib import Path
from typing import NamedTuple

# The slides do not name their decoder, so their values stand beside each of ours.
COMPARABLE_SETTINGS = ("paper", "mlp", "concat")
# Our control for v1 has no published value. The slides compare v1 with their vanilla model.
_PUBLISHED_AS = {"v1-unanchored": "vanilla"}


class Entry(NamedTuple):
    """A cell of a published table."""

    table: str
    dataset: str
    method: str
    metric: str


class Value(NamedTuple):
    """What it holds, as fractions."""

    mean: float
    sd: float | None


@cache
def published() -> dict[Entry, Value]:
    """Every cell of published.csv."""
    with Path(__file__).with_name("published.csv").open(encoding="utf-8") as file:
        return {
            Entry(*(row[name] for name in Entry._fields)): Value(
                float(row["mean"]), float(row["std"]) if row["std"] else None
            )
            for row in csv.DictReader(file)
        }


@cache
def published_effect(dataset: str, first: str, second: str, metric: str) -> float | None:
    """The first method's value minus the second's, if one published table has both."""
    for entry, value in published().items():
        if entry[1:] == (dataset, first, metric):
            other = published().get(entry._replace(method=_PUBLISHED_AS.get(second, second)))
            if other:
                return value.mean - other.mean
    return None
