"""Node features of any kind, brought to a common scale and to a few dense dimensions."""

import torch
from torch import Tensor
from torch.nn import functional as F

from gcso.matrices import Dense, Matrix, Sparse, matmul


def _like_words(x: Matrix) -> bool:
    if isinstance(x, Sparse):
        return True
    return bool(x.values.min() >= 0 and x.values.count_nonzero() < x.values.numel() / 2)


def standardise(x: Matrix) -> Matrix:
    """Dense features get mean 0 and variance 1. Sparse ones stay sparse, within [−1, 1]."""
    if isinstance(x, Sparse):
        col, largest = x.pattern.col, x.values.new_ones(x.shape[1])
        return x.with_values(
            x.values / largest.scatter_reduce_(0, col, x.values.abs(), "amax")[col]
        )
    if _like_words(x):
        return Dense(x.values / x.values.amax(0).clamp(min=1))
    spread, mean = torch.std_mean(x.values, 0, correction=0)
    return Dense((x.values - mean).mul_(spread.reciprocal().where(spread > 1e-6 * mean.abs(), 0)))


def row_normalised(x: Matrix) -> Matrix:
    """Rows whose absolute values sum to 1."""
    if isinstance(x, Dense):
        return Dense(F.normalize(x.values, p=1))
    sums = x.pattern.sum(x.values.abs()).clamp(min=1e-12)
    return x.with_values(x.values / sums[x.pattern.row])


def unit_rows(x: Matrix) -> Matrix:
    """Standardised rows of length 1, with TF-IDF weights if most entries are 0, as for words."""
    words, x = _like_words(x), standardise(x)
    if isinstance(x, Dense):
        weights = _idf(x.values.count_nonzero(0), x.shape[0]) if words else 1
        return Dense(F.normalize(x.values.mul_(weights)))
    pattern = x.pattern
    values = x.values * _idf(pattern.col.bincount(minlength=x.shape[1]), x.shape[0])[pattern.col]
    length = pattern.sum(values.square()).sqrt().clamp(min=1e-12)
    return Sparse(pattern, values / length[pattern.row])


def _idf(documents: Tensor, total: int) -> Tensor:
    return ((1 + total) / (1 + documents)).log() + 1


def principal_components(x: Matrix, width: int) -> Tensor:
    """The rows' coordinates on their leading principal axes, by randomised subspace iteration."""
    rows, columns = x.shape
    mean = (x.T @ torch.full((rows, 1), 1 / rows, device=x.values.device)).T

    def project(axes: Tensor) -> Tensor:
        return (x @ axes).sub_(mean @ axes)

    rng = torch.Generator().manual_seed(0)
    axes = torch.randn(columns, min(columns, width + 16), generator=rng).to(mean.device)
    for _ in range(4 if axes.shape[1] < columns else 0):
        axes = torch.linalg.qr(x.T @ project(axes)).Q
    coordinates = project(torch.linalg.qr(axes).Q if axes.shape[1] == columns else axes)
    _, rotation = torch.linalg.eigh(matmul(coordinates.T, coordinates).double())
    return matmul(coordinates, rotation.flip(1)[:, :width].float())
