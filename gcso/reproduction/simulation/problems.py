"""From a graph to problems: hide some classes, draw labels in some way, and train a model.

As in `generated`, the numbers are ends of ranges and shares of problems, chosen to be varied.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
import torch
from numpy.random import Generator
from scipy.special import expit, softmax
from sklearn.preprocessing import normalize
from torch import Tensor

from gcso.methods.metrics import Array
from gcso.methods.models.gcn import train_gcn
from gcso.methods.pyg import Data
from gcso.reproduction.data import bias
from gcso.reproduction.data.benchmarks import as_data, renumber, without_answers
from gcso.reproduction.data.bias import Population
from gcso.reproduction.data.splits import split_by_class
from gcso.reproduction.simulation.generated import generate, log_uniform
from gcso.reproduction.simulation.variants import DEVELOPMENT_GRAPHS, variant

FIRST_SEED = 100  # lower seeds are kept for reported runs
PROBLEMS_PER_GRAPH = 6
GENERATED_SHARE = 0.5
RELABELLED_EVERY = 9  # graphs, one gets classes that its structure only hints at
TWO_DOMAINS_SHARE = 0.14
SPOILT_SHARE = 0.06  # of graphs, whose features are replaced once the model has trained
ALL_KNOWN_SHARE = 0.45
MOST_HIDDEN = 0.65  # of the nodes

# How often each labelling is drawn. The first three give a random sample of each class.
LABELLINGS = {
    "uniform": 4,
    "per-class": 2.5,
    "skewed": 1.5,
    "hubs": 3,
    "crawl": 4,
    "direction": 3,
    "snowball": 1,
    "drift": 2,
}
FRINGE = {"fringe": 1.0}  # the labelling most like a new class, which gets graphs of its own
RANDOM = ("uniform", "per-class", "skewed")


class Problem(NamedTuple):
    source: str  # a development graph, or "generated"
    labelling: str
    data: Data  # with `test_mask` and `ood_mask`
    logits: Tensor


def simulate(seed: int, labellings: dict[str, float] = LABELLINGS) -> Iterator[Problem]:
    """The problems on one graph. Unless it is split into two domains, it has these labellings."""
    rng = np.random.default_rng(seed)
    source = "generated" if rng.random() < GENERATED_SHARE else _choose(DEVELOPMENT_GRAPHS, rng)
    graph = generate(rng) if source == "generated" else variant(source, rng)
    if seed % RELABELLED_EVERY == 0:
        graph = _relabel(graph, rng)
    home = None
    if rng.random() < TWO_DOMAINS_SHARE:
        graph, home = _split_domains(graph, rng)
    trained_on = graph.x
    if sp.issparse(graph.x) and graph.x.nnz < 60 * len(graph.y) and rng.random() < 0.4:
        trained_on = normalize(graph.x, "l1")
    spoilt = rng.random() < SPOILT_SHARE

    for _ in range(PROBLEMS_PER_GRAPH):
        labelling = _choose(labellings, rng) if home is None else "domains"
        chance = _chance_of_label(labelling, graph, rng) if home is None else home + 1e-9
        train, val = _draw(graph.y, chance, rng)
        y = renumber(graph.y, _known_classes(graph.y, rng))
        data = as_data(Population(trained_on, graph.links, y), (train, val, ~(train | val)))
        logits = _model(without_answers(data), rng)
        yield Problem(source, labelling, _spoil(data, graph.y, rng) if spoilt else data, logits)


def _choose(weights: dict[str, float], rng: Generator) -> str:
    chances = np.array(list(weights.values()))
    return str(rng.choice(list(weights), p=chances / chances.sum()))


def _relabel(graph: Population, rng: Generator) -> Population:
    """New classes, such as "banned" or a rating, whose rates differ between the old classes.

    The graph keeps its clear clusters, and most of them now hold several known classes. Without
    such graphs, a judge takes any cluster of doubtful nodes for a new class.
    """
    classes = 2 if rng.random() < 0.6 else rng.integers(3, 7)
    tendency = rng.uniform(0.5, 2.5) * rng.standard_normal((graph.y.max() + 1, classes))
    rates = 0.02 + softmax(tendency + 0.5 * rng.standard_normal(classes), 1)
    y = (np.log(rates[graph.y]) + rng.gumbel(size=(len(graph.y), classes))).argmax(1)
    return graph._replace(y=y)


def _spoil(data: Data, y: Array, rng: Generator) -> Data:
    """Leave features that say nothing: none, noise, or row numbers. Sometimes the edges go too."""
    nodes = len(y)
    x: Array = rng.standard_normal((nodes, rng.choice([0, 1, 3, 10, 50])))
    if rng.random() < 0.25:  # tables are often sorted by class
        x = np.argsort(y if rng.random() < 0.5 else rng.random(nodes)).argsort()[:, None]
    data.x = torch.from_numpy(x).float()
    if rng.random() < 0.35:
        data.edge_index = torch.from_numpy(rng.integers(nodes, size=(2, rng.integers(4) * nodes)))
    return data


def _region(graph: Population, rng: Generator) -> Array:
    """Ranks that neighbours share, as they share a place or a period: noise, smoothed."""
    degree, field = graph.links.sum(1), rng.standard_normal(len(graph.y))
    for _ in range(rng.integers(1, 8)):
        field = (graph.links @ field + field) / (degree + 1)
    return bias.rank(field, rng)


def _split_domains(graph: Population, rng: Generator) -> tuple[Population, Array]:
    ranks = _region(graph, rng) if rng.random() < 0.3 else rng.random(len(graph.y))
    home = ranks < rng.uniform(0.3, 0.7)
    cut, thinned, permuted = rng.uniform([0.6, 0, 0], [1, 0.6, 0.6])
    return bias.two_domains(graph, ~home, rng, cut, thinned, permuted), home


def _chance_of_label(labelling: str, graph: Population, rng: Generator) -> Array:
    """Each node's relative chance of being labelled."""
    sizes = np.bincount(graph.y)
    by_class = {
        "uniform": np.ones(len(sizes)),
        "per-class": 1 / sizes.clip(1),
        "skewed": rng.lognormal(0, 0.8, len(sizes)),
    }
    if labelling in by_class:
        return by_class[labelling][graph.y]
    if labelling == "fringe":
        return _without_a_core(graph, rng) + 1e-9
    reach = rng.uniform(0.15, 0.5) if labelling == "hubs" else rng.uniform(0.25, 0.7)
    softness = 1e-3 if rng.random() < 0.65 else log_uniform(rng, 0.03, 0.4)
    within_reach = expit((reach - _ranks(labelling, graph, rng)) / softness) + 1e-9
    return within_reach * by_class["per-class" if rng.random() < 0.25 else "uniform"][graph.y]


