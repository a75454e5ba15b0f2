"""The side task of E-ΔUQ v3: recovering the features of masked nodes from their embeddings."""

import torch
from torch import Tensor, nn

from gcso.methods.matrices import Matrix, Sparse, matmul

LEAST_SQUARED_ERROR = 1e-12  # keeps the square root's gradient finite


def without_rows(x: Matrix, masked: Tensor) -> Matrix:
    """The features, with zeros for the nodes that the (nodes,) booleans mark."""
    hidden = masked.index_select(0, x.pattern.row) if isinstance(x, Sparse) else masked[:, None]
    return x.with_values(x.values * ~hidden)


class ReconstructionLoss(nn.Module):
    """The mean of ‖B h_i − x_i‖ over the masked nodes i, with B learned."""

    def __init__(self, features: int, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(nn.init.xavier_uniform_(torch.empty(features, width)))  # B

    def forward(self, h: Tensor, x: Matrix, masked: Tensor) -> Tensor:
        # ‖B h − x‖² = hᵀ(BᵀB)h − 2 xᵀB h + ‖x‖², which needs no dense nodes × features matrix.
        gram = matmul(self.weight.T, self.weight)
        squares = x.values.square()
        x_squared = x.pattern.sum(squares) if isinstance(x, Sparse) else squares.sum(1)
        squared = torch.linalg.vecdot(matmul(h, gram) - 2 * (x @ self.weight), h) + x_squared
        error = squared.clamp(min=LEAST_SQUARED_ERROR).sqrt()
        return (error * masked).sum() / masked.sum().clamp(min=1)
