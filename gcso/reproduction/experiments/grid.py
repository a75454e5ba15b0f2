"""Running the cells that a folder has no record of, so that an interrupted run resumes."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import pandas as pd
import torch
from tqdm import tqdm

from gcso.methods.runtime import Device, resolve_device
from gcso.reproduction.experiments import records
from gcso.reproduction.experiments.cells import Cell
from gcso.reproduction.experiments.records import Record
from gcso.reproduction.experiments.workers import (
    Cache,
    check_options,
    count_jobs,
    open_pool,
    outcomes,
)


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
    jobs, stored = count_jobs(jobs, device, scheduler), finished(cells, folder)
    done = set(map(records.Name.of, stored))
    todo = list({cell.name: cell for cell in cells if cell.name not in done}.values())
    if not todo:
        if not (folder / "results.csv").exists():
            write_results(cells, folder)
        return
    if not scheduler:
        _require_one_device_type(stored, todo, resolve_device(device))
    # Cells that start with the same stage wait for one of them to compute it.
    leaders = {id(cell) for cell in {c.stage_keys[0]: c for c in reversed(todo)}.values()}
    waves = [[c for c in todo if (id(c) in leaders) == first] for first in (True, False)]
    cache, failures = Cache(folder / "cache"), {}
    with (
        open_pool(min(jobs, len(todo)), scheduler) as pool,
        tqdm(total=len(todo), unit="run", smoothing=0, mininterval=1) as progress,
    ):
        for wave in waves:
            for label, record, fresh, error in outcomes(pool, wave, device, cache):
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
