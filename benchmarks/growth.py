"""How well a saved open-world calibrator scores a graph that has grown since it was fitted."""

from collections.abc import Iterator

import numpy as np
import torch

import gcso
from benchmarks.speed import Rows
from gcso.methods import metrics
from gcso.methods.graph import Graph
from gcso.methods.models.gcn import GCN
from gcso.methods.pyg import Data, new_data
from gcso.methods.runtime import one_thread
from gcso.reproduction.data.benchmarks import BENCHMARKS
from gcso.reproduction.experiments.settings import LABELLINGS

NEW_SHARE = 0.1
MOVED = 0.2  # an old node has moved if one of its probabilities has changed by more
SEEDS = 1  # each row is still a mean of six or seven runs


def renumbered(data: Data, order: torch.Tensor) -> Data:
    """The subgraph on these nodes, numbered in this order."""
    shell = new_data(num_nodes=len(data.y), **{k: v for k, v in data if k != "x"})
    return shell.subgraph(order).update({"x": data.x.index_select(0, order)})


def measure(name: str, labelling: str, seed: int) -> list[float]:
    """The new nodes' AUROC and Brier, when saved and when refitted; and the old nodes that move."""
    data = gcso.load_dataset(name, seed, labelling=labelling, sparse=True)
    shuffled = torch.randperm(len(data.y), generator=torch.Generator().manual_seed(seed))
    order = shuffled[data.test_mask[shuffled].float().argsort(stable=True)]  # new nodes lack labels
    count = round((1 - NEW_SHARE) * len(order))
    old, grown = renumbered(data, order[:count]), renumbered(data, order)

    model = GCN(Graph(old, torch.device("cpu")), seed)
    model.fit(model.graph.adjacency.values)
    graph = Graph(grown, torch.device("cpu"))
    before = model.logits(model.graph.adjacency.values)
    logits = model.network(graph.x, graph.adjacency)

    saved = gcso.OpenWorldCalibrator(seed=seed).fit(before, old)
    refitted = gcso.OpenWorldCalibrator(seed=seed).fit(logits, grown)
    answers = [calibrator.predict_proba(logits, grown) for calibrator in (saved, refitted)]
    y, ood = grown.y[count:], grown.ood_mask[count:]
    aurocs = [metrics.auroc(p[count:, -1], ood) or np.nan for p in answers]
    tops = (metrics.open_top_label(p[count:], y, ood, logits.shape[1]) for p in answers)
    change = (answers[0][:count] - saved.predict_proba(before, old)).abs().amax(1)
    briers = [metrics.binary_brier(*top) for top in tops]
    return [*aurocs, *briers, float((change > MOVED).float().mean())]


def _means(datasets: list[str]) -> Iterator[tuple[str, metrics.Array]]:
    with one_thread():
        found = np.array(
            [
                [[measure(name, labelling, seed) for seed in range(SEEDS)] for name in datasets]
                for labelling in LABELLINGS
            ]
        ).mean(2)
    yield from zip(LABELLINGS, found.mean(1), strict=True)
    yield from zip((BENCHMARKS[name].title for name in datasets), found.mean(0), strict=True)


def growth(datasets: list[str]) -> Rows:
    """In percent: by labelling, as means over the graphs, and then the reverse."""
    yield ["", "AUROC, saved", "Refitted", "Open Brier, saved", "Refitted", "Old nodes that move"]
    for name, values in _means(datasets):
        yield [name, *(f"{100 * value:.1f}" for value in values)]
