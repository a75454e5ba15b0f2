"""Node features of any kind, brought to a common scale and to a few dense dimensions."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from gcso.methods.matrices import Dense, Matrix, Sparse, column_moments, matmul
from gcso.methods.storage import Part

# Randomised PCA (Halko et al., 2011) finds the leading axes well with this many more, and steps.
EXTRA_AXES, POWER_STEPS = 16, 4
SAMPLED_ROWS = 100_000  # give a covariance to within a third of a percent
BLOCK_ROWS = 2**14  # at a time, so that a tall matrix is never copied whole
LEAST_VARIANCE = 1e-12  # of the largest; a direction with less is float32's rounding noise
# A column is far from 0 if its values span less than this share of their size. Float32 would then
# keep under 14 of its 24 bits for the differences between nodes.
FAR_FROM_ZERO = 2**-10
ROUNDING_NOISE = 1e-6  # a float32 column whose spread is a smaller share of its mean is constant
EXACT_ROUNDING_NOISE = 1e-15  # the same for float64
LEAST_LENGTH = 1e-12  # keeps a row of zeros from being divided by 0, as in F.normalize


def _like_words(x: Matrix) -> bool:
    """Whether the features are like counts of words: mostly 0, so that centring would fill them."""
    if isinstance(x, Sparse):
        return True
    return bool(x.values.min() >= 0 and x.values.count_nonzero() < x.values.numel() / 2)


def _per_entry(per_column: Tensor, x: Matrix) -> Tensor:
    """One number for each column, in a shape that lines up with `x.values`."""
    return per_column[x.pattern.col] if isinstance(x, Sparse) else per_column


def _large_offsets(x: Matrix) -> Tensor | None:
    """The least value of each column that float32 would blur, such as a timestamp; else 0."""
    if x.exact is None:
        return None
    if isinstance(x, Dense):
        low, high = x.exact.amin(0), x.exact.amax(0)
    else:
        col, zeros = x.pattern.col, x.exact.new_zeros(x.shape[1])
        full = col.bincount(minlength=x.shape[1]) == x.shape[0]  # any other column holds a 0
        low, high = (
            zeros.scatter_reduce(0, col, x.exact, end, include_self=False) * full
            for end in ("amin", "amax")
        )
    span, size = high - low, low.abs()
    far = (span > EXACT_ROUNDING_NOISE * size) & (span < FAR_FROM_ZERO * size)
    return low * far if far.any() else None


def _shifted(x: Matrix, offset: Tensor | None) -> Matrix:
    """x − offset, taken before the features are rounded to float32."""
    if offset is None:
        return x
    exact = x.values if x.exact is None else x.exact
    return x.with_values((exact - _per_entry(offset, x)).float())


@dataclass(eq=False)
class Centring(Part):
    """(x − offset − mean) · scale, column by column."""

    mean: Tensor
    scale: Tensor
    offset: Tensor | None = None

    def transform(self, x: Matrix) -> Matrix:
        return Dense((_shifted(x, self.offset).dense() - self.mean).mul_(self.scale))


@dataclass(eq=False)
class Dividing(Part):
    """(x − offset) / unit, column by column, so that sparse features stay sparse."""

    unit: Tensor
    offset: Tensor | None = None

    def transform(self, x: Matrix) -> Matrix:
        """Columns beyond those that it was fitted on become 0."""
        x = _shifted(x, self.offset)
        unit = F.pad(self.unit, (0, x.shape[1] - len(self.unit)), value=torch.inf)
        return x.with_values(x.values / _per_entry(unit, x))


Scaling = Centring | Dividing


def standard_scaling(x: Matrix) -> Scaling:
    """Dense features get mean 0 and variance 1. Sparse ones stay sparse, within [−1, 1]."""
    offset = _large_offsets(x)
    x = _shifted(x, offset)
    if isinstance(x, Sparse):
        ones = x.values.new_ones(x.shape[1])
        return Dividing(ones.scatter_reduce_(0, x.pattern.col, x.values.abs(), "amax"), offset)
    if _like_words(x):
        return Dividing(x.values.amax(0).clamp(min=1), offset)
    mean, variance = column_moments(x.values)
    mean, spread = mean.float(), variance.sqrt().float()
    varies = spread > ROUNDING_NOISE * mean.abs()
    return Centring(mean, spread.reciprocal().where(varies, 0), offset)


def weighted_scaling(x: Matrix) -> Scaling:
    """The standard scaling, with TF-IDF weights if most entries are 0, as for words."""
    scaling = standard_scaling(x)
    if isinstance(scaling, Centring):
        return scaling
    weights = inverse_document_frequency(_shifted(x, scaling.offset))
    return Dividing(scaling.unit / weights, scaling.offset)


def inverse_document_frequency(x: Matrix) -> Tensor:
    """ln((1 + n) / (1 + d)) + 1, for a column that has an entry in d of the n rows.

    These are the weights of scikit-learn's `TfidfTransformer`, whose import alone takes longer
    than calibrating a small graph.
    """
    if isinstance(x, Sparse):
        documents = x.pattern.col.bincount(minlength=x.shape[1])
    else:
        documents = x.values.count_nonzero(0)
    return ((1 + x.shape[0]) / (1 + documents)).log() + 1


def standardise(x: Matrix) -> Matrix:
    """The features under their standard scaling."""
    return standard_scaling(x).transform(x)


def row_normalised(x: Matrix) -> Matrix:
    """Rows whose absolute values sum to 1."""
    if isinstance(x, Dense):
        return Dense(F.normalize(x.values, p=1))
    sums = x.pattern.sum(x.values.abs()).clamp(min=LEAST_LENGTH)
    return x.with_values(x.values / sums[x.pattern.row])


def unit_rows(x: Matrix, scaling: Scaling | None = None) -> Matrix:
    """Rows of length 1, after a scaling; by default their weighted one."""
    x = (scaling or weighted_scaling(x)).transform(x)
    if isinstance(x, Dense):
        return Dense(F.normalize(x.values, out=x.values))
    length = x.pattern.sum(x.values.square()).sqrt().clamp(min=LEAST_LENGTH)
    return x.with_values(x.values / length[x.pattern.row])


def some_rows(rows: int) -> Tensor:
    """All the row numbers, or a fixed random sample of them if there are very many."""
    if rows <= SAMPLED_ROWS:
        return torch.arange(rows)
    shuffled = torch.randperm(rows, generator=torch.Generator().manual_seed(0))
    return shuffled[:SAMPLED_ROWS].sort().values


def _directions(tall: Tensor) -> tuple[Tensor, Tensor]:
    """The eigenvalues and eigenvectors of tallᵀ tall, largest first, in float64."""
    blocks = (block.double() for block in tall.split(BLOCK_ROWS))
    values, vectors = torch.linalg.eigh(torch.stack([block.T @ block for block in blocks]).sum(0))
    return values.flip(0), vectors.flip(1)


def _orthonormal(tall: Tensor) -> Tensor:
    """A basis of the columns' span. With a row for each node, a QR would take ten times as long."""
    values, vectors = _directions(tall)
    scale = values.rsqrt().where(values > LEAST_VARIANCE * values[0], 0)
    return matmul(tall, (vectors * scale).float())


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

        if columns <= width + EXTRA_AXES:
            axes = torch.eye(columns, device=mean.device)
        else:
            rng = torch.Generator().manual_seed(0)
            axes = torch.randn(columns, width + EXTRA_AXES, generator=rng).to(mean.device)
            for _ in range(POWER_STEPS):
                axes = _orthonormal(x.T @ project(axes))
        _, rotation = _directions(project(axes))
        axes = matmul(axes, rotation[:, :width].float())
        return PrincipalAxes(axes, mean @ axes)

    def transform(self, x: Matrix) -> Tensor:
        return (x @ self.axes).sub_(self.centre)


def principal_components(x: Matrix, width: int) -> Tensor:
    """The rows' coordinates on their own leading principal axes."""
    return PrincipalAxes.fit(x, width).transform(x)
