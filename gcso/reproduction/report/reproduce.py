"""`gcso reproduce`: compute a profile's records, then write its pages."""

import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import nbformat
from jupyter_client.kernelspec import KernelSpecManager

from gcso.files import COMMITTED, write_atomically
from gcso.methods.checks import require_choice
from gcso.reproduction.data.benchmarks import BENCHMARKS
from gcso.reproduction.experiments import grid, profiles, workers
from gcso.reproduction.experiments.plugins import load_plugin
from gcso.reproduction.report import pages
from gcso.reproduction.report.study import Plan, Study, title

MOST_KERNELS = 4  # that run notebooks at once; each holds torch, and on a GPU a context of its own


def reproduce(
    profile: str = "quick",
    out: str | Path | None = None,
    datasets: Sequence[str] | None = None,
    methods: Sequence[str] | None = None,
    seeds: int | None = None,
    force: bool = False,
    jobs: int | None = None,
    device: str = "auto",
    kernel: str | None = None,
    scheduler: str | None = None,
    plugin: str | Path | None = None,
) -> Study:
    """Compute what a profile lacks, run every notebook, and write the report.

    Args:
        profile: "smoke", "quick" or "paper".
        out: The run's folder; by default `runs/PROFILE`. A run resumes from it.
        datasets: Graphs, in place of the profile's.
        methods: Only these.
        seeds: How many, from 0, in place of the profile's.
        force: Rerun what already has a record.
        jobs: Worker processes; by default one per core, or one per GPU.
        device: "auto", "cpu" or "cuda".
        kernel: The name of a Jupyter kernel to compute in.
        scheduler: The address of a Dask scheduler to compute on.
        plugin: A Python file that calls `register_method` or `register_dataset`. Its methods join
            the main tables, and its graphs join the profile's, unless `datasets` is given.

    Returns:
        The study, whose `missing` lists the runs that failed.
    """
    if plugin:
        before = dict(BENCHMARKS)
        plugin = str(load_plugin(plugin))
        added = [name for name, spec in BENCHMARKS.items() if before.get(name) is not spec]
        datasets = datasets or [*profiles.profile(profile).datasets, *added]
    wanted = profiles.profile(profile, datasets, methods, seeds)
    folder = Path(out or f"runs/{profile}").expanduser().resolve()
    if folder == COMMITTED.resolve():
        raise ValueError(f"{folder} holds the committed run, which only `make publish` replaces.")
    if kernel:
        require_choice(kernel, KernelSpecManager().find_kernel_specs(), "kernel")
    workers.check_options(jobs, "cpu" if kernel else device, scheduler)
    plan = Plan.of(wanted)
    for name, reason in plan.not_run.items():
        print(f"{title(name)} will not run. {reason}", file=sys.stderr)
    if not (cells := plan.profile.cells()):
        raise ValueError("No table has any of these methods on any of these graphs.")
    if force:
        grid.forget(cells, folder)
    grid.announce_reuse(cells, folder)

    options: dict[str, Any] = {"profile": profile, "seeds": seeds, "not_run": plan.not_run}
    options |= {"datasets": list(wanted.datasets), "methods": wanted.methods}
    where: dict[str, Any] = {"jobs": jobs, "device": device, "scheduler": scheduler}
    kernels = 1  # notebooks that still have cells to compute must take turns
    if not kernel:  # one pool and one time estimate; a named kernel does the work itself
        with suppress(grid.GridError):
            grid.complete(cells, folder, **where)
            kernels = min(workers.count_jobs(jobs, "cpu", None), MOST_KERNELS)
    offered = {"records": str(folder), "plugin": plugin, **options, **where}
    run = partial(_run_notebook, offered=offered, kernel=kernel, folder=folder)
    with ThreadPoolExecutor(kernels) as pool:  # Ctrl-C reaches only a notebook run outside it
        notebooks = list(pool.map(run, pages.PAGES) if kernels > 1 else map(run, pages.PAGES))
    study = Study(None, folder, **options, compute=False)
    grid.write_results(cells, folder)
    for name, notebook in zip(pages.PAGES, notebooks, strict=True):
        pages.write_page(name, notebook, study, folder)
    print(f"The report is at {folder / 'index.html'}")
    return study


def _run_notebook(
    name: str, offered: dict[str, Any], kernel: str | None, folder: Path
) -> nbformat.NotebookNode:
    """Execute it with those of the `offered` parameters that it takes, and save it."""
    print(f"Running the notebook {name}", file=sys.stderr)
    valid = pages.parameters_of(name)
    given = {key: value for key, value in offered.items() if key in valid}
    if offered["scheduler"] and "scheduler" not in valid:
        given.pop("device", None)  # it names the workers' device, which this machine may lack
    notebook = pages.execute(name, given, kernel or "python3")
    write_atomically(folder / "notebooks" / f"{name}.ipynb", nbformat.writes(notebook))
    return notebook
