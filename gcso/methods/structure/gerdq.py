"""GERDQ (Shi et al., 2023): deep Q-learning chooses, per edge, a fixed low weight or 1."""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gcso.methods.graph import Graph
from gcso.methods.models.gcn import GCN
from gcso.methods.models.training import Adam, descend
from gcso.methods.runtime import Device, resolve_device, seeded
from gcso.methods.structure.learning import CAPACITY, Replay, Target, Transitions, bellman_target
from gcso.methods.structure.states import StateLayer, States, over_edges

KEEP = 1  # the action that keeps an edge's weight; action 0 lowers it

# The settings of the authors' code.
STARTS = 10  # labelled nodes from which an episode's walk sets out
STEPS, EDGES_PER_STEP = 32, 32
FIRST_WIDTH, SECOND_WIDTH = 128, 32
LR, DISCOUNT = 5e-4, 0.95
RANDOM_AT_FIRST = 64  # transitions that are collected before Q chooses any action
# The chance of a random step falls from the first to the last, by a factor e in so many steps.
FIRST_EXPLORATION, LAST_EXPLORATION, EXPLORATION_STEPS = 0.9, 0.05, 32


class QNetwork(nn.Module):
    """Q(s, ·): from states of shape (batch, features) to the values of both actions."""

    def __init__(self, features: int) -> None:
        super().__init__()
        self.first = StateLayer(features, FIRST_WIDTH)
        self.head = nn.Sequential(
            nn.ReLU(), nn.Linear(FIRST_WIDTH, SECOND_WIDTH), nn.ReLU(), nn.Linear(SECOND_WIDTH, 2)
        )

    def forward(self, state: States) -> Tensor:
        return self.head(self.first(state))


class QLearner:
    """Deep Q-learning (Mnih et al., 2013), with a target network and ε-greedy exploration."""

    def __init__(self, features: int, device: torch.device) -> None:
        self.q = QNetwork(features).to(device)
        self.slow_q, self.optimiser = Target(self.q), Adam(self.q.parameters(), LR)
        self.steps = 0

    @torch.no_grad()
    def act(self, state: Tensor, seen: int) -> Tensor:
        """Actions that are all random or all greedy, after `seen` transitions."""
        decay = math.exp(-self.steps / EXPLORATION_STEPS)
        exploration = LAST_EXPLORATION + (FIRST_EXPLORATION - LAST_EXPLORATION) * decay
        self.steps += 1
        if seen < RANDOM_AT_FIRST or torch.rand(()) < exploration:
            return torch.randint(2, (len(state),), device=state.device)
        return self.q(state).argmax(1)

    def update(self, batch: Transitions[States]) -> None:
        y = bellman_target(batch, self.slow_q(batch.next_state).amax(1), DISCOUNT)
        stored_value = self.q(batch.state).gather(1, batch.action.long()[:, None])[:, 0]
        descend(self.optimiser, F.mse_loss(stored_value, y))
        self.slow_q.follow()

    @torch.no_grad()
    def greedy(self, graph: Graph) -> Tensor:
        """The best action for every edge."""
        projected = (graph.x @ self.q.first.weight).add_(self.q.first.bias)
        return over_edges(graph, projected, lambda h: self.q.head(h).argmax(1))


def walk(graph: Graph, starts: Tensor, limit: int) -> Tensor:
    """Depth first from each start u: its edge with a neighbour v, then v's other edges."""
    ptr, source = graph.adjacency.pattern.ptr.cpu(), graph.adjacency.pattern.col.cpu()

    def edges_into(node: int, but_from: int) -> list[tuple[int, int]]:
        """Each edge's position and its source, without the self-loop."""
        first, last = ptr[node : node + 2].tolist()
        edges = enumerate(source[first:last].tolist(), first)
        return [(edge, other) for edge, other in edges if other not in (node, but_from)]

    listed: list[int] = []
    for u in starts.tolist():
        for edge, v in edges_into(u, but_from=u):
            if len(listed) < limit:
                listed.append(edge)
                listed += [far_edge for far_edge, _ in edges_into(v, but_from=u)]
    return torch.tensor(listed[:limit], dtype=torch.long, device=graph.device)


