"""Deep deterministic policy gradient (Lillicrap et al., 2016), for one action in (0, 1)."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gcso.methods.models.training import adam, descend
from gcso.methods.structure.learning import Target, Transitions, Wide


class Actor(nn.Module):
    """π(s), Eq. 5."""

    def __init__(self, features: int) -> None:
        super().__init__()
        self.first = Wide(features, 256)
        self.head = nn.Sequential(
            *(nn.ReLU(), nn.BatchNorm1d(256), nn.Linear(256, 16)),
            *(nn.ReLU(), nn.BatchNorm1d(16), nn.Linear(16, 1)),
            *(nn.Sigmoid(), nn.Flatten(0)),
        )

    def forward(self, state: Tensor) -> Tensor:
        return self.head(self.first(state))


class Critic(nn.Module):
    """Q(s, a). The action joins before a nonlinearity, and no batch norm lies on its path.

    Batch norm there would make the batch mean of Q, and so the actor's gradient, blind to it.
    """

    def __init__(self, features: int) -> None:
        super().__init__()
        self.state = nn.Sequential(
            Wide(features, 256), nn.ReLU(), nn.BatchNorm1d(256), nn.Linear(256, 16)
        )
        self.action = nn.Linear(1, 16, bias=False)
        self.head = nn.Sequential(nn.ReLU(), nn.Linear(16, 1), nn.Flatten(0))

    def forward(self, state: Tensor, action: Tensor) -> Tensor:
        return self.value(self.state(state), action)

    def value(self, embedded: Tensor, action: Tensor) -> Tensor:
        standardised = (action[:, None] - 0.5) * 12**0.5  # as if uniform on (0, 1)
        return self.head(embedded + self.action(standardised))


class DDPG:
    def __init__(self, features: int, device: torch.device, discount: float = 0.9) -> None:
        self.actor, self.critic = Actor(features).to(device), Critic(features).to(device)
        self.slow_actor, self.slow_critic = Target(self.actor), Target(self.critic)
        self.actor_optimiser = adam(self.actor.parameters(), 1e-3)
        self.critic_optimiser = adam(self.critic.parameters(), 1e-3, weight_decay=0.01)
        self.discount = discount
        self.actor.eval()

    @torch.no_grad()
    def act(self, state: Tensor) -> Tensor:
        return self.actor(state)

    def update(self, batch: Transitions) -> None:
        future = self.slow_critic(batch.next_state, self.slow_actor(batch.next_state))
        y = batch.reward + self.discount * batch.alive * future
        embedded = self.critic.state(batch.state)
        # Eq. 10 climbs Q(s, π(s)) and Eq. 9 fits Q(s, a) to y, from one pass over the states.
        climb = -self.critic.value(embedded.detach(), self._policy(batch.state)).mean()
        descend(self.actor_optimiser, climb)
        descend(self.critic_optimiser, F.mse_loss(self.critic.value(embedded, batch.action), y))
        self.slow_actor.follow()
        self.slow_critic.follow()

    @torch.no_grad()
    def watch(self, batch: Transitions) -> None:
        """The untrained control: no gradient step, but batch norm follows the states as usual."""
        self._policy(batch.state)

    def _policy(self, state: Tensor) -> Tensor:
        action = self.actor.train()(state)
        self.actor.eval()
        return action
