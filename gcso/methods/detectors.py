"""Detectors of OOD nodes. A detector gives each node a score, and no probabilities.

They are the rivals of the open-world calibrator. All follow one protocol, `Detector`, and
`best_bin_share` turns any of their scores into an estimate of the share of OOD nodes.
"""

import math
from typing import NamedTuple, Protocol

import torch
from torch import Tensor
from torch.nn import functional as F

from gcso.methods.graph import Graph

GRASP_ROUNDS = 8  # as in its release
KNN_NEIGHBOURS = 10  # as in GRASP's release, whose baseline it is
GNNSAFE_ROUNDS = 2  # as in its release
GEBM_ROUNDS = 10  # as in its release
GEBM_RANGE = (0.025, 0.975)  # the quantiles at which its two terms are brought to one scale
# A hidden unit may never fire within a class, so each variance gains this share of the mean one.
GEBM_VARIANCE_FLOOR = 1e-3
BBE_DELTA, BBE_GAMMA = 0.1, 0.01  # the confidence level and slack of its release


class ModelStates(NamedTuple):
    """What a trained model computes for each node: with the graph's edges, and alone."""

    logits: Tensor
    hidden: Tensor
    logits_alone: Tensor
    hidden_alone: Tensor


class Detector(Protocol):
    """Returns one score per node, higher for a node that is more likely OOD."""

    def __call__(self, model: ModelStates, graph: Graph) -> Tensor: ...


def diffuse(values: Tensor, graph: Graph, rounds: int) -> Tensor:
    """V ← (V + P V) / 2 in each round, with P the mean over neighbours."""
    for _ in range(rounds):
        values = (values + graph.neighbour_mean @ values) / 2
    return values


def smoothed_energy(z: Tensor, graph: Graph, rounds: int = GNNSAFE_ROUNDS) -> Tensor:
    """E = −logsumexp(z), diffused along edges."""
    return diffuse(-z.logsumexp(1, keepdim=True), graph, rounds)[:, 0]


def energy(model: ModelStates, graph: Graph) -> Tensor:
    """−logsumexp(z) (Liu et al., 2020)."""
    return smoothed_energy(model.logits, graph, rounds=0)


def gnnsafe(model: ModelStates, graph: Graph) -> Tensor:
    """The energy after two rounds of diffusion (Wu et al., 2023)."""
    return smoothed_energy(model.logits, graph)


def grasp(model: ModelStates, graph: Graph) -> Tensor:
    """The top probability, averaged over neighbours with train nodes held at 1 (Ma et al., 2024).

    The release also joins some train nodes in a clique. That is left out.
    """
    familiar = model.logits.softmax(1).amax(1, keepdim=True)
    for _ in range(GRASP_ROUNDS):
        familiar = graph.neighbour_mean @ familiar.index_fill(0, graph.train, 1.0)
    return -familiar[:, 0]


def knn(model: ModelStates, graph: Graph) -> Tensor:
    """The distance to the tenth nearest train node, between logits of length 1."""
    from sklearn.neighbors import NearestNeighbors

    points = F.normalize(model.logits).numpy()
    search = NearestNeighbors(n_neighbors=min(KNN_NEIGHBOURS, len(graph.train)))
    distances, _ = search.fit(points[graph.train.numpy()]).kneighbors(points)
    return torch.from_numpy(distances[:, -1].copy())


def gebm(model: ModelStates, graph: Graph) -> Tensor:
    """The sum of a node's own, local and group energy (Fuchsgruber et al., 2024).

    Each class's logit, computed without edges, is first lowered by the Mahalanobis distance of the
    node's hidden state from that class. The classes' Gaussians are fitted with edges.
    """
    fitted_on, y = model.hidden[graph.train], graph.y[graph.train]

    def log_density(hidden: Tensor) -> Tensor:
        columns = []
        for label in range(model.logits.shape[1]):
            members = fitted_on[y == label] if (y == label).any() else fitted_on
            variance, centre = torch.var_mean(members, 0, correction=0)
            variance += GEBM_VARIANCE_FLOOR * fitted_on.var(0).mean()
            columns.append(-((hidden - centre).square() / variance).sum(1) / 2)
        return torch.stack(columns, 1)

    # Stretch the log densities so that, on the train nodes, they span the logits' range.
    ends = torch.tensor(GEBM_RANGE)
    low, high = model.logits[graph.train].quantile(ends)
    density_low, density_high = log_density(fitted_on).quantile(ends)
    scale = (high - low) / (density_high - density_low)
    z = model.logits_alone + low + scale * (log_density(model.hidden_alone) - density_low)

    own = -z.logsumexp(1)
    local = -diffuse(z, graph, GEBM_ROUNDS).logsumexp(1)
    return own + local + smoothed_energy(z, graph, GEBM_ROUNDS)


def best_bin_share(known: Tensor, unlabelled: Tensor) -> float:
    """The share of OOD nodes by best-bin estimation, BBE (Garg et al., 2021).

    With q_k(c) and q_u(c) the fractions of held-out known nodes and of unlabelled nodes whose
    score is at most c, the share is 1 − q_u / q_k at the c where that ratio's upper confidence
    bound is lowest.
    """
    cuts = known.sort().values
    q_known, q_unlabelled = (
        torch.searchsorted(scores.sort().values, cuts, right=True) / len(scores)
        for scores in (known, unlabelled)
    )
    slack = sum(math.sqrt(math.log(4 / BBE_DELTA) / (2 * len(s))) for s in (known, unlabelled))
    upper_bound = (q_unlabelled + (1 + BBE_GAMMA) * slack) / q_known
    best = upper_bound.argmin()
    return max(0.0, 1 - float(q_unlabelled[best] / q_known[best]))
