"""What the judge may know: clues about each node, and about the problem as a whole.

No clue depends on the graph's size or on which classes it has. Most compare a node with the
labelled nodes, so that they mean the same on every graph.

The idea behind the best of them is that a new class is one thing, and unlike every known class.
An unlabelled region holds several known classes, which can still be told apart there.
"""

import math
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from gcso.methods.calibrators.open_world.embedding import Embedded, skill, smooth
from gcso.methods.calibrators.open_world.familiarity import Scores
from gcso.methods.calibrators.open_world.labels import Labels
from gcso.methods.calibrators.open_world.share import BELL_NODES, Evidence
from gcso.methods.embedding import some_rows
from gcso.methods.graph import Graph
from gcso.methods.storage import Part

LEAST_PROBABILITY = 1e-4  # keeps log odds finite
LEAST_SHARE = 0.01  # is added to a class's share before its logarithm is taken
HALF_A_LABEL = 0.5  # Jeffreys' prior on a cluster's count of labels
POOLED_LABELS = 3  # a class's typical value leans on all classes' by this many labels
LEAST_GAP = 0.02  # between "typical" and "nothing", for classes that cannot be told apart
LEAST_SHIFT = 0.1  # squared standard errors, of which chance alone gives 1
LONG_WALK = 10  # steps, enough to leave a node's own community


class Landmarks(NamedTuple):
    """All that fitting the clues needs from the embedding, so that its memory can be freed."""

    skill: float  # at predicting the labels
    cluster_like_class: Tensor  # (clusters, K)
    class_centres: Tensor  # (K, width), of the labelled nodes
    sample: Tensor  # all the nodes, or some if there are very many
    points: Tensor  # their coordinates

    @staticmethod
    def of(embedded: Embedded, memberships: Tensor, labels: Labels) -> "Landmarks":
        cluster_features = F.normalize(_cluster_means(embedded.own, memberships))
        class_features = F.normalize(labels.class_means(embedded.own[labels.nodes]))
        labelled, sample = embedded.all[labels.nodes], some_rows(labels.num_nodes)
        return Landmarks(
            skill=skill(labelled, labels),
            cluster_like_class=cluster_features @ class_features.T,
            class_centres=labels.class_means(labelled),
            sample=sample,
            points=embedded.all[sample],
        )


class Readings(NamedTuple):
    """What the other parts say about each node."""

    memberships: Tensor
    model_lead: Tensor  # of the model's own top logit over its mean one, in units of temperature
    probs: Tensor  # P(class | known)
    evidence: Tensor  # the ridge regression's scores
    familiarity: Scores
    unfamiliar: Tensor  # given that some nodes are
    some: float  # the probability that some are


class NodeClues(NamedTuple):
    """One value per node in each field. "Its class" is the node's likeliest known class."""

    unfamiliar_if_any: Tensor  # log odds, given that some nodes are unfamiliar
    unfamiliar: Tensor  # log odds
    familiarity: Tensor  # as a z-score among the labelled nodes
    familiarity_around: Tensor  # the same, smoothed along edges
    familiarity_in_class: Tensor
    label_rate: Tensor  # ln of the labels in its clusters, over those that a random draw gives
    confidence: Tensor  # log odds of its class
    model_confidence: Tensor  # the model's own, as a z-score among the validation nodes
    agreement: Tensor  # of its classes with its neighbours', as a z-score
    support: Tensor  # its class's share among the familiar nodes that a long walk from it reaches
    cluster_evidence: Tensor  # its clusters' mean ridge score for its class; 1 is typical
    cluster_like_class: Tensor  # the cosine of its clusters' mean features to its class's
    cluster_doubt: Tensor  # its clusters' mean entropy over the known classes
    class_attracts: Tensor  # ln of its class's share of the unfamiliar, over that of the familiar
    class_lacks_labels: Tensor  # ln of its class's share of the nodes, over that of the labels
    degree: Tensor  # ln degree, as a z-score among the labelled nodes
    cluster_touches: Tensor  # ln of its clusters' edges to its class, over those of another class
    class_shift: Tensor  # how far its class's labels lie from that class's other nodes


class ProblemClues(NamedTuple):
    """One number each. Ratios compare the unfamiliar nodes with the familiar ones."""

    any_unfamiliar: float  # log odds, on a compressed scale
    steepness: float  # this and the next are from the share's `Evidence`
    two_bells: float
    information: float  # the ratio of the mutual information between a node and its class
    class_spread: float  # ln of the ratio of the volume that the ridge scores fill
    skill: float  # of the embedding, at predicting the labels
    degree_gap: float  # between labelled and unlabelled nodes, in standard deviations
    classes: float  # ln of their number
    labels: float  # ln of their number
    least_shift: float  # a new class shifts a few known ones, and a biased labeller shifts all
    median_shift: float


