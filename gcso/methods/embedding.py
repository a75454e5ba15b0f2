"""Node features of any kind, brought to a common scale and to a few dense dimensions."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from gcso.methods.matrices import Dense, Matrix, Sparse, matmul
from gcso.methods.storage import Part

# Randomised PCA (Halko et al., 2011) finds the leading axes well with this many more, and steps.
EXTRA_AXES, POWER_STEPS = 16, 4


def _like_words(x: Matrix) -> bool:
    if isinstance(x, Sparse):
        return True
    return bool(x.values.min() >= 0 and x.values.count_nonzero() < x.values.numel() / 2)


@dataclass(eq=False)
class Centring(Part):
    """(x − mean) · scale, column by column."""

    mean: Tensor
    scale: Tensor

    def transform(self, x: Matrix) -> Matrix:
        return Dense((x.dense() - self.mean).mul_(self.scale))


@dataclass(eq=False)
class Dividing(Part):
    """x / unit, column by column, so that sparse features stay sparse."""

    unit: Tensor

    def transform(self, x: Matrix) -> Matrix:
        """Columns beyond those that it was fitted on become 0."""
        unit = F.pad(self.unit, (0, x.shape[1] - len(self.unit)), value=torch.inf)
        return x.with_values(x.values / (unit[x.pattern.col] if isinstance(x, Sparse) else unit))


Scaling = Centring | Dividing


def standard_scaling(x: Matrix) -> Scaling:
    """Dense features get mean 0 and variance 1. Sparse ones stay sparse, within [−1, 1]."""
    if isinstance(x, Sparse):
        ones = x.values.new_ones(x.shape[1])
        return Dividing(ones.scatter_reduce_(0, x.pattern.col, x.values.abs(), "amax"))
    if _like_words(x):
        return Dividing(x.values.amax(0).clamp(min=1))
    spread, mean = torch.std_mean(x.values, 0, correction=0)
    return Centring(mean, spread.reciprocal().where(spread > 1e-6 * mean.abs(), 0))


def weighted_scaling(x: Matrix) -> Scaling:
    """The standard scaling, with TF-IDF weights if most entries are 0, as for words."""
    scaling = standard_scaling(x)
    if isinstance(scaling, Centring):
        return scaling
    if isinstance(x, Sparse):
        documents = x.pattern.col.bincount(minlength=x.shape[1])
    else:
        documents = x.values.count_nonzero(0)
    idf = ((1 + x.shape[0]) / (1 + documents)).log() + 1
    return Dividing(scaling.unit / idf)


def standardise(x: Matrix) -> Matrix:
    """The features under their standard scaling."""
    return standard_scaling(x).transform(x)


def row_normalised(x: Matrix) -> Matrix:
    """Rows whose absolute values sum to 1."""
    if isinstance(x, Dense):
        return Dense(F.normalize(x.values, p=1))
    sums = x.pattern.sum(x.values.abs()).clamp(min=1e-12)
    return x.with_values(x.values / sums[x.pattern.row])


def unit_rows(x: Matrix, scaling: Scaling | None = None) -> Matrix:
    """Rows of length 1, after a scaling; by default their weighted one."""
    x = (scaling or weighted_scaling(x)).transform(x)
    if isinstance(x, Dense):
        return Dense(F.normalize(x.values, out=x.values))
    length = x.pattern.sum(x.values.square()).sqrt().clamp(min=1e-12)
    return x.with_values(x.values / length[x.pattern.row])


@dataclass(eq=False)
class PrincipalAxes(Part):
    """The leading principal axes of some rows, and the rows' mean position along them."""

    axes: Tensor
    centre: Tensor

    @staticmethod
    def fit(x: Matrix, width: int) -> "PrincipalAxes":
        """By randomised subspace iteration, which never forms the centred matrix."""
        rows, columns = x.shape
        mean = (x.T @ torch.full((rows, 1), 1 / rows, device=x.values.device)).T

        def project(axes: Tensor) -> Tensor:
            return (x @ axes).sub_(mean @ axes)

        rng = torch.Generator().manual_seed(0)
        axes = torch.randn(columns, min(columns, width + EXTRA_AXES), generator=rng).to(mean.device)
        if axes.shape[1] == columns:
            axes = torch.linalg.qr(axes).Q
        else:
            for _ in range(POWER_STEPS):
                axes = torch.linalg.qr(x.T @ project(axes)).Q
        coordinates = project(axes)
        _, rotation = torch.linalg.eigh(matmul(coordinates.T, coordinates).double())
        axes = matmul(axes, rotation.flip(1)[:, :width].float())
        return PrincipalAxes(axes, mean @ axes)

    def transform(self, x: Matrix) -> Tensor:
        return (x @ self.axes).sub_(self.centre)


def principal_components(x: Matrix, width: int) -> Tensor:
    """The rows' coordinates on their own leading principal axes."""
    return PrincipalAxes.fit(x, width).transform(x)
