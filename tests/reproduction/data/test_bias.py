"""The biased labellings, and the graphs that our own methods are developed on."""

import networkx as nx
import numpy as np
import pytest
import scipy.sparse as sp

import gcso
from gcso.reproduction.data import bias
from gcso.reproduction.data.benchmarks import BENCHMARKS, population

SIZES = {  # nodes and classes, as their sources give them
    "uai": (3067, 19),
    "blogcatalog": (5196, 6),
    "flickr": (7575, 9),
    "acm": (3025, 3),
    "citeseer-full": (4230, 6),
    "tolokers": (11_758, 2),
    "squirrel": (2223, 5),
    "actor": (7600, 5),
}


@pytest.mark.parametrize("name", SIZES)
def test_development_graphs_have_their_published_sizes(name, needs):
    needs(name)
    graph, (nodes, classes) = population(BENCHMARKS[name]), SIZES[name]
    assert graph.x.shape[0] == graph.links.shape[0] == nodes
    assert np.unique(graph.y).tolist() == list(range(classes))


def test_pubmed_is_labelled_up_to_1997_and_scored_after(needs):
    needs("pubmed-years")
    data, years = gcso.load_dataset("pubmed-years", sparse=True), BENCHMARKS["pubmed-years"]
    year = np.load(years.fetch()[-1])
    assert year[data.train_mask | data.val_mask].max() == 32 < year[data.test_mask].min()


def test_page_rank_agrees_with_networkx():
    graph = nx.karate_club_graph()
    links = sp.csr_array(nx.to_scipy_sparse_array(graph, weight=None)).astype(bool)
    expected = nx.pagerank(graph, 0.9, {0: 1, 5: 1}, weight=None, tol=1e-10, max_iter=500)
    assert bias.page_rank(links, np.array([0, 5])) == pytest.approx(
        list(expected.values()), abs=1e-3
    )


@pytest.mark.parametrize("labelling", bias.REACH)
def test_labels_lie_within_the_labellers_reach(labelling):
    graph = population(BENCHMARKS["digits"])
    _, reached = bias.apply(labelling, graph, np.random.default_rng(7))
    data = gcso.load_dataset("digits", 7, id_classes=range(10), labelling=labelling)
    labelled = (data.train_mask | data.val_mask).numpy()
    assert reached.mean() == pytest.approx(bias.REACH[labelling], abs=0.03)
    assert (labelled & reached).sum() >= min(600, reached.sum())
    assert (labelled & ~reached).sum() <= 10
    assert data.y[data.train_mask].bincount().min() >= 2  # even for a class out of reach
    assert data.train_mask.sum() / labelled.sum() == pytest.approx(0.4, abs=0.01)


def test_each_bias_is_what_it_says():
    graph, rng = population(BENCHMARKS["digits"]), np.random.default_rng(0)
    degree, (u, v) = graph.links.sum(1), graph.links.nonzero()
    hubs = bias.apply("hubs", graph, rng)[1]
    assert degree[hubs].min() >= degree[~hubs].max()
    crawled = bias.apply("crawl", graph, rng)[1]
    assert np.bincount(graph.y, crawled) / np.bincount(graph.y) == pytest.approx(0.4, abs=0.01)
    assert crawled[v[crawled[u]]].mean() > 0.7  # against 0.4 by chance
    side = bias.apply("direction", graph, rng)[1]
    assert np.linalg.norm(graph.x[side].mean(0) - graph.x[~side].mean(0)) > 0.8  # 0.1 by chance

    moved, home = bias.apply("domains", graph, rng)
    assert moved.links[home][:, ~home].nnz / graph.links[home][:, ~home].nnz == pytest.approx(
        0.1, abs=0.02
    )
    assert (moved.links[home][:, home] != graph.links[home][:, home]).nnz == 0
    assert np.array_equal(moved.x[home], graph.x[home])
    assert moved.x[~home].sum() / graph.x[~home].sum() == pytest.approx(0.7, abs=0.02)
