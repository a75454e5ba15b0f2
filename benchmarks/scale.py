"""Time and peak memory on generated graphs of Arxiv's size. Each job gets a fresh process."""

import multiprocessing
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.speed import Rows
from gcso.reproduction.data.benchmarks import BENCHMARKS
from gcso.reproduction.data.readers import Raw
from gcso.reproduction.experiments.cells import Cell
from gcso.reproduction.experiments.profiles import MAIN

NODES, EDGES, FEATURES, CLASSES = 169_343, 1_166_243, 128, 40
BUDGET = {"episodes": 2, "epochs": 20}


def generate(times: float = 1) -> Raw:
    """Noisy class centres as features; two edges in three stay in a class; degrees are skewed."""
    rng, nodes, edges = np.random.default_rng(0), round(NODES * times), round(EDGES * times)
    y = np.arange(nodes) % CLASSES
    x = rng.standard_normal((nodes, FEATURES), np.float32)
    x += 0.2 * rng.standard_normal((CLASSES, FEATURES), np.float32)[y]
    source, rank = rng.integers(nodes, size=edges), (rng.random(edges) ** 2 * (nodes // CLASSES))
    kind = np.where(rng.random(edges) < 2 / 3, y[source], rng.integers(CLASSES, size=edges))
    train, val, test = np.split(rng.permutation(nodes), [int(0.54 * nodes), int(0.71 * nodes)])
    return Raw(x, np.stack([source, rank.astype(int) * CLASSES + kind]), y, (train, val, test))


def _apart(job: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(job, *arguments).result()


def _gigabytes(who: int) -> float:
    return resource.getrusage(who).ru_maxrss * 1024 / 1e9


def _method(name: str) -> tuple[float, float, float]:
    BENCHMARKS["arxiv"] = replace(BENCHMARKS["arxiv"], read=lambda paths: generate(), folder="")
    short, full = Cell(name, "arxiv", 0, budget=BUDGET), Cell(name, "arxiv", 0)
    record, fresh = short.compute("cpu", {})
    seconds = [result.seconds for result in fresh.values()]
    seconds += [record["seconds"] - sum(seconds)] * (len(short.stages) - len(seconds))
    longest = sum(
        taken * np.prod([stage.settings.get(key, most) / most for key, most in BUDGET.items()])
        for taken, (_, stage) in zip(seconds, full.stages, strict=True)
    )
    return record["seconds"], float(longest), _gigabytes(resource.RUSAGE_SELF)


def methods(datasets: list[str]) -> Rows:
    yield [
        "Method",
        "2 episodes or 20 epochs, s",
        "Peak memory, GB",
        "Full run, min (extrapolated)",
    ]
    for name in MAIN[:11]:
        seconds, longest, memory = _apart(_method, name)
        yield [
            f"`{name}`",
            f"{seconds:.0f}",
            f"{memory:.1f}",
            f"{longest / 60:.0f}" if longest > 30 else "<1",
        ]


def _write_tables(folder: Path, times: int) -> None:
    x, edges, y, *_ = generate(times)
    rng, known = np.random.default_rng(1), 30
    split = rng.choice(["train", "val", "test", ""], len(y), p=[0.05, 0.05, 0.05, 0.85])
    split[y >= known] = ""
    logits = rng.standard_normal((len(y), known), np.float32) + 2 * np.eye(CLASSES, known)[y]
    columns = {
        "id": np.arange(len(y)),
        "label": np.where(split == "", "", y.astype(str)),
        "split": split,
    }
    tables = [pd.DataFrame(x).add_prefix("x"), pd.DataFrame(logits).add_prefix("logit_")]
    pd.concat([pd.DataFrame(columns), *tables], axis=1).to_parquet(folder / "nodes.parquet")
    pd.DataFrame(edges.T, columns=["source", "target"]).to_parquet(folder / "edges.parquet")


def _calibrate(folder: Path, kind: str = "parquet") -> tuple[float, float]:
    command = [sys.executable, "-m", "gcso", "calibrate", f"nodes.{kind}", f"edges.{kind}"]
    start = time.perf_counter()
    subprocess.run([*command, "--out", "out"], cwd=folder, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start, _gigabytes(resource.RUSAGE_CHILDREN)


def calibrate(datasets: list[str]) -> Rows:
    yield ["Nodes", "Edges", "`gcso calibrate`, s", "Peak memory, GB"]
    for times in (1, 10):
        with tempfile.TemporaryDirectory() as folder:
            _apart(_write_tables, Path(folder), times)
            seconds, memory = _apart(_calibrate, Path(folder))
        yield [f"{NODES * times:,}", f"{EDGES * times:,}", f"{seconds:.0f}", f"{memory:.1f}"]
