"""Running the notebooks with papermill, and turning them into pages that work offline."""

import os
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
from gcso.reproduction.report import tables, verdicts
from gcso.reproduction.report.study import Study

PAGES = {
    "index": "Verdicts",
    "1-tour": "Tour",
    "2-empirical-study": "Empirical study",
    "3-main-results": "Main results",
    "4-ablation": "Ablation",
    "5-case-study": "Case study",
    "6-links": "Links",
    "7-open-world": "Open world",
    "8-your-graph": "Your graph",
}
_WITH_CODE = ("1-tour", "8-your-graph")


def parameters_of(name: str) -> list[str]:
    return list(papermill.inspect_notebook(str(NOTEBOOKS / f"{name}.ipynb")))


def execute(
    name: str, parameters: dict[str, Any], kernel: str = "python3"
) -> nbformat.NotebookNode:
    """Run a notebook, and return it without the timestamps that would differ between runs."""
    valid = parameters_of(name)
    for parameter in parameters:
        require_choice(parameter, valid, "parameter")  # papermill would only warn
    os.environ.setdefault("JUPYTER_PREFER_ENV_PATH", "1")
    source = str(NOTEBOOKS / f"{name}.ipynb").replace("{", "{{").replace("}", "}}")
    with tempfile.TemporaryDirectory() as sockets:
        # Local sockets keep the kernel off the network; Windows has none.
        options = {} if os.name == "nt" else {"config": _local_sockets(sockets)}
        notebook = papermill.execute_notebook(
            source,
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
    exporter = HTMLExporter(
        raw_template=(markup.TEMPLATES / "notebook.html").read_text("utf-8"),
        exclude_input=name not in _WITH_CODE,
    )
    with warnings.catch_warnings(action="ignore"):
        body, _ = exporter.from_notebook_node(notebook)
    for other in PAGES:
        body = body.replace(f'href="{other}.ipynb', f'href="{other}.html')
    if name in _WITH_CODE and study.plan and study.plan.fell_back:  # the others say so themselves
        body = study.about()._repr_html_() + body
    if name == "index":
        body += _downloads(study, folder)
    css = HtmlFormatter().get_style_defs(".highlight") if name in _WITH_CODE else ""
    write_atomically(folder / f"{name}.html", markup.page(PAGES[name], body, PAGES, css))


def _downloads(study: Study, folder: Path) -> str:
    """Export every table, and return links to the files."""
    exported = {name: tables.table(study, name) for name in tables.specs()}
    exported |= {"table-2": tables.graph_sizes(study), "verdicts": verdicts.table(study)}
    exported |= {"evidence": verdicts.evidence(study)}
    links = []
    for name, table in sorted(exported.items()):
        write_atomically(folder / "tables" / f"{name}.csv", table.csv())
        write_atomically(folder / "tables" / f"{name}.tex", table.latex())
        links.append(
            f'{name} (<a href="tables/{name}.csv">CSV</a>, <a href="tables/{name}.tex">LaTeX</a>)'
        )
    return (
        '<h2>Downloads</h2><p>Every score of every run, as fractions: <a href="results.csv">'
        f"results.csv</a>.</p><p>The tables as shown: {', '.join(links)}.</p>"
    )
