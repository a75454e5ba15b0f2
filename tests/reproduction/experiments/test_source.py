import os
import subprocess
import sys
import threading

import pytest

from gcso.reproduction.experiments.cells import Cell
from gcso.reproduction.experiments.plugins import load_plugin
from gcso.reproduction.experiments.source import source_hash

pytestmark = pytest.mark.usefixtures("registry")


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
        ("{'a', 'b'}", "{'a', 'c'}"),
        ("torch.eye(2).to_sparse()", "2 * torch.eye(2).to_sparse()"),
        ("functools.cache(lambda: 1)", "functools.cache(lambda: 2)"),
        ("torch.no_grad()(lambda: 1)", "torch.no_grad()(lambda: 2)"),
        ("functools.partial(max, 1)", "functools.partial(max, 2)"),
        (
            "type('A', (), {'f': property(lambda s: 1)})",
            "type('A', (), {'f': property(lambda s: 2)})",
        ),
        ("pandas.Series([1])", "pandas.Series([2])"),
        ("Data(x=torch.ones(1))", "Data(x=torch.zeros(1))"),
    ],
)
def test_editing_what_a_method_refers_to_changes_its_key(before, after):
    def key(value):
        names = {"__name__": "mine"}
        exec(
            "import argparse, functools, sys, pandas, torch; from torch_geometric.data import Data",
            names,
        )
        exec(f"VALUE = {value}\nhelper = lambda data: [VALUE for _ in data]", names)
        exec("f = lambda data: helper(data)", names)
        return source_hash(names["f"])

    assert key(before) == key(before) != key(after)


SCRIPT = """
import torch
import layers
from gcso.reproduction.experiments.source import source_hash

class Net(torch.nn.Linear):
    def forward(self, x):
        return layers.scale * super().forward(x) * ("a" in {"a", "b", "c", "d"})

torch.manual_seed(0)
net, names = Net(2, 2), {"u", "v", "w", "x"}
print(source_hash(lambda data: (net(data.x), names)))
"""


def test_the_key_is_the_same_in_every_process(tmp_path):
    (tmp_path / "layers.py").write_text("scale = 1")
    (tmp_path / "script.py").write_text(SCRIPT)
    command = [sys.executable, tmp_path / "script.py"]
    keys = {subprocess.check_output(command, env=os.environ | {"PYTHONHASHSEED": s}) for s in "12"}
    assert len(keys) == 1


def test_editing_a_file_that_a_method_imports_changes_its_key(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    files = {
        "mine": "import gcso, near_it\ngcso.register_method('m', model=lambda d: near_it.SCALE)",
        "near_it": "import far_off\nSCALE = far_off.SCALE",
        "far_off": "SCALE = 1",
        "unrelated": "SCALE = 1",
    }

    def key(**edits):
        for name, text in (files | edits).items():
            (tmp_path / f"{name}.py").write_text(text)
        load_plugin(tmp_path / "mine.py")
        return Cell("m", "digits", 0).key

    assert key() == key(unrelated="SCALE = 2") != key(far_off="SCALE = 2")


def test_a_value_that_cannot_be_compared_is_named():
    lock = threading.Lock()
    with pytest.warns(UserWarning, match="`lock`.*force=True"):
        source_hash(lambda data: lock)
