"""How much each node resembles the labelled ones. No node's score uses its own label."""

import torch
from torch import Tensor
from torch.nn import functional as F

from gcso.embedding import principal_components, unit_rows
from gcso.graph import Graph, neighbour_mean
from gcso.matrices import Matrix, matmul


def embed(graph: Graph, use_edges: bool = True) -> Tensor:
    """Centred coordinates from features and neighbour lists, found without any label.

    Both are smoothed along edges. The features also enter as they are, for graphs in which
    neighbours differ.
    """
    mean = neighbour_mean(graph.adjacency)

    def components(x: Matrix, width: int) -> Tensor:
        return F.normalize(principal_components(unit_rows(x), width))

    def page_rank(own: Tensor) -> Tensor:
        smooth = own
        for _ in range(6):
            smooth = (mean @ smooth).lerp_(own, 0.25)
        return F.normalize(smooth)

    parts = []
    if graph.has_features:
        own = components(graph.x, 128)
        parts += [page_rank(own), 0.3 * own[:, :64]] if use_edges else [own]
    if use_edges or not parts:
        parts.append(0.5 * page_rank(components(graph.adjacency, 64)))
    embedding = torch.cat(parts, 1)
    return embedding.sub_(embedding.mean(0))


def memberships(embedding: Tensor, sizes: tuple[int, ...] = (8, 16, 32)) -> Tensor:
    """Soft memberships in clusters of several sizes, by spherical k-means on a sample."""
    length = embedding.norm(dim=1, keepdim=True).clamp(min=1e-12)
    parts = []
    for size in sizes:
        sample = F.normalize(embedding[torch.randperm(len(embedding))[:5000]])
        centres = sample[:size]
        for _ in range(8):
            nearest = matmul(sample, centres.T).argmax(1)
            centres = F.normalize((1e-6 * centres).index_add_(0, nearest, sample))
        parts.append((10 * matmul(embedding, centres.T) / length).softmax(1))
    together = torch.cat(parts, 1)
    return together.sub_(together.mean(0))


def popularity(graph: Graph, probs: Tensor, known: Tensor) -> Tensor:
    """Each node's relative chance of being labelled, within its class.

    It is a fitted power of the log degree, times a fitted factor for nodes with no neighbour.
    """
    sizes, level = graph.adjacency.pattern.counts.unique(return_inverse=True)
    degree = (sizes.float().log() + 0.5).log()
    degree = (degree - degree[level].mean()) / (degree[level].std() + 1e-6)
    power, alone = torch.cartesian_prod(torch.linspace(-0.5, 1.5, 41), torch.arange(-6, 2, 0.5)).T
    log_chance = power.outer(degree) + alone.outer(sizes == 1)
    pooled = torch.zeros(len(sizes), probs.shape[1]).index_add_(0, level, probs * known[:, None])
    counts = graph.y[graph.labelled].bincount(minlength=probs.shape[1]).float()
    seen = level[graph.labelled].bincount(minlength=len(sizes)).float()
    log_likelihood = log_chance @ seen - (log_chance.exp() @ pooled + 1e-9).log() @ counts
    return log_chance[(log_likelihood - (power / 0.3) ** 2 / 2 - alone.abs()).argmax()].exp()[level]


class Scorer:
    """A least-squares estimate of the density of known nodes over that of all nodes.

    With φ the whitened coordinates and μ_k their mean over class k's labelled nodes, the ratio
    is 1 + Σ_k π_k ⟨μ_k, φ⟩. Leaving a labelled node out of its class's mean is then exact.
    """

    def __init__(self, embedding: Tensor, graph: Graph) -> None:
        clusters = memberships(embedding)
        clusters *= 0.7 * embedding.norm() / clusters.norm().clamp(min=1e-6)
        self.coordinates = torch.cat([embedding, clusters], 1)
        covariance = matmul(self.coordinates.T, self.coordinates).double() / len(embedding)
        variances, axes = torch.linalg.eigh(covariance)
        self.whiten = (axes * (variances + 0.03 * variances.sum() + 1e-12).rsqrt()).float()
        self.nodes = graph.labelled
        self.phi = matmul(self.coordinates[self.nodes], self.whiten)
        _, self.y, self.counts = graph.y[self.nodes].unique(return_inverse=True, return_counts=True)

    def __call__(self, popularity: Tensor, balance: bool = True) -> Tensor:
        y, weight = self.y, 1 / popularity[self.nodes, None]
        total = self._by_class(weight)
        mu = self._by_class(weight * self.phi) / total
        others = (mu[y] * total[y] - weight * self.phi) / (total[y] - weight).clamp(min=1e-6)
        own = (self.phi * others).sum(1) * (self.counts[y] > 1)
        shares = self.counts / len(y)
        if balance:
            between = mu @ mu.T
            between.diagonal().copy_((self._by_class(weight * own[:, None]) / total)[:, 0])
            shares = _level(between, self.counts.float())
        score = self.coordinates @ (self.whiten @ (shares @ mu))
        score[self.nodes] += shares[y] * (own - (self.phi * mu[y]).sum(1))
        # Nodes that are seldom labelled for their degree are not unfamiliar on that account.
        chance = popularity.log() - popularity.log().mean()
        return score - chance * (chance * score).mean() / (chance.square().mean() + 0.1)

    def _by_class(self, values: Tensor) -> Tensor:
        return torch.zeros(len(self.counts), values.shape[1]).index_add_(0, self.y, values)


def _level(between: Tensor, counts: Tensor, ridge: float = 2.0) -> Tensor:
    """The π under which every known class scores alike, however many labels each was given.

    Class k's mean score is (between · π)_k. Gauss-Newton on ln π, held near the label shares.
    """
    start, change = counts / counts.sum(), torch.zeros(len(counts))
    for _ in range(8):
        shares = (start.log() + change).softmax(0)
        terms = (between - start @ between) * shares
        gap = terms.sum(1)
        slope = terms - gap.outer(shares)
        curvature = slope.T @ (counts[:, None] * slope) + ridge * torch.eye(len(counts))
        step = torch.linalg.solve(curvature, slope.T @ (counts * gap) + ridge * change)
        change -= step.clamp(-1, 1)
    return (start.log() + change).softmax(0)
