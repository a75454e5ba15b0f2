import re
from dataclasses import replace

import pytest

from gcso.reproduction.experiments.cells import Cell
from gcso.reproduction.experiments.registry import METHODS
from gcso.reproduction.report import publish, versions
from gcso.reproduction.report.study import Study

pytestmark = pytest.mark.usefixtures("registry")


def made(method, *seeds):
    """Records with the present keys, and no scores."""
    cells = (Cell(method, "cora", seed) for seed in seeds)
    return [{**c.name._asdict(), "key": c.key, "settings": c.description} for c in cells]


def test_a_method_is_replaced_whole_or_not_at_all_and_may_gain_seeds():
    committed = made("gcl", 0, 1) + made("gcn", 0)
    outdated, stage = made("gcl", 2), METHODS["gcl"].model
    assert versions.earlier_methods(committed) == []
    METHODS["gcl"] = replace(METHODS["gcl"], model=replace(stage, version=stage.version + 1))
    assert versions.earlier_methods(committed) == ["gcl"]

    partly = publish.merge(committed, made("gcl", 0) + made("gcn", 57))
    assert partly == committed + made("gcn", 57)
    wholly = publish.merge(committed, made("gcl", 0, 1) + outdated)
    assert wholly == made("gcl", 0, 1) + made("gcn", 0)


def test_pages_name_the_earlier_methods_and_the_command():
    stage = METHODS["gkde"].model
    METHODS["gkde"] = replace(METHODS["gkde"], model=replace(stage, version=stage.version + 1))
    said = repr(Study("case-study"))
    assert re.search(r"earlier version.*`gcso reproduce --profile paper --methods .*\bgkde", said)
