"""Computing cells in this process, on all cores or GPUs, or on a Dask cluster.

Workers only compute. The calling process reads and writes every file, so they need no shared
folder.
"""

import os
import threading
import time
import traceback
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import partial
from typing import Any, NamedTuple

import cloudpickle
import joblib
import safetensors
import torch
from joblib.externals.loky import ProcessPoolExecutor, process_executor

from gcso.methods.checks import require_at_least
from gcso.methods.runtime import Device, resolve_device
from gcso.reproduction.experiments.cells import Cell
from gcso.reproduction.experiments.outputs import StageResult
from gcso.reproduction.experiments.problems import PROBLEMS
from gcso.reproduction.experiments.records import Record

DIED = "Its process died, perhaps for want of memory."
ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1")
# Without these, glibc hands large tensors back to the system after every epoch, and faulting them
# in again can take as long as the arithmetic.
KEEP_MEMORY = dict.fromkeys(["MALLOC_MMAP_THRESHOLD_", "MALLOC_TRIM_THRESHOLD_"], str(2**30))
POLL_SECONDS = 0.2
# loky takes a worker that has grown by 0.3 GB for leaking, and replaces it, at the cost of seconds
# of imports. One large graph does that, so workers may grow by this much.
GROWTH_BYTES = 4 * 10**9
CONNECT_SECONDS, WORKER_SECONDS = 10, 60  # how long to wait for a scheduler, and for any worker


class Task(NamedTuple):
    """A cell, and by key the cached results of its stages."""

    cell: Cell
    device: Device
    cached: dict[str, bytes]


class Finished(NamedTuple):
    """A cell's record, and by key the results to add to the cache."""

    record: Record
    fresh: dict[str, bytes]


class Failed(NamedTuple):
    """A cell that gave no record, and its traceback or other reason."""

    cell: str
    reason: str


Outcome = Finished | Failed
Pool = Callable[[Iterable[Task]], Iterator[Outcome]]  # outcomes come in any order


def count_jobs(jobs: int | None, device: Device, scheduler: str | None) -> int:
    """The number of local processes: as asked, or else one per GPU, or else one per core."""
    gpus = 0 if scheduler or resolve_device(device).type == "cpu" else torch.cuda.device_count()
    if jobs is None or jobs == -1:
        return (1 if ":" in str(device) else gpus) or joblib.cpu_count()
    require_at_least(1, jobs=jobs)
    return jobs


def check_options(jobs: int | None, device: Device, scheduler: str | None) -> None:
    """Raise unless the device exists and the scheduler, if any, answers."""
    count_jobs(jobs, device, scheduler)
    with open_pool(1, scheduler):
        pass


def open_pool(jobs: int, scheduler: str | None) -> AbstractContextManager[Pool]:
    """The cluster at that address, or `jobs` processes. One job runs in this process."""
    if scheduler:
        return _cluster(scheduler)
    return nullcontext(partial(map, attempt)) if jobs == 1 else _processes(jobs)


def attempt(task: Task) -> Outcome:
    """Compute one cell. Whatever it raises is returned, so that the others go on."""
    try:
        cached, kind = {}, PROBLEMS[task.cell.task].outputs
        for key, content in task.cached.items():
            with suppress(safetensors.SafetensorError):  # a damaged stage is computed again
                cached[key] = StageResult.from_bytes(content, kind)
        record, fresh = task.cell.compute(task.device, cached)
        return Finished(record, {key: result.to_bytes() for key, result in fresh.items()})
    except Exception:
        return Failed(str(task.cell), traceback.format_exc())


def device_for(rank: int, device: Device) -> Device:
    """A machine's workers, numbered from 0, take its GPUs in turn, unless one is named."""
    if str(device) in ("auto", "cuda") and torch.cuda.is_available():
        return f"cuda:{rank % torch.cuda.device_count()}"
    return device


def _attempt_as(rank: int, pickled: bytes) -> Outcome:
    """Tasks travel as cloudpickle's bytes, which carry a user's own functions and classes."""
    task = cloudpickle.loads(pickled)
    return attempt(task._replace(device=device_for(rank, task.device)))


