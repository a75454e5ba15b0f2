"""E-ΔUQ's encoder: a GCN, one of whose layers may be anchored.

Anchoring replaces a row h by [h − c ‖ c], where c is another row and passes no gradient.
"""

import itertools
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor, nn

from gcso.methods.matrices import Matrix, Sparse, matmul

Rows = Matrix | Tensor  # the features, or the output of a layer


def _times(rows: Rows, weight: Tensor) -> Tensor:
    return matmul(rows, weight) if isinstance(rows, Tensor) else rows @ weight


class Convolution(nn.Module):
    """Â H W + b, as in PyG's `GCNConv`."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(inputs, outputs))
        self.bias = nn.Parameter(torch.empty(outputs))

    def reset_parameters(self) -> None:
        nn.init.xavier_uniform_(self.weight)
        nn.init.zeros_(self.bias)

    def forward(self, h: Rows, a_hat: Sparse) -> Tensor:
        return (a_hat @ _times(h, self.weight)).add_(self.bias)


class AnchoredConvolution(nn.Module):
    """Â [H − C ‖ C] [W; V] + b, where C is H with its rows shuffled."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(inputs, outputs))  # W
        self.anchor_weight = nn.Parameter(torch.empty(inputs, outputs))  # V
        self.bias = nn.Parameter(torch.empty(outputs))

    def reset_parameters(self) -> None:
        nn.init.xavier_uniform_(self.weight)
        nn.init.xavier_uniform_(self.anchor_weight)
        nn.init.zeros_(self.bias)

    def forward(self, h: Rows, a_hat: Sparse, shuffles: Tensor) -> Iterator[Tensor]:
        """One output for each shuffle, in which node i's anchor is row shuffle[i]."""
        # [h − c ‖ c] [W; V] = h W + c (V − W), so all the shuffles share two products.
        anchors = h.detach() if isinstance(h, Tensor) else h
        own = _times(h, self.weight)
        as_anchor = _times(anchors, self.anchor_weight - self.weight)
        for shuffle in shuffles:
            sent = as_anchor.index_select(0, shuffle).add_(own)
            yield (a_hat @ sent).add_(self.bias)


class Encoder(nn.Module):
    """GCN layers with a ReLU between them.

    Args:
        widths: The number of features, then the width of each layer.
        depth: How many layers precede the anchored one; None if there is none.
    """

    def __init__(self, widths: Sequence[int], depth: int | None) -> None:
        super().__init__()
        self.depth = depth
        self.layers = nn.ModuleList(
            (AnchoredConvolution if index == depth else Convolution)(inputs, outputs)
            for index, (inputs, outputs) in enumerate(itertools.pairwise(widths))
        )

    def reset_parameters(self) -> None:
        for layer in self.layers:
            assert isinstance(layer, Convolution | AnchoredConvolution)
            layer.reset_parameters()

    def forward(self, x: Matrix, a_hat: Sparse, shuffles: Tensor | None) -> Iterator[Tensor]:
        """(nodes, width) embeddings for each shuffle; with no anchored layer, just one set."""
        layers = list(self.layers)
        if self.depth is None:
            yield _through(layers[1:], layers[0](x, a_hat), a_hat)
            return
        h: Rows = x
        for layer in layers[: self.depth]:  # these run once for all the shuffles
            h = layer(h, a_hat).relu_()
        for anchored in layers[self.depth](h, a_hat, shuffles):
            yield _through(layers[self.depth + 1 :], anchored, a_hat)


def _through(layers: Sequence[nn.Module], h: Tensor, a_hat: Sparse) -> Tensor:
    for layer in layers:
        h = layer(h.relu_(), a_hat)
    return h
