"""The Makefile's set-up and the files that list dependencies."""

import os
import re
import runpy
import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[2]
# Stands in for an interpreter. As the real one does, `venv` keeps a python that is already there.
PYTHON = """#!/bin/sh
case "$1 $2" in
  -c*) echo {version} ;;
  "-m venv") [ "$3" = --clear ] && rm -rf .venv; mkdir -p .venv/bin; cp -n "$0" .venv/bin/python ;;
  "-m pip") [ {version} != old ] ;;
esac
"""


@pytest.mark.skipif(not shutil.which("make"), reason="make is not installed")
def test_make_recovers_from_a_venv_that_is_stale_or_broken(tmp_path):
    for name in ("Makefile", "requirements.txt", "pyproject.toml"):
        shutil.copy(ROOT / name, tmp_path)

    def make(version):
        (tmp_path / "python3").write_text(PYTHON.format(version=version))
        (tmp_path / "python3").chmod(0o755)
        environment = {"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}"}
        return subprocess.run(["make", ".venv/ready"], cwd=tmp_path, env=environment).returncode

    assert make("old") != 0
    assert make("new") == 0
    (tmp_path / ".venv/kept").touch()
    (tmp_path / ".venv/ready").unlink()
    assert make("new") == 0 and (tmp_path / ".venv/kept").exists()
    (tmp_path / ".venv/bin/python").unlink()
    assert make("new") == 0 and (tmp_path / ".venv/bin/python").exists()


def test_a_pin_never_shuts_out_a_supported_python():
    pin = runpy.run_path(str(ROOT / ".ci/pins.py"))["pin"]
    assert pin("a", "2.0+cpu", ">=3.9,<4") == "a==2.0"
    marker = Requirement(pin("a", "2.0", ">=3.11.5")).marker
    admitted = [marker.evaluate({"python_full_version": v}) for v in ("3.11.2", "3.11.5")]
    assert admitted == [False, True]


def test_the_three_lists_of_dependencies_agree():
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    pins = map(Requirement, (ROOT / "requirements.txt").read_text().splitlines())
    pinned = {canonicalize_name(pin.name): next(iter(pin.specifier)).version for pin in pins}
    conda = re.findall(r"- ([\w-]+)", (ROOT / "environment.yml").read_text())
    in_conda = {"torch": "pytorch", "torch-geometric": "pytorch_geometric"}
    in_conda |= {"matplotlib": "matplotlib-base", "nbconvert": "nbconvert-core"}
    for needed in map(Requirement, declared):
        assert pinned[needed.name] in needed.specifier
        assert in_conda.get(needed.name, needed.name) in conda
