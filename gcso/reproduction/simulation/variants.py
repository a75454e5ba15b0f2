"""Many graphs from few: each development graph, thinned, rewired, or with its classes merged.

None of the graphs that the kit reports on is among them.
"""

import numpy as np
import scipy.sparse as sp
from numpy.random import Generator
from sklearn.decomposition import TruncatedSVD
from sklearn.neighbors import kneighbors_graph
from sklearn.preprocessing import normalize

from gcso.reproduction.data.benchmarks import BENCHMARKS, population
from gcso.reproduction.data.bias import Population, keep_entries
from gcso.reproduction.simulation.generated import log_uniform

# How often each is drawn. The last three have classes that a model can barely tell apart.
DEVELOPMENT_GRAPHS = {
    "photo": 5,
    "citeseer-full": 4,
    "uai": 4,
    "acm": 3,
    "digits": 2,
    "blogcatalog": 2,
    "flickr": 2,
    "squirrel": 1.5,
    "actor": 0.75,
    "tolokers": 0.75,
}
# Dense graphs and long documents are always thinned to these means, so that a GCN trains quickly.
MOST_NEIGHBOURS, MOST_WORDS = 35, 150


def variant(name: str, rng: Generator) -> Population:
    graph = population(BENCHMARKS[name])
    if sp.issparse(graph.x):
        if graph.x.nnz > 20 * len(graph.y) and rng.random() < 0.25:
            graph = _rewire(graph, rng)
        graph = graph._replace(x=_thin(graph.x, 12, MOST_WORDS, rng))
    half = _thin(sp.triu(graph.links), 1.5, MOST_NEIGHBOURS / 2, rng)
    graph = graph._replace(links=half + half.T)
    if rng.random() < 0.5:  # as if the graph had been collected along its edges
        graph = graph.subgraph(np.flatnonzero(graph.links.sum(1)))
    return _merge_classes(graph, rng) if rng.random() < 0.3 else graph


def _thin(matrix: sp.sparray, fewest: float, most: float, rng: Generator) -> sp.csr_array:
    """Drop entries at random, down to a mean per row between `fewest` and `most`."""
    per_row = matrix.nnz / matrix.shape[0]
    wanted = most if rng.random() < 0.4 else log_uniform(rng, fewest, max(fewest, per_row))
    return keep_entries(matrix.tocoo(), rng.random(matrix.nnz) < min(wanted, most) / per_row)


def _rewire(graph: Population, rng: Generator) -> Population:
    """Spend half of the features on new edges, between nodes that are alike in them."""
    spent = rng.random(graph.x.shape[1]) < 0.5
    position = TruncatedSVD(32, random_state=0).fit_transform(normalize(graph.x[:, spent]))
    label = np.eye(graph.y.max() + 1)[graph.y]
    position = np.hstack([normalize(position[:, 1:]), rng.uniform(0, 0.5) * label])
    nearest = sp.csr_array(kneighbors_graph(position, 12)).astype(bool)
    return Population(graph.x[:, ~spent], nearest + nearest.T, graph.y)


def _merge_classes(graph: Population, rng: Generator) -> Population:
    """Join some classes, so that a known class has parts as different as two classes are."""
    classes = graph.y.max() + 1
    if classes < 5:
        return graph
    left = rng.integers(max(3, classes // 2), classes)
    return graph._replace(y=(rng.permutation(classes) % left)[graph.y])
