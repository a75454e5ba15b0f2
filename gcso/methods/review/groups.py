"""Candidate classes among the nodes of no known class.

The unknown nodes are cut into small clusters, which are then merged, the most alike first. The
hard part is when to stop, and the known classes say that. They show how alike two nodes are on this
graph if they share a class, and if they do not. Merging stops when no two groups are much more
alike than two known classes are.
"""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from gcso.methods.calibrators.open_world.clusters import Clusters, refine
from gcso.methods.checks import as_tensor, as_whole
from gcso.methods.graph import Graph
from gcso.methods.matrices import Dense, Matrix, column_moments
from gcso.methods.review.coordinates import coordinates
from gcso.methods.review.inputs import open_probabilities
from gcso.methods.runtime import CPU, seeded

NO_GROUP = -1
# The first clusters must outnumber the new classes, and be large enough to have a sure centre.
FEWEST_CLUSTERS, CLUSTERS_PER_KNOWN_CLASS, NODES_PER_CLUSTER = 16, 2, 20
# On a scale from "as two known classes" at 0 to "as one known class" at 1. Parts of one class are
# less alike than that class is with itself, so the line is below the middle.
ALIKE = 0.3
SHOWN = 5  # typical members, and telling features, of each group
LEAST_CONTRAST = 0.25  # in standard deviations: a smaller difference tells nothing of a group


@dataclass(frozen=True)
class Group:
    """One candidate class.

    Attributes:
        size: The number of its nodes.
        typical: The nodes nearest to its centre, the nearest first.
        features: Columns of `x` in which it differs most from the other nodes.
        contrasts: For each of those, its mean minus theirs, in standard deviations.
        nearest_class: The known class whose nodes it most resembles.
    """

    size: int
    typical: list[int]
    features: list[int]
    contrasts: list[float]
    nearest_class: int


def find_groups(probs: Any, data: Any, seed: int = 0) -> Tensor:
    """Split the nodes of no known class into candidate classes, and choose how many.

    Args:
        probs: (nodes, K + 1), with the last column for "no known class". A node is unknown if
            that column is its likeliest, and it is in neither `train_mask` nor `val_mask`.
        data: The graph. It needs no labels.
        seed: Fixes the clusters.

    Returns:
        (nodes,): each unknown node's group, numbered from 0 by falling size, and -1 for the rest.

    Example:
        >>> groups = find_groups(calibrator.predict_proba(logits, data), data)
        >>> groups[groups >= 0].bincount()
    """
    with seeded(seed, CPU):
        probs, graph = _read(probs, data)
        labelled = torch.zeros(len(probs), dtype=torch.bool).index_fill_(0, graph.labelled, True)
        return group_unknown_nodes(probs, coordinates(probs, graph), labelled)


def describe_groups(groups: Any, probs: Any, data: Any, seed: int = 0) -> list[Group]:
    """Each group's size, typical members, telling features and nearest known class.

    Args:
        groups: (nodes,), from `find_groups`.
        probs: As given to `find_groups`, like the next two.
        data: The graph.
        seed: Fixes the nodes' coordinates.

    Example:
        >>> largest = describe_groups(groups, probs, data)[0]
        >>> largest.size, largest.typical, largest.features, largest.nearest_class
    """
    with seeded(seed, CPU):
        probs, graph = _read(probs, data)
        groups = as_whole(groups, "groups").cpu()
        if groups.shape != (graph.num_nodes,):
            raise ValueError(f"groups has shape {tuple(groups.shape)} for {len(probs)} nodes.")
        return describe(groups, probs, coordinates(probs, graph), graph)


def _read(probs: Any, data: Any) -> tuple[Tensor, Graph]:
    graph, classes = Graph.of(data, CPU), as_tensor(probs).shape[-1] - 1
    if classes < 2 or (graph.has("y") and graph.y.max() >= classes):
        raise ValueError(
            'probs needs a last column for "no known class", after one for each known class. '
            "OpenWorldCalibrator, NodeClassifier and Review give that."
        )
    return open_probabilities(probs, graph.num_nodes, classes), graph


