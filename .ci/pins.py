"""Print a pip constraints file: `pins.py installed` or `pins.py lowest`."""

import importlib.metadata
import re
import sys
import tomllib
from pathlib import Path

PROJECT = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
OLDEST_PYTHON = PROJECT["requires-python"].removeprefix(">=")
# Torch's own needs differ by platform, so they are left to it.
UNPINNED = ("gcso", "pip", "setuptools", "nvidia", "cuda", "triton")


def lowest() -> list[str]:
    """Each library at the lower bound that pyproject.toml declares."""
    extras = PROJECT["optional-dependencies"]
    declared = [*PROJECT["dependencies"], *extras["cluster"], *extras["dev"]]
    bounds = (re.match(r"([\w-]+)(?:\[.*\])?>=([\w.]+)", line) for line in declared)
    return [f"{bound[1]}=={bound[2]}" for bound in bounds if bound]


def installed() -> list[str]:
    """Each library at its installed version."""
    found = importlib.metadata.distributions()
    pins = {pin(d.name, d.version, d.metadata.get("Requires-Python") or "") for d in found}
    wanted = (line for line in pins if not line.startswith(UNPINNED))
    return sorted(wanted, key=lambda line: line.partition("==")[0].lower())


def pin(name: str, version: str, python: str) -> str:
    """One line. A pin that needs a newer Python than gcso does is left open on an older one."""
    from packaging.specifiers import SpecifierSet

    unmet = [s for s in SpecifierSet(python) if not s.contains(OLDEST_PYTHON)]
    marker = " and ".join(f'python_full_version {s.operator} "{s.version}"' for s in unmet)
    return f"{name}=={version.partition('+')[0]}" + (f"; {marker}" if marker else "")


if __name__ == "__main__":
    print(*{"installed": installed, "lowest": lowest}[sys.argv[1]](), sep="\n")
