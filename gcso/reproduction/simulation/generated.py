"""Generated graphs with the structure that makes real ones hard.

A class is made of topics, and a topic of small communities, so an unlabelled topic can look like
a new class. Features and edges are two noisy views of that tree. Every number below is the end of
a range from which each graph draws its own value. The ranges are wide on purpose: they run from
graphs that a GCN classifies almost perfectly to graphs on which it barely beats guessing.
"""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.random import Generator
from scipy.special import softmax

from gcso.methods.metrics import Array
from gcso.reproduction.data.bias import Population
from gcso.reproduction.data.readers import adjacency

LATENT_WIDTH = 48  # enough for the centres of all classes and topics to be nearly orthogonal


def log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


class Tree(NamedTuple):
    """Each node's community, and each community's class and latent offsets."""

    community: Array  # (nodes,)
    label: Array  # (communities,)
    of_class: Array  # (communities, LATENT_WIDTH), like the next two
    of_topic: Array
    of_community: Array

    def view(self, rng: Generator) -> Array:
        """The communities' positions, with topics and communities at a random strength."""
        topics, communities = rng.uniform(0.2, 1.2), rng.uniform(0.2, 1.0)
        position = self.of_class + topics * self.of_topic + communities * self.of_community
        return position / np.linalg.norm(position, axis=1).mean()


def generate(rng: Generator) -> Population:
    tree = _tree(rng, nodes=round(log_uniform(rng, 1500, 12000)))
    y = tree.label[tree.community]
    mislabelled = rng.random(len(y)) < rng.uniform(0, 0.35) ** 2
    y = np.where(mislabelled, rng.permutation(y), y)
    # Some nodes have the edges of another community than the one that their features come from.
    strays = rng.uniform(0.2, 0.9) if rng.random() < 0.15 else rng.uniform(0, 0.3) ** 2
    linked_in = np.where(
        rng.random(len(y)) < strays, rng.permutation(tree.community), tree.community
    )
    return Population(_features(tree, rng), _links(tree._replace(community=linked_in), rng), y)


def _offsets(rng: Generator, count: int) -> Array:
    return rng.standard_normal((count, LATENT_WIDTH)) / np.sqrt(LATENT_WIDTH)


def _tree(rng: Generator, nodes: int) -> Tree:
    classes = round(log_uniform(rng, 2.6, min(20, nodes / 200)))
    shares = 0.15 / classes + 0.85 * rng.dirichlet(np.full(classes, log_uniform(rng, 1, 20)))
    if rng.random() < 0.1:  # a common class and a rare one, as in finding fraud
        rare = log_uniform(rng, 0.005, 0.4)
        classes, shares = 2, np.array([1 - rare, rare])
    families = _offsets(rng, classes)[rng.integers(1 + classes // 3, size=classes)]
    centres = _offsets(rng, classes) + rng.uniform(0, 1) * families  # related classes lie close
    centres *= rng.lognormal(0, 0.2, (classes, 1))

    topics_per_class = log_uniform(rng, 2, 15)
    topic_label = np.repeat(np.arange(classes), 1 + rng.poisson(topics_per_class, classes))
    topic_share = rng.gamma(2, size=len(topic_label))
    topic_share *= (shares / np.bincount(topic_label, topic_share))[topic_label]

    communities = min(round(nodes / log_uniform(rng, 6, 50)), 800)
    topic = rng.choice(len(topic_label), communities, p=topic_share)
    topic[: 2 * classes] = np.searchsorted(topic_label, np.arange(classes).repeat(2))  # none empty
    label = topic_label[topic]
    # Communities lean toward another class, and share styles that cut across the classes.
    lean = rng.beta(1, log_uniform(rng, 2.5, 20), (communities, 1))
    of_class = (1 - lean) * centres[label] + lean * centres[rng.permutation(label)]
    styles = rng.standard_normal((communities, 3)) @ _offsets(rng, 3) * rng.uniform(0, 0.6)
    size = 0.5 + rng.gamma(1, size=communities)
    return Tree(
        community=rng.choice(communities, nodes, p=size / size.sum()),
        label=label,
        of_class=of_class,
        of_topic=_offsets(rng, len(topic_label))[topic],
        of_community=_offsets(rng, communities) + styles,
    )


def _features(tree: Tree, rng: Generator) -> Any:
    """Bags of words, or now and then dense measurements."""
    nodes = len(tree.community)
    position = tree.view(rng)[tree.community] + rng.uniform(0.3, 1.2) * _offsets(rng, nodes)
    if rng.random() < 0.2:
        width = round(log_uniform(rng, 5, 200))
        noise = log_uniform(rng, 0.5, 4) * rng.standard_normal((nodes, width))
        return (position @ rng.standard_normal((LATENT_WIDTH, width)) + noise).astype(np.float32)

    words = round(log_uniform(rng, 300, 1500))
    meaning = rng.standard_normal((LATENT_WIDTH, words)) * rng.lognormal(0, 0.4, words)
    zipf = -rng.uniform(0.4, 1) * np.log(np.arange(words) + 10)
    chance = softmax((rng.uniform(0.4, 1.4) * position @ meaning + zipf).astype(np.float32), 1)
    length = log_uniform(rng, 10, 90) * rng.lognormal(0, rng.uniform(0.1, 0.7), (nodes, 1))
    used = rng.random(chance.shape, np.float32) < length.astype(np.float32) * chance
    return sp.csr_array(used).astype(np.float32)


def _links(tree: Tree, rng: Generator) -> sp.csr_array:
    """Edges stay in a community, join communities that lie close, or fall anywhere."""
    nodes, communities = len(tree.community), len(tree.label)
    activity = rng.lognormal(0, rng.uniform(0.3, 1.2), nodes)
    activity *= rng.lognormal(0, rng.uniform(0, 0.5), communities)[tree.community]
    activity *= rng.lognormal(0, rng.uniform(0, 0.4), communities)[tree.label][tree.community]
    total = np.bincount(tree.community, activity, communities)

    position = tree.view(rng)
    position /= np.linalg.norm(position, axis=1, keepdims=True)
    closeness = np.exp(log_uniform(rng, 4, 16) * position @ position.T) * total
    np.fill_diagonal(closeness, 0)
    inside = rng.uniform(0.2, 0.8)
    anywhere = rng.uniform(0.4, 0.9) if rng.random() < 0.15 else rng.uniform(0.02, 0.25)
    local = inside * np.diag(total > 0) + (1 - inside) * closeness / closeness.sum(1)[:, None]
    between = total[:, None] * ((1 - anywhere) * local + anywhere * total / total.sum())

    edges = round(nodes * log_uniform(rng, 2.2, 35) / 2)
    pairs = rng.choice(between.size, edges, p=between.ravel() / between.sum())
    ends = np.stack(np.divmod(pairs, communities))
    # Within its community, each end goes to a node in proportion to the node's activity.
    order = np.argsort(tree.community, kind="stable")
    draws = total.cumsum()[ends] - rng.random(ends.shape) * total[ends]
    ends = order[np.searchsorted(activity[order].cumsum(), draws).clip(max=nodes - 1)]
    if rng.random() < 0.6:  # many graphs were collected along edges, so no node is alone
        alone = np.flatnonzero(np.bincount(ends.ravel(), minlength=nodes)[order] == 0)
        ends = np.concatenate([ends, np.stack([order[alone], order[alone - 1]])], 1)
    return adjacency(ends, nodes)
