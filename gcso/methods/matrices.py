"""Sparse and dense matrices that are multiplied many times, on CPU or CUDA.

Every product is differentiable, and none allocates rows × columns. On a CPU, none allocates
entries × width either. `benchmarks/tricks.py` measures what each gains over plain torch.
"""

import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
import torch
from torch import Tensor
from torch.nn import functional as F

from gcso.methods.runtime import threads_for

# On a CPU, one entry of a sparse product costs as much as this many of a dense one. On a GPU a
# sparse row is summed serially, so dense products win until their memory becomes a burden.
CPU_SPARSE_COST, GPU_SPARSE_COST, GPU_DENSE_ENTRIES = 3, 500, 2**25
# Multiplications that keep one thread busy for some 20 ms, in a sparse and in a dense product.
SPARSE_SHARE, DENSE_SHARE = 2**27, 2**30
ONEDNN_FROM = 2**21  # multiplications; below this, oneDNN's set-up outweighs its speed
ENTRIES_AT_ONCE = 2**17  # of a tall matrix; in float64 they stay in the processor's cache
WIDER_THAN_FLOAT32 = (torch.float64, torch.int64, torch.int32, torch.uint64, torch.uint32)


@dataclass(frozen=True, eq=False)
class Pattern:
    """Where the entries of a sparse matrix are, in compressed rows."""

    ptr: Tensor
    col: Tensor
    width: int

    @staticmethod
    def of(row: Tensor, col: Tensor, height: int, width: int) -> "Pattern":
        """From coordinates that are sorted by row."""
        ptr = torch.searchsorted(row.contiguous(), torch.arange(height + 1, device=row.device))
        return Pattern(ptr, col.contiguous(), width)

    @property
    def height(self) -> int:
        return len(self.ptr) - 1

    @cached_property
    def counts(self) -> Tensor:
        return self.ptr.diff()

    @cached_property
    def row(self) -> Tensor:
        return torch.repeat_interleave(self.counts, output_size=len(self.col))

    @cached_property
    def transposed(self) -> tuple["Pattern", Tensor]:
        """The transpose's pattern, and the order in which it lists our entries."""
        if self.col.is_cuda:
            col, order = self.col.sort(stable=True)
            return Pattern.of(col, self.row[order], self.width, self.height), order
        numbered = np.arange(len(self.col)), self.col.numpy(), self.ptr.numpy()
        # SciPy sorts by counting, where torch would compare and merge.
        columns = scipy.sparse.csr_array(numbered, (self.height, self.width)).tocsc()
        parts = columns.indptr, columns.indices, columns.data
        ptr, col, order = (torch.from_numpy(part).long() for part in parts)
        return Pattern(ptr, col, self.height), order

    def take(self, rows: Tensor) -> tuple["Pattern", Tensor]:
        """The pattern of some rows, and the positions of their entries."""
        counts = self.counts[rows]
        ptr = F.pad(counts.cumsum(0), (1, 0))
        entries = torch.repeat_interleave(self.ptr[rows] - ptr[:-1], counts)
        entries += torch.arange(len(entries), device=entries.device)
        return Pattern(ptr, self.col.index_select(0, entries), self.width), entries

    def hop(self, rows: Tensor) -> "Hop":
        """Some rows without the columns that they leave empty: one step of a receptive field."""
        taken, entries = self.take(rows)
        used = torch.zeros(self.width, dtype=torch.bool, device=rows.device)
        sources = used.index_fill_(0, taken.col, True).nonzero()[:, 0]
        col = (used.cumsum(0) - 1).index_select(0, taken.col)
        return Hop(Pattern(taken.ptr, col, len(sources)), entries, rows, sources)

    def repeat(self, times: int) -> "Pattern":
        """The block-diagonal pattern with so many copies of this one."""
        copy = torch.arange(times, device=self.col.device)[:, None]
        ptr = F.pad((self.ptr[1:] + copy * len(self.col)).flatten(), (1, 0))
        return Pattern(ptr, (self.col + copy * self.width).flatten(), times * self.width)

    def sum(self, values: Tensor) -> Tensor:
        """Add up each row's values; `values` has one row per entry."""
        return torch.segment_reduce(values, "sum", offsets=self.ptr, unsafe=True)

    def softmax(self, scores: Tensor) -> Tensor:
        """Softmax within each row."""
        top = torch.segment_reduce(scores.detach(), "max", offsets=self.ptr, unsafe=True)
        weights = (scores - top.index_select(0, self.row)).exp()
        return weights / self.sum(weights).index_select(0, self.row)


