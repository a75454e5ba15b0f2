"""GKDE-GCN (Zhao, Chen, Hu and Cho, 2020): a GCN that outputs a Dirichlet, α = exp(z) + 1.

It is trained toward the labels, a prior from graph distances, and an ordinary GCN as teacher.
"""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from gcso.methods.embedding import row_normalised
from gcso.methods.graph import Graph, normalise
from gcso.methods.models.training import adam, descend, dropout, glorot, learnable, train
from gcso.methods.runtime import Device, resolve_device, seeded


def kernel_prior(graph: Graph, hops: int = 5) -> Tensor:
    """α̂_ik = 1 + Σ exp(−d_ij² / 2) over train nodes j of class k, for hop distances to `hops`."""
    links = graph.adjacency.with_values(torch.ones_like(graph.adjacency.values))
    prior = torch.ones(graph.num_nodes, graph.num_classes, device=graph.device)
    for batch in graph.train.split(128):
        reached = F.one_hot(batch, graph.num_nodes).T.float()
        kernel = reached.clone()
        for distance in range(1, hops + 1):
            before, reached = reached, (links @ reached).sign_()
            kernel += math.exp(-(distance**2) / 2) * (reached - before)
        prior += kernel @ F.one_hot(graph.y[batch], graph.num_classes).float()
    return prior


def concentration(logits: Tensor) -> Tensor:
    return logits.clamp(max=20).exp() + 1


def vacuity(alpha: Tensor) -> Tensor:
    """K / S: the share of belief that no class has. It is the OOD score."""
    return alpha.shape[1] / alpha.sum(1)


def expected_squared_error(alpha: Tensor, onehot: Tensor) -> Tensor:
    strength = alpha.sum(1, keepdim=True)
    p = alpha / strength
    return ((onehot - p).square() + p * (1 - p) / (strength + 1)).sum(1).mean()


def dirichlet_kl(alpha: Tensor, prior: Tensor) -> Tensor:
    strength = alpha.sum(1, keepdim=True)
    terms = (
        prior.lgamma() - alpha.lgamma() + (alpha - prior) * (alpha.digamma() - strength.digamma())
    )
    return strength[:, 0].lgamma() - prior.sum(1).lgamma() + terms.sum(1)


class Network:
    """Two layers with no biases, and dropout on the input of both."""

    def __init__(self, graph: Graph, hidden: int, rate: float) -> None:
        # On rows with larger sums, the first steps take z to where exp(z) has no gradient.
        self.x, self.a_hat, self.rate = row_normalised(graph.x), normalise(graph.adjacency), rate
        self.p = learnable(
            graph.device, w1=glorot(graph.x.shape[1], hidden), w2=glorot(hidden, graph.num_classes)
        )

    def __call__(self, noisy: bool) -> Tensor:
        rate = self.rate * noisy
        x = self.x.with_values(dropout(self.x.values, rate))
        hidden = (self.a_hat @ (x @ self.p["w1"])).relu_()
        return self.a_hat @ (dropout(hidden, rate) @ self.p["w2"])

    def fit(
        self,
        loss: Callable[[Tensor, Tensor], Tensor],
        graph: Graph,
        decay: float,
        epochs: int,
        patience: int | None,
        after_step: Callable[[], object] = lambda: None,
    ) -> None:
        """Minimise loss(logits, nodes) on the train nodes; stop on the validation nodes."""
        optimiser = adam(self.p.values(), 0.01)

        def step() -> None:
            penalty = decay / 2 * self.p["w1"].square().sum()
            descend(optimiser, loss(self(noisy=True), graph.train) + penalty)
            after_step()

        validate = (lambda: loss(self(noisy=False), graph.val)) if patience else None
        train(step, validate, self.p.values(), epochs=epochs, patience=patience or math.inf)


def gkde(
    data: Any,
    seed: int = 0,
    *,
    hidden: int = 16,
    dropout: float = 0.5,
    epochs: int = 1000,
    teacher_epochs: int = 200,
    teacher_decay: float = 5e-4,
    patience: int | None = None,
    device: Device = "auto",
) -> dict[str, Tensor]:
    """Logits ln α, whose softmax is α / S, and vacuity, from the mean of 100 dropout passes."""
    graph = Graph(data, resolve_device(device))
    onehot, prior = F.one_hot(graph.y.clamp(min=0)).float(), kernel_prior(graph)
    ramp = torch.zeros((), device=graph.device)

    def teacher_loss(logits: Tensor, nodes: Tensor) -> Tensor:
        return F.cross_entropy(logits.index_select(0, nodes), graph.y[nodes])

    def loss(logits: Tensor, nodes: Tensor) -> Tensor:
        alpha = concentration(logits)
        p = F.normalize(alpha, p=1)
        # Validation takes the teacher at full weight: a loss that grows with the epoch would
        # stop training at its start.
        heed = ramp.clamp(max=1) if nodes is graph.train else 1
        return (
            expected_squared_error(alpha.index_select(0, nodes), onehot[nodes])
            + 0.1 * dirichlet_kl(alpha, prior).mean()
            + heed * (p * (p.log() - taught)).mean()
        )

    with seeded(seed, graph.device):
        teacher, student = Network(graph, hidden, dropout), Network(graph, hidden, dropout)
        teacher.fit(teacher_loss, graph, teacher_decay, min(teacher_epochs, epochs), patience)
        taught = teacher(noisy=False).detach().log_softmax(1)
        student.fit(loss, graph, 5e-4, epochs, patience, lambda: ramp.add_(1 / 200))
        with torch.no_grad():
            alpha = concentration(torch.stack([student(noisy=True) for _ in range(100)]).mean(0))
    return {"logits": alpha.log().cpu(), "ood_score": vacuity(alpha).cpu()}
