"""The benchmark graphs, and the protocol that turns one into a problem with OOD nodes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch

from gcso.methods.checks import as_pairs, as_tensor, as_whole, require_choice, require_new_name
from gcso.methods.graph import fingerprint
from gcso.methods.metrics import Array
from gcso.methods.pyg import Data, new_data
from gcso.reproduction.data import bias, readers
from gcso.reproduction.data.bias import Population
from gcso.reproduction.data.readers import Raw
from gcso.reproduction.data.sources import Source, fetch, sha256, sources
from gcso.reproduction.data.splits import draw_labels, draw_within


@dataclass(frozen=True)
class Benchmark:
    title: str
    read: Callable[[list[Path]], Raw]
    id_classes: Sequence[int]
    folder: str = ""  # under the data folder; empty if there are no files
    labelling: str = "uniform"
    per_class: tuple[int, int] = (20, 30)  # train and validation labels
    normalise: bool = False  # make each row of features sum to 1
    largest_component: bool = False
    release_classes: Sequence[int] | None = None  # the ID classes of the authors' code
    dates: str = ""  # a second folder, with each node's date

    @property
    def files(self) -> tuple[Source, ...]:
        return sources(self.folder) + sources(self.dates)

    def fetch(self) -> list[Path]:
        return [fetch(source) for source in self.files]

    def raw(self) -> Raw:
        return _read(self.read, tuple(self.fetch()))

    @cached_property
    def checksum(self) -> str:
        """Of the files as listed, so that most graphs need not be at hand to know it."""
        if self.folder:
            return " ".join(s.sha256 or sha256(fetch(s)) for s in self.files)
        raw = self.raw()
        x = sp.coo_array(raw.x)
        return fingerprint(*map(as_tensor, (x.data, np.stack(x.coords), raw.edge_index, raw.y)))


@lru_cache(maxsize=2)
def _read(read: Callable[[list[Path]], Raw], paths: tuple[Path, ...]) -> Raw:
    return read(list(paths))


_planetoid = partial(Benchmark, read=readers.read_planetoid, labelling="public", normalise=True)
_shchur = partial(Benchmark, read=readers.read_npz, largest_component=True)
_graphdata = partial(Benchmark, read=readers.read_graphdata)
_platonov = partial(Benchmark, read=readers.read_heterophilous)

BENCHMARKS = {
    "cora": _planetoid("Cora", folder="Cora", id_classes=range(5), release_classes=range(4)),
    "citeseer": _planetoid(
        "CiteSeer", folder="CiteSeer", id_classes=range(4), release_classes=range(3)
    ),
    "pubmed": _planetoid("PubMed", folder="PubMed", id_classes=range(2)),
    "chameleon": Benchmark(
        "Chameleon", readers.read_chameleon, range(3), "chameleon", "pools", normalise=True
    ),
    "cs": _shchur("CS", folder="CS", id_classes=range(11), release_classes=range(8)),
    "physics": _shchur("Physics", folder="Physics", id_classes=range(3)),
    "computers": _shchur(
        "Computers", folder="Computers", id_classes=range(7), release_classes=range(5)
    ),
    "arxiv": Benchmark(
        "Arxiv",
        readers.read_arxiv,
        range(30),
        "ogbn_arxiv",
        "pools",
        per_class=(200, 220),
        release_classes=range(20),
    ),
    "photo": _shchur("Photo", folder="Photo", id_classes=range(4)),
    "digits": Benchmark("Digits", readers.read_digits, range(7)),
    "pubmed-years": _planetoid(
        "PubMed by year",
        read=readers.read_pubmed_years,
        folder="PubMed",
        dates="PubMedYears",
        id_classes=range(2),
        labelling="years",
    ),
    # Graphs of other kinds, on which our own methods are developed.
    "uai": _graphdata("UAI", folder="UAI", id_classes=range(13)),
    "blogcatalog": _graphdata("BlogCatalog", folder="BlogCatalog", id_classes=range(4)),
    "flickr": _graphdata("Flickr", folder="Flickr", id_classes=range(6)),
    "acm": _graphdata("ACM", folder="ACM", id_classes=range(2)),
    "citeseer-full": _graphdata("CiteSeerFull", folder="CiteSeerFull", id_classes=range(4)),
    "squirrel": _platonov("Squirrel", folder="squirrel_filtered", id_classes=range(3)),
    "actor": _platonov("Actor", folder="actor", id_classes=range(4)),
    "tolokers": _platonov(  # it has two classes, so none can be hidden
        "Tolokers",
        read=partial(readers.read_heterophilous, words=False),
        folder="tolokers",
        id_classes=range(2),
    ),
}
_BUILT_IN = tuple(BENCHMARKS)


def benchmark(name: str | Benchmark) -> Benchmark:
    if isinstance(name, Benchmark):
        return name
    require_choice(name.lower(), BENCHMARKS, "data set")
    return BENCHMARKS[name.lower()]


def register_dataset(name: str, data: Any, id_classes: Sequence[int]) -> None:
    """Add a fully labelled, unweighted graph. Nodes outside `id_classes` become its OOD nodes."""
    require_new_name(name, _BUILT_IN)
    x, y = as_tensor(data.x).to_dense().cpu().float(), as_whole(data.y, "y").cpu().reshape(-1)
    if len(y) != len(x) or (y < 0).any() or getattr(data, "edge_weight", None) is not None:
        raise ValueError("A benchmark needs a label for every node, and no edge_weight.")
    edges = as_pairs(data.edge_index, len(x), "edge_index").cpu()
    raw = Raw(x.numpy().copy(), edges.numpy().copy(), y.numpy().copy())
    BENCHMARKS[name] = Benchmark(name, lambda paths: raw, tuple(id_classes))


def load_dataset(
    name: str | Benchmark,
    seed: int = 0,
    *,
    id_classes: Sequence[int] | None = None,
    labelling: str | None = None,
    per_class: tuple[int, int] | None = None,
    normalise: bool | None = None,
    sparse: bool = False,
) -> Data:
    """A benchmark graph under the paper's protocol, undirected, with one self-loop per node.

    OOD nodes stay in the graph and in `test_mask`, with `y = -1` and `ood_mask` set. ID classes
    are renumbered from 0, in the order given.

    Args:
        seed: Draws the split, where it is random.
        id_classes: The known classes; by default the paper's.
        labelling: In place of the paper's split: "uniform", "per-class" or "degree"; or one of
            the biased "hubs", "crawl", "direction" and "domains".
        per_class: Train and validation labels per class; by default (20, 30).
        normalise: Whether rows of features sum to 1; by default as in the paper.
        sparse: Return sparse features as a sparse tensor, which saves a gigabyte on Physics.
    """
    spec = benchmark(name)
    graph = population(spec, normalise)
    known = renumber(graph.y, spec.id_classes if id_classes is None else id_classes)
    labelling = labelling or ("per-class" if per_class and spec.labelling != "pools" else None)
    graph, masks = _split(spec, graph, labelling or spec.labelling, per_class, seed)
    return as_data(graph._replace(y=known), masks, sparse)


def population(spec: Benchmark, normalise: bool | None = None) -> Population:
    """A benchmark's graph with all its classes, before any label is drawn."""
    raw = spec.raw()
    graph = Population(raw.x, readers.adjacency(raw.edge_index, len(raw.y)), raw.y)
    if spec.largest_component:
        _, component = sp.csgraph.connected_components(graph.links)
        graph = graph.subgraph(np.flatnonzero(component == np.bincount(component).argmax()))
    if spec.normalise if normalise is None else normalise:
        sums = graph.x.sum(1)
        graph = graph._replace(x=sp.diags_array(1 / np.where(sums == 0, 1, sums)) @ graph.x)
    return graph


