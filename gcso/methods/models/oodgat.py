"""OODGAT (Song and Wang, 2022): attention that keeps likely OOD and ID nodes apart.

e_ij = 1 − |σ(s_i) − σ(s_j)|,    α_ij = softmax of e_ij over j ∈ N[i],    s_i = ⟨a, W x_i⟩
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from gcso.methods.embedding import row_normalised
from gcso.methods.graph import Graph
from gcso.methods.matrices import Matrix, Pattern, Sparse, matmul
from gcso.methods.models.training import (
    Params,
    adam,
    descend,
    dropout,
    entropy,
    glorot,
    learnable,
    survivors,
    train,
)
from gcso.methods.runtime import Device, resolve_device, seeded

HEADS, WIDTH = 4, 32


class Attend(torch.autograd.Function):
    """Σ_j keep_ij α_ij u_j, from each node's σ(s).

    The gradient is written out: as sparse products it needs no dot product per edge, which is
    where autograd would spend most of an epoch.
    """

    @staticmethod
    def forward(ctx: Any, ood: Tensor, u: Tensor, pattern: Pattern, keep: Tensor | float) -> Tensor:
        gap = ood.index_select(0, pattern.row).sub_(ood.index_select(0, pattern.col))
        weight = gap.abs().neg_().exp_()  # exp(e_ij), but for a factor that the softmax cancels
        kept, total = weight * keep, pattern.sum(weight)[:, None]
        out = (Sparse(pattern, kept) @ u).div_(total)
        ctx.pattern = pattern
        ctx.save_for_backward(gap.sign_(), weight, kept, total, u, out)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, None, None]:
        (sign, weight, kept, total, u, out), pattern = ctx.saved_tensors, ctx.pattern
        grad = grad / total
        pull = torch.linalg.vecdot(grad, out)
        # An edge's weight moves by sign · weight with σ(s_j), and by the opposite with σ(s_i).
        above, below = Sparse(pattern, sign * kept), Sparse(pattern, sign * weight)
        as_source = torch.linalg.vecdot(above.T @ grad, u) - (below.T @ pull[:, None])[:, 0]
        as_target = torch.linalg.vecdot(above @ u, grad) - pattern.sum(below.values) * pull
        return as_source - as_target, Sparse(pattern, kept).T @ grad, None, None


def layer(copies: Pattern, u: Tensor, a: Tensor, rate: float) -> tuple[Tensor, Tensor]:
    """Outputs (heads, nodes, width) and mean scores. `copies` has the graph once per head."""
    u = u.unflatten(1, (len(a), -1)).transpose(0, 1).contiguous()
    score = torch.bmm(u, a[..., None])[..., 0]
    keep, scale = survivors(copies.col, rate) if rate else (1.0, 1.0)
    out = Attend.apply(score.sigmoid().flatten(), u.flatten(0, 1), copies, keep)
    return scale * out.view_as(u), score.mean(0)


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
    """Logits and OOD scores, at the epoch of lowest validation NLL."""
    graph = Graph(data, resolve_device(device))
    y, k, copies = graph.y, graph.num_classes, graph.adjacency.pattern.repeat(HEADS)
    x = row_normalised(graph.x)  # larger rows saturate σ, and the OOD score learns nothing

    def step() -> None:
        logits, scores = forward(p, x, copies, training=True)
        consistency, flatness, discrepancy = regularisers(logits, scores, threshold)
        extra = decay * (beta * consistency + eta * flatness + 0.005 * discrepancy)
        nll = F.cross_entropy(logits.index_select(0, graph.train), y[graph.train])
        descend(optimiser, nll + extra)
        decay.mul_(0.9**0.01)

    def validate() -> Tensor:
        logits, _ = forward(p, x, copies, training=False)
        return F.cross_entropy(logits[graph.val], y[graph.val])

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
        train(step, validate, p.values(), epochs=epochs, patience=210, every=10)
    with torch.no_grad():
        logits, scores = forward(p, x, copies, training=False)
    return {"logits": logits.cpu(), "ood_score": scores.mean(0).sigmoid().cpu()}
