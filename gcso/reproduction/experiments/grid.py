"""Running the cells that a folder has no record of, so that an interrupted run resumes."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import torch
from tqdm import tqdm

from gcso.files import write_atomically
from gcso.methods.runtime import Device, resolve_device
from gcso.reproduction.experiments import records, workers
from gcso.reproduction.experiments.cells import Cell
from gcso.reproduction.experiments.records import Record
from gcso.reproduction.experiments.workers import Failed, Task

# Where `write_atomically` may leave a file if its process is killed.
_HALF_WRITTEN = [f"{place}.*.partial" for place in ("", "*/", "records/*/*/*/")]


class GridError(RuntimeError):
    """Some cells failed. The others have run, and their records are saved."""

    def __init__(self, failures: dict[str, str]) -> None:
        self.failures = failures
        lines = [f"  {cell}: {reason}" for cell, reason in failures.items()]
        super().__init__("\n".join([f"{len(failures)} runs failed; the rest are saved.", *lines]))


class Cache:
    """A run folder's stage outputs (edge weights, logits), one file per key."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder / "cache"

    def paths(self, cell: Cell) -> list[Path]:
        return [self.folder / key for key in cell.stage_keys]

    def read(self, cell: Cell) -> dict[str, bytes]:
        return {path.name: path.read_bytes() for path in self.paths(cell) if path.exists()}

    def write(self, results: dict[str, bytes]) -> None:
        for name, content in (results | {".gitignore": b"*\n"}).items():
            write_atomically(self.folder / name, content)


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
    """Run every method on every graph with every seed, and return the test scores.

    Each run is saved as it finishes. Called again, it runs only what has no current record.

    Args:
        methods: Their names.
        datasets: Their names. `register_dataset` gives your own graph one.
        seeds: The seeds, or how many.
        out: The folder for records and `results.csv`.
        setting: "paper", or a variation of the protocol such as "all-known".
        jobs: Worker processes; by default one per core, or one per GPU.
        device: "auto", "cpu" or "cuda".
        force: Rerun cells that have a record.
        scheduler: The address of a Dask scheduler to run on.

    Returns:
        One row per score, with the columns task, setting, dataset, method, seed, metric and value.

    Raises:
        GridError: If any cell failed, once all the others have run.

    Example:
        >>> results = gcso.run_grid(["gcn", "gcn+ts"], ["digits"], 2, "runs/mine", jobs=1)
        >>> len(results.query("metric == 'ece'"))
        4
    """
    seeds = range(seeds) if isinstance(seeds, int) else list(seeds)
    folder, names = Path(out).expanduser(), _listed(methods)
    cells = [Cell(m, d, seed, setting) for d in _listed(datasets) for seed in seeds for m in names]
    if force:
        workers.check_options(jobs, device, scheduler)  # a bad option must not cost the old records
        forget(cells, folder)
    announce_reuse(cells, folder)
    complete(cells, folder, jobs=jobs, device=device, scheduler=scheduler)
    return records.results_table(finished(cells, folder))


def _listed(names: Iterable[str]) -> list[str]:
    """One name, or several. A graph in place of its name is left whole, for `Cell` to refuse."""
    return [names] if isinstance(names, str) or callable(names) else list(names)  # type: ignore[list-item]


def finished(cells: Iterable[Cell], folder: Path) -> list[Record]:
    """The folder's records of these cells, unless something behind them has changed."""
    found = {}
    for cell in cells:
        path = cell.name.path(folder)
        if path.exists() and (record := records.read(path))["key"] == cell.key:
            found[cell.name] = record
    return list(found.values())


def announce_reuse(cells: Iterable[Cell], folder: Path) -> None:
    """Say which of a user's own methods will not run again, since not every edit can be seen."""
    own = [cell for cell in cells if any(stage.is_users for _, stage in cell.stages)]
    if reused := finished(own, folder):
        names = ", ".join(dict.fromkeys(record["method"] for record in reused))
        print(
            f"Reusing {len(reused)} records of {names}: the code and its variables are unchanged. "
            "If a file that it reads has changed, use force.",
            file=sys.stderr,
        )


def forget(cells: Iterable[Cell], folder: Path) -> None:
    """Delete these cells' records and cached stages, so that they run again."""
    for cell in cells:
        for path in [cell.name.path(folder), *Cache(folder).paths(cell)]:
            path.unlink(missing_ok=True)


def complete(
    cells: Sequence[Cell],
    folder: Path,
    *,
    jobs: int | None = None,
    device: Device = "auto",
    scheduler: str | None = None,
) -> None:
    """Compute the cells that are missing, saving each record as it arrives; then `results.csv`."""
    jobs, failures = workers.count_jobs(jobs, device, scheduler), {}
    with _clearing_leftovers(folder):
        stored = finished(cells, folder)
        done = set(map(records.Name.of, stored))
        if todo := list({cell.name: cell for cell in cells if cell.name not in done}.values()):
            if not scheduler:
                _require_one_device_type(stored, todo, resolve_device(device))
            # The last cell left of a grid gets a process too: it may be one that crashes.
            with workers.open_pool(jobs if len(cells) > 1 else 1, scheduler) as pool:
                failures = _compute(todo, folder, pool, device)
        write_results(cells, folder)
    if failures:
        raise GridError(failures)


def _compute(todo: list[Cell], folder: Path, pool: workers.Pool, device: Device) -> dict[str, str]:
    """Returns the reason for each cell that failed."""
    cache, failures = Cache(folder), {}
    with tqdm(total=len(todo), unit="run", smoothing=0, mininterval=1) as progress:
        for wave in _waves(todo):
            for outcome in pool(Task(cell, device, cache.read(cell)) for cell in wave):
                if isinstance(outcome, Failed):
                    progress.write(f"{outcome.cell} failed:\n{outcome.reason}", progress.fp)
                    failures[outcome.cell] = outcome.reason.strip().splitlines()[-1]
                else:
                    cache.write(outcome.fresh)
                    records.write(outcome.record, folder)
                progress.update()
    return failures


def _waves(cells: list[Cell]) -> tuple[list[Cell], list[Cell]]:
    """Of the cells that start with the same stage, one goes first, and the rest reuse its work."""
    first: dict[str, Cell] = {}
    rest = [cell for cell in cells if first.setdefault(cell.stage_keys[0], cell) is not cell]
    return list(first.values()), rest


@contextmanager
def _clearing_leftovers(folder: Path) -> Iterator[None]:
    """Delete the half-written files of a killed run: those that outlast the block."""
    found = [path for pattern in _HALF_WRITTEN for path in folder.glob(pattern) if path.is_file()]
    yield
    for path in found:
        path.unlink(missing_ok=True)


def write_results(cells: Iterable[Cell], folder: Path) -> None:
    """All the folder's records, but for outdated ones of these cells' methods, at any seed."""
    current = {cell.name._replace(seed=0): cell for cell in cells}

    def outdated(record: Record) -> bool:
        cell = current.get(records.Name.of(record)._replace(seed=0))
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
