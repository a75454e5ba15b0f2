import contextlib
import os
import signal
import subprocess
import sys
import threading
import time
from dataclasses import replace
from pathlib import Path

import pytest
import torch

import gcso
from gcso.reproduction.experiments import cells, grid, problems, profiles, records
from gcso.reproduction.experiments.cells import Cell
from gcso.reproduction.experiments.registry import METHODS
from gcso.reproduction.experiments.scoring import score_nodes
from gcso.reproduction.experiments.source import source_hash
from gcso.reproduction.experiments.stages import Stage

SMALL = {"epochs": 10, "episodes": 2}
pytestmark = pytest.mark.usefixtures("registry")


def without_times(folder):
    return [record | {"seconds": 0} for record in records.read_all(folder)]


@pytest.mark.parametrize("method", METHODS)
def test_no_stage_sees_a_test_label_or_who_is_ood(method, monkeypatch):
    """Everything that a stage or its estimator is given passes through here."""
    given, call = [], Stage.__call__

    class Spy:
        def __init__(self, inner):
            self.inner = inner

        def __getattr__(self, name):
            found = getattr(self.inner, name)
            if not callable(found):
                return found

            def passing_on(*inputs):
                given.extend(inputs)
                out = found(*inputs)
                return self if out is self.inner else out

            return passing_on

    def spying(stage, *inputs, **offered):
        given.extend(inputs)
        out = call(stage, *inputs, **offered)
        return Spy(out) if isinstance(stage.call, type) else out

    monkeypatch.setattr(Stage, "__call__", spying)
    monkeypatch.setattr(problems, "RARE", 1)
    cell = Cell(method, "digits", 0, budget={"epochs": 5, "episodes": 1})
    cell.compute("cpu", {})
    views = [getattr(item, "_data", item) for item in given if hasattr(item, "edge_index")]
    assert views
    for view in views:
        if cell.task == "link":
            assert "edge_label" not in view or len(view.edge_label) in (5364, 2 * 315)  # train, val
        else:
            assert set(view.keys()) <= {
                "x",
                "edge_index",
                "edge_weight",
                "y",
                "train_mask",
                "val_mask",
            }
            assert torch.equal(view.y >= 0, view.train_mask | view.val_mask)
    told = [item for item in given if getattr(item, "dtype", None) == torch.bool]
    assert bool(told) == (method == "oracle")


def test_scores_of_k_plus_one_columns_by_hand():
    data = gcso.load_dataset("digits")
    probs = torch.zeros(1797, 8).scatter(1, data.y.clamp(min=0)[:, None], 0.75)
    probs[:, 7] = 0.25
    probs[data.ood_mask] = torch.tensor([0.25, 0, 0, 0, 0, 0, 0, 0.75])
    scores = score_nodes(data, {"probs": probs})[0]["test"]
    assert [scores[k] for k in ("accuracy", "ece", "nll", "brier", "ood_auroc")] == [1, 0, 0, 0, 1]
    assert [scores["open_ece"], scores["open_brier"]] == pytest.approx([0.25, 0.0625])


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


def test_a_grid_resumes_shares_stages_and_survives_a_failure(tmp_path):
    calls = tmp_path / "calls"

    def halve(data):
        with calls.open("a") as file:
            file.write("x")
        return torch.full((data.num_edges,), 0.5)

    def broken(data, seed):
        raise RuntimeError(f"no luck at {seed}")

    gcso.register_method("half", structure=halve)
    gcso.register_method("half+ts", structure="half", calibrator="gcn+ts")
    gcso.register_method("broken", model=broken)
    options = {"datasets": ["digits"], "seeds": [0], "out": tmp_path, "jobs": 1}
    with pytest.raises(grid.GridError, match=r"broken on digits, seed 0.*no luck at 0"):
        gcso.run_grid(["broken", "half", "half+ts"], **options)
    first, second = records.read_all(tmp_path)
    assert second["seconds"] >= first["seconds"]
    table = gcso.run_grid(["half", "half+ts"], **options)
    assert calls.read_text() == "x"
    assert list(table) == ["task", "setting", "dataset", "method", "seed", "metric", "value"]
    assert len((tmp_path / "results.csv").read_text().splitlines()) == len(table) + 1
    assert table.query("metric == 'ood_share'").value.isna().all()
    gcso.run_grid(["half"], **options, force=True)
    assert calls.read_text() == "xx"


def test_a_cell_that_kills_its_worker_fails_alone(tmp_path):
    gcso.register_method("fatal", model=lambda data: os._exit(1))
    with pytest.raises(grid.GridError, match=r"1 runs failed.*\n.*fatal.*died"):
        gcso.run_grid(["fatal", "gcn"], "digits", [0], tmp_path, jobs=2, device="cpu")
    assert [record["method"] for record in records.read_all(tmp_path)] == ["gcn"]


