"""Computing cells on all cores, GPUs or a Dask cluster.

Workers only compute. The calling process reads and writes every file, so they need no shared
folder.
"""

import multiprocessing
import traceback
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import joblib
import safetensors.torch
import torch

from gcso.files import write_atomically
from gcso.methods.checks import require_at_least
from gcso.methods.runtime import Device, resolve_device
from gcso.reproduction.experiments.cells import Cell

Pool = Callable[[], joblib.Parallel]
Outcome = tuple[str, Any, Any, str]  # the cell, its record, its new stage outputs, and any error


class Cache:
    """Stage outputs (edge weights, logits), one file per key."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        write_atomically(folder / ".gitignore", "*\n")

    def read(self, cell: Cell) -> dict[str, bytes]:
        paths = (self.folder / key for key in cell.stage_keys)
        return {path.name: path.read_bytes() for path in paths if path.exists()}

    def write(self, outputs: dict[str, bytes]) -> None:
        for key, content in outputs.items():
            write_atomically(self.folder / key, content)


def check_options(jobs: int | None, device: Device, scheduler: str | None) -> None:
    """Raise unless the device exists and the scheduler, if any, answers."""
    with open_pool(count_jobs(jobs, device, scheduler), scheduler):
        pass


def count_jobs(jobs: int | None, device: Device, scheduler: str | None) -> int:
    gpus = 0 if scheduler or resolve_device(device).type == "cpu" else torch.cuda.device_count()
    if jobs is None or jobs == -1:
        return (1 if ":" in str(device) else gpus) or joblib.cpu_count()
    require_at_least(1, jobs=jobs)
    return jobs


@contextmanager
def open_pool(jobs: int, scheduler: str | None) -> Iterator[Pool]:
    pool = partial(joblib.Parallel, return_as="generator_unordered", batch_size=1)
    if scheduler is None:
        with joblib.parallel_config("loky", inner_max_num_threads=1), warnings.catch_warnings():
            # Between two cells, joblib replaces a worker that has grown. No work is lost.
            warnings.filterwarnings("ignore", "A worker stopped while some jobs")
            yield partial(pool, jobs)
        return
    try:
        from distributed import Client
    except ImportError as error:
        raise ValueError('A scheduler needs Dask: pip install "dask[distributed]".') from error
    with Client(scheduler, timeout=10) as client, joblib.parallel_config("dask"):
        client.wait_for_workers(1, timeout=60)
        # A run sets its process's random state and threads, so two cannot share a process.
        if max(client.nthreads().values()) > 1:
            raise ValueError("Start each Dask worker with one thread: dask worker --nthreads 1.")
        yield partial(pool, max(2, len(client.nthreads())))


def outcomes(pool: Pool, cells: list[Cell], device: Device, cache: Cache) -> Iterator[Outcome]:
    """If a worker dies, as for want of memory, the cells that are left run one at a time."""
    left = {str(cell): cell for cell in cells}
    # Inputs ride inside the function: joblib would scatter arguments to one Dask worker, and
    # lose them with it.
    calls = (partial(_attempt, cell, device, cache.read(cell)) for cell in cells)
    try:
        for outcome in pool()(joblib.delayed(call)() for call in calls):
            del left[outcome[0]]
            yield outcome
    except BrokenExecutor:
        if len(cells) == 1:
            yield str(cells[0]), None, None, "Its process died, perhaps for want of memory."
            return
        for cell in left.values():
            yield from outcomes(pool, [cell], device, cache)


def _attempt(cell: Cell, device: Device, cached: dict[str, bytes]) -> Outcome:
    try:
        worker = multiprocessing.current_process().name.rpartition("-")[2]
        if str(device) in ("auto", "cuda") and torch.cuda.is_available() and worker.isdigit():
            device = f"cuda:{int(worker) % torch.cuda.device_count()}"
        outputs = {}
        for key, content in cached.items():
            with suppress(safetensors.SafetensorError):  # a damaged stage is computed again
                outputs[key] = safetensors.torch.load(content)
        record, fresh = cell.compute(device, outputs)
        packed = {
            key: safetensors.torch.save({name: t.contiguous() for name, t in out.items()})
            for key, out in fresh.items()
        }
    except Exception:
        return str(cell), None, None, traceback.format_exc()
    return str(cell), record, packed, ""
