"""python -m benchmarks.links SECTION ...: the figures of the link methods, on one thread."""

import itertools
import resource
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
import scipy.sparse as sp
import torch
from sklearn.metrics import roc_auc_score
from torch import Tensor
from torch_geometric.utils import negative_sampling, to_scipy_sparse_matrix

import gcso
from benchmarks.pyg import PlainAnchored
from gcso.methods.links import decoders, eduq, encoder, evidence, negatives, reconstruction
from gcso.methods.links.pairs import among
from gcso.methods.links.predictor import LinkPredictor, ScoredPairs
from gcso.methods.matrices import matmul
from gcso.methods.pyg import Data, new_data
from gcso.methods.runtime import one_thread
from gcso.own_graph.links.workflow import predict_links

Rows = Iterator[list[str]]
Work = Callable[[], object]
RARE = 100  # non-links per link
TOP_COLUMNS = "Top", "Mean forecast", "Real rate", "Largest gap of one seed"
NOISES: dict[str, Callable[[np.random.Generator, int], np.ndarray]] = {
    "Normal": lambda rng, count: rng.normal(size=count),
    "Student's t, 2 degrees": lambda rng, count: rng.standard_t(2, count),
    "Normal, with 0.3% raised by 10": lambda rng, count: (
        rng.normal(size=count) + 10 * (rng.random(count) < 0.003)
    ),
}


def least_seconds(*works: Work, rounds: int = 3) -> list[float]:
    """Each work's least processor time. They take turns, so that a busy spell hits all alike."""

    def seconds(work: Work) -> float:
        start = time.process_time()
        work()
        return time.process_time() - start

    return np.min([[seconds(work) for work in works] for _ in range(rounds)], 0).tolist()


def benchmark_graph(name: str, sparse: bool = True) -> Data:
    return gcso.load_dataset(name, normalise=False, sparse=sparse)


def against_pyg() -> Rows:
    """v2's training and prediction, beside the same model in plain PyG."""
    yield ["Graph", "Training: ms per epoch", "Plain PyG", "Prediction: ms", "Plain PyG"]
    for name, epochs in (("cora", 50), ("pubmed", 50)):
        ours, dense = (gcso.split_links(benchmark_graph(name, sparse)) for sparse in (True, False))
        model = gcso.EdgeDeltaUQ("v2", epochs=epochs, device="cpu")
        plain = PlainAnchored(dense[0].x.shape[1])
        fast, slow, quick, tardy = least_seconds(
            partial(model.fit, *ours[:2]),
            partial(plain.fit, *dense[:2], 5),
            partial(model.predict, ours[2]),
            partial(plain.predict, dense[2]),
        )
        training = f"{1e3 * fast / epochs:.1f}", f"{slow / 5 / (fast / epochs):.1f}×"
        yield [name, *training, f"{1e3 * quick:.1f}", f"{tardy / quick:.1f}×"]


def _plain_dots(self: Any, h: Tensor, pairs: Tensor, anchors: None = None) -> Tensor:
    return (h.index_select(0, pairs[0]) * h.index_select(0, pairs[1])).sum(1)


def _plain_anchoring(self: Any, h: Tensor, a_hat: Any, shuffles: Tensor) -> Iterator[Tensor]:
    for shuffle in shuffles:
        c = h.detach().index_select(0, shuffle)
        weight = torch.cat([self.weight, self.anchor_weight])
        yield a_hat @ matmul(torch.cat([h - c, c], 1), weight) + self.bias


def _plain_reconstruction(self: Any, h: Tensor, x: Any, masked: Tensor) -> Tensor:
    rows = masked.nonzero()[:, 0]
    return (matmul(h[rows], self.weight.T) - x.take(rows).dense()).norm(dim=1).mean()


def _library_auroc(non_links: Tensor, links: Tensor) -> Tensor:
    labels = [0] * len(non_links) + [1] * len(links)
    return torch.tensor(1 - roc_auc_score(labels, torch.cat([non_links, links])))


def _plain_three_steps(walk: Any, u: Any, v: Any) -> Any:
    return (walk[u] @ walk).multiply(walk[v]).sum(1)


