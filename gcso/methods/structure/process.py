"""GCSO's decision process (section 5.1): re-weight the edges around target nodes, one by one."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from gcso.methods import metrics
from gcso.methods.graph import Graph
from gcso.methods.models.training import entropy
from gcso.methods.structure.learning import Transitions
from gcso.methods.structure.states import Standardiser

# The paper leaves these two open, so they are those of the authors' code.
NOISE_DECAY = 0.75  # d in Eq. 8
CALIBRATED_WITHIN = 0.015  # in Eq. 7, accuracy "equals" confidence if it is this close

# Given some nodes, a function from all the edge weights to those nodes' logits.
LocalLogits = Callable[[Tensor], Callable[[Tensor], Tensor]]


def discrepancy(z_1: Tensor, z_2: Tensor, z_u: Tensor) -> Tensor:
    """Eq. 4: δ = ½ (KL(z₁ ‖ z_u) + KL(z₂ ‖ z_u)), from log-probabilities."""
    return ((z_1.exp() * (z_1 - z_u)).sum(-1) + (z_2.exp() * (z_2 - z_u)).sum(-1)) / 2


def next_state(state: Tensor, edge_feature: Tensor, blend: float) -> Tensor:
    """Eq. 3: s_t = λ f_e + (1 − λ) s_{t−1}."""
    return state.lerp(edge_feature, blend)


def noise_bound(t: int, total: int, initial: float) -> float:
    """Eq. 8: ε₀ (1 + t/T)^−d."""
    return initial * (1 + t / total) ** -NOISE_DECAY


@dataclass
class Reward:
    """Eq. 6 and 7: r = 1(correct) + α H, with H the entropy divided by ln K.

    For a wrong prediction α = 1. For a right one, α is +1 if the validation nodes in its
    confidence bin are over-confident, −1 if they are under-confident, and otherwise 0.

    Args:
        alpha: α for a right prediction in each bin, from `Reward.signs`.
        indicator: Whether the first term counts.
        entropy: Whether the second term counts.
    """

    alpha: Tensor
    indicator: bool = True
    entropy: bool = True

    @staticmethod
    def signs(val_logits: Tensor, y_val: Tensor) -> Tensor:
        """α for each confidence bin."""
        bins = metrics.reliability(*metrics.top_label(val_logits.softmax(1), y_val))
        overconfidence = torch.from_numpy(bins.forecast - bins.observed).to(val_logits)
        return overconfidence.sign() * (overconfidence.abs() > CALIBRATED_WITHIN)

    def __call__(self, logits: Tensor, y: Tensor) -> Tensor:
        confidence, predicted = logits.softmax(1).max(1)
        correct, bins = predicted == y, len(self.alpha)
        bin_index = (confidence * bins).ceil().long().clamp_(1, bins) - 1
        alpha = torch.where(correct, self.alpha[bin_index], 1)
        h = entropy(logits) / math.log(logits.shape[1])
        return self.indicator * correct + self.entropy * alpha * h


def pair_of(graph: Graph, edges: Tensor) -> Tensor:
    """One number for an edge and its reverse: the position of the earlier of the two."""
    return edges.minimum(graph.reverse[edges])


class Candidates:
    """Lists E^u: a node's self-loop, then its one-hop and two-hop edges, each pair once.

    Edges are positions in `graph.edge_index`. Within each hop, their order is random.
    """

    def __init__(self, graph: Graph) -> None:
        pattern = graph.adjacency.pattern
        edges = torch.arange(len(graph.loops), device=graph.device)
        self.ptr, self.source = pattern.ptr.cpu().numpy(), pattern.col.cpu().numpy()
        self.pair, self.is_loop = pair_of(graph, edges).cpu().numpy(), graph.loops.cpu().numpy()

    def __call__(self, node: int, limit: int) -> Tensor:
        near = self._edges_into(node)
        one_hop = self._shuffled(self._pairs(near))
        listed = [near[self.is_loop[near]], one_hop]
        if len(near) < limit:
            far = np.concatenate([self._edges_into(neighbour) for neighbour in self.source[near]])
            listed.append(self._shuffled(np.setdiff1d(self._pairs(far), one_hop)))
        return torch.from_numpy(np.concatenate(listed)[:limit])

    def _edges_into(self, node: int) -> metrics.Array:
        return np.arange(self.ptr[node], self.ptr[node + 1])

    def _pairs(self, edges: metrics.Array) -> metrics.Array:
        return self.pair[edges[~self.is_loop[edges]]]

    @staticmethod
    def _shuffled(edges: metrics.Array) -> metrics.Array:
        return edges[torch.randperm(len(edges)).numpy()]


class Episode:
    """One trajectory per target, stepped as a batch.

    Targets are sorted by their number of candidates, so those still walking are the first rows.

    Args:
        graph: The graph, whose own edge weights the actions scale.
        candidates: Each target's candidate edges, its self-loop first.
        weight: The edge weights at the start.
        local: The backbone's `local` method.
        reward: Eq. 6.
        standardiser: Turns features into states.
        blend: λ in Eq. 3.

    Attributes:
        state: (walking targets, features). What the agent must act on next; empty at the end.
        edge: (walking targets,). The edge that each action will set.
        weight: The edge weights so far.
        t: The number of steps so far.
    """

    def __init__(
        self,
        graph: Graph,
        candidates: dict[int, Tensor],
        weight: Tensor,
        local: LocalLogits,
        reward: Reward,
        standardiser: Standardiser,
        blend: float,
    ) -> None:
        self.graph, self.reward, self.blend = graph, reward, blend
        targets = sorted(candidates, key=lambda node: -len(candidates[node]))
        self.y = graph.y[targets]
        self.lengths = [len(candidates[node]) for node in targets]

        # A table of (targets, candidates). Short rows are filled with their self-loop.
        table = pad_sequence([candidates[u] for u in targets], batch_first=True, padding_value=-1)
        table = table.to(graph.device)
        self.edges = torch.where(table >= 0, table, table[:, :1])
        self.used = table < 0  # so that the filling is never chosen

        # Only the candidates' ends matter. `ends` and `own` are positions among those nodes.
        nodes, self.ends = graph.edge_index[:, self.edges].unique(return_inverse=True)
        self.own = self.ends[0, :, 0]  # the targets, as the ends of their self-loops
        self.features = standardiser(graph.x.take(nodes).dense())
        self.logits_under = local(nodes)

        # At t = 0 the edge is the self-loop, and s₀ = X_u.
        self.t, self.weight = 0, weight.clone()
        self.edge, self.state = self.edges[:, 0], self.features[self.own]
        self.used[:, 0] = True

    def step(self, action: Tensor) -> Transitions[Tensor]:
        """Set each current edge's weight, then move to the unused edge of lowest discrepancy."""
        state, rows = self.state, torch.arange(len(action), device=action.device)
        applied = self._apply(action)
        z = self.logits_under(self.weight).log_softmax(1)
        z_u = z[self.own[rows]]
        reward = self.reward(z_u, self.y[rows])

        z_1, z_2 = z[self.ends[:, rows]]
        delta = discrepancy(z_1, z_2, z_u[:, None]).masked_fill_(self.used[rows], torch.inf)
        chosen = delta.argmin(1)
        self.used[rows, chosen] = True
        u, v = self.ends[:, rows, chosen]
        edge_feature = (self.features.index_select(0, u) + self.features.index_select(0, v)) / 2
        following = next_state(state, edge_feature, self.blend)

        self.t += 1
        walking = sum(length > self.t for length in self.lengths)
        self.edge, self.state = self.edges[rows, chosen][:walking], following[:walking]
        return Transitions(state, applied, reward, following, alive=rows < walking)

    def _apply(self, action: Tensor) -> Tensor:
        """Set both directions of each current edge, and return the actions that took effect.

        Where several targets are on one edge, the first one's action is that of them all.
        """
        pair = pair_of(self.graph, self.edge)
        on_same_edge = pair[:, None] == pair  # (targets, targets)
        first_on_edge = on_same_edge.byte().argmax(1)  # of equal values, argmax gives the first
        applied, given = action[first_on_edge], self.graph.adjacency.values
        for direction in (self.edge, self.graph.reverse[self.edge]):
            self.weight[direction] = given[direction] * applied
        return applied
