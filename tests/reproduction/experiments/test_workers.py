import contextlib
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import psutil
import pytest
import torch

import gcso
from gcso.reproduction.experiments import grid, records, workers
from gcso.reproduction.experiments.cells import Cell
from gcso.reproduction.experiments.plugins import load_plugin

pytestmark = pytest.mark.usefixtures("registry")


SMALL = {"epochs": 10, "episodes": 2}


def without_times(folder):
    return [record | {"seconds": 0} for record in records.read_all(folder)]


def wait_for_records(folder, count):
    for _ in range(3000):
        if len(found := list(folder.glob("records/*/*/*/*.json"))) >= count:
            return found
        time.sleep(0.05)
    raise TimeoutError


def test_results_are_the_same_for_any_number_of_jobs(tmp_path):
    todo = [
        Cell(m, "digits", s, budget=SMALL)
        for m in ("gcso", "gcso+gats", "open-world", "platt")
        for s in (0, 1)
    ]
    for jobs in (1, 2):
        torch.manual_seed(jobs)
        grid.complete(todo, tmp_path / str(jobs), jobs=jobs, device="cpu")
    assert without_times(tmp_path / "1") == without_times(tmp_path / "2")
    assert todo[2].compute("cpu", {})[0] | {"seconds": 0} in without_times(
        tmp_path / "1"
    )  # no cache


def test_a_cell_that_kills_its_worker_fails_alone(tmp_path):
    gcso.register_method("fatal", model=lambda data: os._exit(1))
    with pytest.raises(grid.GridError, match=r"1 runs failed.*\n.*fatal.*died"):
        gcso.run_grid(["fatal", "gcn"], "digits", [0], tmp_path, jobs=2, device="cpu")
    assert [record["method"] for record in records.read_all(tmp_path)] == ["gcn"]


def test_a_killed_run_keeps_what_it_finished_and_leaves_no_worker(tmp_path):
    code = f"import gcso; gcso.run_grid('gcn', 'digits', 500, {str(tmp_path)!r}, jobs=2)"
    with subprocess.Popen([sys.executable, "-c", code], stderr=subprocess.DEVNULL) as process:
        wait_for_records(tmp_path, 2)
        children = psutil.Process(process.pid).children(recursive=True)
        process.kill()
    assert len(children) >= 2
    for _ in range(600):
        if not (alive := [child for child in children if is_alive(child)]):
            break
        time.sleep(0.05)
    for child in alive:
        child.kill()
    assert not alive
    kept = records.read_all(tmp_path)
    gcso.run_grid("gcn", "digits", kept[-1]["seed"] + 2, tmp_path, jobs=1)
    resumed = records.read_all(tmp_path)
    assert all(record in resumed[:-1] for record in kept)  # their seconds too, so none ran again


def is_alive(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE


def test_each_machines_workers_take_its_gpus_in_turn(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    ranks = workers.ranks_by_host(["a:7", "b:1", "a:5", "b:2", "a:9"])
    devices = {worker: workers.device_for(rank, "auto") for worker, rank in ranks.items()}
    assert [devices[w][-1] for w in ("a:5", "a:7", "a:9", "b:1", "b:2")] == list("01001")
    assert [workers.device_for(1, named) for named in ("cpu", "cuda:0")] == ["cpu", "cuda:0"]


LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
PLUGIN = """
import os
import gcso
from beside_the_plugin import logits

gcso.register_method("fatal", model=lambda data: os._exit(1))
gcso.register_method("remote", model=lambda data: logits(data) / (os.getpid() != {driver}))
"""


def test_a_lone_dask_worker_runs_a_plugin_and_outlives_a_fatal_cell(tmp_path, monkeypatch):
    distributed = pytest.importorskip("distributed")
    import dask

    (tmp_path / "beside_the_plugin.py").write_text("def logits(data): return data.x[:, 20:27] + 1")
    (tmp_path / "mine.py").write_text(PLUGIN.format(driver=os.getpid()))
    monkeypatch.setattr(sys, "path", list(sys.path))
    with (
        dask.config.set({"distributed.scheduler.allowed-failures": 0}),
        distributed.LocalCluster(n_workers=1, threads_per_worker=1, **LOOPBACK) as cluster,
    ):
        load_plugin(tmp_path / "mine.py")
        (tmp_path / "beside_the_plugin.py").unlink()  # workers share no folder with the driver
        with pytest.raises(grid.GridError, match=r"1 runs failed.*\n.*fatal.*died"):
            address = cluster.scheduler_address
            gcso.run_grid(["fatal", "remote"], "digits", 1, tmp_path, scheduler=address)
    (record,) = records.read_all(tmp_path)  # on the driver, its logits would be infinite
    assert record["method"] == "remote" and record["scores"]["test"]["nll"] < 3


def test_a_cluster_that_loses_a_worker_gives_the_local_records(tmp_path, monkeypatch):
    distributed = pytest.importorskip("distributed")
    todo = [Cell(m, "digits", s, budget=SMALL) for s in range(6) for m in ("gcso", "gcso+cagcn")]
    grid.complete(todo, tmp_path / "local", jobs=1, device="cpu")
    for name in ("workers", "driver"):
        (tmp_path / name).mkdir()
    monkeypatch.chdir(tmp_path / "workers")
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **LOOPBACK) as cluster:
        monkeypatch.chdir(tmp_path / "driver")
        victim, at_kill = cluster.workers[0].pid, []

        def kill():
            at_kill.extend(wait_for_records(tmp_path / "driver/out", 1))
            with contextlib.suppress(ProcessLookupError):
                os.kill(victim, signal.SIGKILL)

        threading.Thread(target=kill).start()
        grid.complete(todo, Path("out"), scheduler=cluster.scheduler_address, device="cpu")
    assert 0 < len(at_kill) < len(todo)
    assert without_times(tmp_path / "driver/out") == without_times(tmp_path / "local")
    assert not list((tmp_path / "workers").iterdir())
