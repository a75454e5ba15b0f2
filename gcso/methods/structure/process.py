"""GCSO's decision process (section 5.1): re-weight the edges around target nodes, one by one."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from gcso.methods import metrics
from gcso.methods.graph import Graph
from gcso.methods.matrices import Dense
from gcso.methods.models.training import entropy
from gcso.methods.structure.learning import Transitions


def discrepancy(z_1: Tensor, z_2: Tensor, z_u: Tensor) -> Tensor:
    """Eq. 4: δ = ½ (KL(z₁ ‖ z_u) + KL(z₂ ‖ z_u)), from log-probabilities."""
    return ((z_1.exp() * (z_1 - z_u)).sum(-1) + (z_2.exp() * (z_2 - z_u)).sum(-1)) / 2


def next_state(state: Tensor, edge_feature: Tensor, blend: float) -> Tensor:
    """Eq. 3: s_t = λ f_e + (1 − λ) s_{t−1}."""
    return state.lerp(edge_feature, blend)


def noise_bound(t: int, total: int, initial: float, decay: float = 0.75) -> float:
    """Eq. 8: ε₀ (1 + t/T)^−d."""
    return initial * (1 + t / total) ** -decay


@dataclass
class Reward:
    """Eq. 6 and 7: r = 1(correct) + α H, with H the entropy divided by ln K.

    For a wrong prediction α = 1. For a right one, α is +1 if the validation nodes in its
    confidence bin are over-confident, −1 if they are under-confident, and otherwise 0.
    """

    alpha: Tensor  # per bin
    indicator: bool = True
    entropy: bool = True

    @staticmethod
    def signs(val_logits: Tensor, y_val: Tensor, tolerance: float = 0.015) -> Tensor:
        bins = metrics.reliability(*metrics.top_label(val_logits.softmax(1), y_val))
        gap = torch.from_numpy(bins.forecast - bins.observed).to(val_logits)
        return gap.sign() * (gap.abs() > tolerance)

    def __call__(self, logits: Tensor, y: Tensor) -> Tensor:
        confidence, predicted = logits.softmax(1).max(1)
        correct, bins = predicted == y, len(self.alpha)
        alpha = self.alpha[(confidence * bins).ceil().long().clamp_(1, bins) - 1].where(correct, 1)
        h = entropy(logits) / np.log(logits.shape[1])
        return self.indicator * correct + self.entropy * alpha * h


class Standardiser(NamedTuple):
    """The agent reads features with mean 0 and variance 1 over the nodes."""

    mean: Tensor
    scale: Tensor

    @staticmethod
    def of(graph: Graph) -> "Standardiser":
        x = graph.x
        if isinstance(x, Dense):
            variance, mean = torch.var_mean(x.values, 0, correction=0)
        else:
            mean = x.T.pattern.sum(x.T.values) / graph.num_nodes
            variance = x.T.pattern.sum(x.T.values.square()) / graph.num_nodes - mean.square()
        varies = variance > 1e-10 * mean.square()
        return Standardiser(mean, variance.rsqrt().where(varies, 0))


class Candidates:
    """Lists E^u: a node's self-loop, then its one-hop and two-hop edges, each pair once."""

    def __init__(self, graph: Graph) -> None:
        self.pattern = graph.adjacency.pattern
        edges = torch.arange(len(graph.reverse), device=graph.device)
        self.pair = edges.minimum(graph.reverse)  # an edge and its reverse have one name
        self.ptr, self.source = self.pattern.ptr.cpu().numpy(), self.pattern.col.cpu().numpy()
        self.name, self.loop = self.pair.cpu().numpy(), graph.loops.cpu().numpy()

    def __call__(self, node: int, limit: int) -> Tensor:
        near = np.arange(self.ptr[node], self.ptr[node + 1])
        chosen = [near[self.loop[near]], self._shuffled(self.name[near[~self.loop[near]]])]
        if len(near) < limit:
            far = np.concatenate([np.arange(*self.ptr[v : v + 2]) for v in self.source[near]])
            chosen.append(self._shuffled(np.setdiff1d(self.name[far[~self.loop[far]]], chosen[1])))
        return torch.from_numpy(np.concatenate(chosen)[:limit])

    @staticmethod
    def _shuffled(edges: metrics.Array) -> metrics.Array:
        return edges[torch.randperm(len(edges)).numpy()]


class Episode:
    """One trajectory per target, stepped as a batch.

    Targets are sorted by their number of candidates, so those still walking are the first rows.
    `state` is what the agent must act on next, and `edge` is the edge that it will set.
    """

    def __init__(
        self,
        graph: Graph,
        candidates: dict[int, Tensor],
        weight: Tensor,
        local: Callable[[Tensor], Callable[[Tensor], Tensor]],
        reward: Reward,
        standardiser: Standardiser,
        blend: float,
    ) -> None:
        order = sorted(candidates, key=lambda node: -len(candidates[node]))
        self.lengths = [len(candidates[node]) for node in order]
        self.targets = torch.tensor(order, device=graph.device)
        padded = torch.nn.utils.rnn.pad_sequence([candidates[u] for u in order], True, -1)
        self.used = padded.to(graph.device) < 0
        self.edges = padded.where(padded >= 0, padded[:, :1]).to(graph.device)
        nodes, self.ends = graph.edge_index[:, self.edges].unique(return_inverse=True)
        self.features = (graph.x.take(nodes).dense() - standardiser.mean).mul_(standardiser.scale)
        self.logits_under = local(nodes)
        self.graph, self.reward, self.blend = graph, reward, blend
        self.weight, self.y, self.t = weight.clone(), graph.y[self.targets], 0
        # At t = 0 the edge is the self-loop, and s₀ = X_u.
        self.own = self.ends[0, :, 0]
        self.edge, self.state = self.edges[:, 0], self.features[self.own]
        self.used[:, 0] = True

    def step(self, action: Tensor) -> Transitions:
        """Set each current edge's weight, then move to the unused edge of lowest discrepancy."""
        rows, state, given = len(action), self.state, self.graph.adjacency.values
        self.weight[self.edge] = given[self.edge] * action
        # Two targets can set one edge at once; reading it back keeps both directions equal.
        level = (self.weight[self.edge] / given[self.edge]).nan_to_num_(0)
        back = self.graph.reverse[self.edge]
        self.weight[back] = given[back] * level
        self.logits = self.logits_under(self.weight)

        z, ends = self.logits.log_softmax(1), self.ends[:, :rows]
        z_u = z[self.own[:rows]]
        delta = discrepancy(z[ends[0]], z[ends[1]], z_u[:, None])
        pick = delta.masked_fill_(self.used[:rows], torch.inf).argmin(1, keepdim=True)
        self.used[:rows].scatter_(1, pick, True)
        feature = self.features[ends.take_along_dim(pick[None], 2)[..., 0]].mean(0)
        following = next_state(state, feature, self.blend)

        self.t += 1
        walking = sum(length > self.t for length in self.lengths)
        self.edge = self.edges[:rows].gather(1, pick)[:walking, 0]
        self.state = following[:walking]
        alive = torch.arange(rows, device=action.device) < walking
        return Transitions(state, action, self.reward(z_u, self.y[:rows]), following, alive)
