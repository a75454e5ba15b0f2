import re
import shutil
import subprocess
import sys

import nbformat
import pandas as pd
import pytest

from gcso import cli
from gcso.files import COMMITTED, NOTEBOOKS
from gcso.reproduction.experiments import records
from gcso.reproduction.experiments.registry import METHODS
from gcso.reproduction.experiments.stages import Method, Stage
from gcso.reproduction.report import pages, tables
from gcso.reproduction.report.reproduce import reproduce
from gcso.reproduction.report.study import Study


def check_page(folder, name):
    html = (folder / f"{name}.html").read_text("utf-8")
    assert "<script" not in html and not re.search(r'src="(?!data:)', html)
    assert html.count("<img") == len(re.findall(r'<img alt="[^"]{20}', html))
    assert all((folder / link).exists() for link in re.findall(r'href="([^"#]+)', html))
    assert "&lt;b&gt;" not in html and "**" not in html and not re.search(r"\bnan\b", text(html))
    if name in ("1-tour", "8-your-graph", "9-review"):
        return
    assert re.search(r'"note"><p><b>(Yes|No|In part|Reproduced)', html[: html.index("<table")])
    exports = re.findall(r'</table></div>\s*<p class="downloads">.*?href="(.*?)"', html)
    assert len(exports) == html.count("<table")
    for link in exports:
        table = pd.read_csv(folder / link)
        words = table.select_dtypes(exclude="number").stack().dropna().astype(str)
        assert not words.str.fullmatch(r"[−+-]?[\d.,]+( ± .*)?").any()
        assert not table.columns.str.contains(r"\.\d$").any()  # pandas numbers a repeated heading


def text(html):
    return re.sub(r"<[^>]*>", "", html)


def test_every_notebook_has_a_page():
    assert {path.stem for path in NOTEBOOKS.glob("*.ipynb")} == set(pages.PAGES)


@pytest.mark.parametrize("name", pages.PAGES)
def test_notebooks_are_committed_executed_and_their_pages_are_sound(name):
    code = [c for c in nbformat.read(NOTEBOOKS / f"{name}.ipynb", 4).cells if c.cell_type == "code"]
    assert all(cell.execution_count for cell in code)  # nbval passes any cell that is not
    check_page(COMMITTED, name)


def test_the_committed_exports_hold_the_records_means():
    table = pd.read_csv(COMMITTED / "tables/table-3.csv").set_index(["Group", "Method"])
    results = pd.read_csv(COMMITTED / "results.csv")
    ours = results.query("setting == 'paper' and dataset == 'cora' and method == 'cagcn'")
    (row,) = table.loc["Cora"].filter(regex="^CaGCN", axis=0).to_dict("records")
    assert row["ECE"] == pytest.approx(ours.query("metric == 'ece'").value.mean())


PLUGIN = """
import torch
from torch_geometric.data import Data
import gcso

y = torch.arange(600) % 3
ring = torch.stack([torch.arange(600), (torch.arange(600) + 3) % 600])
data = Data(torch.eye(3)[y] + torch.randn(600, 3), ring, y=y)
gcso.register_dataset("rings", data, id_classes=[0, 1])
gcso.register_method("features", model=lambda data: 2 * data.x[:, :2])
"""


def test_a_fresh_run_with_a_plugin_gives_sound_pages(tmp_path, monkeypatch, registry):
    installed = tmp_path / "{braces}"
    shutil.copytree(NOTEBOOKS, installed)
    monkeypatch.setattr(pages, "NOTEBOOKS", installed)
    monkeypatch.setattr(pages, "PAGES", {"index": "Verdicts"})
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "mine.py").write_text(PLUGIN)
    options = {"datasets": ["rings"], "methods": ["gcn", "features"], "jobs": 1}
    study = reproduce("smoke", "~/out", plugin="~/mine.py", **options)
    assert not study.missing  # so the kernel's keys were the same, though the graph is random

    out = tmp_path / "out"
    for page in NOTEBOOKS.glob("[0-9]*.ipynb"):
        (out / f"{page.stem}.html").touch()
    check_page(out, "index")
    html = (out / "index.html").read_text("utf-8")
    opening = text(html[: html.index("Which method should I use?")])
    assert "Optimized Graph Structures" in opening and "Stochastic Centering" in opening
    assert html.count('alt="Forest plot') == 2 and "<code>gcso.OpenWorldCalibrator()" in html
    (fresh,) = pd.read_csv(out / "tables/summary.csv").query("`Method, run` == 'this run'").ECE
    results = pd.read_csv(out / "results.csv").query("setting == 'paper' and metric == 'ece'")
    assert fresh == pytest.approx(results.query("method == 'gcn'").value.mean())
    assert "features" in [row[0] for row in tables.table(study, "table-3").groups[0].rows]


def test_with_no_benchmark_a_run_falls_back_and_keeps_its_sources_apart(tmp_path, monkeypatch):
    monkeypatch.setenv("GCSO_DATA", str(tmp_path / "nothing"))
    study = Study("main", tmp_path, methods=["gcn"], seeds=1, jobs=1)
    assert "embedded graph" in repr(study) and str(tmp_path / "nothing/Cora/raw") in repr(study)
    digits, cora = tables.table(study, "table-3").groups[:2]
    assert [(row[0], *row[0].below, row[-1]) for row in digits.rows] == [("GCN", "this run", "1")]
    assert {row[0].below[0] for row in cora.rows} == {"committed"} and "Not run" in cora.note


def test_a_failed_cell_gives_pages_and_a_failing_status(tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(METHODS, "broken", Method("Broken", Stage(lambda data: 1 / 0)))
    monkeypatch.setattr(pages, "PAGES", {})
    arguments = ["reproduce", "--profile", "smoke", "--methods", "broken", "gcl", "--jobs", "1"]
    assert cli.main([*arguments, "--out", str(tmp_path)]) == 1
    assert "ZeroDivisionError" in capsys.readouterr().err
    assert {record["method"] for record in records.read_all(tmp_path)} == {"gcl"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--profile", "fast"], "smoke, quick, paper"),
        (["--methods", "gcn,gnc"], "gcn+ts"),
        (["--kernel", "none-such"], "python3"),
        (["--out", str(COMMITTED)], "make publish"),
    ],
)
def test_bad_options_are_named(arguments, message, capsys):
    assert cli.main(["reproduce", *arguments]) == 2
    assert message in capsys.readouterr().err


def test_an_unknown_notebook_parameter_is_an_error():
    with pytest.raises(ValueError, match="seed, episodes, device"):
        pages.execute("1-tour", {"sead": 1})


def test_nbval_notices_one_changed_digit(tmp_path):
    text = (NOTEBOOKS / "4-ablation.ipynb").read_text("utf-8")
    altered = re.sub(r"<td>8(\d\.\d\d ±)", r"<td>7\1", text, count=1)
    (tmp_path / "altered.ipynb").write_text(altered, "utf-8")
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "--nbval",
        "--nbval-current-env",
        "altered.ipynb",
    ]
    assert (
        "1 failed" in subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    )
