"""What both reinforcement learners need: replay, target networks, and a pass over all edges."""

import copy
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn

from gcso.methods.graph import Graph
from gcso.methods.matrices import matmul, pair_sums
from gcso.methods.models.training import uniform
from gcso.methods.runtime import Captured


class Transitions(NamedTuple):
    """One row per transition."""

    state: Tensor
    action: Tensor
    reward: Tensor
    next_state: Tensor
    alive: Tensor  # 0 if the trajectory ends here, else 1


class Replay:
    """The latest transitions. From the 320th on, each addition has `update` learn from 64."""

    def __init__(
        self,
        update: Callable[[Transitions], None],
        features: int,
        capacity: int,
        device: torch.device,
    ) -> None:
        shapes = [(capacity, features), (capacity,), (capacity,), (capacity, features), (capacity,)]
        self.rows = rows = Transitions(*(torch.empty(shape, device=device) for shape in shapes))
        self.capacity, self.seen = capacity, 0
        self.size = size = torch.zeros((), dtype=torch.long, device=device)

        def learn() -> None:
            chosen = torch.randint(2**40, (64,), device=device) % size
            update(Transitions(*(column.index_select(0, chosen) for column in rows)))

        self.learn = Captured(learn, device, "agent")

    def add(self, batch: Transitions) -> None:
        count = len(batch.state)
        slots = torch.arange(self.seen, self.seen + count, device=self.size.device) % self.capacity
        for column, values in zip(self.rows, batch, strict=True):
            column.index_copy_(0, slots, values.float())
        self.seen += count
        self.size.fill_(min(self.seen, self.capacity))
        if self.seen >= 320:
            self.learn()


class Target:
    """A slow copy of a network, for the right-hand side of the Bellman equation."""

    def __init__(self, network: nn.Module, rate: float = 0.001) -> None:
        self.network, self.rate = copy.deepcopy(network).requires_grad_(False), rate
        self.slow: list[Tensor] = list(self.network.parameters())
        self.fast = [param.detach() for param in network.parameters()]

    def __call__(self, *inputs: Tensor) -> Tensor:
        return self.network(*inputs)

    def follow(self) -> None:
        torch._foreach_lerp_(self.slow, self.fast, self.rate)


class Wide(nn.Module):
    """The linear layer that reads a state, where nearly all of an agent's arithmetic is."""

    def __init__(self, features: int, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(uniform(features, features, width))
        self.bias = nn.Parameter(uniform(features, width))

    def forward(self, state: Tensor) -> Tensor:
        return matmul(state, self.weight) + self.bias


@torch.no_grad()
def over_edges(graph: Graph, projected: Tensor, head: Callable[[Tensor], Tensor]) -> Tensor:
    """head((projected[u] + projected[v]) / 2) for each edge, the same in both directions.

    An edge's state is the mean of its ends' features. A first layer is affine, so it can be
    applied to the nodes, and no edges × features matrix is needed.
    """
    once = graph.once.nonzero()[:, 0]
    chunks = graph.edge_index[:, once].split(2**17 if graph.device.type == "cuda" else 2**10, 1)
    values = torch.cat([head(pair_sums(u, v, len(projected), 0.5) @ projected) for u, v in chunks])
    out = values.new_empty(len(graph.reverse))
    out[once] = out[graph.reverse[once]] = values
    return out
