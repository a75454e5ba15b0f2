"""In which view of the nodes the labelled ones differ from the others of their class.

If the difference comes from a new class, it shows in each view as strongly as the differences
between known classes do. A labeller's choice shows most in the view that they chose by: a node's
own features for a search or a filter, and its edges for a crawl.
"""

import math
from typing import NamedTuple

from torch import Tensor

from gcso.methods.calibrators.open_world.embedding import Embedded
from gcso.methods.calibrators.open_world.labels import Labels
from gcso.methods.embedding import some_rows
from gcso.methods.graph import Graph

COMPARED_NODES = 20_000  # give a mean to within a hundredth of the nodes' spread
LEAST_GAP = 0.2  # of what chance alone gives, so that two gaps of nothing have a ratio of 1
LEAST_BETWEEN = 1e-3  # for a view that does not tell the classes apart


class Gap(NamedTuple):
    """The squared distance between labelled and unlabelled nodes in one view, in two units."""

    over_chance: float  # ln; random labels with no new class give about 0
    over_classes: float  # ln, in units of the variance between the classes

    @staticmethod
    def of(labelled: Tensor, others: Tensor, pool: Tensor, labels: Labels) -> "Gap":
        """`pool` is (others, K): how much each of the `others` counts toward each class."""
        counts, sizes = labels.counts, pool.sum(0) + 1e-6
        shares, means = counts / counts.sum(), labels.class_means(labelled)
        within = (labelled - means[labels.y]).square().sum() / max(len(labelled) - len(counts), 1)
        within += 1e-12

        gap = float((shares @ (means - pool.T @ others / sizes[:, None])).square().sum() / within)
        chance = float(shares.square() @ (1 / counts.clamp(min=1) + 1 / sizes))
        real_gap = max(gap - chance, 0) + LEAST_GAP * chance

        between = float(shares @ (means - shares @ means).square().sum(1) / within)
        real_between = max(between - (len(counts) - 1) / len(labelled), LEAST_BETWEEN)
        return Gap(math.log(gap / chance + LEAST_GAP), math.log(real_gap / real_between))


class Slant(NamedTuple):
    """The first two compare views, and are near 0 if the gap is like one between classes."""

    own_over_near: float  # a node's own features, against the mean of its neighbours'
    links_over_own: float
    unlike_neighbours: float  # the gap that is left once the neighbours' features are subtracted

    @staticmethod
    def of(embedded: Embedded, pool: Tensor, graph: Graph, labels: Labels) -> "Slant":
        """`pool` is (nodes, K): P(class | known) times the node's propensity to be labelled."""
        others = labels.unlabelled.nonzero()[:, 0]
        others = others[some_rows(len(others), COMPARED_NODES)]

        def views(nodes: Tensor) -> tuple[Tensor, ...]:
            hop = graph.neighbour_mean.pattern.hop(nodes)
            near = hop.of(graph.neighbour_mean.values) @ embedded.own[hop.sources]
            return embedded.own[nodes], near, embedded.own[nodes] - near, embedded.links[nodes]

        own, near, residual, links = (
            Gap.of(of_labelled, of_others, pool[others], labels)
            for of_labelled, of_others in zip(views(labels.nodes), views(others), strict=True)
        )
        return Slant(
            own_over_near=own.over_classes - near.over_classes,
            links_over_own=links.over_classes - own.over_classes,
            unlike_neighbours=residual.over_chance,
        )