@contextmanager
def _processes(jobs: int) -> Iterator[Pool]:
    """Each process has an executor of its own, so its death costs only the cell that it ran."""

    def start() -> ProcessPoolExecutor:
        settings = KEEP_MEMORY | os.environ | ONE_THREAD
        return ProcessPoolExecutor(1, initializer=_set_up, initargs=[os.getpid()], env=settings)

    def outcomes(tasks: Iterable[Task]) -> Iterator[Outcome]:
        waiting, idle = iter(tasks), list(range(jobs))
        running: dict[Future, tuple[int, Cell]] = {}
        while True:
            while idle and (task := next(waiting, None)):
                rank = idle.pop()
                future = executors[rank].submit(_attempt_as, rank, cloudpickle.dumps(task))
                running[future] = rank, task.cell
            if not running:
                return
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                rank, cell = running.pop(future)
                idle.append(rank)
                if isinstance(future.exception(), BrokenExecutor):
                    executors[rank] = start()
                    yield Failed(str(cell), DIED)
                else:
                    yield future.result()

    executors = [start() for _ in range(jobs)]
    try:
        with warnings.catch_warnings():
            # Between two cells, loky replaces a worker that has grown. No work is lost.
            warnings.filterwarnings("ignore", "A worker stopped while some jobs")
            yield outcomes
    finally:
        for executor in executors:
            executor.shutdown(kill_workers=True)


def _set_up(parent: int) -> None:
    process_executor._MAX_MEMORY_LEAK_SIZE = GROWTH_BYTES  # loky has no public setting for it
    _end_with(parent)


def _end_with(parent: int) -> None:
    """Make this worker stop when the process that started it does, even by a kill."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(POLL_SECONDS)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


@contextmanager
def _cluster(scheduler: str) -> Iterator[Pool]:
    try:
        from distributed import Client
    except ImportError as error:
        raise ValueError('A scheduler needs Dask: pip install "dask[distributed]".') from error
    with Client(scheduler, timeout=CONNECT_SECONDS) as client:
        client.wait_for_workers(1, timeout=WORKER_SECONDS)
        # A run sets its process's random state and threads, so two cannot share a process.
        if max(client.nthreads().values()) > 1:
            raise ValueError("Start each Dask worker with one thread: dask worker --nthreads 1.")
        yield partial(_cluster_outcomes, client)


def _cluster_outcomes(client: Any, tasks: Iterable[Task]) -> Iterator[Outcome]:
    """One task per worker is out at a time: Dask blames a death on every task that a worker has."""
    from distributed import KilledWorker, as_completed

    waiting, completed = iter(tasks), as_completed()
    running: dict[str, Cell] = {}
    while True:
        client.wait_for_workers(1, timeout=WORKER_SECONDS)
        ranks = ranks_by_host(client.nthreads())
        while len(running) < max(len(ranks), 1) and (task := next(waiting, None)):
            # Inputs ride inside the function, so Dask keeps them when a worker dies.
            call = partial(_attempt_on_cluster, ranks, cloudpickle.dumps(task))
            future = client.submit(call, pure=False)
            running[future.key] = task.cell
            completed.add(future)
        if not running:
            return
        if not completed.has_ready():
            time.sleep(POLL_SECONDS)
            continue
        future = next(completed)
        cell = running.pop(future.key)
        try:
            yield future.result()
        except KilledWorker:  # Dask has already tried it on several
            yield Failed(str(cell), DIED)


def ranks_by_host(addresses: Iterable[str]) -> dict[str, int]:
    """Number each machine's Dask workers from 0."""
    ranks, counts = {}, Counter[str]()
    for address in sorted(addresses):
        host = address.rpartition(":")[0]
        ranks[address] = counts[host]
        counts[host] += 1
    return ranks


def _attempt_on_cluster(ranks: dict[str, int], pickled: bytes) -> Outcome:
    from distributed import get_worker

    return _attempt_as(ranks.get(get_worker().address, 0), pickled)
