"""The rows on which a feature is examined, and what the graph and labels say about it."""

from functools import cached_property

import numpy as np
import scipy.sparse as sp

from gcso.methods.metrics import Array
from gcso.own_graph.reading.labels import Labels

ROWS_PER_KIND = 500  # of train, val, test, unlabelled and so on; shares come within 4 points
LABELLED_ROWS, ROWS_PER_CLASS = 2_000, 10  # whichever makes more
SMALLEST_CLASS = 3  # the median of fewer rows says nothing
COMMON = 0.49  # half, less rounding
EDGES_DRAWN = 10_000
SIGMAS = 4.0  # chance passes this about once in 16,000 tries


class Sample:
    """Some rows of every kind, then some labelled rows. No test label is read.

    A feature's values on `rows` are split by `of_kinds` and `of_labelled`.
    """

    def __init__(self, labels: Labels, edge_index: Array) -> None:
        self.labels, self.edge_index = labels, edge_index
        self.rng = np.random.default_rng(0)
        marks = labels.y >= 0, labels.train, labels.val, labels.test, labels.unknown
        self.kind = np.packbits(marks, axis=0, bitorder="little")[0]
        self.members = [np.flatnonzero(self.kind == k) for k in np.unique(self.kind)]
        self.kind_rows = np.concatenate([self._draw(m, ROWS_PER_KIND) for m in self.members])

        most = max(LABELLED_ROWS, ROWS_PER_CLASS * len(labels.classes))
        rows = self._draw(np.flatnonzero(labels.fitted), most)
        self.label_rows = rows[np.bincount(labels.y[rows])[labels.y[rows]] >= SMALLEST_CLASS]
        self.y = np.unique(labels.y[self.label_rows], return_inverse=True)[1]
        self.class_sizes = np.bincount(self.y)

        self.rows = np.concatenate([self.kind_rows, self.label_rows])
        self.of_kinds = slice(len(self.kind_rows))
        self.of_labelled = slice(len(self.kind_rows), None)

    def _draw(self, rows: Array, most: int) -> Array:
        """In random order, since files are often sorted by label."""
        return self.rng.choice(rows, min(most, len(rows)), replace=False)

    def common_somewhere(self, sampled: sp.csr_array) -> Array:
        """The columns that half of some class or kind of row has. No other can reveal either."""
        shares = self._group_mean @ (sampled != 0)
        return np.unique(shares.indices[shares.data >= COMMON])

    def is_common_somewhere(self, sampled: Array) -> bool:
        """The same, for one dense column."""
        return (self._group_mean @ (sampled != 0)).max() >= COMMON

    @cached_property
    def _group_mean(self) -> sp.csr_array:
        """(kinds + classes, rows): averages over each kind and over each class."""
        kinds = np.unique(self.kind[self.kind_rows], return_inverse=True)[1]
        group = np.concatenate([kinds, kinds.max() + 1 + self.y])
        return sp.csr_array((1 / np.bincount(group)[group], (group, np.arange(len(group)))))

    def class_means(self, x: Array) -> Array:
        """(features, classes), from (features, labelled rows)."""
        weight, shape = 1 / self.class_sizes[self.y], (len(self.y), len(self.class_sizes))
        return x @ sp.csr_array((weight, (np.arange(len(self.y)), self.y)), shape)

    def share_explained(self, x: Array) -> Array:
        """η²: the share of each feature's variance that lies between the classes."""
        x = standardised(x)
        return self.class_means(x) ** 2 @ self.class_sizes / len(self.y)

    def follows_the_classes(self, values: Array) -> float:
        """η² of one feature's ranks, or 0 if chance could explain it."""
        if (freedom := len(self.class_sizes) - 1) < 1:
            return 0.0
        [share] = self.share_explained(self._ranks(values)[None, self.label_rows])
        return share if np.sqrt(share * len(self.y)) > np.sqrt(freedom - 1) + SIGMAS else 0.0

    def follows_the_graph(self, values: Array) -> bool:
        """Whether, among nodes with no label to fit, it goes with neighbours' values or degree."""
        ranks, rest = self._ranks(values), self.kind_rows[~self.labels.fitted[self.kind_rows]]
        source, target = self._edges_apart
        pairs = (ranks[source], ranks[target]), (ranks[rest], self._degree_ranks[rest])
        for pair in (np.stack(pair) for pair in pairs if len(pair[0])):
            correlation = standardised(pair).prod(0).mean()
            if abs(correlation) * np.sqrt(pair.shape[1]) > SIGMAS:
                return True
        return False

    def _ranks(self, values: Array) -> Array:
        """Ranks within each kind of row, from -1 to 1, so that the kind itself leaves no trace."""
        ranks = np.empty(len(values))
        for members in self.members:
            _, position, counts = np.unique(
                values[members], return_inverse=True, return_counts=True
            )
            ranks[members] = (2 * counts.cumsum() - counts)[position] / len(members) - 1
        return ranks

    @cached_property
    def _degree_ranks(self) -> Array:
        return self._ranks(np.bincount(self.edge_index.ravel(), minlength=len(self.kind)))

    @cached_property
    def _edges_apart(self) -> Array:
        """Edges between nodes with no label to fit. No hub counts more than twice."""
        count = self.edge_index.shape[1]
        drawn = self.rng.choice(count, min(count, EDGES_DRAWN), replace=False)
        edges = np.sort(self.edge_index[:, drawn], 0)
        edges = edges[:, (edges[0] != edges[1]) & ~self.labels.fitted[edges].any(0)]
        for side in range(2):
            edges = edges[:, np.sort(np.unique(edges[side], return_index=True)[1])]
        return edges


def standardised(x: Array) -> Array:
    """Each row with mean 0 and variance 1, or all 0 if it is constant."""
    centred = x - x.mean(1, np.float64, keepdims=True)
    spread = centred.std(1, keepdims=True)
    return centred / np.where(spread > 0, spread, np.inf)


def middle(x: Array) -> Array:
    """(features, 1): each row's median, chosen among its values."""
    half = (x.shape[1] - 1) // 2
    return np.partition(x, half, axis=1)[:, [half]]
