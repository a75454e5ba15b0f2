"""GKDE-GCN (Zhao, Chen, Hu and Cho, 2020): a GCN that outputs a Dirichlet, α = exp(z) + 1.

It is trained toward the labels, a prior from graph distances, and an ordinary GCN as teacher.
"""

import math
from typing import Any, Protocol

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gcso.methods.embedding import row_normalised
from gcso.methods.graph import Graph, normalise
from gcso.methods.models.outputs import ScoredLogits
from gcso.methods.models.training import Adam, descend, dropout, glorot, train
from gcso.methods.runtime import Device, isolated, resolve_device, seeded

# The authors' settings.
LR, STUDENT_DECAY = 0.01, 5e-4
PRIOR_WEIGHT = 0.1  # κ, as for OOD detection
RAMP_EPOCHS = 200  # over which the teacher's term grows to its full weight
DROPOUT_PASSES = 100  # whose logits are averaged for the prediction

PRIOR_HOPS = 5  # a train node any further away would add less than 2e-8
SEARCH_BATCH = 128  # train nodes per search; each takes a column of memory
LARGEST_LOGIT = 20  # keeps exp(z), and the gamma functions of it, finite


class Loss(Protocol):
    """From every node's logits to the loss on the train nodes, or else on the validation nodes."""

    def __call__(self, logits: Tensor, training: bool) -> Tensor: ...


def kernel_prior(graph: Graph, hops: int = PRIOR_HOPS) -> Tensor:
    """α̂_ik = 1 + Σ exp(−d_ij² / 2) over train nodes j of class k, for hop distances to `hops`."""
    links = graph.adjacency.with_values(torch.ones_like(graph.adjacency.values))
    prior = torch.ones(graph.num_nodes, graph.num_classes, device=graph.device)
    for batch in graph.train.split(SEARCH_BATCH):
        reached = F.one_hot(batch, graph.num_nodes).T.float()
        kernel = reached.clone()
        for distance in range(1, hops + 1):
            before, reached = reached, (links @ reached).sign_()
            kernel += math.exp(-(distance**2) / 2) * (reached - before)
        prior += kernel @ F.one_hot(graph.y[batch], graph.num_classes).float()
    return prior


def concentration(logits: Tensor) -> Tensor:
    """α = exp(z) + 1"""
    return logits.clamp(max=LARGEST_LOGIT).exp() + 1


def vacuity(alpha: Tensor) -> Tensor:
    """K / S: the share of belief that no class has. It is the OOD score."""
    return alpha.shape[1] / alpha.sum(1)


def expected_squared_error(alpha: Tensor, onehot: Tensor) -> Tensor:
    """The mean over nodes of E‖y − p‖², for p drawn from each node's Dirichlet."""
    strength = alpha.sum(1, keepdim=True)
    p = alpha / strength
    return ((onehot - p).square() + p * (1 - p) / (strength + 1)).sum(1).mean()


def dirichlet_kl(alpha: Tensor, prior: Tensor) -> Tensor:
    """KL(Dir(α) ‖ Dir(α̂)) for each node."""
    strength = alpha.sum(1, keepdim=True)
    terms = (
        prior.lgamma() - alpha.lgamma() + (alpha - prior) * (alpha.digamma() - strength.digamma())
    )
    return strength[:, 0].lgamma() - prior.sum(1).lgamma() + terms.sum(1)


