"""OODGAT (Song and Wang, 2022): attention that keeps likely OOD and ID nodes apart.

e_ij = 1 − |σ(s_i) − σ(s_j)|,    α_ij = softmax of e_ij over j ∈ N[i],    s_i = ⟨a, W x_i⟩
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gcso.methods.embedding import row_normalised
from gcso.methods.graph import Graph
from gcso.methods.matrices import Matrix, Pattern, Sparse, matmul
from gcso.methods.models.outputs import ScoredLogits
from gcso.methods.models.training import (
    Adam,
    descend,
    dropout,
    entropy,
    glorot,
    survivors,
    train,
)
from gcso.methods.runtime import Device, isolated, resolve_device, seeded

# The authors' settings.
HEADS, WIDTH = 4, 32
DROPOUT, ATTENTION_DROPOUT = 0.5, 0.6
LR, CHECK_EVERY, PATIENCE = 0.01, 10, 210
DISCREPANCY_WEIGHT = 0.005  # ζ
FADE = 0.9**0.01  # the regularisers lose a tenth of their weight in 100 epochs

LEAST_SPREAD = 1e-12  # of the entropies, which may all be equal


def attend(ood: Tensor, u: Tensor, edges: Pattern, keep: Tensor | float) -> Tensor:
    """Σ_j keep_ij α_ij u_j, from each node's σ(s). `keep` is the attention's dropout mask."""
    gap = ood.index_select(0, edges.row) - ood.index_select(0, edges.col)
    weight = (-gap.abs()).exp()  # exp(e_ij), but for a factor that the softmax cancels
    return Sparse(edges, weight * keep) @ u / edges.sum(weight)[:, None]


class Attention(nn.Module):
    """One layer of all heads. `width` is that of each head."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.w = nn.Parameter(glorot(inputs, HEADS * width))
        self.a = nn.Parameter(glorot(HEADS, width))

    def forward(self, h: Tensor | Matrix, copies: Pattern) -> tuple[Tensor, Tensor]:
        """Outputs of shape (heads, nodes, width), and each node's score s, averaged over heads.

        `copies` holds the graph once for each head, so that one sparse product serves them all.
        """
        u = matmul(h, self.w) if isinstance(h, Tensor) else h @ self.w
        u = u.unflatten(1, (HEADS, -1)).transpose(0, 1).contiguous()
        score = torch.bmm(u, self.a[..., None])[..., 0]
        keep, scale = survivors(copies.col, ATTENTION_DROPOUT) if self.training else (1.0, 1.0)
        out = attend(score.sigmoid().flatten(), u.flatten(0, 1), copies, keep)
        return scale * out.view_as(u), score.mean(0)


class Network(nn.Module):
    """Two layers. The first one's heads are joined, and the second one's are averaged."""

    def __init__(self, features: int, classes: int) -> None:
        super().__init__()
        self.first, self.second = Attention(features, WIDTH), Attention(HEADS * WIDTH, classes)
        self.b1 = nn.Parameter(torch.zeros(HEADS * WIDTH))
        self.b2 = nn.Parameter(torch.zeros(classes))

    def forward(self, x: Matrix, copies: Pattern) -> tuple[Tensor, Tensor]:
        """Logits of shape (nodes, classes), and both layers' scores s, of shape (2, nodes)."""
        rate = DROPOUT * self.training
        heads, first_score = self.first(x.with_values(dropout(x.values, rate)), copies)
        hidden = F.elu(heads.transpose(0, 1).flatten(1) + self.b1)
        heads, second_score = self.second(dropout(hidden, rate), copies)
        return heads.mean(0) + self.b2, torch.stack([first_score, second_score])


def ood_score(scores: Tensor) -> Tensor:
    """σ of the two layers' mean score."""
    return scores.mean(0).sigmoid()


class Regularisers(NamedTuple):
    """The three losses over all nodes, which need no label."""

    consistency: Tensor  # low if the OOD scores follow the predictions' entropy
    flatness: Tensor  # low if the nodes that look OOD get uniform predictions
    discrepancy: Tensor  # low if the two layers' scores agree


def regularisers(logits: Tensor, scores: Tensor, threshold: float) -> Regularisers:
    """A node looks OOD if its `ood_score` is at least `threshold`."""
    h = entropy(logits)
    uncertain = ((h - h.mean()) / (h.std() + LEAST_SPREAD)).sigmoid()
    suspect = ood_score(scores) >= threshold
    from_uniform = -logits.log_softmax(1).mean(1)
    return Regularisers(
        consistency=-F.cosine_similarity(scores.sigmoid(), uncertain[None]).mean(),
        flatness=(from_uniform * suspect).sum() / suspect.sum().clamp(min=1),
        discrepancy=-F.cosine_similarity(scores[0], scores[1], dim=0),
    )


@isolated()
def oodgat(
    data: Any,
    seed: int = 0,
    *,
    beta: float = 2.0,
    eta: float = 0.05,
    threshold: float = 0.6,
    epochs: int = 1000,
    device: Device = "auto",
) -> ScoredLogits:
    """Train OODGAT, and keep the epoch of lowest validation NLL. The defaults are those for Cora.

    Args:
        data: The graph, with `x`, `edge_index`, `y`, `train_mask` and `val_mask`.
        seed: Fixes the starting weights and the dropout.
        beta: The weight of the consistency loss.
        eta: The weight of the flatness loss.
        threshold: The OOD score from which a node's prediction is flattened.
        epochs: The most epochs.
        device: Where it computes: "auto", "cpu" or "cuda".

    Returns:
        `logits`, of shape (N, K), and `ood_score`, of shape (N,).

    Example:
        >>> likely_ood = oodgat(data).ood_score > 0.5
    """
    graph = Graph(data, resolve_device(device))
    y, copies = graph.y, graph.adjacency.pattern.repeat(HEADS)
    x = row_normalised(graph.x)  # larger rows saturate σ, and the OOD score learns nothing
    fade = torch.ones((), device=graph.device)  # a tensor, so a CUDA graph can lower it

    def step() -> None:
        logits, scores = network.train()(x, copies)
        consistency, flatness, discrepancy = regularisers(logits, scores, threshold)
        extra = fade * (beta * consistency + eta * flatness + DISCREPANCY_WEIGHT * discrepancy)
        nll = F.cross_entropy(logits.index_select(0, graph.train), y[graph.train])
        descend(optimiser, nll + extra)
        fade.mul_(FADE)

    def validate() -> Tensor:
        logits, _ = network.eval()(x, copies)
        return F.cross_entropy(logits[graph.val], y[graph.val])

    with seeded(seed, graph.device):
        network = Network(x.shape[1], graph.num_classes).to(graph.device)
        weights = list(network.parameters())
        optimiser = Adam(weights, LR)
        train(step, validate, weights, epochs=epochs, patience=PATIENCE, every=CHECK_EVERY)
    with torch.no_grad():
        logits, scores = network.eval()(x, copies)
    return ScoredLogits(logits.cpu(), ood_score(scores).cpu())
