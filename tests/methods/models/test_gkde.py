"""GKDE's prior and losses, worked by hand or against torch's distributions."""

import math

import pytest
import torch
from torch.distributions import Dirichlet, kl_divergence

from gcso.methods.models import gkde
from tests.graphs import on_cpu, path


def test_the_prior_falls_with_the_distance_from_a_train_node():
    line = on_cpu(path(8, y=torch.tensor([0] + [1] * 7), train_mask=[0], val_mask=[7]))
    expected = [1 + math.exp(-(d**2) / 2) for d in range(8)]
    assert gkde.kernel_prior(line).T.tolist() == [pytest.approx(expected), [1] * 8]


def test_the_dirichlets_terms():
    assert gkde.vacuity(gkde.concentration(torch.zeros(1, 4))) == 0.5
    alpha, prior = torch.tensor([[3.0, 1]]), torch.tensor([[1.5, 2]])
    oracle = kl_divergence(Dirichlet(alpha), Dirichlet(prior))
    torch.testing.assert_close(gkde.dirichlet_kl(alpha, prior), oracle)
    error = gkde.expected_squared_error(alpha, torch.tensor([[1.0, 0]]))
    assert float(error) == pytest.approx(2 * (0.25**2 + 0.75 * 0.25 / 5))


def test_the_students_loss_heeds_the_teacher_more_with_each_epoch():
    """Each node has α = (3, 1), so p = (3/4, 1/4), and the teacher says (1/2, 1/2)."""
    graph = on_cpu(path(2, y=torch.tensor([0, 1]), train_mask=[0], val_mask=[1]))
    loss = gkde.StudentLoss(graph, teacher_logits=torch.zeros(2, 2))
    logits = torch.tensor([[2.0, 0]] * 2).log()
    priors = Dirichlet(torch.tensor([[2, 1], [1 + math.exp(-0.5), 1]]))
    prior = 0.1 * float(kl_divergence(Dirichlet(torch.tensor([3.0, 1])), priors).mean())
    teacher = (0.75 * math.log(1.5) + 0.25 * math.log(0.5)) / 2
    right, wrong = (2 * (miss**2 + 0.75 * 0.25 / 5) for miss in (0.25, 0.75))
    assert float(loss(logits, training=False)) == pytest.approx(wrong + prior + teacher, abs=1e-5)
    found = [float(loss(logits, training=True)) for _ in range(250)]
    expected = [right + prior + min(1, epoch / 200) * teacher for epoch in range(250)]
    assert found == pytest.approx(expected, abs=1e-5)