class Hop(NamedTuple):
    """The edges into `targets`. Rows follow `targets`, and columns follow `sources`."""

    pattern: Pattern
    entries: Tensor
    targets: Tensor
    sources: Tensor

    def of(self, values: Tensor) -> "Sparse":
        """This block of the matrix whose entries are `values`."""
        return Sparse(self.pattern, values.index_select(0, self.entries))


@dataclass(frozen=True, eq=False)
class Sparse:
    """A matrix in compressed rows. `exact` is `values` in float64, if they were given so."""

    pattern: Pattern
    values: Tensor
    exact: Tensor | None = None

    @property
    def shape(self) -> tuple[int, int]:
        return self.pattern.height, self.pattern.width

    @cached_property
    def T(self) -> "Sparse":
        pattern, order = self.pattern.transposed
        return Sparse(pattern, self.values.detach().index_select(0, order))

    def __matmul__(self, other: Tensor) -> Tensor:
        if torch.is_grad_enabled() and (other.requires_grad or self.values.requires_grad):
            return _SparseProduct.apply(self.values, other, self)
        # An embedding bag is a sparse product, and on a CPU a faster one than torch.sparse has.
        with threads_for(len(self.values) * other.shape[1] / SPARSE_SHARE):
            return F.embedding_bag(
                self.pattern.col,
                other.detach().contiguous(),
                self.pattern.ptr,
                mode="sum",
                per_sample_weights=self.values.detach(),
                include_last_offset=True,
            )

    def with_values(self, values: Tensor) -> "Sparse":
        return Sparse(self.pattern, values)

    def take(self, rows: Tensor) -> "Sparse":
        pattern, entries = self.pattern.take(rows)
        exact = None if self.exact is None else self.exact.index_select(0, entries)
        return Sparse(pattern, self.values.index_select(0, entries), exact)

    def dense(self) -> Tensor:
        out = self.values.new_zeros(self.shape)
        return out.index_put_((self.pattern.row, self.pattern.col), self.values)

    def scipy(self) -> scipy.sparse.csr_array:
        parts = self.values, self.pattern.col, self.pattern.ptr
        return scipy.sparse.csr_array(tuple(p.cpu().numpy().copy() for p in parts), self.shape)


@dataclass(frozen=True, eq=False)
class Dense:
    """A constant dense matrix with the interface of `Sparse`."""

    values: Tensor
    exact: Tensor | None = None

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape[0], self.values.shape[1]

    @cached_property
    def T(self) -> "Dense":
        return Dense(self.values.T.contiguous())

    def __matmul__(self, other: Tensor) -> Tensor:
        return matmul(self.values, other)

    def with_values(self, values: Tensor) -> "Dense":
        return Dense(values)

    def take(self, rows: Tensor) -> "Dense":
        exact = None if self.exact is None else self.exact.index_select(0, rows)
        return Dense(self.values.index_select(0, rows), exact)

    def dense(self) -> Tensor:
        return self.values


Matrix = Sparse | Dense


@dataclass(frozen=True, eq=False)
class Chain:
    """The product of two matrices, left unformed."""

    left: Matrix
    right: Matrix

    @cached_property
    def T(self) -> "Chain":
        return Chain(self.right.T, self.left.T)

    def __matmul__(self, other: Tensor) -> Tensor:
        return self.left @ (self.right @ other)


