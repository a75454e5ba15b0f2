"""python -m benchmarks.tricks [WORD]: what each hand-made routine gains on a whole stage.

The stage runs as it is, and with that one routine replaced by the plain or library version. The
two take turns on one thread, and the least CPU time of each counts. WORD picks some of the rows.
"""

import sys
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cache, partial
from typing import Any, NamedTuple
from unittest.mock import patch

import torch
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import RidgeCV
from torch import Tensor
from torch.nn import functional as F

import gcso
from gcso.methods import embedding, matrices
from gcso.methods.calibrators.open_world import clusters, ridge
from gcso.methods.calibrators.open_world.labels import Labels
from gcso.methods.matrices import Matrix, Pattern, Sparse
from gcso.methods.models import gkde, hyperu
from gcso.methods.pyg import Data
from gcso.methods.runtime import one_thread

ROUNDS = 2
SEED = 100


@cache
def _graph(name: str) -> Data:
    return gcso.load_dataset(name, SEED, sparse=True)


@cache
def _logits(name: str) -> Tensor:
    return gcso.train_gcn(_graph(name), SEED, device="cpu")


# No stage stops early here, so both sides run the same number of epochs.
STAGES: dict[str, Callable[[str], object]] = {
    "GCN": lambda name: gcso.train_gcn(_graph(name), patience=None, device="cpu"),
    "GKDE": lambda name: gkde.gkde(_graph(name), epochs=50, device="cpu"),
    "HyperU-GCN": lambda name: hyperu.hyperu_gcn(_graph(name), epochs=45, device="cpu"),
    "Open-world": lambda name: gcso.OpenWorldCalibrator().fit(_logits(name), _graph(name)),
}


def _csr(pattern: Pattern, values: Tensor) -> Tensor:
    shape = pattern.height, pattern.width
    return torch.sparse_csr_tensor(pattern.ptr, pattern.col, values, shape, check_invariants=False)


def _csr_product(col: Tensor, other: Tensor, ptr: Tensor, **options: Any) -> Tensor:
    """Stands in for `F.embedding_bag`."""
    return _csr(Pattern(ptr, col, len(other)), options["per_sample_weights"]) @ other


def _bag_with_autograd(values: Tensor, other: Tensor, matrix: Sparse) -> Tensor:
    col, ptr = matrix.pattern.col, matrix.pattern.ptr
    return F.embedding_bag(
        col, other, ptr, mode="sum", per_sample_weights=values, include_last_offset=True
    )


def _array(x: Matrix) -> Any:
    return x.scipy() if isinstance(x, Sparse) else x.values.numpy()


def _sklearn_pca(x: Matrix, width: int) -> embedding.PrincipalAxes:
    pca = PCA(width, random_state=0).fit(_array(x))
    axes = torch.from_numpy(pca.components_.T.copy()).float()
    return embedding.PrincipalAxes(axes, torch.from_numpy(pca.mean_).float()[None] @ axes)


def _sklearn_idf(x: Matrix) -> Tensor:
    return torch.from_numpy(TfidfTransformer().fit(_array(x)).idf_).float()


def _sklearn_kmeans(centres: Tensor, points: Tensor, sizes: Sequence[int]) -> Tensor:
    found = [
        KMeans(len(start), init=start.numpy(), max_iter=clusters.STEPS).fit(points.numpy())
        for start in centres.split(list(sizes))
    ]
    return F.normalize(torch.cat([torch.from_numpy(one.cluster_centers_) for one in found]))


def _sklearn_ridge(inputs: Tensor, labels: Labels) -> tuple[ridge.Ridge, Tensor]:
    penalty = ridge.PENALTY * float(inputs.var(0, correction=0).sum())
    model = RidgeCV([penalty], scoring="neg_mean_squared_error", store_cv_results=True)
    model.fit(inputs.numpy(), labels.onehot.numpy())
    coefficients = torch.from_numpy(model.coef_.T.copy()).float()
    held_out = torch.from_numpy(model.cv_results_[..., 0]).float() - labels.onehot.mean(0)
    return ridge.Ridge(inputs.mean(0), coefficients), held_out


class Trick(NamedTuple):
    name: str
    plain: str
    replace: Callable[[], AbstractContextManager[Any]]
    cases: list[tuple[str, str]]  # a stage and a graph


def _swap(owner: object, name: str, plain: object) -> Callable[[], AbstractContextManager[Any]]:
    return partial(patch.object, owner, name, plain)


OPEN_WORLD = [("Open-world", "cora"), ("Open-world", "pubmed")]
TRICKS = [
    Trick("Sparse products as embedding bags", "`torch.sparse` CSR",
          _swap(F, "embedding_bag", _csr_product), [("GCN", "cora"), ("Open-world", "pubmed")]),
    Trick("A sparse product's gradient from a kept transpose", "`embedding_bag`'s own gradient",
          _swap(matrices._SparseProduct, "apply", _bag_with_autograd),
          [("GKDE", "cora"), ("HyperU-GCN", "cora")]),
    Trick("Dense products through oneDNN's private operator", "`a @ b`",
          _swap(matrices._DenseProduct, "apply", torch.matmul),
          [("GCN", "computers"), ("HyperU-GCN", "cora")]),
    Trick("Randomised PCA", "scikit-learn's `PCA`",
          _swap(embedding.PrincipalAxes, "fit", _sklearn_pca), OPEN_WORLD),
    Trick("TF-IDF weights", "`TfidfTransformer`",
          _swap(embedding, "inverse_document_frequency", _sklearn_idf), OPEN_WORLD),
    Trick("Spherical k-means", "`KMeans`, for as many steps",
          _swap(clusters, "refine", _sklearn_kmeans), OPEN_WORLD),
    Trick("Leave-one-out ridge", "`RidgeCV`",
          _swap(ridge.Ridge, "fit", _sklearn_ridge), OPEN_WORLD),
]  # fmt: skip


def _seconds(run: Callable[[], object], change: AbstractContextManager[Any]) -> float:
    with change, one_thread():
        start = time.process_time()
        run()
        return time.process_time() - start


def gains(word: str = "") -> Iterator[list[str]]:
    """A row for each routine and stage."""
    warnings.filterwarnings("ignore", "Sparse ")
    yield ["Routine", "Plain version", "Stage", "Gain"]
    for trick in TRICKS:
        for stage, name in trick.cases if word in trick.name else []:
            _logits(name)  # so that neither side pays for the graph or the model
            run = partial(STAGES[stage], name)
            pairs = [
                (_seconds(run, nullcontext()), _seconds(run, trick.replace()))
                for _ in range(ROUNDS)
            ]
            ours, plain = map(min, zip(*pairs, strict=True))
            yield [trick.name, trick.plain, f"{stage} on `{name}`", f"{plain / ours:.2f}×"]


if __name__ == "__main__":
    for row in gains(*sys.argv[1:]):
        print("|", " | ".join(row), "|", flush=True)
