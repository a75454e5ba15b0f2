"""An agent's states: how they are made from features, how they are stored, and their first layer.

A state has one number per feature, so the layer that reads it holds nearly all of an agent's
arithmetic. But a state mixes only a few nodes. With sparse features it therefore equals the *blank*
state, that of a node with no features, in most places, and only the differences need multiplying.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from gcso.methods.graph import Graph
from gcso.methods.matrices import Dense, Matrix, Pattern, Sparse, column_moments, pair_sums
from gcso.methods.models.training import uniform

# A state shows traces of about eight nodes. If more than this share of the features is non-zero,
# it is too full for a sparse product to win.
MOST_NONZERO = 0.03
# A column whose variance is below this share of its squared mean varies by rounding alone.
ROUNDING_VARIANCE = 1e-10
# Edges that are scored at once: few enough for a CPU's cache, and enough to fill a GPU.
EDGES_AT_ONCE = {"cpu": 2**10, "cuda": 2**17}


class Standardiser(NamedTuple):
    """x ↦ (x − mean) · scale, which gives each feature mean 0 and variance 1 over the nodes."""

    mean: Tensor
    scale: Tensor  # 0 for a constant feature

    @staticmethod
    def of(x: Matrix) -> "Standardiser":
        if isinstance(x, Dense):
            mean, variance = column_moments(x.values)
        else:
            columns, values = x.T.pattern, x.T.values.double()  # E[x²] − E[x]² needs the digits
            mean = columns.sum(values) / x.shape[0]
            variance = columns.sum(values.square()) / x.shape[0] - mean.square()
        varies = variance > ROUNDING_VARIANCE * mean.square()
        return Standardiser(mean.float(), variance.rsqrt().where(varies, 0).float())

    def __call__(self, features: Tensor) -> Tensor:
        return (features - self.mean).mul_(self.scale)

    @property
    def blank(self) -> Tensor:
        """The state of a node whose features are all 0."""
        return self(torch.zeros_like(self.mean))

    def product(self, x: Matrix, weight: Tensor) -> Tensor:
        """The standardised `x` times `weight`. Sparse features stay sparse."""
        if isinstance(x, Dense):
            return Dense(self(x.values)) @ weight
        return (x @ (weight * self.scale[:, None])).add_(self.blank @ weight)


@dataclass(frozen=True)
class SparseStates:
    """A batch of states. `rows` has the blank state, then each one's difference from it."""

    rows: Sparse

    def __matmul__(self, weight: Tensor) -> Tensor:
        of_blank, of_differences = (self.rows @ weight).split([1, self.rows.shape[0] - 1])
        return of_blank + of_differences


States = Tensor | SparseStates


def states_are_sparse(graph: Graph) -> bool:
    """Whether `SparseStore` pays. A GPU replays its updates as a CUDA graph, with fixed shapes."""
    nodes, features = graph.x.shape
    return graph.device.type == "cpu" and graph.x.values.numel() < MOST_NONZERO * nodes * features


class DenseStore:
    """Numbered slots for states."""

    def __init__(self, slots: int, features: int, device: torch.device) -> None:
        self.states = torch.empty(slots, features, device=device)

    def put(self, slots: Tensor, states: Tensor) -> None:
        self.states.index_copy_(0, slots, states)

    def take(self, slots: Tensor) -> States:
        return self.states.index_select(0, slots)


class SparseStore:
    """Numbered slots for states, which keep only the entries of each state − `blank`."""

    def __init__(self, blank: Tensor) -> None:
        self.blank = blank
        self.blank_row = self._entries(blank.numpy())
        self.rows: dict[int, tuple[NDArray, NDArray]] = {}

    @staticmethod
    def _entries(row: NDArray) -> tuple[NDArray, NDArray]:
        columns = np.flatnonzero(row != 0)
        return columns, row[columns]

    def put(self, slots: Tensor, states: Tensor) -> None:
        for slot, difference in zip(slots.tolist(), (states - self.blank).numpy(), strict=True):
            self.rows[slot] = self._entries(difference)

    def take(self, slots: Tensor) -> States:
        rows = [self.blank_row, *(self.rows[slot] for slot in slots.tolist())]
        columns, values = zip(*rows, strict=True)
        ptr = torch.from_numpy(np.cumsum([0, *map(len, columns)]))
        pattern = Pattern(ptr, torch.from_numpy(np.concatenate(columns)), len(self.blank))
        return SparseStates(Sparse(pattern, torch.from_numpy(np.concatenate(values))))


class StateLayer(nn.Module):
    """`nn.Linear`, with its initialisation, for states in either form."""

    def __init__(self, features: int, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(uniform(features, features, width))
        self.bias = nn.Parameter(uniform(features, width))

    def forward(self, states: States) -> Tensor:
        matrix = Dense(states) if isinstance(states, Tensor) else states
        return matrix @ self.weight + self.bias


@torch.no_grad()
def over_edges(graph: Graph, projected: Tensor, head: Callable[[Tensor], Tensor]) -> Tensor:
    """head((projected[u] + projected[v]) / 2) for each edge, the same in both directions.

    An edge's state is the mean of its ends' features. A `StateLayer` is affine, so it can be
    applied to the nodes, which gives `projected`, and no edges × features matrix is needed.
    """
    once = graph.once.nonzero()[:, 0]
    chunks = graph.edge_index[:, once].split(EDGES_AT_ONCE[graph.device.type], dim=1)
    means = (pair_sums(u, v, len(projected), weight=0.5) @ projected for u, v in chunks)
    values = torch.cat([head(mean) for mean in means])
    per_edge = values.new_empty(len(graph.reverse))
    per_edge[once] = values
    per_edge[graph.reverse[once]] = values
    return per_edge
