"""Every public name is documented, and the three parts import each other one way only."""

import ast
import inspect
import re
import subprocess
import sys
from pathlib import Path

import pytest
from sklearn.base import clone

import gcso
from gcso.methods.storage import Estimator

PACKAGE = Path(gcso.__file__).parent


def callables(name):
    """The function, or the class with its public methods."""
    public = getattr(gcso, name)
    yield name, public
    for member, value in inspect.getmembers(public, inspect.isroutine):
        if inspect.isclass(public) and not member.startswith("_"):
            yield f"{name}.{member}", value


@pytest.mark.parametrize("name", gcso.__all__)
def test_the_docstrings_give_every_argument_and_an_example(name):
    assert ">>>" in inspect.getdoc(getattr(gcso, name))
    for title, public in callables(name):
        section = re.search(r"^Args:\n((?: .*\n?|\n)*)", inspect.getdoc(public) or "", re.MULTILINE)
        named = re.findall(r"^    \**(\w+(?:, \w+)*):", section[1] if section else "", re.MULTILINE)
        arguments = set(inspect.signature(public).parameters) - {"self"}
        assert set(", ".join(named).split(", ")) - {""} == arguments, title


@pytest.mark.parametrize("name", [name for name in gcso.__all__ if name[0].isupper()])
def test_estimators_clone_with_their_settings(name):
    kind = getattr(gcso, name)
    assert issubclass(kind, Estimator) == hasattr(kind, "fit")
    if issubclass(kind, Estimator):
        changed = {"seed": 7} if "seed" in kind().get_params() else {"input": "probs"}
        assert clone(kind().set_params(**changed)).get_params() == kind().get_params() | changed


@pytest.mark.parametrize(
    ("part", "allowed"),
    [
        ("methods", set()),
        ("display", {"methods"}),
        ("reproduction", {"methods", "display"}),
        ("own_graph", {"methods", "display"}),
    ],
)
def test_imports_point_one_way(part, allowed):
    imported = {
        node.module.split(".")[1]
        for path in (PACKAGE / part).rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text("utf-8")))
        if isinstance(node, ast.ImportFrom) and node.module.startswith("gcso.")
    }
    assert imported and imported <= allowed | {part, "files"}


def test_importing_the_package_does_not_import_torch():
    code = "import gcso, sys; assert 'Review' in dir(gcso) and 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True, cwd=PACKAGE.parent)