def column_moments(values: Tensor) -> tuple[Tensor, Tensor]:
    """Each column's mean and variance, in float64. `torch.var_mean` is several times slower."""
    blocks = values.split(1 + ENTRIES_AT_ONCE // values.shape[1])
    mean, variance = values.new_zeros(2, values.shape[1], dtype=torch.float64)
    for block in blocks:
        mean += block.double().sum(0)
    mean /= len(values)
    for block in blocks:
        variance += (block - mean).square_().sum(0)
    return mean, variance / len(values)


def pair_sums(u: Tensor, v: Tensor, width: int, weight: float = 1.0) -> Sparse:
    """The matrix that maps H to weight · (H[u] + H[v])."""
    col = torch.stack([u, v], 1).flatten()
    ptr = torch.arange(0, len(col) + 1, 2, device=col.device)
    return Sparse(Pattern(ptr, col, width), torch.full_like(col, weight, dtype=torch.float32))


def dense_pays(shape: tuple[int, int], entries: int, device: torch.device) -> bool:
    """Whether a dense product of this shape beats a sparse one over so many entries."""
    if device.type == "cuda":
        return shape[0] * shape[1] < min(GPU_SPARSE_COST * entries, GPU_DENSE_ENTRIES)
    return shape[0] * shape[1] < CPU_SPARSE_COST * entries


def as_matrix(x: Tensor) -> Matrix:
    """A float32 matrix from a dense or sparse tensor, in whichever form is smaller to work with."""
    strided = x.layout == torch.strided
    wide = x.dtype in WIDER_THAN_FLOAT32
    x = x if strided else x.to_sparse_coo().coalesce()
    x = x.double() if wide else x.float()
    entries = int(x.count_nonzero()) if strided else len(x.values())
    if x.numel() < CPU_SPARSE_COST * entries:
        values = x.to_dense()
        return Dense(values.float().contiguous(), values if wide else None)
    row, col = x.nonzero().T if strided else x.indices()
    values = x[row, col] if strided else x.values()
    return Sparse(Pattern.of(row, col, *x.shape), values.float(), values if wide else None)


def fastest(matrix: Matrix) -> Matrix:
    """A constant matrix in the form that multiplies faster on its device."""
    if dense_pays(matrix.shape, matrix.values.numel(), matrix.values.device):
        return Dense(matrix.dense())
    return matrix


def matmul(a: Tensor, b: Tensor) -> Tensor:
    """a @ b. Large CPU products go to oneDNN, which on AMD processors is twice as fast as MKL."""
    work = a.numel() * b.shape[1]
    if work < ONEDNN_FROM or not a.is_cpu:
        return a @ b
    with threads_for(work / DENSE_SHARE):
        return _DenseProduct.apply(a, b) if torch.backends.mkldnn.is_available() else a @ b


class _DenseProduct(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, a: Tensor, b: Tensor) -> Tensor:
        ctx.save_for_backward(a, b)
        weight = b.T if b.T.is_contiguous() else b.contiguous().T
        return torch.ops.mkldnn._linear_pointwise(a, weight, None, "none", [], "")

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, Tensor | None]:
        a, b = ctx.saved_tensors
        for_a, for_b = ctx.needs_input_grad
        return matmul(grad, b.T) if for_a else None, matmul(a.T, grad) if for_b else None


class _SparseProduct(torch.autograd.Function):
    """Keeps the transpose between passes, and takes the values' gradient entry by entry."""

    @staticmethod
    def forward(ctx: Any, values: Tensor, other: Tensor, matrix: Sparse) -> Tensor:
        ctx.matrix = matrix
        ctx.save_for_backward(other)
        return matrix @ other

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, Tensor | None, None]:
        (other,), matrix = ctx.saved_tensors, ctx.matrix
        for_values, for_other, _ = ctx.needs_input_grad
        return (
            entrywise_dot(matrix.pattern, grad, other) if for_values else None,
            matrix.T @ grad if for_other else None,
            None,
        )


def entrywise_dot(pattern: Pattern, a: Tensor, b: Tensor) -> Tensor:
    """⟨a_i, b_j⟩ for each entry (i, j) of a pattern with no repeats. It passes no gradient."""
    a, b = a.detach(), b.detach()
    if a.is_cuda:  # plain indexing is sure to replay in a CUDA graph
        return torch.linalg.vecdot(a.index_select(0, pattern.row), b.index_select(0, pattern.col))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta")
        zeros, shape = a.new_zeros(len(pattern.col)), (pattern.height, pattern.width)
        at = torch.sparse_csr_tensor(pattern.ptr, pattern.col, zeros, shape, check_invariants=False)
        return torch.sparse.sampled_addmm(at, a, b.T).values()
