import json
from pathlib import Path

import pytest
import safetensors.torch
import torch

import gcso
from gcso.files import write_atomically
from gcso.reproduction.experiments import records

VERSION_1 = Path(__file__).parent / "format-1"


def inputs():
    """The small graph that the version 1 files were fitted on, stored with them."""
    from torch_geometric.data import Data

    return Data(**safetensors.torch.load_file(VERSION_1 / "graph.safetensors"))


def answer(fitted, data):
    if isinstance(fitted, gcso.GCSO):
        return fitted.edge_weight_
    if isinstance(fitted, gcso.EdgeDeltaUQ):
        return fitted.predict(data)[0]
    return fitted.predict_proba(
        data.link_logits if isinstance(fitted, gcso.PlattScaling) else data.logits, data
    )


@pytest.mark.parametrize("kind", sorted(p.stem for p in VERSION_1.glob("[A-Z]*.safetensors")))
def test_version_1_files_give_the_answers_they_gave(kind):
    fitted = gcso.load(VERSION_1 / f"{kind}.safetensors")
    assert type(fitted).__name__ == kind
    expected = safetensors.torch.load_file(VERSION_1 / "answers.safetensors")[kind]
    torch.testing.assert_close(answer(fitted, inputs()), expected, atol=1e-4, rtol=0)


def test_a_version_1_record_is_read_and_a_newer_one_refused(tmp_path):
    record = records.read(VERSION_1 / "record.json")
    row = records.results_table([record]).iloc[0].tolist()
    assert row == [
        "node",
        "paper",
        "digits",
        "gcso",
        0,
        "accuracy",
        record["scores"]["test"]["accuracy"],
    ]
    for text, message in [(json.dumps(record | {"format": 2}), "Upgrade"), ('{"format', "damaged")]:
        (tmp_path / "r.json").write_text(text)
        with pytest.raises(ValueError, match=message):
            records.read(tmp_path / "r.json")


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda b: b[:-9], "damaged"),
        (lambda b: b"", "damaged"),
        (lambda b: b[:-1] + bytes([b[-1] ^ 1]), "checksum"),
        (lambda b: b.replace(b"0.005", b"0.006", 1), "checksum"),
        (lambda b: b.replace(b'"gcso":"1"', b'"gcso":"3"'), "Upgrade gcso"),
        (lambda b: safetensors.torch.save({"w": torch.ones(1)}), "not saved by gcso"),
    ],
)
def test_a_damaged_or_newer_file_is_named(damage, message, tmp_path):
    (tmp_path / "file").write_bytes(damage((VERSION_1 / "GATS.safetensors").read_bytes()))
    with pytest.raises(ValueError, match=message):
        gcso.load(tmp_path / "file")


def test_an_interrupted_write_keeps_the_old_file(tmp_path, monkeypatch):
    def disk_full(path, content):
        path.write_text("half")
        raise OSError("disk full")

    write_atomically(tmp_path / "file", "old")
    monkeypatch.setattr(Path, "write_bytes", disk_full)
    with pytest.raises(OSError, match="disk full"):
        write_atomically(tmp_path / "file", "new")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_version_1_open_world_calibrator_saves_again_and_refits(tmp_path):
    data, old = inputs(), gcso.load(VERSION_1 / "OpenWorldCalibrator.safetensors")
    old.save(tmp_path / "again")
    again = gcso.load(tmp_path / "again")
    assert torch.equal(answer(again, data), answer(old, data))
    assert (again.labels, again.ood_share_interval_) == ("random", old.ood_share_interval_)
    with pytest.raises(ValueError, match=r"not the graph.*0\.1\.0"):
        answer(again, data.clone().update({"x": data.x + 1}))
    new = gcso.OpenWorldCalibrator(labels="random").fit(data.logits, data)
    assert torch.equal(answer(again.fit(data.logits, data), data), answer(new, data))