def tricks() -> Rows:
    """Each departure from the plain way, on a whole stage where it matters."""

    def row(trick: str, stage: str, work: Work, owner: Any, part: str, plain: Any) -> list[str]:
        def plain_work() -> None:
            with patch.object(owner, part, plain):
                work()

        fast, slow = least_seconds(work, plain_work)
        return [trick, stage, f"{slow / fast:.2f}×"]

    photo, citeseer = (gcso.split_links(benchmark_graph(name)) for name in ("photo", "citeseer"))
    v2 = partial(gcso.EdgeDeltaUQ("v2", epochs=5, device="cpu").fit, *photo[:2])
    v3 = partial(gcso.EdgeDeltaUQ("v3", epochs=20, device="cpu").fit, *citeseer[:2])
    predict = partial(v3().predict, citeseer[2])
    calibrate = partial(gcso.LinkCalibrator().fit, None, photo[1])
    sample = staticmethod(partial(negative_sampling, photo[0].edge_index, photo[0].num_nodes))
    dots, anchoring = decoders.DotDecoder, encoder.AnchoredConvolution
    side_task = reconstruction.ReconstructionLoss

    yield ["Trick", "Stage", "Gain"]
    yield row("Sparse gradient of pairs", "v2's fit, Photo", v2, dots, "forward", _plain_dots)
    yield row("Numbered non-edges", "v2's fit, Photo", v2, negatives.NonEdges, "sample", sample)
    yield row("AUROC on the device", "v2's fit, Photo", v2, eduq, "misranked_share", _library_auroc)
    yield row(
        "Shared products",
        "v3's prediction, CiteSeer",
        predict,
        anchoring,
        "forward",
        _plain_anchoring,
    )
    yield row(
        "Expanded error", "v3's fit, CiteSeer", v3, side_task, "forward", _plain_reconstruction
    )
    yield row(
        "Walks by degree",
        "LinkCalibrator's fit, Photo",
        calibrate,
        evidence,
        "three_step_walks",
        _plain_three_steps,
    )


def hub_graph(leaves: int) -> Data:
    """One node joined to all the others, each of which has two random edges besides."""
    leaf, rng = torch.arange(1, leaves + 1), torch.Generator().manual_seed(0)
    others = torch.randint(1, leaves + 1, (2, 2 * leaves), generator=rng)
    edges = torch.cat([torch.stack([0 * leaf, leaf]), others], 1)
    return new_data(edge_index=edges, num_nodes=leaves + 1)


def hubs() -> Rows:
    """`LinkCalibrator`, fitted and applied, as a hub and its graph grow tenfold."""

    def calibrate(val: Data, test: Data) -> None:
        gcso.LinkCalibrator().fit(None, val).predict_proba(None, test)

    sizes = 2_000, 20_000, 200_000
    works = [partial(calibrate, *gcso.split_links(hub_graph(size))[1:]) for size in sizes]
    seconds = least_seconds(*works, rounds=2)
    yield ["Edges of the hub", "Seconds", "Times the row above"]
    for row, size in enumerate(sizes):
        yield [
            f"{size:,}",
            f"{seconds[row]:.2f}",
            f"{seconds[row] / seconds[row - 1]:.1f}" * (row > 0),
        ]


def _top_rows(fitted: Iterable[tuple[Tensor, Data, Tensor, Data]]) -> Rows:
    """From each seed's logits and part, of validation and of test: a row for each length of top."""
    tops = []
    for val_logits, val, test_logits, test in fitted:
        calibrator = gcso.LinkCalibrator().fit(val_logits, val)
        probs = calibrator.predict_proba(test_logits, test, 1 / (1 + RARE))
        # The links are listed first, so ties are broken at random.
        shuffled = torch.from_numpy(np.random.default_rng(0).permutation(len(probs)))
        both = torch.stack([probs, test.edge_label])[:, shuffled]
        tops.append(both[:, both[0].topk(500).indices])
    for top in (100, 500):
        forecast, real = torch.stack(tops)[:, :, :top].mean(2).T
        figures = forecast.mean(), real.mean(), (forecast - real).abs().max()
        yield [str(top), *(f"{figure:.3f}" for figure in figures)]


def top_of_a_rare_list() -> Rows:
    """The vanilla model and `LinkCalibrator`, fitted at 1:1 and applied at 1:100."""

    def scored(data: Data, seed: int) -> tuple[Tensor, Data, Tensor, Data]:
        train, val, test = gcso.split_links(data, seed=seed, test_negatives=RARE)
        model = gcso.EdgeDeltaUQ("vanilla", seed=seed).fit(train, val)
        return model.decision_function(val), val, model.decision_function(test), test

    yield ["Graph", "Seeds", *TOP_COLUMNS]
    for name, seeds in (("cora", 10), ("citeseer", 10), ("pubmed", 3)):
        for row in _top_rows(map(partial(scored, benchmark_graph(name)), range(seeds))):
            yield [name, str(seeds), *row]


