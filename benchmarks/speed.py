"""Ratios to PyG. Each timed job builds its inputs, warms up, and returns the work to be timed."""

import math
import multiprocessing
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from statistics import geometric_mean
from typing import Any

import torch

import gcso
from benchmarks.pyg import PlainAnchored, node_trainer
from gcso.methods.graph import Graph
from gcso.methods.models.gcn import GCN
from gcso.reproduction.data.benchmarks import BENCHMARKS
from gcso.reproduction.experiments.cells import Cell
from gcso.reproduction.experiments.profiles import GRAPHS

Work = Callable[[], Any]
Job = Callable[[], tuple[Work, int]]  # the work, and how many units (epochs, runs) it is
Rows = Iterator[list[str]]
SEVEN = [name for name in GRAPHS if name != "arxiv"]


def _seconds(job: Job, threads: int, together: Any, least: float) -> float:
    torch.set_num_threads(threads)
    work, units = job()
    together.wait()
    start, calls = time.perf_counter(), 0
    while not calls or time.perf_counter() - start < least:
        work()
        calls += 1
    return (time.perf_counter() - start) / calls / units


@cache
def _workers() -> tuple[ProcessPoolExecutor, Any]:
    context = multiprocessing.get_context("spawn")
    return ProcessPoolExecutor(2, context), context.Manager()


@cache
def measure(job: Job, processes: int, threads: int) -> float:
    """Seconds per unit of work, over all the processes that do it at once."""
    pool, manager = _workers()
    together = manager.Barrier(processes)
    runs = [pool.submit(_seconds, job, threads, together, 1.0) for _ in range(processes)]
    return sum(run.result() for run in runs) / processes**2


def both_cores(job: Job) -> float:
    return min(measure(job, 2, 1), measure(job, 1, 2))


def _pyg_epochs(dataset: str, form: str) -> tuple[Work, int]:
    train = node_trainer(gcso.load_dataset(dataset, sparse=True), form)
    train(1)
    return partial(train, 5), 5


@cache
def pyg_epochs(dataset: str, form: str) -> Job:
    return partial(_pyg_epochs, dataset, form)


def our_epochs(dataset: str) -> tuple[Work, int]:
    graph = Graph(gcso.load_dataset(dataset, sparse=True), torch.device("cpu"))
    model = GCN(graph, epochs=300, patience=math.inf)
    model.fit(graph.adjacency.values)
    return partial(model.fit, graph.adjacency.values), 300


def training(datasets: list[str]) -> Rows:
    yield ["Graph", "gcso, ms", "Plain PyG", "Tuned PyG", "One thread: gcso, ms", "Plain PyG"]
    ratios = []
    for name in datasets:
        job, plain = partial(our_epochs, name), pyg_epochs(name, "plain")
        ours, alone = measure(job, 2, 1), measure(job, 1, 1)
        tuned = min(both_cores(pyg_epochs(name, form)) for form in ("csr", "csr-features"))
        ratios.append([both_cores(plain) / ours, tuned / ours, measure(plain, 1, 1) / alone])
        a, b, c = (f"{ratio:.1f}×" for ratio in ratios[-1])
        yield [BENCHMARKS[name].title, f"{1e3 * ours:.2f}", a, b, f"{1e3 * alone:.2f}", c]
    a, b, c = (f"**{geometric_mean(column):.1f}×**" for column in zip(*ratios, strict=True))
    yield ["Geometric mean", "", a, b, "", c]


def our_gcso(dataset: str) -> tuple[Work, int]:
    data, (_, stage) = gcso.load_dataset(dataset, sparse=True), Cell("gcso", dataset, 0).stages[0]
    return lambda: stage(device="cpu").fit(data), 1


def whole_run(datasets: list[str]) -> Rows:
    yield [
        "Graph",
        "GCSO, s per seed",
        "600 plain PyG epochs, s",
        "GCSO ÷ PyG",
        "One seed's latency, s",
    ]
    ratios = []
    for name in datasets:
        ours, plain = (
            measure(partial(our_gcso, name), 2, 1),
            600 * both_cores(pyg_epochs(name, "plain")),
        )
        ratios.append(ours / plain)
        cells = f"{ours:.1f}", f"{plain:.1f}", f"{ratios[-1]:.2f}", f"{2 * ours:.1f}"
        yield [BENCHMARKS[name].title, *cells]
    yield ["Geometric mean", "", "", f"**{geometric_mean(ratios):.2f}**", ""]


def link_job(dataset: str, ours: bool, predict: bool) -> tuple[Work, int]:
    train, val, test = gcso.split_links(gcso.load_dataset(dataset, normalise=False, sparse=ours))
    model: Any = (
        gcso.EdgeDeltaUQ("v2", epochs=5, device="cpu") if ours else PlainAnchored(train.x.shape[1])
    )
    model.fit(train, val, *([] if ours else [5]))
    if predict:
        return partial(model.predict, test), 1
    model.epochs = 50
    return (partial(model.fit, train, val), 50) if ours else (partial(model.fit, train, val, 5), 5)


def links(datasets: list[str]) -> Rows:
    yield [
        "Graph",
        "Training: gcso, ms per epoch",
        "Plain PyG",
        "Prediction: gcso, ms",
        "Plain PyG",
    ]
    for name in [name for name in datasets if name in ("cora", "pubmed")]:
        row = [BENCHMARKS[name].title]
        for predict in (False, True):
            ours = measure(partial(link_job, name, True, predict), 2, 1)
            plain = both_cores(partial(link_job, name, False, predict))
            row += [f"{1e3 * ours:.1f}", f"{plain / ours:.1f}×"]
        yield row


def _on_gpu(fit: Callable[[int], Any], seeds: int) -> float:
    """Seconds per fit, once the GPU has finished them all."""
    torch.cuda.synchronize()
    start = time.perf_counter()
    for seed in range(seeds):
        fit(seed)
    torch.cuda.synchronize()
    return (time.perf_counter() - start) / seeds


def _gpu_times(name: str) -> tuple[float, float, float]:
    """Seconds per seed: 600 epochs of ours, 600 of plain PyG, and a whole GCSO run."""
    data, (_, stage) = gcso.load_dataset(name, sparse=True).cuda(), Cell("gcso", name, 0).stages[0]

    def ours(seed: int) -> None:
        gcso.train_gcn(data, seed, epochs=600, patience=math.inf, device="cuda")

    def plain(seed: int) -> None:
        node_trainer(data, "plain")(600)

    def whole(seed: int) -> None:
        stage(device="cuda").set_params(seed=seed).fit(data)

    ours(0)  # the first calls load their kernels
    node_trainer(data, "plain")(20)
    stage(device="cuda").set_params(episodes=2).fit(data)
    return _on_gpu(ours, seeds=3), _on_gpu(plain, seeds=3), _on_gpu(whole, seeds=1)


def gpu(datasets: list[str]) -> Rows:
    card = torch.cuda.get_device_name()
    yield [card, "600 epochs, s", "Plain PyG, s", "Ratio", "GCSO, s", "GCSO ÷ PyG"]
    ratios = []
    for name in datasets:
        ours, plain, whole = _gpu_times(name)
        ratios.append([plain / ours, whole / plain])
        training = f"{ours:.2f}", f"{plain:.2f}", f"{plain / ours:.1f}×"
        yield [BENCHMARKS[name].title, *training, f"{whole:.1f}", f"{whole / plain:.1f}"]
    faster, fits = (geometric_mean(column) for column in zip(*ratios, strict=True))
    yield ["Geometric mean", "", "", f"**{faster:.1f}×**", "", f"**{fits:.1f}**"]
