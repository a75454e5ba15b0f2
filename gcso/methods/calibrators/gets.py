"""GETS (Zhuang et al., 2025): a sparse mixture of seven small GCNs scales each logit.

    z'_i = z_i ⊙ softplus(Σ_m g_im o_im)

Expert m reads one non-empty subset of the logits, the features and the degree.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from gcso.methods.calibrators.base import Calibrator
from gcso.methods.graph import Graph, normalise
from gcso.methods.matrices import matmul
from gcso.methods.models.gcn import Field
from gcso.methods.models.training import (
    Params,
    adam,
    descend,
    dropout,
    frozen,
    learnable,
    train,
    uniform,
)
from gcso.methods.runtime import Device

EXPERTS = 7
# READS[s, r, m] is 1 if expert m is the r-th of the four that read source s.
READS = F.one_hot(torch.tensor([[m for m in range(7) if m + 1 >> s & 1] for s in range(3)])).float()


def gate(scores: Tensor, k: int) -> Tensor:
    """Softmax over each row's k largest scores, and 0 elsewhere."""
    top, chosen = scores.topk(k)
    return torch.zeros_like(scores).scatter(1, chosen, top.softmax(1))


def imbalance(clean: Tensor, noisy: Tensor, spread: Tensor, k: int) -> Tensor:
    """CV²(importance) + CV²(load), which keeps all experts in use."""
    top = noisy.topk(k + 1).values
    rival = torch.where(noisy > top[:, k:], top[:, k:], top[:, k - 1 : k])
    totals = torch.stack(
        [gate(noisy, k).sum(0), torch.special.ndtr((clean - rival) / spread).sum(0)]
    )
    return (totals.var(1) / (totals.mean(1).square() + 1e-10)).sum()


class Mixture:
    """The calibrated logits of some nodes, from their two-hop field."""

    def __init__(self, z: Tensor, graph: Graph, nodes: Tensor, embedding: Tensor, k: int) -> None:
        field, a_hat = Field(graph, nodes), normalise(graph.adjacency).values
        self.x, self.second = field.layers(a_hat)
        first, sources = field.first.of(a_hat), field.first.sources
        degree = graph.adjacency.pattern.counts[sources].clamp(max=len(embedding) - 1)
        self.z, self.degree = first @ z[sources], first @ embedding[degree]
        self.own_z, self.own_x = z[nodes], graph.x.take(nodes)
        self.reads, self.k = READS.to(z.device), k

    def __call__(self, p: Params, scores: Tensor | None = None, rate: float = 0.0) -> Tensor:
        if scores is None:
            scores = self.own_x @ matmul(p["gate_map"], p["gate_x"][:, :EXPERTS])
            scores = scores + self.own_z @ p["gate_z"][:, :EXPERTS]
        # Each expert's linear map of x is folded into its first layer before it meets x.
        folded = torch.bmm(p["map"], p["from_x"]).transpose(0, 1).flatten(1)
        parts = torch.stack([self.z @ p["from_z"], self.x @ folded, self.degree @ p["from_degree"]])
        hidden = torch.einsum("snrh,srm->nmh", parts.unflatten(2, (4, -1)), self.reads) + p["b1"]
        pooled = (self.second @ dropout(hidden.relu().flatten(1), rate)).unflatten(1, (EXPERTS, -1))
        outputs = torch.einsum("nmh,mhk->nmk", pooled, p["w2"]) + p["b2"]
        return self.own_z * F.softplus((gate(scores, self.k)[..., None] * outputs).sum(1))


@dataclass(eq=False, kw_only=True)
class GETS(Calibrator):
    """Fitted on the validation nodes and stopped on the train nodes. Defaults are those for Cora.

    Predictions can change, since each class has its own scale. It applies to a changed graph
    with the same features.
    """

    changes_predictions = True
    applies_to_changed_graph = True

    seed: int = 0
    epochs: int = 1000
    lr: float = 0.001
    weight_decay: float = 0.0
    dropout: float = 0.5
    chosen: int = 2  # experts per node
    feature_width: int = 16
    degree_width: int = 16
    hidden: int = 16
    balance: float = 1.0
    device: Device = "auto"

    def _initial(self, features: int, classes: int) -> Params:
        f, g, h = self.feature_width, self.degree_width, self.hidden
        inputs = READS.sum(1).T @ torch.tensor([classes, f, g]).float()
        bound = READS @ (6 / (inputs + h)).sqrt()  # Glorot's, for each source's four readers

        def first(source: int, width: int) -> Tensor:
            return uniform(1, 4, width, h) * bound[source, :, None, None]

        return {
            "map": uniform(features, 4, features, f),
            "from_z": first(0, classes).transpose(0, 1).flatten(1),
            "from_x": first(1, f),
            "from_degree": first(2, g).transpose(0, 1).flatten(1),
            "b1": torch.zeros(EXPERTS, h),
            "w2": uniform((h + classes) / 6, EXPERTS, h, classes),
            "b2": torch.zeros(EXPERTS, classes),
            "gate_map": uniform(features, features, f),
            "gate_x": torch.zeros(f, 2 * EXPERTS),  # the scores, then the spread of their noise
            "gate_z": torch.zeros(classes, 2 * EXPERTS),
        }

    def _fit(self, z: Tensor, graph: Graph) -> None:
        graph.require("train")
        p = learnable(z.device, **self._initial(graph.x.shape[1], z.shape[1]))
        embedding = torch.randn(int(graph.adjacency.pattern.counts.max()) + 1, self.degree_width)
        on_val, on_train = (
            Mixture(z, graph, nodes, embedding.to(z.device), self.chosen)
            for nodes in (graph.val, graph.train)
        )
        optimiser = adam(p.values(), self.lr, self.weight_decay)

        def step() -> None:
            both = graph.x @ matmul(p["gate_map"], p["gate_x"]) + z @ p["gate_z"]
            clean, spread = both[:, :EXPERTS], F.softplus(both[:, EXPERTS:]) + 0.01
            noisy = clean + spread * torch.randn_like(spread)
            scaled = on_val(p, noisy.index_select(0, graph.val), self.dropout)
            penalty = self.balance * imbalance(clean, noisy, spread, self.chosen)
            descend(optimiser, F.cross_entropy(scaled, graph.y[graph.val]) + penalty)

        def validate() -> Tensor:
            return F.cross_entropy(on_train(p), graph.y[graph.train])

        train(step, validate, p.values(), epochs=self.epochs, patience=50)
        self.params_ = frozen(p) | {"embedding": embedding}

    def _predict(self, z: Tensor, graph: Graph) -> Tensor:
        p = frozen(self.params_, z.device)
        if graph.x.shape[1] != len(p["gate_map"]):
            raise ValueError(f"Fitted on {len(p['gate_map'])} features, not {graph.x.shape[1]}.")
        nodes = torch.arange(len(z), device=z.device)
        return Mixture(z, graph, nodes, p["embedding"], self.chosen)(p).softmax(1)
