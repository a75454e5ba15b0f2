"""Coordinates for each node, from three views of it.

The views are the node's features smoothed along edges, its own features, and its smoothed list of
neighbours. Each is weighted by how well it predicts the labels. A view that says nothing about the
known classes will say nothing about unknown ones, and would only hide them in its noise.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from gcso.methods.calibrators.open_world.labels import Labels
from gcso.methods.calibrators.open_world.ridge import Ridge
from gcso.methods.edge_scale import rescaled, typical_weight
from gcso.methods.embedding import PrincipalAxes, Scaling, some_rows, unit_rows, weighted_scaling
from gcso.methods.graph import Graph
from gcso.methods.matrices import Dense, Matrix, Sparse
from gcso.methods.storage import Part

# Principal components of the smoothed features. Smoothing averages noise away, so they can afford
# more than the other two views, which get at most NARROW_WIDTH.
WIDTH, NARROW_WIDTH = 128, 64
# Each view's share of the variance at equal skill. The smoothed features hold most of the others.
VARIANCES = {"smoothed": 1.0, "own": 0.3, "links": 0.5}
LEAST_SKILL = 0.001  # relative to the best view's, so that no view vanishes
# A narrower view gets less variance in proportion. Else one column, such as an id, would be the
# strongest direction of all.
FULL_WIDTH = 16
STEPS, TELEPORT = 6, 0.25  # of personalised PageRank: a node hears about three hops around it
NODES_PER_THREAD = 250_000  # a pass over so many rows of coordinates is worth a thread
SMOOTHED_AT_ONCE = 64  # columns; each step holds two copies of them, and fewer would be slower
CHECKED_EDGES = 1000  # are kept, to tell a grown graph from another graph


class Embedded(NamedTuple):
    """All the coordinates, and those of the node's own features; with no features, all again."""

    all: Tensor
    own: Tensor


def smooth(values: Tensor, graph: Graph) -> Tensor:
    """Personalised PageRank of the columns of `values`."""
    smoothed = values
    for _ in range(STEPS):
        smoothed = (graph.neighbour_mean @ smoothed).lerp_(values, TELEPORT)
    return smoothed


def _smoothed_directions(rows: Tensor, graph: Graph) -> Tensor:
    """Smooth the rows and give them length 1 again, in place."""
    for columns in rows.split(SMOOTHED_AT_ONCE, 1):
        columns[:] = smooth(columns, graph)
    return _unit_length(rows)


def _unit_length(rows: Tensor) -> Tensor:
    """In place, since on a large graph each copy is a gigabyte."""
    return F.normalize(rows, out=rows)


@dataclass(eq=False)
class Projection(Part):
    """From rows of any kind to directions among their principal components."""

    scaling: Scaling
    components: PrincipalAxes

    @staticmethod
    def fit(x: Matrix, width: int) -> "Projection":
        scaling = weighted_scaling(x)
        if isinstance(x, Dense):  # a sample of sparse rows would miss the rare columns
            x = x.take(some_rows(x.shape[0]))
        else:  # a pattern caches its transpose, which would stay in memory on the graph's own
            x = Sparse(replace(x.pattern), x.values, x.exact)
        return Projection(scaling, PrincipalAxes.fit(unit_rows(x, scaling), width))

    @property
    def columns(self) -> int:
        return len(self.components.axes)

    @property
    def width(self) -> int:
        return self.components.axes.shape[1]

    def transform(self, x: Matrix) -> Tensor:
        """Columns beyond those that it was fitted on, which are new nodes, count for nothing."""
        components = self.components
        if new := x.shape[1] - self.columns:
            components = replace(components, axes=F.pad(components.axes, (0, 0, 0, new)))
        return _unit_length(components.transform(unit_rows(x, self.scaling)))


