"""What a user waits for: whole commands, and the steps of the review loop."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import torch

import gcso
from benchmarks import files, scale
from benchmarks.speed import Rows
from gcso.files import EXAMPLE
from gcso.methods import metrics
from gcso.methods.pyg import Data, new_data
from gcso.own_graph.fitting import Arrays
from gcso.own_graph.reading import Reading, read_graph
from gcso.reproduction.data.benchmarks import BENCHMARKS

REPEATS = 5  # of a short command, of which the fastest counts


def timed(job: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = job()
    return time.perf_counter() - start, result


def python(*arguments: object) -> float:
    command = [sys.executable, *map(str, arguments)]
    return timed(lambda: subprocess.run(command, check=True, capture_output=True))[0]


def start_up() -> Rows:
    yield ["", "`gcso calibrate`, s", "`import torch`, s", "Ratio"]
    with tempfile.TemporaryDirectory() as out:
        command = "-m", "gcso", "calibrate", EXAMPLE / "nodes.csv", EXAMPLE / "edges.csv"
        times = [
            (python(*command, "--out", out), python("-c", "import torch")) for _ in range(REPEATS)
        ]
    ours, torchs = np.min(times, 0)
    yield ["The example", f"{ours:.2f}", f"{torchs:.2f}", f"{ours / torchs:.1f}×"]


def _write_csv(data: Data, folder: Path) -> None:
    split = np.select([data.train_mask.numpy(), data.val_mask.numpy()], ["train", "val"], "")
    label = np.where(split == "", "", np.char.add("c", data.y.numpy().astype(str)))
    words = {f"w{index}": column for index, column in enumerate(data.x.T.contiguous().numpy())}
    nodes = pa.table({"id": np.arange(len(label)), "label": label, "split": split} | words)
    source, target = data.edge_index[:, data.edge_index[0] < data.edge_index[1]].numpy()
    pyarrow.csv.write_csv(nodes, folder / "nodes.csv")
    pyarrow.csv.write_csv(pa.table({"source": source, "target": target}), folder / "edges.csv")


def _open_brier(path: Path, data: Data) -> float:
    table = pd.read_csv(path)[data.test_mask.numpy()]
    right = table.prediction.str[1:].astype(int).to_numpy() == data.y[data.test_mask].numpy()
    return metrics.binary_brier(table.confidence.to_numpy(), right)


def end_to_end() -> Rows:
    yield ["Graph", "`gcso calibrate`, s", "Plain script, s", "Ratio", "Open Brier", "The script's"]
    for name in ("pubmed", "cs", "physics"):
        data = gcso.load_dataset(name, labelling="per-class", normalise=False)
        with tempfile.TemporaryDirectory() as temporary:
            folder = Path(temporary)
            _write_csv(data, folder)
            tables = folder / "nodes.csv", folder / "edges.csv"
            ours = python("-m", "gcso", "calibrate", *tables, "--out", folder, "--device", "cpu")
            plain = python(
                Path(__file__).with_name("plain_script.py"), *tables, folder / "plain.csv"
            )
            briers = [_open_brier(folder / f, data) for f in ("predictions.csv", "plain.csv")]
        times = f"{ours:.1f}", f"{plain:.1f}", f"{plain / ours:.1f}×"
        yield [BENCHMARKS[name].title, *times, *(f"{brier:.3f}" for brier in briers)]


def _from_json(folder: Path) -> tuple[float, float, float]:
    """Seconds from the files, and for the same work from arrays; and the former's peak memory."""
    tables, features = (folder / "nodes.csv", folder / "edges.csv"), folder / "x.json"
    gcso.calibrate(EXAMPLE / "nodes.csv", EXAMPLE / "edges.csv")  # so that no import is timed
    command, _ = timed(lambda: gcso.calibrate(*tables, folder / "out", features=features))
    memory, graph = files._peak_gigabytes(), read_graph(*tables, Reading(features=features))
    data = Arrays.of(graph, directed=False)
    api, _ = timed(lambda: gcso.find_groups(gcso.NodeClassifier().fit_predict_proba(data), data))
    return command, api, memory


def json_features() -> Rows:
    yield ["Nodes", "From the files, s", "Through the API, s", "Ratio", "Peak memory, GB"]
    with tempfile.TemporaryDirectory() as folder:
        files._write_sparse(Path(folder), 1)
        command, api, memory = scale._apart(_from_json, Path(folder))
    times = f"{command:.2f}", f"{api:.2f}", f"{command / api:.2f}×"
    yield [f"{files.SPARSE_NODES:,}", *times, f"{memory:.2f}"]


def _loop_seconds(nodes: int) -> dict[str, float]:
    x, edges, y, *_ = scale.generate(nodes / scale.NODES)
    rng, known = np.random.default_rng(1), 30
    lot, truth = np.where(y < known, rng.random(len(y)), 1), torch.from_numpy(y.clip(max=known))
    fields = {"x": x, "edge_index": edges, "y": y, "train_mask": lot < 0.05}
    fields["val_mask"] = (lot >= 0.05) & (lot < 0.1)
    grown = new_data(directed=False, **{k: torch.from_numpy(v) for k, v in fields.items()})
    old = grown.subgraph(torch.arange(round(len(y) / 1.01)))
    logits = torch.from_numpy(
        rng.standard_normal((len(y), known)) + 2 * np.eye(scale.CLASSES, known)[y]
    ).float()

    seconds = {}
    seconds["fit"], calibrator = timed(
        lambda: gcso.OpenWorldCalibrator().fit(logits[: old.num_nodes], old)
    )
    seconds["score"], probs = timed(lambda: calibrator.predict_proba(logits, grown))
    seconds["start"], review = timed(lambda: gcso.Review.from_probabilities(probs, grown, known))
    asked = review.ask(200)
    seconds["accept"], _ = timed(lambda: review.tell(asked, truth[asked]).accept(0.1))
    seconds["groups"], _ = timed(lambda: gcso.find_groups(probs, grown))
    return seconds


def loop() -> Rows:
    yield [
        "Nodes",
        "Fit, s",
        "Score, 1% larger",
        "Start a review",
        "Correct and accept",
        "`find_groups`",
    ]
    _loop_seconds(4000)  # so that no import is timed
    for nodes in (20_000, 200_000):
        yield [f"{nodes:,}", *(f"{seconds:.2f}" for seconds in _loop_seconds(nodes).values())]