def _split(
    spec: Benchmark, graph: Population, labelling: str, per_class: tuple[int, int] | None, seed: int
) -> tuple[Population, Sequence[Array]]:
    """The graph, which one labelling changes, and its train, validation and test masks."""
    raw, rng = spec.raw(), np.random.default_rng(seed)
    if labelling == "years" and raw.early is not None:
        train, val = draw_within(graph.y, raw.early, rng)
        return graph, (train, val, ~raw.early)
    if labelling in bias.REACH:
        graph, reached = bias.apply(labelling, graph, rng)
        train, val = draw_within(graph.y, reached, rng)
        return graph, (train, val, ~(train | val))
    degree, counts = graph.links.sum(1), per_class or spec.per_class
    return graph, draw_labels(graph.y, degree, raw.split, labelling, counts, seed)


def as_data(graph: Population, masks: Sequence[Array], sparse: bool = True) -> Data:
    """A problem from a graph whose OOD nodes have y = -1. They leave the first two masks."""
    train, val, test = map(torch.from_numpy, masks)
    looped = graph.links + sp.eye_array(len(graph.y), dtype=bool, format="csr")
    looped.sort_indices()
    features = as_tensor(graph.x.astype(np.float32))
    if features.is_sparse:
        features = features.coalesce() if sparse else features.to_dense()
    ood = torch.from_numpy(graph.y < 0)
    return new_data(
        x=features,
        edge_index=torch.from_numpy(np.stack(looped.nonzero()[::-1])).long(),
        y=torch.from_numpy(graph.y),
        train_mask=train & ~ood,
        val_mask=val & ~ood,
        test_mask=test,
        ood_mask=ood,
    )


def renumber(y: Array, id_classes: Sequence[int]) -> Array:
    """Labels with the ID classes numbered from 0, and -1 for all others."""
    classes = list(id_classes)
    for label in classes:
        require_choice(label, np.unique(y), "class")
    if len(set(classes)) < max(2, len(classes)):
        raise ValueError(f"id_classes must be two or more different classes, not {classes}.")
    number = np.full(y.max() + 1, -1)
    number[classes] = np.arange(len(classes))
    return number[y]


def without_answers(data: Data) -> Data:
    """All that a method may see: no test label, and nothing about which nodes are OOD."""
    return new_data(
        x=data.x,
        edge_index=data.edge_index,
        y=data.y.masked_fill(~(data.train_mask | data.val_mask), -1),
        train_mask=data.train_mask,
        val_mask=data.val_mask,
    )
