"""`make checks`: a current record of each method whose committed results are out of date.

The tests recompute one seed of every method, and need a record of the present version to compare
it with. These records are kept apart, so that no table mixes two versions of a method.
"""

import sys
from collections.abc import Sequence

from gcso.files import COMMITTED, replace_block, write_atomically
from gcso.methods.checks import require_choice
from gcso.reproduction.experiments import profiles, records
from gcso.reproduction.experiments.cells import Cell
from gcso.reproduction.experiments.outputs import StageResult
from gcso.reproduction.experiments.records import Record
from gcso.reproduction.report import versions

FILE = COMMITTED / "records" / "checks.jsonl"
MANUAL = COMMITTED.parent / "docs" / "reproducing.md"


def check_cell(method: str) -> Cell:
    """Seed 0 on the smallest graph that the method is reported on."""
    on_cora = any(method in block.methods and block.covers("cora") for block in profiles.blocks())
    return Cell(method, "cora" if on_cora else "citeseer", 0)


def read() -> list[Record]:
    """The check records; none if every committed result is current."""
    return records.read_lines(FILE) if FILE.exists() else []


def save(found: list[Record], earlier: list[str]) -> None:
    """Keep the check records of the `earlier` methods, and list those methods in the manual."""
    if kept := [record for record in found if record["method"] in earlier]:
        write_atomically(FILE, records.as_lines(kept))
    else:
        FILE.unlink(missing_ok=True)
    replace_block(MANUAL, "earlier", versions.notice(earlier))


def refresh(again: Sequence[str] = ()) -> None:
    """Compute the check records that are missing, and those of the methods named in `again`."""
    earlier = versions.earlier_methods(records.read_all(COMMITTED))
    for method in again:
        require_choice(method, earlier, "method with earlier results")
    kept = {record["key"]: record for record in read() if record["method"] not in again}
    found: list[Record] = []
    cache: dict[str, StageResult] = {}
    for cell in map(check_cell, earlier):
        if cell.key not in kept:
            print(cell, flush=True)
            kept[cell.key], fresh = cell.compute("cpu", cache)
            cache |= fresh
        found.append(kept[cell.key])
    save(found, earlier)


if __name__ == "__main__":
    refresh(sys.argv[1:])
