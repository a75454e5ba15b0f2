"""Running many cells on all cores, GPUs or a cluster, so that an interrupted run resumes.

Workers only compute. This process reads and writes every file, so they need no shared folder.
"""

import multiprocessing
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import joblib
import pandas as pd
import safetensors.torch
import torch
from tqdm import tqdm

from gcso.checks import require_at_least
from gcso.experiments import records
from gcso.experiments.cells import Cell
from gcso.experiments.records import Record
from gcso.files import write_atomically
from gcso.runtime import Device, resolve_device

Pool = Callable[[], joblib.Parallel]
Outcome = tuple[str, Any, Any, str]  # the cell, its record, its new stage outputs, and any error


class GridError(RuntimeError):
    """Some cells failed. The others have run, and their records are saved."""

    def __init__(self, failures: dict[str, str]) -> None:
        self.failures = failures
        lines = [f"  {cell}: {reason}" for cell, reason in failures.items()]
        super().__init__("\n".join([f"{len(failures)} runs failed; the rest are saved.", *lines]))


def run(
    method: str, dataset: str, seed: int = 0, *, setting: str = "paper", device: Device = "auto"
) -> dict[str, float | None]:
    """The test scores of one cell of a table. Nothing is read from or written to disk."""
    record, _ = Cell(method, dataset, seed, setting).compute(device, {})
    return record["scores"]["test"]


def run_grid(
    methods: Iterable[str],
    datasets: Iterable[str],
    seeds: Iterable[int] | int = range(10),
    out: str | Path = "runs/grid",
    *,
    setting: str = "paper",
    jobs: int | None = None,
    device: Device = "auto",
    force: bool = False,
    scheduler: str | None = None,
) -> pd.DataFrame:
    """Run every combination that `out` has no current record of, and return the results table.

    Args:
        jobs: Worker processes; by default one per core, or one per GPU.
        force: Rerun cells that have a record.
        scheduler: The address of a Dask scheduler to run on.

    Raises:
        GridError: If any cell failed, once all the others have run.
    """
    methods, datasets = ([v] if isinstance(v, str) else list(v) for v in (methods, datasets))
    seeds = range(seeds) if isinstance(seeds, int) else list(seeds)
    cells = [Cell(m, d, seed, setting) for d in datasets for seed in seeds for m in methods]
    if force:
        check_options(jobs, device, scheduler)  # a bad option must not cost the old records
        forget(cells, Path(out))
    complete(cells, Path(out), jobs=jobs, device=device, scheduler=scheduler)
    return records.results_table(finished(cells, Path(out)))


def finished(cells: Iterable[Cell], folder: Path) -> list[Record]:
    """The folder's records of these cells, unless something behind them has changed."""
    stored = {c.name: (c, records.read(p)) for c in cells if (p := c.name.path(folder)).exists()}
    return [record for cell, record in stored.values() if record["key"] == cell.key]


def check_options(jobs: int | None, device: Device, scheduler: str | None) -> None:
    """Raise unless the device exists and the scheduler, if any, answers."""
    with _workers(_count_jobs(jobs, device, scheduler), scheduler):
        pass


def _count_jobs(jobs: int | None, device: Device, scheduler: str | None) -> int:
    gpus = 0 if scheduler or resolve_device(device).type == "cpu" else torch.cuda.device_count()
    if jobs is None or jobs == -1:
        return (1 if ":" in str(device) else gpus) or joblib.cpu_count()
    require_at_least(1, jobs=jobs)
    return jobs


def forget(cells: Iterable[Cell], folder: Path) -> None:
    """Delete these cells' records and cached stages, so that they run again."""
    for cell in cells:
        for path in [cell.name.path(folder), *(folder / "cache" / k for k in cell.stage_keys)]:
            path.unlink(missing_ok=True)


def complete(
    cells: Sequence[Cell],
    folder: Path,
    *,
    jobs: int | None = None,
    device: Device = "auto",
    scheduler: str | None = None,
) -> None:
    """Compute the cells that are missing, saving each record as it arrives."""
    jobs, stored = _count_jobs(jobs, device, scheduler), finished(cells, folder)
    done = set(map(records.Name.of, stored))
    todo = list({cell.name: cell for cell in cells if cell.name not in done}.values())
    if not todo:
        return
    if not scheduler:
        _require_one_device_type(stored, todo, resolve_device(device))
    # Cells that start with the same stage wait for one of them to compute it.
    leaders = {id(cell) for cell in {c.stage_keys[0]: c for c in reversed(todo)}.values()}
    waves = [[c for c in todo if (id(c) in leaders) == first] for first in (True, False)]
    cache, failures = _Cache(folder / "cache"), {}
    with (
        _workers(min(jobs, len(todo)), scheduler) as pool,
        tqdm(total=len(todo), unit="run", smoothing=0, mininterval=1) as progress,
    ):
        for wave in waves:
            for label, record, fresh, error in _outcomes(pool, wave, device, cache):
                if error:
                    progress.write(f"{label} failed:\n{error}", progress.fp)
                    failures[label] = error.strip().splitlines()[-1]
                else:
                    cache.write(fresh)
                    records.write(record, folder)
                progress.update()
    write_results(cells, folder)
    if failures:
        raise GridError(failures)


def write_results(cells: Iterable[Cell], folder: Path) -> None:
    """All the folder's records, but for outdated ones of these cells' methods, at any seed."""
    current = {cell.name[:-1]: cell for cell in cells}

    def outdated(record: Record) -> bool:
        cell = current.get(records.Name.of(record)[:-1])
        return cell is not None and record["key"] != cell.key_at(record["seed"])

    records.write_results([r for r in records.read_all(folder) if not outdated(r)], folder)


def _require_one_device_type(stored: list[Record], todo: list[Cell], device: torch.device) -> None:
    """Devices draw other random numbers, which would break the pairing of methods by seed."""
    unfinished = {(cell.task, cell.dataset) for cell in todo}
    for record in stored:
        alike = (record["device"] == "cpu") == (device.type == "cpu")
        if not alike and (record["task"], record["dataset"]) in unfinished:
            raise ValueError(
                f"This folder's records of {record['dataset']} were computed on "
                f"{record['device']}. Finish them on that device, or choose another folder."
            )


def _outcomes(pool: Pool, cells: list[Cell], device: Device, cache: "_Cache") -> Iterator[Outcome]:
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
            yield from _outcomes(pool, [cell], device, cache)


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


class _Cache:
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


@contextmanager
def _workers(jobs: int, scheduler: str | None) -> Iterator[Pool]:
    pool = partial(joblib.Parallel, return_as="generator_unordered", batch_size=1)
    if scheduler is None:
        with joblib.parallel_config("loky", inner_max_num_threads=1):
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
