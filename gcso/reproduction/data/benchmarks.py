"""The benchmark graphs, and the protocol that turns one into a problem with OOD nodes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch

from gcso.files import sha256
from gcso.methods.checks import as_tensor, require_choice, require_new_name
from gcso.methods.graph import fingerprint
from gcso.methods.metrics import Array
from gcso.methods.pyg import Data, new_data
from gcso.reproduction.data import bias, own, readers
from gcso.reproduction.data.bias import Population
from gcso.reproduction.data.readers import Raw
from gcso.reproduction.data.sources import Source, fetch, sources
from gcso.reproduction.data.splits import draw_labels, draw_within


@dataclass(frozen=True)
class Benchmark:
    """A graph, how to read it, and how the protocol splits it."""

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
    own: Data | None = None  # a user's graph that brings masks, weights or unlabelled nodes

    @property
    def has_own_masks(self) -> bool:
        return self.own is not None and own.has_masks(self.own)

    def classes(self) -> list[int]:
        """Every class, known or not."""
        if self.has_own_masks:
            return list(own.classes(self.own))
        return np.unique(self.raw().y).tolist()

    @property
    def files(self) -> tuple[Source, ...]:
        return sources(self.folder) + sources(self.dates)

    def fetch(self) -> list[Path]:
        """Its verified files, downloaded if need be."""
        return [fetch(source) for source in self.files]

    def raw(self) -> Raw:
        return _read(self.read, tuple(self.fetch()))

    @cached_property
    def checksum(self) -> str:
        """Of the files as listed, so that most graphs need not be at hand to know it."""
        if self.folder:
            return " ".join(s.sha256 or sha256(fetch(s)) for s in self.files)
        if self.own is not None:
            return own.checksum(self.own)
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
    """The benchmark of that name, in any case."""
    if isinstance(name, Benchmark):
        return name
    if not isinstance(name, str):
        raise ValueError(
            f"Expected a data set's name, not a {type(name).__name__}. Give your graph a name "
            "first: gcso.register_dataset(name, data)."
        )
    require_choice(name.lower(), BENCHMARKS, "data set")
    return BENCHMARKS[name.lower()]


def register_dataset(name: str, data: Any, id_classes: Sequence[int] | None = None) -> None:
    """Add your own graph, for `load_dataset`, `run`, `run_grid` and `gcso reproduce`.

    A graph with masks is used as it is: its split, its edges and their weights, and the order of
    its nodes. A graph with no masks needs a label for every node, and goes through the papers'
    protocol: it is made undirected, and each seed draws 20 train and 30 validation nodes per class,
    on average. Link methods need neither masks nor labels.

    Args:
        name: What to call it, in lower case.
        data: A PyG `Data` with `x` (N, F), `edge_index` (2, E) and `y` (N,). It may have
            `train_mask`, `val_mask`, `test_mask`, `ood_mask` and `edge_weight`. With no
            `test_mask`, every other labelled node is tested. Masks of shape (N, S) hold S splits,
            and seed s takes column s mod S. The graph is copied.
        id_classes: The known classes, which are renumbered from 0 in this order. Nodes of other
            classes become OOD nodes. By default, all are known.

    Example:
        >>> digits = gcso.load_dataset("digits", id_classes=range(10))
        >>> gcso.register_dataset("mine", digits, id_classes=range(8))
        >>> int(gcso.load_dataset("mine").y.max())
        7
    """
    require_new_name(name, _BUILT_IN)
    spec = own_benchmark(name, data, id_classes)
    if spec.has_own_masks:
        load_dataset(spec, sparse=True)  # a bad mask is reported here, not by every worker
    BENCHMARKS[name] = spec


def own_benchmark(name: str, data: Any, id_classes: Sequence[int] | None = None) -> Benchmark:
    """A user's graph as a benchmark; see `register_dataset`."""
    graph = own.private_copy(data)
    if id_classes is None:
        id_classes = own.classes(graph) if own.has_masks(graph) else _labels_in(graph)
    known = tuple(map(int, id_classes))
    if own.is_plain(graph):
        raw = own.as_raw(graph)
        return Benchmark(name, lambda paths: raw, known)
    return Benchmark(name, lambda paths: own.as_raw(graph), known, own=graph)


def _labels_in(graph: Data) -> list[int]:
    return [] if graph.y is None else graph.y[graph.y >= 0].unique().tolist()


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
    are renumbered from 0, in the order given. A graph that was registered with masks keeps them,
    and its edges, unless `labelling` or `per_class` asks for a new draw.

    Args:
        name: Such as "cora"; "digits" needs no download.
        seed: Draws the split, where it is random.
        id_classes: The known classes; by default the paper's.
        labelling: In place of the paper's split: "uniform", "per-class" or "degree"; or one of
            the biased "hubs", "crawl", "direction" and "domains".
        per_class: Train and validation labels per class; by default (20, 30).
        normalise: Whether rows of features sum to 1; by default as in the paper.
        sparse: Return sparse features as a sparse tensor, which saves a gigabyte on Physics.

    Returns:
        A `Data` with `x` (N, F), `edge_index` (2, E), `y` (N,) and four boolean masks (N,):
        `train_mask`, `val_mask`, `test_mask` and `ood_mask`.

    Example:
        >>> data = gcso.load_dataset("digits", seed=0)
        >>> data.x.shape, int(data.y.max())
        (torch.Size([1797, 64]), 6)
    """
    spec = benchmark(name)
    id_classes = spec.id_classes if id_classes is None else id_classes
    if spec.has_own_masks and not (labelling or per_class):
        return _with_own_masks(spec, id_classes, seed, bool(normalise), sparse)
    graph = population(spec, normalise)
    known = renumber(graph.y, id_classes)
    if per_class and not labelling and spec.labelling != "pools":
        labelling = "per-class"
    graph, masks = _split(spec, graph, labelling or spec.labelling, per_class, seed)
    return as_data(graph._replace(y=known), masks, sparse)


def _with_own_masks(
    spec: Benchmark, id_classes: Sequence[int], seed: int, normalise: bool, sparse: bool
) -> Data:
    if normalise:
        raise ValueError("A graph with its own masks is used as it is. Normalise its x yourself.")
    data = own.with_its_masks(spec.own, id_classes, seed)
    _require_classes(id_classes, spec.classes())
    data.x = data.x if sparse else data.x.to_dense()
    return data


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
    _require_classes(id_classes, np.unique(y).tolist())
    number = np.full(y.max() + 1, -1)
    number[list(id_classes)] = np.arange(len(id_classes))
    return number[y]


def _require_classes(id_classes: Sequence[int], present: Sequence[int]) -> None:
    classes = list(id_classes)
    for label in classes:
        require_choice(label, present, "class")
    if len(set(classes)) < max(2, len(classes)):
        raise ValueError(f"id_classes must be two or more different classes, not {classes}.")


def without_answers(data: Data) -> Data:
    """All that a method may see: no test label, and nothing about which nodes are OOD."""
    return new_data(
        x=data.x,
        edge_index=data.edge_index,
        edge_weight=data.edge_weight,
        directed=getattr(data, "directed", None),
        y=data.y.masked_fill(~(data.train_mask | data.val_mask), -1),
        train_mask=data.train_mask,
        val_mask=data.val_mask,
    )
