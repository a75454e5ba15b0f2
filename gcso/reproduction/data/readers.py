"""Readers of each benchmark's own format. Features stay sparse, and nothing is written."""

import pickle
import warnings
import zipfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from gcso.methods.metrics import Array

PUBMED_1997 = 32  # that year's rank among PubMed's years of publication


class Raw(NamedTuple):
    """A graph as published. `split` holds its own train, validation and test nodes, if any."""

    x: Any  # a SciPy sparse matrix or a NumPy array
    edge_index: Array
    y: Array
    split: tuple[Array, Array, Array] | None = None
    early: Array | None = None  # a mask of the nodes from before a date, if their dates are known


def adjacency(edge_index: Array, nodes: int) -> sp.csr_array:
    """The boolean matrix of the edges, made symmetric, without self-loops."""
    u, v = edge_index[:, edge_index[0] != edge_index[1]]
    matrix = sp.csr_array((np.ones(len(u), bool), (u, v)), shape=(nodes, nodes))
    return matrix + matrix.T


def _simple(edge_index: Array, nodes: int) -> Array:
    return np.stack(adjacency(edge_index, nodes).nonzero())


def read_planetoid(paths: list[Path]) -> Raw:
    """The files are pickles, so they must have passed their checksums."""
    by_part = {path.name.split(".", 2)[2]: path for path in paths}
    test = np.loadtxt(by_part.pop("test.index"), dtype=int)
    with warnings.catch_warnings(action="ignore"):  # they name long-moved SciPy modules
        part = {k: pickle.loads(p.read_bytes(), encoding="latin1") for k, p in by_part.items()}
    nodes, train = len(part["graph"]), len(part["y"])
    # Row i of the stacked files describes node `owner[i]`. CiteSeer lists no row for 15 nodes.
    owner = np.concatenate([np.arange(len(part["ally"])), test])
    rows = sp.vstack([part["allx"], part["tx"]]).tocoo()
    x = sp.csr_array((rows.data, (owner[rows.row], rows.col)), shape=(nodes, rows.shape[1]))
    y = np.zeros(nodes, int)
    y[owner] = np.concatenate([part["ally"], part["ty"]]).argmax(1)
    edges = np.array([(u, v) for u, neighbours in part["graph"].items() for v in neighbours]).T
    split = np.arange(train), np.arange(train, train + 500), np.sort(test)
    return Raw(x, _simple(edges, nodes), y, split)


def read_pubmed_years(paths: list[Path]) -> Raw:
    """PubMed, with the papers up to 1997 marked as early."""
    *planetoid, years = paths
    return read_planetoid(planetoid)._replace(split=None, early=np.load(years) <= PUBMED_1997)


def read_graphdata(paths: list[Path]) -> Raw:
    """The matrices are pickles, so the file must have passed its checksum."""
    with np.load(paths[0], allow_pickle=True) as file, warnings.catch_warnings(action="ignore"):
        x, links = (sp.csr_array(file[name].item()) for name in ("node_attr", "adj_matrix"))
        _, y = np.unique(file["node_label"], return_inverse=True)  # some count from 1
    return Raw((x > 0).astype(np.float32), _simple(np.stack(links.nonzero()), len(y)), y)


def read_heterophilous(paths: list[Path], words: bool = True) -> Raw:
    """The graphs of Platonov et al. (2023). Features that are words are kept sparse."""
    with np.load(paths[0]) as file:
        x, y, edges = file["node_features"], file["node_labels"], file["edges"].T
    return Raw(sp.csr_array(x) if words else x, _simple(edges, len(y)), y)


def read_npz(paths: list[Path]) -> Raw:
    """Amazon and Coauthor graphs, with binary features."""
    with np.load(paths[0]) as file:
        x, links = (
            sp.csr_array(
                (file[f"{name}_data"], file[f"{name}_indices"], file[f"{name}_indptr"]),
                shape=file[f"{name}_shape"],
            )
            for name in ("attr", "adj")
        )
        y = file["labels"].astype(int)
    return Raw((x > 0).astype(np.float32), _simple(np.stack(links.nonzero()), len(y)), y)


def read_chameleon(paths: list[Path]) -> Raw:
    nodes_file, edges_file = paths
    lines = nodes_file.read_text(encoding="ascii").replace("\t", ",").splitlines()
    table = np.loadtxt(lines, dtype=np.int16, delimiter=",", skiprows=1)
    edges = np.unique(np.loadtxt(edges_file, dtype=int, skiprows=1), axis=0).T
    split = np.arange(500), np.arange(500, 1000), np.arange(1200, len(table))
    return Raw(sp.csr_array(table[:, 1:-1]), edges, table[:, -1].astype(int), split)


def read_arxiv(paths: list[Path]) -> Raw:
    import pandas as pd

    with zipfile.ZipFile(paths[0]) as archive:

        def table(name: str) -> Array:
            with archive.open(f"arxiv/{name}.csv.gz") as file:
                return pd.read_csv(file, header=None, compression="gzip").to_numpy()

        train, val, test = (table(f"split/time/{s}")[:, 0] for s in ("train", "valid", "test"))
        x, edges, y = table("raw/node-feat"), table("raw/edge").T, table("raw/node-label")[:, 0]
    return Raw(x.astype(np.float32), edges, y, (train, val, test))


def read_digits(paths: list[Path], neighbours: int = 5) -> Raw:
    """scikit-learn's 1,797 handwritten digits, each linked to its nearest neighbours.

    Distances between the integer pixels are exact, and ties go to the lower index, so the graph
    is the same on every machine.
    """
    from sklearn.datasets import load_digits

    pixels, y = load_digits(return_X_y=True)
    norms = (pixels**2).sum(1)
    distance = norms[:, None] + norms - 2 * pixels @ pixels.T
    np.fill_diagonal(distance, np.inf)
    rank = distance * len(y) + np.arange(len(y))
    nearest = rank.argpartition(neighbours, axis=1)[:, :neighbours]
    edges = np.stack([np.repeat(np.arange(len(y)), neighbours), nearest.ravel()])
    return Raw((pixels / 16).astype(np.float32), _simple(edges, len(y)), y)
