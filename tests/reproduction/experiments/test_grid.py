import pytest
import torch

import gcso
from gcso.reproduction.experiments import grid, records
from tests.graphs import communities

pytestmark = pytest.mark.usefixtures("registry")


def test_a_grid_resumes_shares_stages_and_survives_a_failure(tmp_path, capsys):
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
    assert "Reusing 2 records of half, half+ts" in capsys.readouterr().err
    assert list(table) == ["task", "setting", "dataset", "method", "seed", "metric", "value"]
    assert len((tmp_path / "results.csv").read_text().splitlines()) == len(table) + 1
    assert table.query("metric == 'ood_share'").value.isna().all()
    gcso.run_grid(["half"], **options, force=True)
    assert calls.read_text() == "xx"


def test_a_folder_never_mixes_versions_or_devices(tmp_path):
    for weight, seeds in ((0.5, 2), (0.7, 1)):
        gcso.register_method("mine", structure=lambda d, w=weight: torch.full((d.num_edges,), w))
        table = gcso.run_grid("mine", "digits", seeds, tmp_path, jobs=1, device="cpu")
    assert len((tmp_path / "results.csv").read_text().splitlines()) == len(table) + 1
    records.write(records.read_all(tmp_path)[0] | {"device": "A GPU"}, tmp_path)
    with pytest.raises(ValueError, match="computed on A GPU"):
        gcso.run_grid("mine", "digits", 2, tmp_path, device="cpu")


def test_resuming_rebuilds_a_stale_table_and_clears_half_written_files(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    gcso.run_grid("gcn", "digits", 1, "~/out", jobs=1)
    out = tmp_path / "out"
    table = (out / "results.csv").read_bytes()
    (out / "results.csv").write_bytes(table[:60])
    for place in ("", "cache", "records/node/paper/digits"):
        (out / place / ".0a1b.partial").touch()
    gcso.run_grid("gcn", "digits", 1, "~/out", jobs=1)
    assert (out / "results.csv").read_bytes() == table
    assert not list(out.rglob("*.partial")) and list(tmp_path.iterdir()) == [out]


def test_a_graph_with_no_name_is_told_to_get_one(tmp_path):
    for datasets in (communities(), [communities()]):
        with pytest.raises(ValueError, match="register_dataset"):
            gcso.run_grid("gcn", datasets, 1, tmp_path)


def test_packed_and_single_records_read_alike(tmp_path):
    gcso.run_grid("gcn", "digits", 2, tmp_path / "single", jobs=1)
    found = records.read_all(tmp_path / "single")
    records.write_packed(reversed(found), tmp_path / "packed")
    assert records.read_all(tmp_path / "packed") == found
    assert [path.name for path in (tmp_path / "packed/records").iterdir()] == ["digits.jsonl.gz"]
