"""Our reader of Planetoid's files against PyG's, on a whole `load_dataset`."""

import time
import warnings
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import scipy.sparse as sp
from torch_geometric.io import read_planetoid_data

from gcso.reproduction.data.benchmarks import BENCHMARKS, Benchmark, load_dataset
from gcso.reproduction.data.readers import Raw

PLANETOID = ("cora", "citeseer", "pubmed")
REPEATS = 3


def read_with_pyg(paths: list[Path]) -> Raw:
    """The same result as `read_planetoid`. PyG makes the features dense on the way."""
    with warnings.catch_warnings(action="ignore"):
        data = read_planetoid_data(str(paths[0].parent), paths[0].name.split(".")[1])
    train, val, test = map(np.flatnonzero, (data.train_mask, data.val_mask, data.test_mask))
    x = sp.csr_array(data.x.numpy())
    return Raw(x, data.edge_index.numpy(), data.y.numpy(), (train, val, test))


def _seconds(spec: Benchmark) -> float:
    uncached = replace(spec, read=partial(spec.read))  # reads are cached by their function
    start = time.process_time()
    load_dataset(uncached, sparse=True)
    return time.process_time() - start


def planetoid(datasets: list[str]) -> Iterator[list[str]]:
    """CPU time of one load, checksums included: the least of a few, taken in turns."""
    yield ["Graph", "Ours, ms", "With PyG's reader, ms", "Gain"]
    for name in (name for name in datasets if name in PLANETOID):
        specs = BENCHMARKS[name], replace(BENCHMARKS[name], read=read_with_pyg)
        ours, theirs = np.min([list(map(_seconds, specs)) for _ in range(REPEATS)], axis=0)
        yield [specs[0].title, f"{1e3 * ours:.0f}", f"{1e3 * theirs:.0f}", f"{theirs / ours:.1f}×"]