@dataclass(eq=False)
class Standard(Part):
    """z-scores against some reference nodes."""

    mean: float
    spread: float

    @staticmethod
    def fit(reference: Tensor) -> "Standard":
        return Standard(float(reference.mean()), float(reference.std(correction=0)) + 1e-3)

    def transform(self, values: Tensor) -> Tensor:
        return (values - self.mean) / self.spread


@dataclass(eq=False)
class Clues(Part):
    """The references that each node is compared with. `NodeClues` says what each is for."""

    familiarity: Standard
    model_confidence: Standard
    agreement: Standard
    degree: Standard
    label_rate: Tensor  # (clusters,)
    cluster_evidence: Tensor  # (clusters, K)
    cluster_like_class: Tensor  # (clusters, K)
    cluster_doubt: Tensor  # (clusters,)
    class_attracts: Tensor  # (K,)
    class_lacks_labels: Tensor  # (K,)
    cluster_touches: Tensor  # (clusters, K)
    class_shift: Tensor  # (K,)

    @staticmethod
    def fit(
        read: Readings,
        landmarks: Landmarks,
        held_out: Tensor,
        propensity: Tensor,
        graph: Graph,
        labels: Labels,
    ) -> "Clues":
        """`held_out` is the labelled nodes' familiarity, each from a fit without that node."""
        probs, memberships = read.probs, read.memberships
        by_cluster = partial(_cluster_means, memberships=memberships)
        pool = probs * propensity[:, None]
        chance_of_label = pool @ (labels.counts / pool.sum(0).clamp(min=1e-9))
        found, expected = memberships[labels.nodes].sum(0), chance_of_label @ memberships
        doubt = torch.special.entr(probs).sum(1, keepdim=True) / math.log(labels.num_classes)
        unfamiliar, familiar = _two_sides(read, propensity, labels)
        familiar_near = graph.neighbour_mean @ (probs * (1 - read.unfamiliar[:, None]))
        leak = _leak(probs, graph, labels)
        return Clues(
            familiarity=Standard.fit(held_out),
            model_confidence=Standard.fit(read.model_lead[labels.val]),
            agreement=Standard.fit(_agreement(probs, graph)[labels.val]),
            degree=Standard.fit(_log_degree(graph)[labels.nodes]),
            label_rate=_log_ratio(found, expected, HALF_A_LABEL),
            cluster_evidence=by_cluster(read.evidence) / _typical(read.evidence, labels),
            cluster_like_class=landmarks.cluster_like_class,
            cluster_doubt=by_cluster(doubt)[:, 0],
            class_attracts=_log_ratio(unfamiliar @ probs, familiar @ probs, LEAST_SHARE),
            class_lacks_labels=_log_ratio(
                probs[labels.unlabelled].mean(0), labels.onehot.mean(0), LEAST_SHARE
            ),
            cluster_touches=_log_ratio(by_cluster(familiar_near), leak, LEAST_SHARE),
            class_shift=_shift(landmarks, pool, labels),
        )

    def transform(self, read: Readings, graph: Graph) -> Tensor:
        """(nodes, clues), in the order of `NodeClues`."""
        confidence, predicted = read.probs.max(1)

        def of_its_class(scores: Tensor) -> Tensor:
            return scores.gather(1, predicted[:, None])[:, 0]

        familiarity = self.familiarity.transform(read.familiarity.overall)
        reached = read.probs * (1 - read.unfamiliar[:, None]) + LEAST_PROBABILITY
        for _ in range(LONG_WALK):
            reached = graph.neighbour_mean @ reached
        clues = NodeClues(
            unfamiliar_if_any=read.unfamiliar.logit(LEAST_PROBABILITY),
            unfamiliar=(read.some * read.unfamiliar).logit(LEAST_PROBABILITY),
            familiarity=familiarity,
            familiarity_around=smooth(familiarity[:, None], graph)[:, 0],
            familiarity_in_class=of_its_class(read.familiarity.by_class),
            label_rate=read.memberships @ self.label_rate,
            confidence=confidence.logit(LEAST_PROBABILITY),
            model_confidence=self.model_confidence.transform(read.model_lead),
            agreement=self.agreement.transform(_agreement(read.probs, graph)),
            support=of_its_class(reached) / reached.sum(1),
            cluster_evidence=of_its_class(read.memberships @ self.cluster_evidence),
            cluster_like_class=of_its_class(read.memberships @ self.cluster_like_class),
            cluster_doubt=read.memberships @ self.cluster_doubt,
            class_attracts=self.class_attracts[predicted],
            class_lacks_labels=self.class_lacks_labels[predicted],
            degree=self.degree.transform(_log_degree(graph)),
            cluster_touches=of_its_class(read.memberships @ self.cluster_touches),
            class_shift=self.class_shift[predicted],
        )
        return torch.stack(clues, 1)


