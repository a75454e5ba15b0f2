"""python -m benchmarks [SECTION ...]: print each table, and put it into docs/performance.md."""

import argparse
from pathlib import Path

import psutil
import torch

from benchmarks import growth, scale, speed
from gcso.files import replace_block
from gcso.methods.checks import require_choice

SECTIONS = {
    "training": speed.training,
    "gcso": speed.whole_run,
    "links": speed.links,
    "scale": scale.methods,
    "calibrate": scale.calibrate,
    "growth": growth.growth,
    "gpu": speed.gpu,
}
PAGE = Path(__file__).parents[1] / "docs" / "performance.md"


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
    if (busy := sum(psutil.cpu_percent(2, percpu=True)) / 100) > 0.3:
        parser.exit(1, f"Other work keeps {busy:.1f} cores busy, which would skew the ratios.\n")
    for section in sections:
        lines: list[str] = []
        for row in SECTIONS[section](arguments.datasets or speed.SEVEN):
            rule = "" if lines else "\n|---|" + "--:|" * (len(row) - 1)
            lines.append(f"| {' | '.join(row)} |{rule}")
            print(lines[-1], flush=True)
        print()
        if not arguments.datasets:
            replace_block(PAGE, section, "\n".join([*lines, ""]))


if __name__ == "__main__":
    main()