class Network(nn.Module):
    """A GCN for one graph, with no biases, and with dropout on the input of both layers."""

    def __init__(self, graph: Graph, hidden: int, rate: float) -> None:
        super().__init__()
        # On rows with larger sums, the first steps take z to where exp(z) has no gradient.
        self.x, self.a_hat, self.rate = row_normalised(graph.x), normalise(graph.adjacency), rate
        self.w1 = nn.Parameter(glorot(graph.x.shape[1], hidden))
        self.w2 = nn.Parameter(glorot(hidden, graph.num_classes))

    def forward(self, training: bool) -> Tensor:
        """Every node's logits, with dropout if `training`."""
        rate = self.rate if training else 0.0
        x = self.x.with_values(dropout(self.x.values, rate))
        hidden = (self.a_hat @ (x @ self.w1)).relu_()
        return self.a_hat @ (dropout(hidden, rate) @ self.w2)

    def fit(self, loss: Loss, decay: float, epochs: int, patience: int | None) -> None:
        """Minimise the loss, with L2 decay on the first layer. With no patience, run all epochs."""
        optimiser = Adam(self.parameters(), LR)

        def step() -> None:
            penalty = decay / 2 * self.w1.square().sum()
            descend(optimiser, loss(self(training=True), training=True) + penalty)

        def validate() -> Tensor:
            return loss(self(training=False), training=False)

        if patience:
            train(step, validate, self.parameters(), epochs=epochs, patience=patience)
        else:
            train(step, None, self.parameters(), epochs=epochs)


class StudentLoss:
    """The expected squared error on the labels, plus divergences from the prior and the teacher."""

    def __init__(self, graph: Graph, teacher_logits: Tensor) -> None:
        self.graph, self.prior = graph, kernel_prior(graph)
        self.onehot = F.one_hot(graph.y.clamp(min=0)).float()
        self.teacher_log_p = teacher_logits.log_softmax(1)
        self.ramp = torch.zeros((), device=graph.device)  # a tensor, so a CUDA graph can raise it

    def __call__(self, logits: Tensor, training: bool) -> Tensor:
        nodes, alpha = self.graph.train if training else self.graph.val, concentration(logits)
        p = F.normalize(alpha, p=1)
        from_labels = expected_squared_error(alpha.index_select(0, nodes), self.onehot[nodes])
        from_prior = PRIOR_WEIGHT * dirichlet_kl(alpha, self.prior).mean()
        from_teacher = (p * (p.log() - self.teacher_log_p)).mean()
        # Validation takes the teacher at full weight: a loss that grows with the epoch would stop
        # training at its start.
        if training:
            from_teacher = self.ramp.clamp(max=1) * from_teacher
            self.ramp += 1 / RAMP_EPOCHS
        return from_labels + from_prior + from_teacher


@isolated()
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
) -> ScoredLogits:
    """Train GKDE-GCN. The defaults are its authors' settings for the citation graphs.

    Args:
        data: The graph, with `x`, `edge_index`, `y`, `train_mask` and `val_mask`.
        seed: Fixes the starting weights and the dropout.
        hidden: The width of both networks' hidden layer.
        dropout: The share of each layer's input that is dropped.
        epochs: The student's most epochs, and a cap on the teacher's.
        teacher_epochs: The teacher's most epochs.
        teacher_decay: The L2 penalty on the teacher's first layer.
        patience: Stop so many epochs after the lowest validation loss. None runs all epochs.
        device: Where it computes: "auto", "cpu" or "cuda".

    Returns:
        `logits`, ln α of shape (N, K), whose softmax is α / S; and `ood_score`, the vacuity, of
        shape (N,). Both come from the mean logits of 100 passes with dropout.

    Example:
        >>> probs = gkde(data).logits.softmax(1)
    """
    graph = Graph(data, resolve_device(device))

    def teacher_loss(logits: Tensor, training: bool) -> Tensor:
        nodes = graph.train if training else graph.val
        return F.cross_entropy(logits.index_select(0, nodes), graph.y[nodes])

    with seeded(seed, graph.device):
        teacher = Network(graph, hidden, dropout).to(graph.device)
        student = Network(graph, hidden, dropout).to(graph.device)
        teacher.fit(teacher_loss, teacher_decay, min(teacher_epochs, epochs), patience)
        student_loss = StudentLoss(graph, teacher_logits=teacher(training=False).detach())
        student.fit(student_loss, STUDENT_DECAY, epochs, patience)
        with torch.no_grad():
            passes = torch.stack([student(training=True) for _ in range(DROPOUT_PASSES)])
    alpha = concentration(passes.mean(0))
    return ScoredLogits(alpha.log().cpu(), vacuity(alpha).cpu())