def test_a_folder_never_mixes_versions_or_devices(tmp_path):
    for weight, seeds in ((0.5, 2), (0.7, 1)):
        gcso.register_method("mine", structure=lambda d, w=weight: torch.full((d.num_edges,), w))
        table = gcso.run_grid("mine", "digits", seeds, tmp_path, jobs=1, device="cpu")
    assert len((tmp_path / "results.csv").read_text().splitlines()) == len(table) + 1
    records.write(records.read_all(tmp_path)[0] | {"device": "A GPU"}, tmp_path)
    with pytest.raises(ValueError, match="computed on A GPU"):
        gcso.run_grid("mine", "digits", 2, tmp_path, device="cpu")


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("{'w': 1}", "{'w': 2}"),
        ("torch.ones(1)", "torch.zeros(1)"),
        ("torch.nn.PReLU(init=0.1)", "torch.nn.PReLU(init=0.2)"),
        ("3", "4"),
        ("lambda: 1", "lambda: 2"),
        ("range(2)", "range(3)"),
        (
            "argparse.Namespace(t=1, out=sys.__stdout__)",
            "argparse.Namespace(t=2, out=sys.__stdout__)",
        ),
        ("pandas.Series([1])", "pandas.Series([2])"),
        ("Data(x=torch.ones(1))", "Data(x=torch.zeros(1))"),
    ],
)
def test_editing_what_a_method_refers_to_changes_its_key(before, after):
    def key(value):
        names = {"__name__": "mine"}
        exec("import argparse, sys, pandas, torch; from torch_geometric.data import Data", names)
        exec(f"VALUE = {value}\nf = lambda data: [VALUE for _ in data]", names)
        return source_hash(names["f"])

    assert key(before) == key(before) != key(after)


@pytest.mark.usefixtures("registry")
def test_a_model_that_returns_probabilities_is_refused():
    gcso.register_method("soft", model=lambda data: data.x[:, :7].softmax(1))
    with pytest.raises(ValueError, match="Remove its softmax"):
        gcso.run("soft", "digits")


def test_a_finished_grid_restores_its_results_table(tmp_path):
    gcso.run_grid("gcn", "digits", 1, tmp_path, jobs=1)
    table = (tmp_path / "results.csv").rename(tmp_path / "moved").read_bytes()
    gcso.run_grid("gcn", "digits", 1, tmp_path, jobs=1)
    assert (tmp_path / "results.csv").read_bytes() == table


def test_the_key_covers_settings_data_versions_and_source(monkeypatch):
    def key(method="gcso+gats", **options):
        return Cell(method, "digits", **{"seed": 0} | options).key

    def weights(level):
        return lambda data: level * torch.ones(data.num_edges)

    keys = [key(), key(seed=1), key(setting="per-class"), key(budget={"episodes": 2})]
    assert key() == keys[0]
    parts = METHODS["gcso+gats"]
    METHODS["gcso+gats"] = replace(parts, structure=(replace(parts.structure[0], version=99),))
    keys.append(key())
    monkeypatch.setattr(cells, "SCORING_VERSION", 99)
    keys.append(key())
    for structure in (weights(1), weights(2), lambda data: torch.ones(data.num_edges)):
        gcso.register_method("mine", structure=structure)
        keys.append(key("mine"))
    data = gcso.load_dataset("digits", id_classes=range(10))
    for scale in (1, 2):
        gcso.register_dataset("own", data.update({"x": data.x * scale}), range(7))
        keys.append(Cell("gcn", "own", 0).key)
    assert len(set(keys)) == len(keys)


def wait_for_records(folder, count):
    for _ in range(3000):
        if len(found := list(folder.glob("records/*/*/*/*.json"))) >= count:
            return found
        time.sleep(0.05)
    raise TimeoutError


def test_a_killed_run_keeps_what_it_finished(tmp_path):
    code = f"import gcso; gcso.run_grid('gcn', 'digits', 500, {str(tmp_path)!r}, jobs=1)"
    with subprocess.Popen([sys.executable, "-c", code], stderr=subprocess.DEVNULL) as process:
        wait_for_records(tmp_path, 2)
        process.kill()
    kept = records.read_all(tmp_path)
    gcso.run_grid("gcn", "digits", len(kept) + 1, tmp_path, jobs=1)
    assert records.read_all(tmp_path)[:-1] == kept  # their seconds too, so none ran again


def test_a_cluster_that_loses_a_worker_gives_the_local_records(tmp_path, monkeypatch):
    distributed = pytest.importorskip("distributed")
    todo = [Cell(m, "digits", s, budget=SMALL) for s in range(6) for m in ("gcso", "gcso+cagcn")]
    grid.complete(todo, tmp_path / "local", jobs=1, device="cpu")
    for name in ("workers", "driver"):
        (tmp_path / name).mkdir()
    monkeypatch.chdir(tmp_path / "workers")
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster:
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


def test_the_quick_profile_runs_every_method_at_full_budget():
    quick = profiles.profile("quick").cells()
    assert {cell.method for cell in quick} == set(METHODS)
    assert not any(cell.budget for cell in quick)


@pytest.mark.parametrize(
    ("options", "valid"),
    [
        ({"method": "gcsoo"}, "gcso, gcso.cagcn"),
        ({"dataset": "kora"}, "cora"),
        ({"setting": "x"}, "release-classes"),
        ({"setting": "dev"}, "at least 100"),
        ({"setting": "mlp"}, "not for node"),
        ({"device": "tpu"}, "auto, cpu"),
    ],
)
def test_an_unknown_name_lists_the_valid_ones(options, valid):
    with pytest.raises(ValueError, match=valid):
        gcso.run(**{"method": "gcn", "dataset": "digits"} | options)


def test_training_needs_no_notebook_plotting_or_download_package():
    code = """
import sys
sys.modules.update(dict.fromkeys(["matplotlib", "papermill", "nbconvert", "IPython", "pooch"]))
import gcso.cli
assert "torch" not in sys.modules
print(gcso.run("gcn+ts", "digits")["accuracy"])
"""
    assert float(subprocess.check_output([sys.executable, "-c", code])) > 0.95
