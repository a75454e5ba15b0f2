"""What both reinforcement learners need: a replay buffer, and target networks."""

import copy
from collections.abc import Callable
from typing import Generic, NamedTuple, TypeVar

import torch
from torch import Tensor, nn

from gcso.methods.runtime import Captured
from gcso.methods.structure.states import DenseStore, SparseStore, States

# The paper gives the buffer's size. The other three are those of the authors' code.
CAPACITY = 10_000
BATCH_SIZE = 64
WARM_UP = 320  # transitions that are collected before the first update
TARGET_RATE = 0.001

# A CUDA graph would fix the bound of `randint`, while the buffer's size grows. So a slot is a draw
# below this bound, modulo the size. The bound is so large that all slots are equally likely.
DRAW_BOUND = 2**40

StatesT = TypeVar("StatesT", bound=States, covariant=True)


class Transitions(NamedTuple, Generic[StatesT]):
    """One row per transition."""

    state: StatesT
    action: Tensor
    reward: Tensor
    next_state: StatesT
    alive: Tensor  # 0 if the trajectory ends here, else 1


def bellman_target(batch: Transitions[States], future: Tensor, discount: float) -> Tensor:
    """y = r + γ Q(s′, a′), where `future` is Q(s′, a′). A trajectory's last step has no future."""
    return batch.reward + discount * batch.alive * future


class Replay:
    """The latest transitions. After the warm-up, each addition is followed by updates.

    Args:
        update: Learns from a batch of transitions, drawn with replacement.
        features: The width of a state.
        capacity: How many transitions are kept. Newer ones overwrite the oldest.
        device: Where they are kept.
        blank: If given, states are kept as their sparse differences from this one, on the CPU.
        updates: How many updates follow each addition.
    """

    def __init__(
        self,
        update: Callable[[Transitions[States]], None],
        features: int,
        capacity: int,
        device: torch.device,
        blank: Tensor | None = None,
        updates: int = 1,
    ) -> None:
        states, next_states = (
            DenseStore(capacity, features, device) if blank is None else SparseStore(blank)
            for _ in range(2)
        )
        outcomes = torch.empty(3, capacity, device=device)  # action, reward and alive
        # The size is a tensor, so that a CUDA graph reads its latest value.
        size = torch.zeros((), dtype=torch.long, device=device)

        def learn() -> None:
            slots = torch.randint(DRAW_BOUND, (BATCH_SIZE,), device=device) % size
            action, reward, alive = outcomes.index_select(1, slots)
            update(Transitions(states.take(slots), action, reward, next_states.take(slots), alive))

        self.states, self.next_states, self.outcomes = states, next_states, outcomes
        self.size, self.capacity, self.seen = size, capacity, 0
        self.learn, self.updates = Captured(learn, device, "agent"), updates

    def add(self, batch: Transitions[Tensor]) -> None:
        """Store at most `capacity` transitions, and then learn."""
        count = len(batch.state)
        slots = torch.arange(self.seen, self.seen + count, device=self.size.device) % self.capacity
        self.states.put(slots, batch.state)
        self.next_states.put(slots, batch.next_state)
        outcomes = [batch.action.float(), batch.reward.float(), batch.alive.float()]
        self.outcomes.index_copy_(1, slots, torch.stack(outcomes))
        self.seen += count
        self.size.fill_(min(self.seen, self.capacity))
        if self.seen >= WARM_UP:
            for _ in range(self.updates):
                self.learn()


class Target:
    """A slow copy of a network, for the right-hand side of the Bellman equation.

    The copy is in training mode, so that its batch norm uses each batch's own statistics.
    """

    def __init__(self, network: nn.Module) -> None:
        self.network = copy.deepcopy(network).requires_grad_(False).train()
        self.pairs = list(zip(self.network.parameters(), network.parameters(), strict=True))

    def __call__(self, *inputs: States) -> Tensor:
        return self.network(*inputs)

    @torch.no_grad()
    def follow(self) -> None:
        """θ′ ← θ′ + τ (θ − θ′)."""
        for slow, fast in self.pairs:
            slow.lerp_(fast, TARGET_RATE)
