"""`make reproduce` from start to end, and beside the first release."""

import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.commands import timed
from benchmarks.speed import Rows
from gcso.reproduction.experiments import grid, records
from gcso.reproduction.experiments.cells import Cell

CHECKOUT = Path(__file__).parents[1]
FIRST_RELEASE = "f3dee5a"  # the commit of 0.1.0


def _reproduce(checkout: Path, profile: str, out: Path) -> float:
    options = f"PYTHON={sys.executable}", f"PROFILE={profile}", "DEVICE=cpu", f"ARGS=--out '{out}'"
    command = ["make", "reproduce", *options]
    return timed(lambda: subprocess.run(command, cwd=checkout, check=True, capture_output=True))[0]


def _first_release(folder: Path) -> Path:
    archive = subprocess.check_output(["git", "archive", FIRST_RELEASE], cwd=CHECKOUT)
    folder.mkdir()
    subprocess.run(["tar", "-x"], input=archive, cwd=folder, check=True)
    return folder


def _cells_of(run: Path) -> list[Cell]:
    found = records.read_all(run)
    return [Cell(r["method"], r["dataset"], r["seed"], r["setting"]) for r in found]


def profiles() -> Rows:
    def row(title: str, run: Path, seconds: float) -> list[str]:
        return [title, str(len(_cells_of(run))), f"{seconds:.0f}"]

    yield ["Run", "Cells", "Seconds"]
    with tempfile.TemporaryDirectory() as temporary:
        smoke, quick, old, same = (Path(temporary, n) for n in ("smoke", "quick", "old", "same"))
        yield row("`smoke`", smoke, _reproduce(CHECKOUT, "smoke", smoke))
        yield row("`quick`", quick, _reproduce(CHECKOUT, "quick", quick))
        pages = _reproduce(CHECKOUT, "quick", quick)
        yield row("`quick` again, which only writes the pages", quick, pages)

        release = _first_release(Path(temporary, "release"))
        yield row("`quick` in release 0.1.0", old, _reproduce(release, "quick", old))
        computing, _ = timed(lambda: grid.complete(_cells_of(old), same, device="cpu"))
        yield row("That release's cells in this one, with the pages", same, computing + pages)