def group_unknown_nodes(probs: Tensor, points: Tensor, settled: Tensor) -> Tensor:
    """`find_groups`, for nodes that have their coordinates. The mask `settled` joins no group."""
    classes, predicted = probs.shape[1] - 1, probs.argmax(1)
    unknown = (predicted == classes) & ~settled
    groups = torch.full_like(predicted, NO_GROUP)
    if not unknown.any():
        return groups

    members = points[unknown]
    most = max(FEWEST_CLUSTERS, CLUSTERS_PER_KNOWN_CLASS * classes)
    count = min(most, max(1, len(members) // NODES_PER_CLUSTER))
    cluster = _nearest(members, Clusters.fit(members, [count]).centres)
    known_means, _ = _means(points[predicted < classes], predicted[predicted < classes])
    merged = merge(*_means(members, cluster), least_cosine(known_means))
    group = _nearest(members, refine(F.normalize(merged), members, [len(merged)]))
    place_by_size = group.bincount().argsort(descending=True, stable=True).argsort()
    return groups.masked_scatter_(unknown, place_by_size[group])


def least_cosine(class_means: Tensor) -> float:
    """The mean cosine between two groups' nodes from which they count as one class.

    For rows of length 1, the mean cosine between two sets is the dot product of their means.
    """
    cosines, count = class_means @ class_means.T, len(class_means)
    within = cosines.trace() / max(1, count)
    between = (cosines.sum() - cosines.trace()) / max(1, count * (count - 1))
    return float(between + ALIKE * (within - between))


def merge(means: Tensor, sizes: Tensor, least: float) -> Tensor:
    """Average linkage: the means that are left once no two groups have a cosine of `least`."""
    while len(means) > 1:
        cosines = (means @ means.T).fill_diagonal_(-torch.inf)
        if cosines.max() < least:
            break
        kept, joined = divmod(int(cosines.argmax()), len(means))
        into = torch.arange(len(means))
        into[joined] = kept
        means, sizes = _means(means, into, sizes)
    return means


def _nearest(points: Tensor, centres: Tensor) -> Tensor:
    return (points @ centres.T).argmax(1)


def _means(points: Tensor, sets: Tensor, weights: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """The mean and the size of each set that has a point, in the order of their numbers."""
    weights = torch.ones(len(points)) if weights is None else weights
    numbers, sets = sets.unique(return_inverse=True)
    sizes = torch.zeros(len(numbers)).index_add_(0, sets, weights)
    sums = torch.zeros(len(numbers), points.shape[1]).index_add_(0, sets, points * weights[:, None])
    return sums / sizes[:, None], sizes


def describe(groups: Tensor, probs: Tensor, points: Tensor, graph: Graph) -> list[Group]:
    """`describe_groups`, for nodes that have their coordinates."""
    numbers = groups[groups != NO_GROUP].unique()
    if not len(numbers):
        return []
    is_member = (groups[:, None] == numbers).float()
    contrasts = _contrasts(graph.x, is_member) if graph.has_features else is_member[:0]
    class_centres = F.normalize(probs[:, :-1].float().T @ points)

    described = []
    for number, contrast in zip(numbers, contrasts.T, strict=True):
        members = (groups == number).nonzero()[:, 0]
        centre = points[members].mean(0)
        typical = members[(points[members] @ centre).topk(min(SHOWN, len(members))).indices]
        telling = contrast.abs().topk(min(SHOWN, len(contrast))).indices
        telling = telling[contrast[telling].abs() >= LEAST_CONTRAST]
        described.append(
            Group(
                size=len(members),
                typical=typical.tolist(),
                features=telling.tolist(),
                contrasts=contrast[telling].tolist(),
                nearest_class=int((class_centres @ centre).argmax()),
            )
        )
    return described


def _contrasts(x: Matrix, is_member: Tensor) -> Tensor:
    """(features, groups): a group's mean minus the other nodes', over the standard deviation."""
    nodes, sizes = len(is_member), is_member.sum(0)
    weights = is_member / sizes - (1 - is_member) / (nodes - sizes).clamp(min=1)
    if isinstance(x, Dense):
        gaps, variance = x.values.T @ weights, column_moments(x.values)[1].float()[:, None]
    else:
        columns, evenly = x.T, torch.full((nodes, 1), 1 / nodes)
        mean_square = columns.with_values(columns.values.square()) @ evenly
        gaps, variance = columns @ weights, mean_square - (columns @ evenly).square()
    return (gaps / variance.sqrt()).where(variance > 0, 0)
