"""What the message graph and the features say about a pair, whatever the model says."""

from collections.abc import Callable

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor
from torch.nn import functional as F

from gcso.methods.embedding import principal_components, unit_rows
from gcso.methods.graph import normalise
from gcso.methods.links.pairs import LinkGraph
from gcso.methods.matrices import Dense, Matrix, Sparse
from gcso.methods.metrics import Array
from gcso.methods.runtime import float32_by_default

BATCH_ENTRIES = 2**21


@float32_by_default()
def pair_evidence(graph: LinkGraph) -> dict[str, Tensor]:
    """Named columns with one value per pair, the same in either order. Â² is never formed."""
    a_hat, pairs = normalise(graph.adjacency), graph.pairs.sort(0).values
    walk = a_hat.scipy()
    walk = (walk + walk.T) / 2
    degree = np.diff(walk.indptr)
    reach = walk.sign() @ degree
    u, v = pairs.numpy()
    near, far = np.where(reach[u] <= reach[v], [u, v], [v, u])  # expand the cheaper end
    two = _dots(lambda rows: walk[rows], walk, near, far, degree[near] + degree[far])
    three = _dots(lambda rows: walk[rows] @ walk, walk, near, far, reach[near] + degree[far])
    low, high = torch.from_numpy(degree)[pairs].float().log().aminmax(dim=0)
    evidence = {
        "two-step walks": (1000 * two).log1p(),
        "three-step walks": (1000 * three).log1p(),
        "lower degree": low,
        "higher degree": high,
        "an isolated end": (low == 0).float(),
    }
    return evidence | (_similarities(graph.x, a_hat, pairs) if graph.has_features else {})


def _similarities(x: Matrix, a_hat: Sparse, pairs: Tensor) -> dict[str, Tensor]:
    x = unit_rows(x)
    if isinstance(x, Dense):
        exact = _cosine(x.values, x.values, pairs)
    else:
        words, (u, v) = x.scipy(), pairs.numpy()
        exact = _dots(lambda rows: words[rows], words, u, v, x.pattern.counts[pairs].sum(0).numpy())
    own = F.normalize(principal_components(x, 256))
    one = a_hat @ own
    two = a_hat @ one
    four = a_hat @ (a_hat @ two)
    return {
        "features": exact,
        "components": _cosine(own, own, pairs),
        "components, one hop": _cosine(one, one, pairs),
        "components, four hops": _cosine(four, four, pairs),
        "each end with the other's surroundings": (
            _cosine(own, two, pairs) + _cosine(two, own, pairs)
        ),
    }


def _cosine(a: Tensor, b: Tensor, pairs: Tensor) -> Tensor:
    a, b = F.normalize(a), F.normalize(b)
    batches = pairs.split(1 + 2**17 // a.shape[1], 1)
    return torch.cat([(a.index_select(0, u) * b.index_select(0, v)).sum(1) for u, v in batches])


def _dots(
    left: Callable[[Array], sp.csr_array], right: sp.csr_array, u: Array, v: Array, cost: Array
) -> Tensor:
    """⟨left(u), right[v]⟩ per pair, in batches of bounded size."""
    cuts = np.flatnonzero(np.diff(cost.cumsum() // BATCH_ENTRIES)) + 1
    batches = zip(np.split(u, cuts), np.split(v, cuts), strict=True)
    sums = [left(rows).multiply(right[others]).sum(1) for rows, others in batches]
    return torch.from_numpy(np.concatenate(sums)).float()
