import os

import pytest
import torch

from gcso.reproduction.data.benchmarks import BENCHMARKS
from gcso.reproduction.data.sources import DataUnavailable
from gcso.reproduction.experiments.registry import METHODS

os.environ["GCSO_OFFLINE"] = "1"
torch.set_num_threads(1)


@pytest.fixture
def needs():
    """Skips a test whose benchmark is not at hand. Where GCSO_REQUIRE_DATA is set, it fails."""

    def check(name):
        try:
            BENCHMARKS[name].fetch()
        except DataUnavailable:
            if os.environ.get("GCSO_REQUIRE_DATA"):
                raise
            pytest.skip(f"the {name} files are not in GCSO_DATA")

    return check


@pytest.fixture
def registry():
    """Takes back the methods and graphs that a test registers."""
    before = dict(METHODS), dict(BENCHMARKS)
    yield
    for table, entries in zip((METHODS, BENCHMARKS), before, strict=True):
        table.clear()
        table.update(entries)