def describe_problem(
    read: Readings,
    landmarks: Landmarks,
    evidence: Evidence,
    shifts: Tensor,
    propensity: Tensor,
    graph: Graph,
    labels: Labels,
) -> Tensor:
    """The `ProblemClues`, as one vector."""
    unfamiliar, familiar = _two_sides(read, propensity, labels)
    degree = _log_degree(graph)
    degree_gap = degree[labels.nodes].mean() - degree[labels.unlabelled].mean()
    clues = ProblemClues(
        any_unfamiliar=math.asinh(evidence.log_odds),
        steepness=evidence.steepness,
        two_bells=math.asinh(BELL_NODES * evidence.two_bells),
        information=_information(read.probs, unfamiliar) / _information(read.probs, familiar),
        class_spread=_log_volume(read.evidence, unfamiliar) - _log_volume(read.evidence, familiar),
        skill=landmarks.skill,
        degree_gap=float(degree_gap / (degree.std() + 1e-3)),
        classes=math.log(labels.num_classes),
        labels=math.log(len(labels.nodes)),
        least_shift=float(shifts.min()),
        median_shift=float(shifts.quantile(0.5)),
    )
    return torch.tensor(clues)


def _cluster_means(values: Tensor, memberships: Tensor) -> Tensor:
    return memberships.T @ values / (memberships.sum(0)[:, None] + 1e-6)


def _two_sides(read: Readings, propensity: Tensor, labels: Labels) -> tuple[Tensor, Tensor]:
    """Weights over the nodes that each sum to 1: for the unfamiliar ones, and the familiar."""
    unfamiliar = (read.unfamiliar + 1e-6) * labels.unlabelled
    familiar = (1 - read.unfamiliar + 1e-6) * propensity.clamp(max=1)
    return unfamiliar / unfamiliar.sum(), familiar / familiar.sum()


def _typical(scores: Tensor, labels: Labels) -> Tensor:
    """(K,): the mean score that a class's labelled nodes get for that class."""
    totals = (scores[labels.nodes] * labels.onehot).sum(0)
    pooled = POOLED_LABELS * totals.sum() / len(labels.nodes)
    return ((totals + pooled) / (labels.counts + POOLED_LABELS)).clamp(min=LEAST_GAP)


def _leak(probs: Tensor, graph: Graph, labels: Labels) -> Tensor:
    """The mean share of a labelled node's edges that go to any one other class."""
    shares = labels.class_means(graph.neighbour_mean.take(labels.nodes) @ probs)
    return (shares.sum() - shares.trace()) / (shares.numel() - len(shares))


def _shift(landmarks: Landmarks, pool: Tensor, labels: Labels) -> Tensor:
    """(K,): ln of the squared distance between the means of a class's labels and of its `pool`.

    Only unlabelled nodes count toward the latter. The unit is the standard error, so random labels
    with no new class give about 0.
    """
    sample, points = landmarks.sample, landmarks.points
    pool = pool[sample] * labels.unlabelled[sample, None]
    sizes = pool.sum(0) + 1e-6
    means = pool.T @ points / sizes[:, None]
    variance = pool.T @ points.norm(dim=1).square() / sizes - means.square().sum(1)
    squared_error = variance.clamp(min=1e-6) * (1 / labels.counts.clamp(min=1) + 1 / sizes)
    distance = (landmarks.class_centres - means).square().sum(1)
    return (distance / squared_error + LEAST_SHIFT).log()


def _log_ratio(above: Tensor, below: Tensor, added: float) -> Tensor:
    return ((above + added) / (below + added)).log()


def _agreement(probs: Tensor, graph: Graph) -> Tensor:
    return (graph.neighbour_mean @ probs).mul_(probs).sum(1)


def _log_degree(graph: Graph) -> Tensor:
    return graph.adjacency.pattern.counts.float().log()


def _information(probs: Tensor, weights: Tensor) -> float:
    """The mutual information between a node, drawn by these weights, and its class."""
    entropy_of_mean = torch.special.entr(weights @ probs).sum()
    return float(entropy_of_mean - weights @ torch.special.entr(probs).sum(1)) + 1e-3


def _log_volume(scores: Tensor, weights: Tensor) -> float:
    """The mean log eigenvalue of the scores' covariance. They sum to 0, so one is left out."""
    deviation = scores - weights @ scores
    variances = torch.linalg.eigvalsh((deviation * weights[:, None]).T @ deviation)[1:]
    return float(variances.clamp(min=1e-7).log().mean())
