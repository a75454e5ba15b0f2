"""`make publish [RUN=folder]`: rebuild the committed notebooks, pages and README figures.

With a folder, its current records first join or replace the committed ones.
"""

import sys
from pathlib import Path

import nbformat

from gcso.display.plots import Picture
from gcso.files import COMMITTED, NOTEBOOKS, replace_block, write_atomically
from gcso.reproduction.experiments import profiles, records
from gcso.reproduction.experiments.records import Name, Record
from gcso.reproduction.report import checks, figures, labellings, pages, tables, versions
from gcso.reproduction.report.study import Study


def merge(committed: list[Record], run: list[Record]) -> list[Record]:
    """The committed records, with the run's current ones of the papers' cells, at any seed.

    A method's records of an earlier version are replaced all at once, or not at all.
    """
    cells = profiles.profile("paper", profiles.REPORTED_GRAPHS, seeds=1).cells()
    wanted = {cell.name: cell for cell in cells}
    new = {
        name: record
        for record in run
        if (cell := wanted.get((name := Name.of(record))._replace(seed=0)))
        and record["key"] == cell.key_at(name.seed)
    }
    if not new:
        raise SystemExit("That folder holds no current record of the papers' cells.")
    old = {Name.of(record): record for record in committed}
    for method in versions.earlier_methods(committed):
        left = [name for name in old if name.method == method and name not in new]
        if left and any(name.method == method for name in new):
            print(f"{method} keeps its earlier results: {len(left)} of them are still to be rerun.")
            new = {name: record for name, record in new.items() if name.method != method}
    return list((old | new).values())


def publish(run: Path | None = None) -> None:
    """Rewrite `reports/`, the notebooks' outputs and the generated parts of the manual."""
    found = records.read_all(COMMITTED)
    if run:
        found = merge(found, records.read_all(run.expanduser()))
        records.write_packed(found, COMMITTED)
    records.write_results(found, COMMITTED)
    earlier = versions.earlier_methods(found)
    checks.save(checks.read(), earlier)
    if rerun := [method for method in versions.declared_earlier() if method not in earlier]:
        print(f"Now current: {', '.join(rerun)}. Remove committed_version from their stages.")
    study = Study(None)
    for name in pages.PAGES:
        notebook = pages.execute(name, {})
        write_atomically(NOTEBOOKS / f"{name}.ipynb", nbformat.writes(notebook) + "\n")
        pages.write_page(name, notebook, study, COMMITTED)
    _update_readme(study, COMMITTED.parent)


def _update_readme(study: Study, root: Path) -> None:
    picture = figures.bars(study, "open_ece", ["gcn+ts", "gcso", "gnnsafe", "open-world"])
    if isinstance(picture, Picture):
        write_atomically(root / "docs" / "open-ece.png", picture.png)
    summary, overview = tables.table(study, "summary"), labellings.overview(study)
    blocks = {
        "summary": (f"{summary.groups[0].title}, in percent (Brier as a fraction):", summary),
        "labels": (overview.caption, overview),
    }
    for name, (caption, table) in blocks.items():
        text = f"{caption}\n\n{table.markdown()}"
        if "†" in text:
            text += "\n† From [an earlier version](docs/reproducing.md#earlier-versions).\n"
        replace_block(root / "README.md", name, text)


if __name__ == "__main__":
    publish(*map(Path, sys.argv[1:2]))
