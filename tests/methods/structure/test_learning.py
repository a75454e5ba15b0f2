import pytest
import torch

from gcso.methods.structure.learning import Replay, Target, Transitions, bellman_target

CPU = torch.device("cpu")


def test_the_bellman_target_by_hand():
    states, reward, alive = torch.zeros(2, 1), torch.tensor([1.0, 2]), torch.tensor([1.0, 0])
    batch = Transitions(states, torch.zeros(2), reward, states, alive)
    assert bellman_target(batch, torch.tensor([10.0, 10]), 0.5).tolist() == [6, 2]


@pytest.mark.parametrize("blank", [None, torch.tensor([3.0])])
def test_replay_warms_up_keeps_the_newest_and_keeps_each_transition_whole(blank):
    torch.manual_seed(0)
    batches = []
    replay = Replay(batches.append, 1, 400, CPU, blank)
    for n in torch.arange(600.0).split(40):
        replay.add(Transitions(n[:, None], n + 0.25, n + 0.5, -n[:, None], n % 2 == 0))
    assert len(batches) == 8  # after 320, 360, ..., 600 transitions
    for seen, batch in zip(range(320, 601, 40), batches, strict=True):
        n, following = ((s @ torch.ones(1, 1))[:, 0] for s in (batch.state, batch.next_state))
        oldest = max(0, seen - 400)
        assert len(n) == 64
        assert oldest <= n.min() < oldest + 40
        assert seen - 40 <= n.max() < seen
        found = torch.stack([batch.action, batch.reward, following, batch.alive])
        assert torch.equal(found, torch.stack([n + 0.25, n + 0.5, -n, 1 - n % 2]))


def test_each_addition_after_the_warm_up_is_followed_by_so_many_different_batches():
    batches, n = [], torch.arange(200.0)
    replay = Replay(batches.append, 1, 1000, CPU, updates=4)
    for _ in range(3):
        replay.add(Transitions(n[:, None], n, n, n[:, None], n >= 0))
    assert len({tuple(batch.action.tolist()) for batch in batches}) == len(batches) == 8


def test_a_target_network_moves_a_thousandth_of_the_way():
    network = torch.nn.Linear(1, 1, bias=False)
    torch.nn.init.constant_(network.weight, 1)
    target = Target(network)
    torch.nn.init.constant_(network.weight, 1001)
    assert target(torch.ones(1)).item() == 1
    target.follow()
    assert target(torch.ones(1)).item() == pytest.approx(2)
    assert network.weight.item() == 1001
