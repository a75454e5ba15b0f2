"""Peak memory at the limits on sparse features. Training is cut short."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
import scipy.sparse as sp

import gcso
from benchmarks import files, scale
from benchmarks.speed import Rows
from gcso.methods.links import eduq
from gcso.methods.models import gcn, training
from gcso.own_graph.reading import limits

EPOCHS = 2  # every later epoch works on arrays of the same size
# Each command's nodes, edges, features, and features that are not 0.
SIZES = {
    "calibrate": (limits.NODES, limits.EDGES, limits.SPARSE_FEATURES, limits.SPARSE_ENTRIES),
    "links": (
        limits.LINK_NODES,
        limits.LINK_EDGES,
        limits.LINK_FEATURES,
        limits.LINK_FEATURE_VALUES,
    ),
}


def _write(folder: Path, nodes: int, edges: int, features: int, entries: int) -> None:
    rng = np.random.default_rng(0)
    classes = rng.integers(files.MOST_CLASSES, size=nodes)
    pd.DataFrame(files._labels(classes)).to_parquet(folder / "nodes.parquet")
    pairs = pd.DataFrame(rng.integers(nodes, size=(edges, 2)), columns=["source", "target"])
    pairs.to_parquet(folder / "edges.parquet")
    ptr = np.arange(nodes + 1) * (entries // nodes)
    parts = rng.random(entries, np.float32), rng.integers(features, size=entries), ptr
    sp.save_npz(folder / "x.npz", sp.csr_array(parts, (nodes, features)), compressed=False)


def _train_briefly(*arguments: Any, **settings: Any) -> float:
    settings["epochs"] = EPOCHS
    return training.train(*arguments, **settings)


def _peak(command: str, folder: Path) -> float:
    run: Callable[..., object] = gcso.calibrate if command == "calibrate" else gcso.predict_links
    tables = folder / "nodes.parquet", folder / "edges.parquet"
    with patch.object(gcn, "train", _train_briefly), patch.object(eduq, "train", _train_briefly):
        run(*tables, folder / "out", features=folder / "x.npz", device="cpu")
    return files._peak_gigabytes()


def memory() -> Rows:
    yield ["Command", "Nodes", "Edges", "Features", "Values that are not 0", "Peak memory, GB"]
    for command, sizes in SIZES.items():
        with tempfile.TemporaryDirectory() as folder:
            scale._apart(_write, Path(folder), *sizes)
            peak = scale._apart(_peak, command, Path(folder))
        yield [f"`gcso {command}`", *(f"{size:,}" for size in sizes), f"{peak:.1f}"]
