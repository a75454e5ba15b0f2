import copy

import pytest
import torch
from torch.nn import functional as F

from gcso.methods.runtime import seeded
from gcso.methods.structure.ddpg import DDPG
from gcso.methods.structure.learning import Replay, Transitions

CPU = torch.device("cpu")


def test_an_update_follows_the_gradients_of_equations_9_and_10():
    torch.manual_seed(0)
    agent = DDPG(5, CPU, discount=0.7)
    actor, critic = copy.deepcopy(agent.actor).train(), copy.deepcopy(agent.critic)
    slow_actor, slow_critic = agent.slow_actor.network, agent.slow_critic.network
    for param in [*slow_actor.parameters(), *slow_critic.parameters()]:
        param.add_(0.2 * torch.randn_like(param))  # so that using the wrong network shows
    s, a, r, s_next = torch.randn(64, 5), torch.rand(64), torch.randn(64), torch.randn(64, 5)
    alive = torch.arange(64) % 2 == 0
    y = torch.where(alive, r + 0.7 * slow_critic(s_next, slow_actor(s_next)), r)
    losses = {actor: -critic(s, actor(s)).mean(), critic: F.mse_loss(critic(s, a), y)}

    agent.update(Transitions(s, a, r, s_next, alive.float()))
    for plain, updated in [(actor, agent.actor), (critic, agent.critic)]:
        expected = torch.autograd.grad(losses[plain], list(plain.parameters()))
        torch.testing.assert_close([param.grad for param in updated.parameters()], list(expected))


def test_both_target_networks_follow_after_an_update():
    torch.manual_seed(0)
    agent = DDPG(5, CPU)
    pairs = [(agent.slow_actor.network, agent.actor), (agent.slow_critic.network, agent.critic)]
    for slow, _ in pairs:
        for param in slow.parameters():
            param.zero_()
    states = torch.randn(64, 5)
    agent.update(Transitions(states, torch.rand(64), torch.randn(64), states, torch.ones(64)))
    for slow, fast in pairs:
        torch.testing.assert_close([1000 * p for p in slow.parameters()], list(fast.parameters()))


@pytest.mark.parametrize("learn", [True, False])
def test_only_a_learning_agent_finds_the_planted_actions(learn):
    states, best = torch.tensor([[1.0, -1], [-1, 1]]), torch.tensor([0.8, 0.2])
    with seeded(0, CPU):
        agent = DDPG(2, CPU)
        replay = Replay(agent.update if learn else agent.watch, 2, 2000, CPU)
        for _ in range(3000):
            which, action = torch.randint(2, (10,)), torch.rand(10)
            reward = 1 - 4 * (action - best[which]) ** 2
            replay.add(Transitions(states[which], action, reward, states[which], torch.zeros(10)))
    assert bool(((agent.act(states) - best).abs() < 0.1).all()) == learn
