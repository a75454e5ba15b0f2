"""python -m benchmarks [SECTION ...]: print each table, and put it into its page of the manual."""

import argparse
import inspect
from collections.abc import Callable
from pathlib import Path

import psutil
import torch

from benchmarks import (
    commands,
    files,
    growth,
    limits,
    links,
    profiles,
    readers,
    review,
    scale,
    shortcuts,
    speed,
    tricks,
)
from gcso.files import replace_block
from gcso.methods.checks import require_choice

TIMINGS: dict[str, Callable[..., speed.Rows]] = {
    "training": speed.training,
    "gcso": speed.whole_run,
    "links": speed.links,
    "start-up": commands.start_up,
    "end-to-end": commands.end_to_end,
    "json": commands.json_features,
    "loop": commands.loop,
    "files": files.formats,
    "links-command": links.command,
    "hubs": links.hubs,
    "scale": scale.methods,
    "calibrate": scale.calibrate,
    "largest": files.largest,
    "shortcuts": shortcuts.gains,
    "tricks": tricks.gains,
    "link-tricks": links.tricks,
    "readers": readers.planetoid,
    "profiles": profiles.profiles,
    "gpu": speed.gpu,
}
# These hold no times, so a busy machine does them no harm.
SCORES: dict[str, Callable[..., speed.Rows]] = {
    "limits": limits.memory,
    "growth": growth.growth,
    "correction": review.correction,
    "acceptance": review.acceptance,
    "groups": review.groups,
}
SECTIONS = TIMINGS | SCORES
MANUAL = Path(__file__).parents[1] / "docs"
BUSY_CORES = 0.3  # more other work than this slows a two-thread baseline many times over


def pages_of(section: str) -> list[Path]:
    """The pages that have a place for this table. Some tables are only printed."""
    return [p for p in MANUAL.glob("*.md") if f"<!-- {section} -->" in p.read_text("utf-8")]


def rows_of(section: str, datasets: list[str]) -> speed.Rows:
    table = SECTIONS[section]
    return table(datasets) if "datasets" in inspect.signature(table).parameters else table()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=", ".join(SECTIONS))
    parser.add_argument("--datasets", nargs="+", help="only these; the docs are left alone")
    arguments = parser.parse_args()
    sections = arguments.sections or [
        s for s in SECTIONS if s != "gpu" or torch.cuda.is_available()
    ]
    for section in sections:
        require_choice(section, SECTIONS, "section")
    busy = sum(psutil.cpu_percent(2, percpu=True)) / 100
    if busy > BUSY_CORES and TIMINGS.keys() & sections:
        parser.exit(1, f"Other work keeps {busy:.1f} cores busy, which would skew the ratios.\n")
    for section in sections:
        lines: list[str] = []
        for row in rows_of(section, arguments.datasets or speed.SEVEN):
            rule = "" if lines else "\n|---|" + "--:|" * (len(row) - 1)
            lines.append(f"| {' | '.join(row)} |{rule}")
            print(lines[-1], flush=True)
        print()
        for page in [] if arguments.datasets else pages_of(section):
            replace_block(page, section, "\n".join([*lines, ""]))


if __name__ == "__main__":
    main()
