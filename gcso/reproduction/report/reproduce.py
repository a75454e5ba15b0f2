"""`gcso reproduce`: compute a profile's records, then write its pages."""

import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import nbformat
from jupyter_client.kernelspec import KernelSpecManager

from gcso.files import COMMITTED, write_atomically
from gcso.methods.checks import require_choice
from gcso.reproduction.experiments import grid, profiles, workers
from gcso.reproduction.report import pages
from gcso.reproduction.report.study import Plan, Study, title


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
) -> Study:
    """The returned study's `missing` lists the runs that failed."""
    wanted, folder = (
        profiles.profile(profile, datasets, methods, seeds),
        Path(out or f"runs/{profile}").resolve(),
    )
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

    options: dict[str, Any] = {"profile": profile, "seeds": seeds, "not_run": plan.not_run}
    options |= {"datasets": list(wanted.datasets), "methods": wanted.methods}
    where: dict[str, Any] = {"jobs": jobs, "device": device, "scheduler": scheduler}
    if not kernel:  # one pool and one time estimate; a named kernel does the work itself
        with suppress(grid.GridError):
            grid.complete(cells, folder, **where)
    notebooks = {}
    for name in pages.PAGES:
        print(f"Running the notebook {name}", file=sys.stderr)
        offered, valid = {"records": str(folder), **options, **where}, pages.parameters_of(name)
        if scheduler and "scheduler" not in valid:
            del offered["device"]  # it names the workers' device, which this machine may lack
        given = {key: value for key, value in offered.items() if key in valid}
        notebooks[name] = pages.execute(name, given, kernel or "python3")
        write_atomically(folder / "notebooks" / f"{name}.ipynb", nbformat.writes(notebooks[name]))
    study = Study(None, folder, **options, compute=False)
    grid.write_results(cells, folder)
    for name, notebook in notebooks.items():
        pages.write_page(name, notebook, study, folder)
    print(f"The report is at {folder / 'index.html'}")
    return study
