"""What each shortcut of the GCN and the edge-weight learners gains on a whole stage.

The stage runs as it is, and with that one shortcut replaced by plain torch. Rounding can
send GCSO down another path, on which its GCN stops at other epochs.
"""

import math
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any, NamedTuple
from unittest.mock import patch

import torch
from torch import Tensor
from torch.nn import functional as F

import gcso
from benchmarks.speed import Rows
from gcso.methods.graph import Graph
from gcso.methods.models import gcn
from gcso.methods.models.gcn import Params
from gcso.methods.runtime import one_thread
from gcso.methods.structure import dcgc, states
from gcso.methods.structure import gcso as algorithm
from gcso.methods.structure.ddpg import Actor
from gcso.methods.structure.policy import LOWEST_ACTION
from gcso.reproduction.data.benchmarks import BENCHMARKS
from gcso.reproduction.experiments.cells import Cell

LEAST_SECONDS = 4  # a quicker pair of runs is repeated, and the fastest of each side counts
Stage = Callable[[Any, str], object]


def _gcn(data: Any, name: str) -> Tensor:
    """All 600 epochs, so that another random stream cannot stop at another epoch."""
    return gcso.train_gcn(data, patience=math.inf, device="cpu")


def _gcso(data: Any, name: str) -> gcso.GCSO:
    _, stage = Cell("gcso", name, 0).stages[0]
    return stage(device="cpu").fit(data)


def _dcgc(data: Any, name: str) -> object:
    """As many epochs as its patience, so that both sides run them all."""
    return dcgc.dcgc(data, epochs=dcgc.PATIENCE, device="cpu")


def _autograd(p: Params, layers: gcn.Layers, onehot: Tensor, rate: float, gamma: float) -> Params:
    leaves = {name: value.detach().requires_grad_() for name, value in p.items()}
    loss = F.cross_entropy(gcn.forward(leaves, layers, rate), onehot)
    return dict(zip(leaves, torch.autograd.grad(loss, list(leaves.values())), strict=True))


def _bernoulli_mask(like: Tensor, rate: float) -> tuple[Tensor, float]:
    """The mask that `F.dropout` draws on a CPU."""
    return torch.empty_like(like).bernoulli_(1 - rate), 1 / (1 - rate)


@torch.no_grad()
def _actor_on_each_edge(graph: Graph, actor: Actor, standardiser: states.Standardiser) -> Tensor:
    def actions(u: Tensor, v: Tensor) -> Tensor:
        return actor(standardiser(graph.x.take(u).dense().add_(graph.x.take(v).dense()).div_(2)))

    once = graph.once.nonzero()[:, 0]
    chunks = graph.edge_index[:, once].split(states.EDGES_AT_ONCE["cpu"], dim=1)
    per_edge = torch.empty(len(graph.reverse))
    per_edge[once] = per_edge[graph.reverse[once]] = torch.cat([actions(u, v) for u, v in chunks])
    return per_edge.clamp_(min=LOWEST_ACTION)


class _BatchNormOnAllEdges(dcgc.Decisive):
    def __init__(self, graph: Graph, z: Tensor) -> None:
        super().__init__(graph, z)
        u, v = graph.edge_index[:, ~graph.loops]
        self.inputs, self.row_of_edge = torch.cat([z[u], z[v]], 1), (~graph.loops).cumsum(0) - 1

    def _normalised(self, edges: dcgc.Edges) -> Tensor:
        hidden = F.batch_norm(self.inputs @ self.w1, None, None, self.scale, self.shift, True)
        return hidden.index_select(0, self.row_of_edge[edges.positions])


class Shortcut(NamedTuple):
    title: str
    instead_of: str
    stage: Stage
    graphs: tuple[str, ...]  # where it applies; the quicker graphs, to keep the benchmark short
    undo: Callable[[], AbstractContextManager[Any]]


def _with(module: object, name: str, plain: object) -> Callable[[], AbstractContextManager[Any]]:
    return partial(patch.object, module, name, plain)


def _never(*arguments: object) -> bool:
    return False


STAGES: dict[Stage, str] = {_gcn: "GCN", _gcso: "GCSO", _dcgc: "DCGC"}
SMALL = ("cora", "pubmed", "chameleon")
# fmt: off
SHORTCUTS = [
    Shortcut("The GCN's gradient, written out", "Autograd",
             _gcn, SMALL, _with(gcn, "gradients", _autograd)),
    Shortcut("Dropout from one random byte per entry", "`F.dropout`'s mask",
             _gcn, SMALL, _with(gcn, "survivors", _bernoulli_mask)),
    Shortcut("ÂX formed once per fit", "Â(XW) in each epoch",
             _gcn, ("pubmed",), _with(gcn, "dense_pays", _never)),
    Shortcut("States as sparse differences", "Dense states",
             _gcso, ("citeseer", "chameleon"), _with(algorithm, "states_are_sparse", _never)),
    Shortcut("The actor's first layer on nodes", "The actor on each edge's state",
             _gcso, ("chameleon",), _with(algorithm, "edge_actions", _actor_on_each_edge)),
    Shortcut("Batch norm from the input's covariance", "Batch norm over all edges",
             _dcgc, SMALL, _with(dcgc, "Decisive", _BatchNormOnAllEdges)),
]
# fmt: on


def gain(shortcut: Shortcut, name: str) -> float:
    """The stage's CPU time without the shortcut, over its time with it, on one thread."""
    data = gcso.load_dataset(name, sparse=True)
    gcso.train_gcn(data, epochs=5, device="cpu")  # loads what torch imports on first use

    def seconds(context: AbstractContextManager[Any]) -> float:
        with one_thread(), context:
            start = time.process_time()
            shortcut.stage(data, name)
            return time.process_time() - start

    ours: list[float] = []
    plain: list[float] = []
    while sum(ours + plain) < LEAST_SECONDS:
        ours.append(seconds(nullcontext()))
        plain.append(seconds(shortcut.undo()))
    return min(plain) / min(ours)


def gains(datasets: list[str]) -> Rows:
    yield ["Shortcut", "Instead of", "Stage", "Gain"]
    for shortcut in SHORTCUTS:
        found = [
            f"{BENCHMARKS[name].title} {gain(shortcut, name):.2f}×"
            for name in shortcut.graphs
            if name in datasets
        ]
        if found:
            yield [shortcut.title, shortcut.instead_of, STAGES[shortcut.stage], ", ".join(found)]
