import re
from pathlib import Path

import pytest

import gcso
from gcso.reproduction.experiments.registry import BUILT_IN, METHODS


def test_the_manual_lists_every_method_once():
    page = (Path(__file__).parents[3] / "docs/extending.md").read_text("utf-8")
    rows = re.findall(r"^\| (`.*?) \|", page.partition("## The methods' names")[2], re.MULTILINE)
    assert sorted(re.findall("`(.*?)`", " ".join(rows))) == sorted(BUILT_IN)


def test_a_named_part_is_that_methods_part(registry):
    gcso.register_method("mine", structure="shuffled", model="gcl", calibrator="gats")
    mine = METHODS["mine"]
    assert mine.structure == METHODS["shuffled"].structure and mine.model == METHODS["gcl"].model
    assert mine.calibrator == METHODS["gats"].calibrator
    with pytest.raises(ValueError, match=r"Unknown calibrator 'gcso'\. Choose from: cagcn"):
        gcso.register_method("mine", calibrator="gcso")
