"""python -m benchmarks.gets: our GETS under its own paper's protocol, beside the paper's table.

All classes are known, and the nodes are split at random into 20% train, 10% validation and 70%
test. Each cell is the mean test ECE in percent, over 10 bins, with its standard deviation.
"""

import argparse
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

import gcso
from gcso.methods.graph import Graph
from gcso.methods.models.gcn import GCN
from gcso.methods.pyg import Data
from gcso.methods.runtime import one_thread
from gcso.reproduction.experiments.registry import METHODS

CLASSES = {"cora": 7, "citeseer": 6, "pubmed": 3}
TRAIN, VAL = 0.2, 0.1
FIRST_SEED = 100
# Uncalibrated, temperature scaling and GETS, from the table at github.com/ZhuangDingyi/GETS.
PUBLISHED = {
    "cora": ["22.62", "2.31", "2.29 ± 0.52"],
    "citeseer": ["20.51", "3.10", "2.50 ± 1.42"],
    "pubmed": ["13.26", "2.45", "1.90 ± 0.40"],
}


def split_at_random(dataset: str, seed: int) -> Data:
    data = gcso.load_dataset(dataset, id_classes=range(CLASSES[dataset]), sparse=True)
    rank = torch.randperm(len(data.y), generator=torch.Generator().manual_seed(seed)) / len(data.y)
    data.train_mask, data.test_mask = rank < TRAIN, rank >= TRAIN + VAL
    data.val_mask = ~(data.train_mask | data.test_mask)
    return data


def narrow_gcn(data: Data, seed: int) -> Tensor:
    """The logits of a small GCN with heavy dropout, which is as under-confident as the paper's."""
    graph = Graph(data, torch.device("cpu"))
    model = GCN(graph, seed, epochs=200, patience=None, hidden=16, dropout=0.8)
    model.fit(graph.adjacency.values)
    return model.logits(graph.adjacency.values)


def eces(dataset: str, seed: int) -> list[float]:
    data = split_at_random(dataset, seed)
    logits, stage = narrow_gcn(data, seed), METHODS["gets"].calibrator
    assert stage is not None
    gets = stage.resolve(dataset, {}, {})(seed=seed, device="cpu")
    calibrated = [c.fit_predict_proba(logits, data) for c in (gcso.TemperatureScaling(), gets)]
    test = data.test_mask
    return [gcso.ece(probs[test], data.y[test]) for probs in (logits.softmax(1), *calibrated)]


def table(seeds: int = 3) -> Iterator[list[str]]:
    yield ["Graph", "Uncalibrated", "Published", "Temperature", "Published", "GETS", "Published"]
    for dataset, published in PUBLISHED.items():
        with one_thread():
            runs = 100 * np.array([eces(dataset, FIRST_SEED + seed) for seed in range(seeds)])
        ours = [f"{column.mean():.2f} ± {column.std(ddof=1):.2f}" for column in runs.T]
        yield [dataset, *(cell for pair in zip(ours, published, strict=True) for cell in pair)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    for row in table(parser.parse_args().seeds):
        print("|", " | ".join(row), "|", flush=True)
