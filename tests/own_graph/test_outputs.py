import pyarrow as pa
import pytest

from gcso.own_graph.outputs import CHECKSUMS, OutputFolder, write_csv


def writing(text):
    return {"report.html": lambda path: path.write_text(text)}


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir() if path.name != CHECKSUMS}


def test_our_files_are_replaced_and_the_users_are_kept(tmp_path):
    folder = OutputFolder(tmp_path, ["report.html"], [])
    (tmp_path / "report.html").write_text("my thesis")
    assert "report-kept-1.html" in folder.write(writing("first"))[0]
    assert folder.write(writing("second")) == []
    (tmp_path / "report.html").write_text("second, with my remarks")
    folder.write(writing("third"))
    assert contents(tmp_path) == {
        "report.html": "third",
        "report-kept-1.html": "my thesis",
        "report-kept-2.html": "second, with my remarks",
    }


def test_a_failure_changes_nothing_and_a_killed_runs_leftovers_go(tmp_path):
    folder = OutputFolder(tmp_path, ["report.html"], [])
    (tmp_path / ".report.html.partial").write_text("half")
    folder.write(writing("first"))
    with pytest.raises(ZeroDivisionError):
        folder.write(writing("second") | {"other.csv": lambda path: 1 / 0})
    assert contents(tmp_path) == {"report.html": "first"}


def test_bad_folders_are_refused_at_once(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "report.html").touch()
    for out, inputs, message in [
        ("", [], "is empty"),
        ("~/report.html/results", [], "is a file"),
        ("~", [None, tmp_path / "report.html"], "would be overwritten"),
    ]:
        with pytest.raises(ValueError, match=message):
            OutputFolder(out, ["report.html"], inputs)


def test_no_cell_or_header_is_a_formula(tmp_path):
    write_csv(pa.table({"=name": ["=1+1", "-5", "@a"], "n": [-1.5, 2, 3]}), tmp_path / "t.csv")
    lines = (tmp_path / "t.csv").read_text().replace('"', "").splitlines()
    assert lines == ["'=name,n", "'=1+1,-1.5", "-5,2", "'@a,3"]
