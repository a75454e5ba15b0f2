"""Time and peak memory of reading each file format. Each read gets a fresh process."""

import json
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import scipy.sparse as sp

from benchmarks.scale import _apart, _calibrate, generate
from benchmarks.speed import Rows
from gcso.own_graph.reading import Reading, limits, read_graph

SPARSE_NODES, SPARSE_FEATURES, FEATURES_PER_NODE, EDGES_PER_NODE = 22_000, 4_700, 14, 8
WORKBOOK_NODES, WORKBOOK_FEATURES = 2_000, 32
MOST_CLASSES = limits.PROBABILITIES // limits.NODES  # that a graph of any size may have

Files = tuple[str, str, str | None]  # nodes, edges and features


def _labels(y: np.ndarray) -> dict[str, np.ndarray]:
    split = np.random.default_rng(1).choice(["train", "val", ""], len(y), p=[0.05, 0.05, 0.9])
    return {
        "id": np.arange(len(y)),
        "label": np.where(split == "", "", y.astype(str)),
        "split": split,
    }


def _write_dense(folder: Path, times: int) -> dict[str, Files]:
    """A graph of Arxiv's size, with its 128 features."""
    x, pairs, y, *_ = generate(times)
    y %= MOST_CLASSES
    bare, edges = pa.table(_labels(y)), pa.table({"source": pairs[0], "target": pairs[1]})
    nodes = pa.table(_labels(y) | {f"x{j}": column for j, column in enumerate(x.T)})
    listed = bare.append_column("x", pa.FixedSizeListArray.from_arrays(x.ravel(), x.shape[1]))
    for name, table in {"nodes": nodes, "bare": bare, "list": listed, "edges": edges}.items():
        pyarrow.parquet.write_table(table, folder / f"{name}.parquet")
    pyarrow.parquet.write_to_dataset(nodes, folder / "parts", ["split"])
    pyarrow.csv.write_csv(nodes, folder / "nodes.csv")
    pyarrow.csv.write_csv(edges, folder / "edges.csv")
    plain = pyarrow.csv.WriteOptions(include_header=False, delimiter=" ")
    pyarrow.csv.write_csv(edges, folder / "edges.txt", plain)
    np.save(folder / "x.npy", x)
    return {
        "Parquet": ("nodes.parquet", "edges.parquet", None),
        "Parquet, a list column": ("list.parquet", "edges.parquet", None),
        "Parquet, a folder": ("parts", "edges.parquet", None),
        "CSV": ("nodes.csv", "edges.csv", None),
        "`.npy` and a plain edge list": ("bare.parquet", "edges.txt", "x.npy"),
    }


def _write_sparse(folder: Path, times: int) -> dict[str, Files]:
    """A graph of pages and their keywords, of which a few are common and most are rare."""
    rng, nodes = np.random.default_rng(0), SPARSE_NODES * times
    pd.DataFrame(_labels(rng.integers(4, size=nodes))).to_csv(folder / "nodes.csv", index=False)
    pairs = rng.integers(nodes, size=(EDGES_PER_NODE * nodes, 2))
    pd.DataFrame(pairs, columns=["source", "target"]).to_csv(folder / "edges.csv", index=False)
    words = (SPARSE_FEATURES * rng.random((nodes, FEATURES_PER_NODE)) ** 3).astype(int)
    row, column = np.arange(nodes).repeat(FEATURES_PER_NODE), words.ravel()
    (folder / "x.json").write_text(json.dumps(dict(enumerate(words.tolist()))))
    pd.DataFrame({"id": row, "feature": column, "value": 1}).to_csv(folder / "x.csv", index=False)
    sp.save_npz(folder / "x.npz", sp.csr_array((np.ones(len(row), np.float32), (row, column))))
    files = {"JSON": "x.json", "A long table": "x.csv", "`.npz`": "x.npz"}
    return {name: ("nodes.csv", "edges.csv", file) for name, file in files.items()}


def _write_workbook(folder: Path, times: int) -> dict[str, Files]:
    rng, nodes = np.random.default_rng(0), WORKBOOK_NODES * times
    x = pd.DataFrame(rng.standard_normal((nodes, WORKBOOK_FEATURES))).add_prefix("x")
    pairs = rng.integers(nodes, size=(EDGES_PER_NODE * nodes, 2))
    with pd.ExcelWriter(folder / "graph.xlsx") as book:
        x.assign(**_labels(rng.integers(4, size=nodes))).to_excel(
            book, sheet_name="nodes", index=False
        )
        pd.DataFrame(pairs, columns=["source", "target"]).to_excel(
            book, sheet_name="edges", index=False
        )
    return {"`.xlsx`": ("graph.xlsx", "graph.xlsx", None)}


def _write_largest(folder: Path) -> None:
    """Two CSV files at the limits on nodes, edges, cells and classes, with weights."""
    rng = np.random.default_rng(0)
    nodes, edges = limits.NODES, limits.EDGES
    ids = pa.array([f"node{number}" for number in range(nodes)])
    columns = _labels(rng.integers(MOST_CLASSES, size=nodes)) | {"id": ids}
    for j in range(limits.CELLS // limits.NODES - len(columns)):
        columns[f"x{j}"] = rng.standard_normal(nodes).round(6)
    pyarrow.csv.write_csv(pa.table(columns), folder / "nodes.csv")
    source, target = rng.integers(nodes, size=(2, edges))
    table = {
        "source": ids.take(source),
        "target": ids.take(target),
        "weight": (source + target) % 7 / 4,
    }
    pyarrow.csv.write_csv(pa.table(table), folder / "edges.csv")


def largest() -> Rows:
    """The whole command, which also trains the GCN."""
    yield ["Nodes", "Edges", "Cells", "`gcso calibrate`, s", "Peak memory, GB"]
    with tempfile.TemporaryDirectory() as folder:
        _apart(_write_largest, Path(folder))
        seconds, memory = _apart(_calibrate, Path(folder), "csv")
    sizes = limits.NODES, limits.EDGES, limits.CELLS
    yield [*(f"{size:,}" for size in sizes), f"{seconds:.0f}", f"{memory:.1f}"]


def _peak_gigabytes() -> float:
    """Of this process alone; `getrusage` would start from the peak of its parent."""
    status = Path("/proc/self/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e9


def _read(folder: Path, files: Files) -> list[str]:
    nodes, edges, features = files
    start, before = time.process_time(), _peak_gigabytes()
    graph = read_graph(
        folder / nodes, folder / edges, Reading(features=features and folder / features)
    )
    seconds, memory = time.process_time() - start, _peak_gigabytes() - before
    sizes = len(graph.ids), graph.edge_index.shape[1] // 2, len(graph.feature_names)
    return [*(f"{size:,}" for size in sizes), f"{seconds:.2f}", f"{memory:.2f}"]


def formats(datasets: list[str], sizes: tuple[int, ...] = (1, 10)) -> Rows:
    yield ["Format", "Nodes", "Edges", "Features", "CPU time, s", "Added peak memory, GB"]
    writers: list[Callable[[Path, int], dict[str, Files]]]
    writers = [_write_dense, _write_sparse, _write_workbook]
    for write in writers:
        for times in sizes:
            with tempfile.TemporaryDirectory() as folder:
                for name, files in _apart(write, Path(folder), times).items():
                    yield [name, *_apart(_read, Path(folder), files)]