def _without_a_core(graph: Population, rng: Generator) -> Array:
    """A mask that leaves out the typical nodes of one class, and any others that are like them.

    So it is when a filter keeps an easy class from the labellers, and only its fringe gets through.
    """
    members = graph.y == rng.choice(graph.y)  # so a large class is likelier
    x = normalize(graph.x)
    likeness = x @ (x.T @ (members - members.mean()))
    likeness = likeness / (likeness.std() + 1e-12) + rng.uniform(0, 2) * bias.direction(graph, rng)
    return likeness <= np.quantile(likeness[members], log_uniform(rng, 0.05, 0.5))


def _ranks(labelling: str, graph: Population, rng: Generator) -> Array:
    if labelling == "snowball":  # one crawl, through all classes
        starts = rng.choice(len(graph.y), rng.integers(3, 30))
        return bias.rank(bias.page_rank(graph.links, starts), rng)
    if labelling == "drift":  # as over time: topics, places and degrees all change a little
        parts = [bias.direction(graph, rng), _region(graph, rng), bias.hubs(graph, rng)]
        mixed = rng.uniform([0, 0, -0.7], [1, 1, 0.7]) @ np.stack(parts)
        return bias.rank(mixed + rng.uniform(0, 0.5) * rng.random(len(mixed)), rng)
    ranks = bias.RANKINGS[labelling](graph, rng)
    if labelling != "crawl" and rng.random() < 0.25:  # the same bias, within each class
        for label in np.unique(graph.y):
            ranks[graph.y == label] = bias.rank(-ranks[graph.y == label], rng)
    return ranks


def _draw(y: Array, chance: Array, rng: Generator) -> tuple[Array, Array]:
    """Mostly a few dozen labels per class; sometimes a tenth of that, or half of all nodes."""
    reached = chance > 1e-3 * chance.max()
    count = log_uniform(rng, 35, 150) * len(np.unique(y))
    if rng.random() < 0.2:
        count = log_uniform(rng, 10 * len(np.unique(y)), 0.6 * len(y))
    count = min(count, reached.sum(), 0.6 * len(y))
    chosen = np.zeros_like(reached)
    chosen[rng.choice(len(y), round(count), replace=False, p=chance / chance.sum())] = True
    return split_by_class(y, chosen, reached, rng)


def _known_classes(y: Array, rng: Generator) -> list[int]:
    classes = rng.permutation(np.unique(y))
    if len(classes) < 3 or rng.random() < ALL_KNOWN_SHARE:
        return classes.tolist()
    hidden = rng.integers(1, len(classes) // 2 + 1)
    while np.isin(y, classes[:hidden]).mean() > MOST_HIDDEN:
        hidden -= 1
    return classes[hidden:].tolist()


def _model(data: Data, rng: Generator) -> Tensor:
    """A GCN's logits. Some GCNs stop early, and some lean on a node's own features."""
    if rng.random() < 0.25:
        source, target = data.edge_index
        data.edge_weight = torch.where(source == target, 1, log_uniform(rng, 0.01, 0.5))
    epochs = round(log_uniform(rng, 50, 300))
    return train_gcn(data, int(rng.integers(2**31)), epochs=epochs, patience=20, device="cpu")