def judges(graph: Graph, edges: Tensor) -> Tensor:
    """(edges, labelled nodes): each row averages over the labelled nodes in N[u] ∪ N[v]."""
    labelled = len(graph.labelled)
    # Each labelled node has a column. All other nodes share a last one, which is then dropped.
    column = torch.full((graph.num_nodes,), labelled, device=graph.device)
    column[graph.labelled] = torch.arange(labelled, device=graph.device)
    near = torch.zeros(len(edges), labelled + 1, device=graph.device)
    for ends in graph.edge_index[:, edges]:
        neighbours, _ = graph.adjacency.pattern.take(ends)
        near[neighbours.row, column[neighbours.col]] = 1
    return F.normalize(near[:, :labelled], p=1)


def _weigh(graph: Graph, action: Tensor, low: float, edges: Tensor | slice = slice(None)) -> Tensor:
    """These edges' weights after their actions. A self-loop is never lowered."""
    kept = (action == KEEP) | graph.loops[edges]
    return graph.adjacency.values[edges] * torch.where(kept, 1.0, low)


def _play(backbone: GCN, agent: QLearner, replay: Replay, weight: Tensor, low: float) -> None:
    """One episode. An edge's reward is the backbone's accuracy on the labelled nodes near it."""
    graph, weight = backbone.graph, weight.clone()
    starts = graph.labelled.cpu()[torch.randperm(len(graph.labelled))[:STARTS]]
    edges = walk(graph, starts, STEPS * EDGES_PER_STEP)
    u, v = graph.edge_index[:, edges]
    states = graph.x.take(u).dense().add_(graph.x.take(v).dense()).div_(2)
    mean_nearby, logits_under = judges(graph, edges), backbone.local(graph.labelled)

    for now in torch.arange(len(edges), device=graph.device).split(EDGES_PER_STEP):
        state = states.index_select(0, now)
        action = agent.act(state, replay.seen)
        weight[edges[now]] = _weigh(graph, action, low, edges[now])
        correct = logits_under(weight).argmax(1) == graph.y[graph.labelled]
        reward = mean_nearby[now] @ correct.float()

        after = now + EDGES_PER_STEP  # an edge is followed by the one in its place in the next step
        following = states.index_select(0, after.clamp(max=len(edges) - 1))
        replay.add(Transitions(state, action, reward, following, alive=after < len(edges)))


def gerdq(
    data: Any,
    seed: int = 0,
    *,
    low: float = 0.5,
    episodes: int = 30,
    epochs: int = 400,
    device: Device = "auto",
) -> Tensor:
    """Learn which edges to lower. An edge's state is the mean of its two ends' features.

    Args:
        data: A graph with `x`, `edge_index`, `y`, `train_mask` and `val_mask`.
        seed: Fixes every random draw.
        low: The factor by which a lowered edge's weight is multiplied.
        episodes: Each one walks along some edges, then weights them all and retrains the GCN.
        epochs: For each fit of the GCN, which keeps its last weights.
        device: "auto", "cpu", "cuda" or "cuda:1".

    Returns:
        The weights of the episode with the lowest validation NLL, in `Graph.edge_index`'s order.

    Example:
        >>> edge_weight = gerdq(data, seed=0, low=0.4)
    """
    device = resolve_device(device)
    with seeded(seed, device):
        graph = Graph(data, device)
        backbone, features = GCN(graph, seed, epochs, patience=None), graph.x.shape[1]
        agent = QLearner(features, device)
        replay = Replay(agent.update, features, CAPACITY, device)

        weight = graph.adjacency.values
        val_logits = backbone.fit(weight)
        best, lowest_nll = weight, math.inf
        for _ in range(episodes):
            _play(backbone, agent, replay, weight, low)
            previous, weight = weight, _weigh(graph, agent.greedy(graph), low)
            if not torch.equal(weight, previous):  # equal weights would give an equal fit
                val_logits = backbone.fit(weight)
            nll = float(F.cross_entropy(val_logits, graph.y[graph.val]))
            if nll < lowest_nll:
                best, lowest_nll = weight, nll
        return best.cpu()
