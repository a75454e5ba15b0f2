"""GERDQ (Shi et al., 2023): deep Q-learning chooses, per edge, a fixed low weight or 1."""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gcso.methods.graph import Graph
from gcso.methods.models.gcn import GCN
from gcso.methods.models.training import adam, descend
from gcso.methods.runtime import Device, resolve_device, seeded
from gcso.methods.structure.learning import Replay, Target, Transitions, Wide, over_edges

BATCH, BATCHES = 32, 32


class QLearner:
    """Action 0 lowers an edge's weight, and action 1 keeps it."""

    def __init__(self, features: int, device: torch.device) -> None:
        self.first = Wide(features, 128)
        self.head = nn.Sequential(nn.ReLU(), nn.Linear(128, 32), nn.ReLU(), nn.Linear(32, 2))
        self.q = nn.Sequential(self.first, self.head).to(device)
        self.slow, self.optimiser = Target(self.q), adam(self.q.parameters(), 5e-4)
        self.batches = 0

    @torch.no_grad()
    def act(self, state: Tensor, seen: int) -> Tensor:
        explore = 0.05 + 0.85 * math.exp(-self.batches / 32)
        self.batches += 1
        if seen < 64 or torch.rand(()) < explore:
            return torch.randint(2, (len(state),), device=state.device)
        return self.q(state).argmax(1)

    def update(self, batch: Transitions) -> None:
        y = batch.reward + 0.95 * batch.alive * self.slow(batch.next_state).amax(1)
        chosen = self.q(batch.state).gather(1, batch.action.long()[:, None])[:, 0]
        descend(self.optimiser, F.mse_loss(chosen, y))
        self.slow.follow()

    @torch.no_grad()
    def greedy(self, graph: Graph) -> Tensor:
        projected = (graph.x @ self.first.weight).add_(self.first.bias)
        return over_edges(graph, projected, lambda h: self.head(h).argmax(1))


def walk(graph: Graph, starts: Tensor, limit: int) -> Tensor:
    """Depth first from each start u: its edge with a neighbour v, then v's other edges."""
    ptr, source = (part.cpu() for part in (graph.adjacency.pattern.ptr, graph.edge_index[0]))
    listed: list[int] = []

    def edges_of(node: int, but: int) -> list[tuple[int, int]]:
        first, last = ptr[node : node + 2].tolist()
        ends = enumerate(source[first:last].tolist(), first)
        return [(edge, other) for edge, other in ends if other not in (node, but)]

    for u in starts.tolist():
        for edge, v in edges_of(u, but=u):
            if len(listed) < limit:
                listed += [edge, *(far for far, _ in edges_of(v, but=u))]
    return torch.tensor(listed[:limit], dtype=torch.long, device=graph.device)


def judges(graph: Graph, edges: Tensor) -> Tensor:
    """(edges, labelled nodes): each row averages over the labelled nodes in N[u] ∪ N[v]."""
    pattern = graph.adjacency.pattern
    column = torch.full((graph.num_nodes,), -1, device=graph.device)
    column[graph.labelled] = torch.arange(len(graph.labelled), device=graph.device)
    near = torch.zeros(len(edges), len(graph.labelled) + 1, device=graph.device)
    for ends in graph.edge_index[:, edges]:
        rows, _ = pattern.take(ends)
        near[rows.row, column[rows.col]] = 1  # unlabelled nodes land in the spare last column
    return F.normalize(near[:, :-1], p=1)


def gerdq(
    data: Any,
    seed: int = 0,
    *,
    low: float = 0.5,
    episodes: int = 30,
    epochs: int = 400,
    device: Device = "auto",
) -> Tensor:
    """The edge weights of the episode with the lowest validation NLL."""
    graph = Graph(data, resolve_device(device))
    given, y = graph.adjacency.values, graph.y[graph.labelled]
    backbone = GCN(graph, seed, epochs, patience=None)

    def weigh(action: Tensor, edges: Tensor | slice = slice(None)) -> Tensor:
        return given[edges] * torch.where((action == 1) | graph.loops[edges], 1.0, low)

    def play(weight: Tensor) -> None:
        starts = graph.labelled.cpu()[torch.randperm(len(y))[:10]]
        edges = walk(graph, starts, BATCH * BATCHES)
        u, v = graph.edge_index[:, edges]
        states = graph.x.take(u).dense().add(graph.x.take(v).dense()).div_(2)
        average, logits_under = judges(graph, edges), backbone.local(graph.labelled)
        for slots in torch.arange(len(edges), device=graph.device).split(BATCH):
            action = agent.act(states[slots], replay.seen)
            weight[edges[slots]] = weigh(action, edges[slots])
            reward = average[slots] @ (logits_under(weight).argmax(1) == y).float()
            after = slots + BATCH  # the same slot of the next batch
            following = states[after.clamp(max=len(edges) - 1)]
            replay.add(Transitions(states[slots], action, reward, following, after < len(edges)))

    with seeded(seed, graph.device):
        agent = QLearner(graph.x.shape[1], graph.device)
        replay = Replay(agent.update, graph.x.shape[1], 10_000, graph.device)
        weight, best, lowest = given, given, math.inf
        val_logits = backbone.fit(weight)
        for _ in range(episodes):
            play(weight.clone())
            previous, weight = weight, weigh(agent.greedy(graph))
            if not torch.equal(weight, previous):  # equal weights would give an equal fit
                val_logits = backbone.fit(weight)
            if (nll := float(F.cross_entropy(val_logits, graph.y[graph.val]))) < lowest:
                best, lowest = weight, nll
    return best.cpu()