def outliers(names: Sequence[str] = ("cora", "citeseer"), seeds: Sequence[int] = range(5)) -> Rows:
    """The same for a simulated model, whose logit is ±1.5 plus noise."""

    def scored(data: Data, noise: str, seed: int) -> tuple[Tensor, Data, Tensor, Data]:
        rng = np.random.default_rng(seed)

        def logits(labels: Tensor) -> Tensor:
            return 3 * labels - 1.5 + torch.from_numpy(NOISES[noise](rng, len(labels))).float()

        _, val, test = gcso.split_links(data, seed=seed, test_negatives=RARE)
        return logits(val.edge_label), val, logits(test.edge_label), test

    yield ["Graph", "Noise", *TOP_COLUMNS]
    for name, noise in itertools.product(names, NOISES):
        for row in _top_rows(map(partial(scored, benchmark_graph(name), noise), seeds)):
            yield [name, noise, *row]


def _two_steps_apart(graph: Data) -> Tensor:
    """Every pair that has a common neighbour and is not an edge."""
    edges = to_scipy_sparse_matrix(graph.edge_index, num_nodes=graph.num_nodes).tocsr()
    pairs = torch.from_numpy(np.stack(sp.triu(edges @ edges, 1).nonzero())).long()
    return pairs[:, ~among(pairs, graph.edge_index, graph.num_nodes)]


def proposals(names: Sequence[str] = ("cora", "citeseer"), seeds: Sequence[int] = range(5)) -> Rows:
    """`LinkPredictor` on graphs that lack a tenth of their links, which are then the truth."""

    def forecast_and_real(scored: ScoredPairs, truth: Data) -> Tensor:
        real = among(scored.pairs, truth.edge_label_index, truth.num_nodes).double()
        return torch.stack([scored.probability, real])

    lists = "Top 100", "Top 1,000", "All proposals", "Given: friends of friends"
    yield ["Graph", "Features", *lists, "Missing links proposed"]
    for name, features in itertools.product(names, (True, False)):
        data, figures = benchmark_graph(name), []
        data.num_nodes, data.x = len(data.y), data.x if features else None
        for seed in seeds:
            graph, _, truth = gcso.split_links(data, val=0, test=0.1, seed=seed, negatives=0)
            predictor = LinkPredictor(seed=seed)
            proposed = forecast_and_real(predictor.fit_propose(graph), truth)
            given = forecast_and_real(predictor.predict(graph, _two_steps_apart(graph)), truth)
            means = [
                both.mean(1) for both in (proposed[:, :100], proposed[:, :1000], proposed, given)
            ]
            figures.append([*torch.cat(means), proposed[1].sum() / len(truth.edge_label)])
        *rates, recall = np.mean(figures, 0)
        cells = [f"{forecast:#.3g}, {real:#.3g}" for forecast, real in np.reshape(rates, (-1, 2))]
        yield [name, "yes" if features else "no", *cells, f"{recall:.0%}"]


def write_tables(folder: Path, nodes: int) -> None:
    """Groups of 50 nodes with 32 features, and five edges per node, most within their group."""
    rng = np.random.default_rng(0)
    source = rng.integers(nodes, size=5 * nodes)
    near = source // 50 * 50 + rng.integers(50, size=len(source))
    target = np.where(rng.random(len(source)) < 0.8, near, rng.permutation(source))
    x = rng.normal(size=(nodes // 50, 32)).repeat(50, 0) + rng.normal(size=(nodes, 32))
    pd.DataFrame(x.round(3)).add_prefix("f").rename_axis("id").to_csv(folder / "nodes.csv")
    pd.DataFrame({"source": source, "target": target}).to_csv(folder / "edges.csv", index=False)


def command(sizes: Sequence[int] = (5_000, 50_000)) -> Rows:
    """`gcso links` proposing links, from files to files, without start-up."""
    yield ["Nodes", "Edges", "Seconds", "Peak memory so far, GB"]
    for nodes in sizes:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            write_tables(folder, nodes)
            files = folder / "nodes.csv", folder / "edges.csv", folder / "out"
            (seconds,) = least_seconds(partial(predict_links, *files, device="cpu"), rounds=1)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
        yield [f"{nodes:,}", f"{5 * nodes:,}", f"{seconds:.1f}", f"{peak:.1f}"]


SECTIONS: dict[str, Callable[[], Rows]] = {
    "command": command,
    "proposals": proposals,
    "pyg": against_pyg,
    "tricks": tricks,
    "hubs": hubs,
    "top": top_of_a_rare_list,
    "outliers": outliers,
}

if __name__ == "__main__":
    with one_thread():
        for section in sys.argv[1:] or SECTIONS:
            for cells in SECTIONS[section]():
                print(f"| {' | '.join(cells)} |", flush=True)
