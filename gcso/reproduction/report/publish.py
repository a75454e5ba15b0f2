"""`make publish [RUN=folder]`: rebuild the committed notebooks, pages and README figures.

With a folder, its records of the paper profile first replace the committed ones of the same cells.
"""

import sys
from pathlib import Path

import nbformat

from gcso.display.plots import Picture
from gcso.files import COMMITTED, NOTEBOOKS, replace_block, write_atomically
from gcso.reproduction.experiments import grid, profiles, records
from gcso.reproduction.report import figures, labellings, pages, tables
from gcso.reproduction.report.study import Study


def publish(run: Path | None = None) -> None:
    if run:
        found = records.read_all(run)
        graphs = {record["dataset"] for record in found} & set(profiles.REPORTED_GRAPHS)
        if not graphs:
            raise SystemExit(f"{run} holds no records of the papers' graphs.")
        for record in grid.finished(profiles.profile("paper", graphs).cells(), run):
            records.write(record, COMMITTED)
    records.write_results(records.read_all(COMMITTED), COMMITTED)
    study, root = Study(None), COMMITTED.parent
    for name in pages.PAGES:
        notebook = pages.execute(name, {})
        write_atomically(NOTEBOOKS / f"{name}.ipynb", nbformat.writes(notebook) + "\n")
        pages.write_page(name, notebook, study, COMMITTED)
    picture = figures.bars(study, "open_ece", ["gcn+ts", "gcso", "gnnsafe", "open-world"])
    if isinstance(picture, Picture):
        write_atomically(root / "docs" / "open-ece.png", picture.png)
    summary = tables.table(study, "summary")
    text = f"{summary.groups[0].title}, in percent (Brier as a fraction):\n\n{summary.markdown()}"
    replace_block(root / "README.md", "summary", text)
    overview = labellings.overview(study)
    replace_block(root / "README.md", "labels", f"{overview.caption}\n\n{overview.markdown()}")


if __name__ == "__main__":
    publish(*map(Path, sys.argv[1:2]))
