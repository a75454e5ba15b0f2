"""OODGAT (Song and Wang, 2022): attention that keeps likely OOD and ID nodes apart.

e_ij = 1 − |σ(s_i) − σ(s_j)|,    α_ij = softmax of e_ij over j ∈ N[i],    s_i = ⟨a, W x_i⟩
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from gcso.graph import Graph
from gcso.matrices import Matrix, Pattern, Sparse, matmul
from gcso.models.training import Params, adam, descend, dropout, entropy, glorot, learnable, train
from gcso.runtime import Device, resolve_device, seeded

HEADS, WIDTH = 4, 32


def attention(pattern: Pattern, score: Tensor) -> Tensor:
    ood = score.sigmoid()
    # e lies in [0, 1], so this softmax needs no guard against overflow.
    weight = (1 - (ood.index_select(0, pattern.row) - ood.index_select(0, pattern.col)).abs()).exp()
    return weight / pattern.sum(weight).index_select(0, pattern.row)


def layer(copies: Pattern, u: Tensor, a: Tensor, rate: float) -> tuple[Tensor, Tensor]:
    """Outputs (heads, nodes, width) and mean scores. `copies` has the graph once per head."""
    u = u.unflatten(1, (len(a), -1)).transpose(0, 1).contiguous()
    score = torch.bmm(u, a[..., None])[..., 0]
    alpha = dropout(attention(copies, score.flatten()), rate)
    return (Sparse(copies, alpha) @ u.flatten(0, 1)).view_as(u), score.mean(0)


def forward(p: Params, x: Matrix, copies: Pattern, training: bool) -> tuple[Tensor, Tensor]:
    """Logits, and both layers' raw OOD scores."""
    rate, attention_rate = (0.5, 0.6) if training else (0.0, 0.0)
    u = x.with_values(dropout(x.values, rate)) @ p["w1"]
    heads, first = layer(copies, u, p["a1"], attention_rate)
    hidden = dropout(F.elu(heads.transpose(0, 1).flatten(1) + p["b1"]), rate)
    heads, second = layer(copies, matmul(hidden, p["w2"]), p["a2"], attention_rate)
    return heads.mean(0) + p["b2"], torch.stack([first, second])


def regularisers(logits: Tensor, scores: Tensor, threshold: float) -> tuple[Tensor, Tensor, Tensor]:
    """The consistency, entropy and discrepancy losses, over all nodes."""
    h = entropy(logits)
    uncertain = ((h - h.mean()) / (h.std() + 1e-12)).sigmoid()
    suspect = scores.mean(0).sigmoid() >= threshold
    return (
        -F.cosine_similarity(scores.sigmoid(), uncertain[None]).mean(),
        -(logits.log_softmax(1).mean(1) * suspect).sum() / suspect.sum().clamp(min=1),
        -F.cosine_similarity(scores[0], scores[1], dim=0),
    )


def oodgat(
    data: Any,
    seed: int = 0,
    *,
    beta: float = 2.0,
    eta: float = 0.05,
    threshold: float = 0.6,
    epochs: int = 1000,
    device: Device = "auto",
) -> dict[str, Tensor]:
    """Logits and OOD scores, at the epoch of best validation accuracy."""
    graph = Graph(data, resolve_device(device))
    x, y, k, copies = graph.x, graph.y, graph.num_classes, graph.adjacency.pattern.repeat(HEADS)

    def step() -> None:
        logits, scores = forward(p, x, copies, training=True)
        consistency, flatness, discrepancy = regularisers(logits, scores, threshold)
        extra = decay * (beta * consistency + eta * flatness + 0.005 * discrepancy)
        nll = F.cross_entropy(logits.index_select(0, graph.train), y[graph.train])
        descend(optimiser, nll + extra)
        decay.mul_(0.9**0.01)

    def error_rate() -> Tensor:
        logits, _ = forward(p, x, copies, training=False)
        return (logits[graph.val].argmax(1) != y[graph.val]).float().mean()

    with seeded(seed, graph.device):
        p = learnable(
            graph.device,
            w1=glorot(x.shape[1], HEADS * WIDTH),
            a1=glorot(HEADS, WIDTH),
            b1=torch.zeros(HEADS * WIDTH),
            w2=glorot(HEADS * WIDTH, HEADS * k),
            a2=glorot(HEADS, k),
            b2=torch.zeros(k),
        )
        optimiser, decay = adam(p.values(), 0.01), torch.ones((), device=graph.device)
        train(step, error_rate, p.values(), epochs=epochs, patience=210, every=10)
    with torch.no_grad():
        logits, scores = forward(p, x, copies, training=False)
    return {"logits": logits.cpu(), "ood_score": scores.mean(0).sigmoid().cpu()}
