"""Running the notebooks with papermill, and turning them into pages that work offline."""

import os
import re
import sys
import tempfile
import warnings
from pathlib import Path
from typing import Any

import nbformat
import papermill
from nbconvert import HTMLExporter
from pygments.formatters import HtmlFormatter

from gcso.display import markup
from gcso.files import NOTEBOOKS, write_atomically
from gcso.methods.checks import require_choice
from gcso.reproduction.experiments.profiles import SECTIONS
from gcso.reproduction.report import labellings, tables, verdicts
from gcso.reproduction.report.study import FELL_BACK, Study

PAGES = {
    "index": "Verdicts",
    "1-tour": "Tour",
    "2-empirical-study": "Empirical study",
    "3-main-results": "Main results",
    "4-ablation": "Ablation",
    "5-case-study": "Case study",
    "6-links": "Link prediction",
    "7-open-world": "Open world",
    "8-your-graph": "Your graph",
    "9-review": "Review",
}
_WITH_CODE = ("1-tour", "8-your-graph", "9-review")
_DOWNLOADS = re.compile(r"<!-- downloads: ([\w-]+) -->")
_BESIDE_A_TABLE = '<p class="downloads">Download as {csv}, with scores as fractions, or {tex}.</p>'
_EVERYTHING = (
    '<p><a href="results.csv">results.csv</a> has every score of every run, as fractions. The '
    "effects behind all the verdicts are in one table, as {csv} or {tex}.</p>"
)
_CSS = """
.downloads { margin: -.9rem 0 1.4rem; font-size: .85rem; }
td small { font-size: .92em; }
td.words, td.effect small { white-space: normal; }
@media (min-width: 45rem) { tr:has(.words) > :first-child { min-width: 15rem; } }
td.effect { vertical-align: top; }
"""


def _source(name: str) -> str:
    """A notebook's path as papermill wants it: it would fill in whatever is in braces."""
    return str(NOTEBOOKS / f"{name}.ipynb").replace("{", "{{").replace("}", "}}")


def parameters_of(name: str) -> list[str]:
    """The names in a notebook's parameters cell."""
    return list(papermill.inspect_notebook(_source(name)))


def execute(
    name: str, parameters: dict[str, Any], kernel: str = "python3"
) -> nbformat.NotebookNode:
    """Run a notebook, and return it without the timestamps that would differ between runs."""
    valid = parameters_of(name)
    for parameter in parameters:
        require_choice(parameter, valid, "parameter")  # papermill would only warn
    os.environ.setdefault("JUPYTER_PREFER_ENV_PATH", "1")
    with tempfile.TemporaryDirectory() as sockets:
        # Local sockets keep the kernel off the network; Windows has none.
        options = {} if os.name == "nt" else {"config": _local_sockets(sockets)}
        notebook = papermill.execute_notebook(
            _source(name),
            None,
            parameters,
            kernel_name=kernel,
            progress_bar=False,
            shutdown_kernel="immediate",
            stderr_file=sys.stderr,
            **options,
        )
    notebook.metadata = {key: notebook.metadata[key] for key in ("kernelspec", "language_info")}
    for cell in notebook.cells:
        cell.metadata = {"tags": cell.metadata.tags} if cell.metadata.get("tags") else {}
    return nbformat.from_dict(notebook)


def _local_sockets(folder: str) -> Any:
    from traitlets.config import Config

    return Config({"KernelManager": {"transport": "ipc", "ip": f"{folder}/kernel"}})


def write_page(name: str, notebook: nbformat.NotebookNode, study: Study, folder: Path) -> None:
    """Write an executed notebook as a page, and export each of its tables as CSV and LaTeX."""
    exporter = HTMLExporter(
        raw_template=(markup.TEMPLATES / "notebook.html").read_text("utf-8"),
        exclude_input=name not in _WITH_CODE,
    )
    with warnings.catch_warnings(action="ignore"):
        body, _ = exporter.from_notebook_node(notebook)
    body = re.sub(r'(href="[\w-]+)\.ipynb', r"\1.html", body)
    if study.plan and study.plan.fell_back:
        body = markup.Note(FELL_BACK)._repr_html_() + body
    body = _DOWNLOADS.sub(lambda found: _export(_table(study, found[1]), folder), body)
    if name == "index":
        body += _export(verdicts.evidence(study), folder, _EVERYTHING)
    css = _CSS + (HtmlFormatter().get_style_defs(".highlight") if name in _WITH_CODE else "")
    write_atomically(folder / f"{name}.html", markup.page(PAGES[name], body, PAGES, css))


def _table(study: Study, name: str) -> markup.Table:
    """The table that a notebook showed under this name."""
    kind, _, section = name.partition("-")
    if kind in ("verdicts", "evidence") and section in ("", *SECTIONS):
        return (verdicts.table if kind == "verdicts" else verdicts.evidence)(study, section or None)
    others = {"table-2": tables.graph_sizes, "open-world-labellings": labellings.overview}
    return others[name](study) if name in others else tables.table(study, name)


def _export(table: markup.Table, folder: Path, words: str = _BESIDE_A_TABLE) -> str:
    """Write the table's files, and return links to them."""
    stem = f"tables/{table.name}"
    write_atomically(folder / f"{stem}.csv", table.csv())
    write_atomically(folder / f"{stem}.tex", table.latex())
    return words.format(csv=f'<a href="{stem}.csv">CSV</a>', tex=f'<a href="{stem}.tex">LaTeX</a>')
