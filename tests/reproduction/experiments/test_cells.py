import subprocess
import sys
from dataclasses import replace

import pytest
import torch

import gcso
from gcso.reproduction.experiments import cells, profiles
from gcso.reproduction.experiments.cells import Cell
from gcso.reproduction.experiments.registry import BEST_CASE, METHODS

pytestmark = pytest.mark.usefixtures("registry")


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


def test_the_quick_profile_runs_every_method_at_the_papers_settings():
    quick = profiles.profile("quick").cells()
    assert {cell.method for cell in quick} == set(METHODS) - set(BEST_CASE)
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


def test_training_needs_no_notebook_or_plotting_package():
    code = """
import sys
sys.modules.update(dict.fromkeys(["matplotlib", "papermill", "nbconvert", "IPython"]))
import gcso.cli
assert "torch" not in sys.modules
print(gcso.run("gcn+ts", "digits")["accuracy"])
"""
    assert float(subprocess.check_output([sys.executable, "-c", code])) > 0.95
