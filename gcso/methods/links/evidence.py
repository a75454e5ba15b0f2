"""What the message graph and the features say about a pair, whatever the model says."""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from gcso.methods.embedding import principal_components, unit_rows
from gcso.methods.links.decoders import pair_dots
from gcso.methods.links.pairs import LinkGraph
from gcso.methods.links.regression import Columns
from gcso.methods.links.walks import SortedRows, row_dots, three_step_walks, two_step_walks
from gcso.methods.matrices import Dense

# A sum over walks enters as log(1 + sum / this). It is about what one walk through nodes of degree
# 30 weighs, so that most walks count on a log scale, and no walk counts as 0.
FAINT_WALK = 1e-3
COMPONENTS = 256  # principal components of the features, which are then smoothed along edges


class PairEvidence:
    """Calling it on (2, pairs) gives named (pairs,) columns, the same in either order."""

    def __init__(self, graph: LinkGraph) -> None:
        self.graph = graph
        a_hat = graph.a_hat.scipy()
        self.walk = (a_hat + a_hat.T) / 2
        self.features = unit_rows(graph.x) if graph.has_features else None

    def __call__(self, pairs: Tensor) -> Columns:
        pairs = pairs.sort(0).values
        return self._structure(pairs) | self._similarities(pairs)

    @cached_property
    def smoothed(self) -> dict[int, Tensor]:
        """The features' components after 0, 1, 2 and 4 hops, as rows of length 1; if any."""
        if self.features is None:
            return {}
        a_hat = self.graph.a_hat
        own = F.normalize(principal_components(self.features, COMPONENTS))
        one = a_hat @ own
        two = a_hat @ one
        four = a_hat @ (a_hat @ two)
        return {0: own, 1: F.normalize(one), 2: F.normalize(two), 4: F.normalize(four)}

    def _structure(self, pairs: Tensor) -> Columns:
        def on_log_scale(sums: np.ndarray) -> Tensor:
            return torch.from_numpy(sums / FAINT_WALK).float().log1p()

        degree = torch.from_numpy(np.diff(self.walk.indptr))  # with the self-loop
        lower, higher = degree[pairs].float().log().aminmax(dim=0)
        return {
            "two-step walks": on_log_scale(two_step_walks(self.walk, *pairs.numpy())),
            "three-step walks": on_log_scale(three_step_walks(self.walk, *pairs.numpy())),
            "lower degree": lower,
            "higher degree": higher,
            "an isolated end": (lower == 0).float(),  # ln 1, for the self-loop alone
        }

    def _similarities(self, pairs: Tensor) -> Columns:
        """Cosines between the two ends."""
        x, hops = self.features, self.smoothed
        if x is None:
            return {}
        if isinstance(x, Dense):
            exact = pair_dots(x.values, x.values, pairs)
        else:
            rows = SortedRows(x.scipy())
            exact = torch.from_numpy(row_dots(rows, rows, *pairs.numpy())).float()
        return {
            "features": exact,
            "components": pair_dots(hops[0], hops[0], pairs),
            "components, one hop": pair_dots(hops[1], hops[1], pairs),
            "components, four hops": pair_dots(hops[4], hops[4], pairs),
            "each end with the other's surroundings": (
                pair_dots(hops[0], hops[2], pairs) + pair_dots(hops[2], hops[0], pairs)
            ),
        }
