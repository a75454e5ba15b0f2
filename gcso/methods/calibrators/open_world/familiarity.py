"""How dense the labelled nodes of each class are around a node, relative to all nodes.

Let φ be a node's centred coordinates and cluster memberships, Σ their covariance over all nodes,
and μ_k their mean over class k's labelled nodes. The linear function that is nearest, in mean
square, to the density of class k over the density of all nodes is 1 + s_k, with

    s_k = μ_kᵀ Σ⁻¹ φ        (least-squares density ratio; Kanamori et al., 2009).

A node's familiarity is Σ_k π_k s_k. Since s_k is linear in μ_k, a labelled node can be left out of
its own class's mean exactly.
"""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from gcso.methods.calibrators.open_world.labels import Labels
from gcso.methods.embedding import some_rows
from gcso.methods.matrices import matmul
from gcso.methods.storage import Part

CLUSTER_WEIGHT = 0.7  # the memberships get half of the coordinates' variance
SHRINKAGE = 0.03  # of the total variance, added to Σ, so that about 30 directions count in full
BALANCE_STEPS = 8  # of Gauss-Newton, which has converged by then
BALANCE_PENALTY = 2.0  # holds π near the classes' shares of the labels where scores say little


class Scores(NamedTuple):
    """`by_class` is 1 for a typical node of that class, and 0 for the mean of the classes."""

    by_class: Tensor
    overall: Tensor


@dataclass(eq=False)
class Familiarity(Part):
    axes: Tensor  # Σ⁻¹ μ_k, one column per class; its rows are the coordinates, then the clusters
    offsets: Tensor
    between: Tensor  # row k: the mean of s over class k's labelled nodes
    shares: Tensor  # π

    @staticmethod
    def fit(
        embedded: Tensor, memberships: Tensor, labels: Labels, balance: bool = True
    ) -> tuple["Familiarity", Tensor]:
        """The part, and each labelled node's overall score from a fit without that node."""
        centre = memberships.mean(0)
        some = some_rows(len(embedded))
        spread = (memberships[some] - centre).norm().clamp(min=1e-6)
        weight = CLUSTER_WEIGHT * embedded[some].norm() / spread

        def phi_of(nodes: Tensor) -> Tensor:
            return torch.cat([embedded[nodes], weight * (memberships[nodes] - centre)], 1)

        phi = phi_of(some)
        covariance = matmul(phi.T, phi).double() / len(phi)
        ridge = (SHRINKAGE * covariance.trace() + 1e-12) * torch.eye(len(covariance))
        precision = torch.linalg.inv(covariance + ridge).float()

        phi = phi_of(labels.nodes)
        axes = precision @ labels.class_means(phi).T
        held_out = phi @ axes
        own_part = (matmul(phi, precision) * phi).sum(1, keepdim=True)
        others_mean = (held_out * labels.counts - own_part) / (labels.counts - 1).clamp(min=1)
        held_out = torch.where(labels.onehot > 0, others_mean, held_out)

        between = labels.class_means(held_out)
        shares = balanced_shares(between, labels.counts) if balance else labels.onehot.mean(0)
        axes[embedded.shape[1] :] *= weight
        offsets = -centre @ axes[embedded.shape[1] :]
        return Familiarity(axes, offsets, between, shares), held_out @ shares

    def transform(self, embedded: Tensor, memberships: Tensor) -> Scores:
        of_coordinates, of_clusters = self.axes.split([embedded.shape[1], memberships.shape[1]])
        scores = matmul(embedded, of_coordinates).addmm_(memberships, of_clusters)
        scores += self.offsets
        overall = scores @ self.shares
        low, high = self.between.mean(0), self.between.diagonal()
        return Scores(scores.sub_(low).div_((high - low).clamp(min=1e-3)), overall)


def balanced_shares(between: Tensor, counts: Tensor) -> Tensor:
    """The π under which every known class is as familiar, however many labels each was given.

    Class k's mean familiarity is (between · π)_k. Gauss-Newton on ln π levels those means.
    """
    start, change = counts / counts.sum(), torch.zeros(len(counts))
    penalty = BALANCE_PENALTY * torch.eye(len(counts))
    for _ in range(BALANCE_STEPS):
        shares = (start.log() + change).softmax(0)
        terms = (between - start @ between) * shares
        gap = terms.sum(1)  # of each class's mean from the mean over all labels
        slope = terms - gap.outer(shares)
        curvature = slope.T @ (counts[:, None] * slope) + penalty
        step = torch.linalg.solve(curvature, slope.T @ (counts * gap) + penalty @ change)
        change -= step.clamp(-1, 1)
    return (start.log() + change).softmax(0)