@dataclass(eq=False)
class Neighbourhoods(Part):
    """Coordinates from each node's list of neighbours, smoothed along edges.

    Such a list names nodes by number, so in a grown graph the old nodes must keep theirs.
    """

    projection: Projection
    weight_unit: float
    some_edges: Tensor

    @staticmethod
    def fit(graph: Graph, width: int = NARROW_WIDTH) -> "Neighbourhoods":
        unit, proper = typical_weight(graph), (~graph.loops).nonzero()[:, 0]
        checked, pattern = proper[:: 1 + len(proper) // CHECKED_EDGES], graph.adjacency.pattern
        some_edges = torch.stack([pattern.col[checked], pattern.row[checked]])
        return Neighbourhoods(Projection.fit(rescaled(graph, unit), width), unit, some_edges)

    def transform(self, graph: Graph) -> Tensor:
        return _smoothed_directions(self.unsmoothed(graph), graph)

    def unsmoothed(self, graph: Graph) -> Tensor:
        self._require_same_nodes(graph)
        return self.projection.transform(rescaled(graph, self.weight_unit))

    def _require_same_nodes(self, graph: Graph) -> None:
        if graph.num_nodes < self.projection.columns:
            found = f"it has {graph.num_nodes} nodes, and that one had {self.projection.columns}"
        elif 2 * graph.has_edges(self.some_edges).sum() < self.some_edges.shape[1]:
            found = "most of that graph's edges are missing"
        else:
            return
        raise ValueError(
            f"This is not the graph that it was fitted on, nor one grown from it: {found}. Old "
            "nodes must keep their numbers, and new ones follow. Or fit it again."
        )


@dataclass(eq=False)
class Embedding(Part):
    """`links` is None if the edges are left out, and `features` if there are none."""

    features: Projection | None
    links: Neighbourhoods | None
    weights: dict[str, float]
    centre: Tensor

    @staticmethod
    def fit(
        graph: Graph, labels: Labels, use_edges: bool = True, width: int = WIDTH
    ) -> tuple["Embedding", Embedded]:
        """The embedding, and what `transform` gives on this graph."""
        features = Projection.fit(graph.x, width) if graph.has_features else None
        links = None
        if use_edges or not features:
            links = Neighbourhoods.fit(graph, min(width, NARROW_WIDTH))
        joined, views = _views(graph, features, links)

        skills = {name: skill(view[labels.nodes], labels) for name, view in views.items()}
        best = max(skills.values()) + 1e-6
        weights = {}
        for name, view in views.items():
            breadth = min(1, view.shape[1] / FULL_WIDTH)
            weights[name] = (VARIANCES[name] * breadth * (skills[name] / best + LEAST_SKILL)) ** 0.5
        embedding = Embedding(features, links, weights, joined.mean(0))
        return embedding, embedding._weigh(joined, views)

    def transform(self, graph: Graph) -> Embedded:
        width = graph.x.shape[1] if graph.has_features else 0
        if self.features and width != self.features.columns:
            raise ValueError(
                f"The calibrator was fitted on {self.features.columns} features, but x has {width}."
            )
        return self._weigh(*_views(graph, self.features, self.links))

    def _weigh(self, joined: Tensor, views: dict[str, Tensor]) -> Embedded:
        joined -= self.centre
        for name, view in views.items():
            view *= self.weights[name]
        return Embedded(joined, views.get("own", joined))


def _views(
    graph: Graph, features: Projection | None, links: Neighbourhoods | None
) -> tuple[Tensor, dict[str, Tensor]]:
    """The views side by side in one matrix, and each one's columns of it."""
    widths: dict[str, int] = {}
    if features:
        widths |= {"smoothed": features.width, "own": min(features.width, NARROW_WIDTH)}
    if links:
        widths["links"] = links.projection.width
    own = features.transform(graph.x) if features else None  # first, as its temporaries are large
    joined = torch.empty(graph.num_nodes, sum(widths.values()))
    views = dict(zip(widths, joined.split(list(widths.values()), 1), strict=True))
    if own is not None:
        views["smoothed"][:], views["own"][:] = own, own[:, :NARROW_WIDTH]
        del own
    if links:
        views["links"][:] = links.unsmoothed(graph)
        _smoothed_directions(views["links"], graph)
    if links and features:
        _smoothed_directions(views["smoothed"], graph)
    return joined, views


def skill(inputs: Tensor, labels: Labels) -> float:
    """The squared correlation of the labels with their leave-one-out ridge scores, if positive."""
    _, held_out = Ridge.fit(inputs, labels)
    targets = labels.onehot - labels.onehot.mean(0)
    return max(0.0, float(F.cosine_similarity(held_out.flatten(), targets.flatten(), 0))) ** 2
