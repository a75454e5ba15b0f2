"""Every format has a limit, which is met before the file is parsed."""

import gzip
import io
import json
import subprocess
import sys

import numpy as np
import openpyxl
import pandas as pd
import pytest
import scipy.sparse as sp

from gcso.own_graph.reading import limits
from tests.own_graph.reading.files import tables

UNDER_A_CAP = """
import resource, sys
from gcso.own_graph.reading import Reading, read_graph
resource.setrlimit(resource.RLIMIT_DATA, (4 * 10**9, 4 * 10**9))
nodes, edges, *cases = sys.argv[1:]
for role, path in zip(cases[::2], cases[1::2]):
    files = {"nodes": nodes, "edges": edges, "features": None} | {role: path}
    try:
        read_graph(files["nodes"], files["edges"], Reading(features=files["features"]))
    except ValueError as error:
        print(error)
assert "sklearn" not in sys.modules, "it takes a second to import"
"""


def written(write):
    write(buffer := io.BytesIO())
    return buffer.getvalue()


def test_small_files_that_stand_for_huge_ones_are_refused_under_a_4_gb_cap(save, tmp_path):
    million = gzip.compress(b"a,b\n" * 10**6)
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD1048576"] = "id", "stray"
    np.lib.format.open_memmap(tmp_path / "f.npy", "w+", np.int8, (2, 60_000))
    cases = [
        (
            "edges",
            "e.csv.gz",
            gzip.compress(b"source,target\na,b\n") + million * 20,
            "20,000,000 rows",
        ),
        ("edges", "e.txt.gz", gzip.compress(b"a b\n" * 10**6) * 21, "20,000,000 rows"),
        ("nodes", "n.csv.gz", gzip.compress(b"x" * 2**25), "16,777,216 characters"),
        (
            "nodes",
            "n.parquet",
            pd.DataFrame({"id": np.zeros(2_000_001, bool)}).to_parquet(),
            "2,000,000 rows",
        ),
        ("nodes", "n.xlsx", written(book.save), "10,000,000 cells"),
        ("features", "f.json.gz", gzip.compress(b" " * 10**6) * 5_000, "100,000,000 bytes"),
        ("features", "f.csv.gz", gzip.compress(b"id,feature\n") + million * 51, "50,000,000 rows"),
        (
            "features",
            "f.npz",
            written(lambda f: sp.save_npz(f, sp.coo_array((2, 10**12)))),
            "1,000,000 features",
        ),
        ("features", "f.npy", tmp_path / "f.npy", "50,000 columns"),
    ]
    arguments = [save("nodes.csv", "id,label\na,x\nb,y\n"), save("edges.csv", "source,target\n")]
    for role, name, content, _ in cases:
        arguments += [role, save(name, content)]
    command = [sys.executable, "-c", UNDER_A_CAP, *arguments]
    errors = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    for (_, name, _, limit), error in zip(cases, errors.splitlines(), strict=True):
        assert f"{name}: it is over the limit of {limit}" in error


@pytest.mark.parametrize("ending", ["\n", ""])
def test_the_limit_on_rows_is_exact(ending, read, monkeypatch):
    monkeypatch.setattr(limits, "EDGES", 3)
    assert read(edges="Title\nsource,target" + "\nn5,n6" * 3 + ending).edge_index.shape == (2, 2)
    with pytest.raises(ValueError, match="over the limit of 3 rows"):
        read(edges="Title\nsource,target" + "\nn5,n6" * 4 + ending)


@pytest.mark.parametrize("limit", ["CELLS", "TABLE_BYTES", "NODES"])
@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_limits_are_met_before_parsing(suffix, limit, read, save, monkeypatch):
    path = save(f"n.{suffix}", getattr(tables()[0], f"to_{suffix}")())
    monkeypatch.setattr(limits, limit, 100)
    monkeypatch.delattr("pyarrow.csv.read_csv")
    monkeypatch.delattr("pyarrow.parquet.ParquetFile.read")
    with pytest.raises(ValueError, match="over the limit of 100 "):
        read(path)


def test_a_folder_counts_all_its_parts_and_every_number_of_a_list(read, tmp_path, monkeypatch):
    (tmp_path / "n").mkdir()
    for name in "ab":
        pd.DataFrame({"id": [name], "emb": [np.ones(59)]}).to_parquet(tmp_path / "n" / name)
    monkeypatch.setattr(limits, "CELLS", 119)
    with pytest.raises(ValueError, match="over the limit of 119 cells"):
        read(tmp_path / "n")


def test_sparse_entries_are_counted(read, save, monkeypatch):
    monkeypatch.setattr(limits, "SPARSE_ENTRIES", 100)
    matrix = written(lambda file: sp.save_npz(file, sp.csr_array(np.ones((120, 1)))))
    for path in save("f.npz", matrix), save("f.json", json.dumps({"n5": list(range(101))})):
        with pytest.raises(ValueError, match="over the limit of 100 entries"):
            read(features=path)
