"""Deep deterministic policy gradient (Lillicrap et al., 2016), for one action in (0, 1)."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gcso.methods.models.training import Adam, descend
from gcso.methods.structure.learning import Target, Transitions, bellman_target
from gcso.methods.structure.states import StateLayer, States

# From the paper's appendix. As in the authors' code, only the critic's weights decay.
FIRST_WIDTH, SECOND_WIDTH = 256, 16
LR, CRITIC_WEIGHT_DECAY = 1e-3, 0.01
# The critic standardises an action as if it were uniform on (0, 1).
ACTION_MEAN, ACTION_SD = 0.5, 12**-0.5


class Actor(nn.Module):
    """π(s), Eq. 5: from states of shape (batch, features) to actions of shape (batch,)."""

    def __init__(self, features: int) -> None:
        super().__init__()
        self.first = StateLayer(features, FIRST_WIDTH)
        self.head = nn.Sequential(
            nn.ReLU(),
            nn.BatchNorm1d(FIRST_WIDTH),
            nn.Linear(FIRST_WIDTH, SECOND_WIDTH),
            nn.ReLU(),
            nn.BatchNorm1d(SECOND_WIDTH),
            nn.Linear(SECOND_WIDTH, 1),
            nn.Sigmoid(),
            nn.Flatten(0),
        )

    def forward(self, state: States) -> Tensor:
        return self.head(self.first(state))


class Critic(nn.Module):
    """Q(s, a). The action joins before a nonlinearity, and no batch norm lies on its path.

    Batch norm there would make the batch mean of Q, and so the actor's gradient, blind to it.
    """

    def __init__(self, features: int) -> None:
        super().__init__()
        self.embed_state = nn.Sequential(
            StateLayer(features, FIRST_WIDTH),
            nn.ReLU(),
            nn.BatchNorm1d(FIRST_WIDTH),
            nn.Linear(FIRST_WIDTH, SECOND_WIDTH),
        )
        self.embed_action = nn.Linear(1, SECOND_WIDTH, bias=False)
        self.head = nn.Sequential(nn.ReLU(), nn.Linear(SECOND_WIDTH, 1), nn.Flatten(0))

    def forward(self, state: States, action: Tensor) -> Tensor:
        return self.value(self.embed_state(state), action)

    def value(self, embedded: Tensor, action: Tensor) -> Tensor:
        """Q, for states that `embed_state` has read already."""
        standardised = (action[:, None] - ACTION_MEAN) / ACTION_SD
        return self.head(embedded + self.embed_action(standardised))


class DDPG:
    """An actor and a critic, each with its target network and its optimiser.

    Between updates, the actor is in evaluation mode.

    Args:
        features: The width of a state.
        device: Where the networks are.
        discount: γ in Eq. 9.
    """

    def __init__(self, features: int, device: torch.device, discount: float = 0.9) -> None:
        self.actor, self.critic = Actor(features).to(device).eval(), Critic(features).to(device)
        self.slow_actor, self.slow_critic = Target(self.actor), Target(self.critic)
        self.actor_optimiser = Adam(self.actor.parameters(), LR)
        self.critic_optimiser = Adam(self.critic.parameters(), LR, CRITIC_WEIGHT_DECAY)
        self.discount = discount

    @torch.no_grad()
    def act(self, state: Tensor) -> Tensor:
        """π(s), with no noise."""
        return self.actor(state)

    def update(self, batch: Transitions[States]) -> None:
        """One step of each network. Both use one pass of the critic over the states."""
        future = self.slow_critic(batch.next_state, self.slow_actor(batch.next_state))
        y = bellman_target(batch, future, self.discount)
        embedded = self.critic.embed_state(batch.state)

        policy_value = self.critic.value(embedded.detach(), self._training_actions(batch.state))
        descend(self.actor_optimiser, -policy_value.mean())  # Eq. 10
        stored_value = self.critic.value(embedded, batch.action)
        descend(self.critic_optimiser, F.mse_loss(stored_value, y))  # Eq. 9

        self.slow_actor.follow()
        self.slow_critic.follow()

    @torch.no_grad()
    def watch(self, batch: Transitions[States]) -> None:
        """The untrained control: no gradient step, but batch norm follows the states as usual."""
        self._training_actions(batch.state)

    def _training_actions(self, state: States) -> Tensor:
        """π(s), with batch norm using this batch's statistics and updating its running ones."""
        self.actor.train()
        action = self.actor(state)
        self.actor.eval()
        return action
