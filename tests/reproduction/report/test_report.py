import csv
import io
import re
import subprocess
import sys

import nbformat
import numpy as np
import pytest
from scipy import stats

from gcso import cli
from gcso.display.markup import Group, Note, Table
from gcso.files import COMMITTED, NOTEBOOKS
from gcso.reproduction.experiments import records
from gcso.reproduction.experiments.registry import METHODS
from gcso.reproduction.experiments.stages import Method, Stage
from gcso.reproduction.report import claims, findings, pages, tables, verdicts
from gcso.reproduction.report.study import Source, Study


def source(label="committed", **scores):
    """Records on Cora from method → [(ece, accuracy) per seed]."""
    rest = {"ece_floor": 0.02, "ece_over": 0, "ece_under": 0}
    return Source(
        label,
        (
            {"task": "node", "setting": "paper", "dataset": "cora", "method": method, "seed": seed}
            | {"scores": {"test": {"ece": ece, "accuracy": accuracy} | rest}}
            for method, runs in scores.items()
            for seed, (ece, accuracy) in enumerate(runs)
        ),
    )


@pytest.mark.parametrize(
    ("shift", "verdict"), [(-2, verdicts.HOLDS), (0, verdicts.CLOSE), (2, verdicts.FAILS)]
)
def test_a_verdict_follows_the_paired_t_interval(shift, verdict):
    differences = np.random.default_rng(0).normal(shift, size=10)
    low, high = stats.ttest_1samp(differences, 0).confidence_interval()
    found = verdicts.judge(differences, above=False)
    assert found == (pytest.approx((low + high) / 2), pytest.approx((high - low) / 2), verdict)
    assert verdicts.judge(differences[:9], above=False).verdict == verdicts.TOO_FEW


@pytest.mark.parametrize(("loss", "verdict"), [(0.009, verdicts.HOLDS), (0.011, verdicts.FAILS)])
def test_comparable_accuracy_allows_one_point(loss, verdict):
    base = [
        (0.05 + 0.01 * seed, 0.7 + 0.01 * seed) for seed in range(10)
    ]  # only pairing shows the gain
    run = source(gcn=base, gcso=[(ece - 0.001, accuracy - loss) for ece, accuracy in base])
    claim = claims.CLAIMS["The GCSO paper"]["GCSO beats GCN at comparable accuracy"]
    assert verdicts.verdict(run, "cora", claim) == verdict


def test_the_summary_counts_verdicts_and_gaps():
    study = Study(None)
    base = [(0.099 + 0.0001 * seed, 0.82) for seed in range(10)]  # published: 0.0990 and 0.8418
    study.sources = [source(gcn=base, gcso=[(ece + 0.1, 0.5) for ece, _ in base])]
    agreement, central, count = findings.summary(study).sentences
    assert "Of 4 " in agreement and "within 1 point of 1, and within 3 of 2." in agreement
    assert central == "“GCSO beats GCN at comparable accuracy”: does not hold on 1 of 1 graphs."
    assert "0 hold on most graphs, 1 do not, and 0 are mixed" in count
    (group,) = verdicts.table(study, "GCSO beats GCN").groups
    assert group.rows == [["GCSO beats GCN at comparable accuracy", "does not"]]
    assert not verdicts.table(study, "OOD nodes").groups


def test_a_table_has_our_value_beside_the_published_one():
    study = Study(None)
    study.sources = [source(gcn=[(0.1, 0.8), (0.2, 0.9)])]
    table = tables.table(study, "table-3")
    expected = [
        "GCN",
        "2",
        "85.00 ± 7.07",
        "84.18 ± 0.28",
        "15.00 ± 7.07",
        "9.90 ± 0.61",
        "2.00",
        "",
    ]
    assert table.groups[0].rows == [expected]
    assert "Not run" in table.groups[1].note and "--datasets citeseer" in table.groups[1].command


def test_text_stays_text_in_every_format():
    nasty = ["<b>x</b>", "=1+1", r"50% \input{a} & b_c", "-0.5"]
    table = Table("<i>", list("abcd"), [Group("@g", [nasty])])
    assert "<b>x" not in table._repr_html_() + Note(*nasty)._repr_html_()
    assert list(csv.reader(io.StringIO(table.csv())))[1] == ["'@g", nasty[0], "'=1+1", *nasty[2:]]
    assert r"50\% \textbackslash{}input\{a\} \& b\_c" in table.latex()


def test_with_no_benchmark_a_run_falls_back_and_keeps_its_sources_apart(tmp_path, monkeypatch):
    monkeypatch.setenv("GCSO_DATA", str(tmp_path / "nothing"))
    study = Study("main", tmp_path, methods=["gcn"], seeds=1, jobs=1)
    assert "embedded graph" in repr(study) and str(tmp_path / "nothing/Cora/raw") in repr(study)
    digits, cora = tables.table(study, "table-3").groups[:2]
    assert [row[:3] for row in digits.rows] == [["GCN", "this run", "1"]]
    assert {row[1] for row in cora.rows} == {"committed"} and "Not run" in cora.note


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


@pytest.mark.parametrize("name", pages.PAGES)
def test_notebooks_are_committed_executed_and_their_pages_work_offline(name):
    code = [c for c in nbformat.read(NOTEBOOKS / f"{name}.ipynb", 4).cells if c.cell_type == "code"]
    assert all(cell.execution_count for cell in code)  # nbval passes any cell that is not
    html = (COMMITTED / f"{name}.html").read_text("utf-8")
    assert "<script" not in html and not re.search(r'src="(?!data:)', html)
    assert html.count("<img") == len(re.findall(r'<img alt="[^"]{20}', html))
    assert all((COMMITTED / link).exists() for link in re.findall(r'href="([^"#]+)', html))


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
