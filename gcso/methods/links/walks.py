"""Sums over short walks between pairs of nodes, at a cost that hubs do not square."""

from collections.abc import Iterator

import numpy as np
import scipy.sparse as sp

from gcso.methods.metrics import Array

BATCH_ENTRIES = 2**21  # sparse entries that are handled at once; some 100 MB of working memory


def two_step_walks(walk: sp.csr_array, u: Array, v: Array) -> Array:
    """(W²)[u, v] for each pair, where W is symmetric."""
    return row_dots(SortedRows(walk), SortedRows(walk), u, v)


def three_step_walks(walk: sp.csr_array, u: Array, v: Array) -> Array:
    """(W³)[u, v] for each pair, where W is symmetric.

    Write W = U + Uᵀ, where U has each edge once, pointing to its end of higher degree. Then
    W³ = (W U) W + ((W U) W)ᵀ. A row of U is short even for a hub, so a row of W U never lists all
    of a neighbouring hub's neighbours, as a row of W² would.
    """
    uphill, rows = _uphill(walk), SortedRows(walk)

    # Each pair is walked from both ends. The walks are sorted by the node that they start from,
    # so those from nodes[i] are order[bounds[i] : bounds[i + 1]].
    start, end = np.concatenate([u, v]), np.concatenate([v, u])
    order = start.argsort(kind="stable")
    nodes, first, position = np.unique(start[order], return_index=True, return_inverse=True)
    bounds = np.append(first, len(order))

    sums = np.empty(len(order))
    entries = walk[nodes].sign() @ np.diff(uphill.indptr)  # at most, in each row of W U
    for batch in batches(entries):
        reached = SortedRows(walk[nodes[batch]] @ uphill)  # these nodes' rows of W U
        span = slice(bounds[batch.start], bounds[batch.stop])
        walks, row_in_reached = order[span], position[span] - batch.start
        sums[walks] = row_dots(reached, rows, row_in_reached, end[walks])
    return sums[: len(u)] + sums[len(u) :]


def _uphill(walk: sp.csr_array) -> sp.csr_array:
    """U, with W = U + Uᵀ. Ties in degree go by node number, and the diagonal is halved."""
    rank = np.diff(walk.indptr).argsort(kind="stable").argsort()
    entries = walk.tocoo()
    # An entry keeps all of its value if it leads uphill, none if downhill, and half if neither.
    share = (np.sign(rank[entries.col] - rank[entries.row]) + 1) / 2
    uphill = sp.csr_array((entries.data * share, entries.coords), walk.shape, walk.dtype)
    uphill.eliminate_zeros()
    return uphill


class SortedRows:
    """A sparse matrix whose entries can be looked up by bisection."""

    def __init__(self, matrix: sp.csr_array) -> None:
        self.matrix = matrix.sorted_indices()
        self.lengths = np.diff(matrix.indptr)
        row = np.repeat(np.arange(matrix.shape[0]), self.lengths)
        self.keys = row * matrix.shape[1] + self.matrix.indices

    def entries(self, row: Array, col: Array) -> Array:
        """The value at each (row, col); 0 where there is none."""
        wanted = row * self.matrix.shape[1] + col
        found = self.keys.searchsorted(wanted).clip(max=len(self.keys) - 1)
        return self.matrix.data[found] * (self.keys[found] == wanted)


def row_dots(a: SortedRows, b: SortedRows, u: Array, v: Array) -> Array:
    """⟨a[u], b[v]⟩ for each pair. It runs along the shorter row, and looks into the longer."""
    dots, along_a = np.zeros(len(u)), a.lengths[u] <= b.lengths[v]
    dots[along_a] = _dots_along(a, b, u[along_a], v[along_a])
    dots[~along_a] = _dots_along(b, a, v[~along_a], u[~along_a])
    return dots


def _dots_along(short: SortedRows, long: SortedRows, u: Array, v: Array) -> Array:
    dots, order = np.zeros(len(u)), v.argsort()  # bisection is quicker in order
    for batch in batches(short.lengths[u[order]]):
        pairs = order[batch]
        rows = short.matrix[u[pairs]].tocoo()
        products = rows.data * long.entries(v[pairs][rows.row], rows.col)
        dots[pairs] = np.bincount(rows.row, products, len(pairs))
    return dots


def batches(entries: Array) -> Iterator[slice]:
    """Consecutive runs of items, with about `BATCH_ENTRIES` entries in each."""
    cuts = np.flatnonzero(np.diff(entries.cumsum() // BATCH_ENTRIES)) + 1
    return map(slice, [0, *cuts], [*cuts, len(entries)])
