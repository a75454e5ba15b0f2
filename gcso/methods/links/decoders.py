"""E-ΔUQ's decoders. Each turns node embeddings into one logit per pair, the same in either order.

A learned decoder may be anchored. It then reads both ends relative to a third node's embedding c,
and c itself, which passes no gradient.
"""

from typing import Any

import torch
from torch import Tensor, nn

from gcso.methods.matrices import Pattern, Sparse, matmul

HEAD_WIDTH = 64  # of the MLP decoders' hidden layer
# Numbers that are gathered at once: few enough for a CPU's cache, and enough to fill a GPU.
AT_ONCE_ON_CPU, AT_ONCE_ON_GPU = 2**17, 2**24


def pair_dots(a: Tensor, b: Tensor, pairs: Tensor) -> Tensor:
    """⟨a_u, b_v⟩ for each pair (u, v), without holding a pairs × width matrix."""
    numbers_at_once = AT_ONCE_ON_GPU if a.is_cuda else AT_ONCE_ON_CPU
    batches = pairs.split(max(1, numbers_at_once // a.shape[1]), 1)
    dots = [torch.linalg.vecdot(a.index_select(0, u), b.index_select(0, v)) for u, v in batches]
    return torch.cat(dots)


class _PairDots(torch.autograd.Function):
    """⟨h_u, h_v⟩. Its gradient is G h, where the sparse G has each pair's at (u, v) and (v, u).

    Autograd alone would hold four pairs × width matrices, which outgrow all else on dense graphs.
    """

    @staticmethod
    def forward(ctx: Any, h: Tensor, pairs: Tensor) -> Tensor:
        ctx.save_for_backward(h, pairs)
        return pair_dots(h, h, pairs)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        h, pairs = ctx.saved_tensors
        row, order = pairs.flatten().sort(stable=True)
        col = pairs.flip(0).flatten().index_select(0, order)
        values = grad.repeat(2).index_select(0, order)
        return Sparse(Pattern.of(row, col, len(h), len(h)), values) @ h, None


class DotDecoder(nn.Module):
    """⟨h_u, h_v⟩. It has no parameters, so it cannot read an anchor."""

    def reset_parameters(self) -> None:
        pass

    def forward(self, h: Tensor, pairs: Tensor, anchors: None = None) -> Tensor:
        return _PairDots.apply(h, pairs)


class LearnedDecoder(nn.Module):
    """What the learned decoders share: a first layer, f(h_u − c, h_v − c) W + c V + b."""

    def __init__(self, width: int, inputs: int, outputs: int, anchored: bool) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(inputs, outputs))  # W
        self.bias = nn.Parameter(torch.empty(outputs))
        self.anchor_weight = nn.Parameter(torch.empty(width, outputs)) if anchored else None  # V

    def reset_parameters(self) -> None:
        nn.init.zeros_(self.bias)
        if self.anchor_weight is not None:
            nn.init.zeros_(self.anchor_weight)

    def forward(self, h: Tensor, pairs: Tensor, anchors: Tensor | None = None) -> Tensor:
        """`anchors` names a node for each pair, if this decoder is anchored."""
        u, v = h.index_select(0, pairs[0]), h.index_select(0, pairs[1])
        if anchors is None or self.anchor_weight is None:
            return self.head(u, v, self.bias)
        c = h.detach().index_select(0, anchors)
        return self.head(u - c, v - c, self.bias + matmul(c, self.anchor_weight))

    def head(self, u: Tensor, v: Tensor, offset: Tensor) -> Tensor:
        """The logits, where `offset` is the first layer's c V + b."""
        raise NotImplementedError


class LinearDecoder(LearnedDecoder):
    """A linear function of h_u ⊙ h_v. It starts as the dot product plus `initial_bias`."""

    def __init__(self, width: int, anchored: bool, initial_bias: float) -> None:
        super().__init__(width, width, 1, anchored)
        self.initial_bias = initial_bias

    def reset_parameters(self) -> None:
        super().reset_parameters()
        nn.init.ones_(self.weight)
        nn.init.constant_(self.bias, self.initial_bias)

    def head(self, u: Tensor, v: Tensor, offset: Tensor) -> Tensor:
        return (matmul(u * v, self.weight) + offset).squeeze(1)


class MLPDecoder(LearnedDecoder):
    """A two-layer perceptron on h_u ⊙ h_v."""

    inputs_per_width = 1

    def __init__(self, width: int, anchored: bool) -> None:
        super().__init__(width, self.inputs_per_width * width, HEAD_WIDTH, anchored)
        self.output_weight = nn.Parameter(torch.empty(HEAD_WIDTH, 1))
        self.output_bias = nn.Parameter(torch.empty(1))

    def reset_parameters(self) -> None:
        super().reset_parameters()
        nn.init.xavier_uniform_(self.weight)
        nn.init.xavier_uniform_(self.output_weight)
        nn.init.zeros_(self.output_bias)

    def head(self, u: Tensor, v: Tensor, offset: Tensor) -> Tensor:
        return self.perceptron(u * v, offset)

    def perceptron(self, inputs: Tensor, offset: Tensor) -> Tensor:
        hidden = (matmul(inputs, self.weight) + offset).relu()
        return (hidden @ self.output_weight + self.output_bias).squeeze(1)


class ConcatDecoder(MLPDecoder):
    """A two-layer perceptron on h_u ‖ h_v, averaged over both orders."""

    inputs_per_width = 2

    def head(self, u: Tensor, v: Tensor, offset: Tensor) -> Tensor:
        one_way = self.perceptron(torch.cat([u, v], 1), offset)
        other_way = self.perceptron(torch.cat([v, u], 1), offset)
        return (one_way + other_way) / 2
