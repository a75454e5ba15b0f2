"""GETS (Zhuang et al., 2025): a sparse mixture of seven small GCNs scales each logit."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gcso.methods.calibrators.neural import NeuralCalibrator
from gcso.methods.checks import require_at_least, require_choice
from gcso.methods.graph import Graph, normalise
from gcso.methods.matrices import Chain, Matrix, matmul
from gcso.methods.models.gcn import Field
from gcso.methods.models.training import Adam, descend, dropout, glorot, train, uniform

# What each expert reads: one of the non-empty subsets of the three sources.
EXPERT_SOURCES = (
    ("logits",),
    ("features",),
    ("logits", "features"),
    ("degree",),
    ("logits", "degree"),
    ("features", "degree"),
    ("logits", "features", "degree"),
)
EXPERTS = len(EXPERT_SOURCES)
# The authors' settings.
PATIENCE = 50
LEAST_NOISE = 0.01  # the spread of the gate's noise never falls below this
LEAST_SQUARED_MEAN = 1e-10  # in a coefficient of variation


class Widths(NamedTuple):
    """The sizes of a mixture. The first three are those of its sources, as an expert sees them."""

    logits: int
    features: int
    degree: int
    raw_features: int
    hidden: int
    degrees: int  # the number of different degrees that have an embedding


class Inputs(NamedTuple):
    """What the experts read for some nodes. Their first layer's Â is already applied."""

    pooled: dict[str, Tensor | Matrix | Chain]  # Â times each source, for the nodes' neighbours
    second: Matrix  # Â, from those neighbours to the nodes


class Expert(nn.Module):
    """A two-layer GCN on some of the sources. It has its own linear map of the features."""

    def __init__(self, sources: tuple[str, ...], widths: Widths, rate: float) -> None:
        super().__init__()
        sizes = [widths._asdict()[source] for source in sources]
        blocks = glorot(sum(sizes), widths.hidden).split(sizes)
        self.w1 = nn.ParameterDict(zip(sources, map(torch.clone, blocks), strict=True))
        self.b1 = nn.Parameter(torch.zeros(widths.hidden))
        self.w2 = nn.Parameter(glorot(widths.hidden, widths.logits))
        self.b2 = nn.Parameter(torch.zeros(widths.logits))
        if "features" in sources:
            self.feature_map = _feature_map(widths)
        self.rate = rate

    def forward(self, inputs: Inputs) -> Tensor:
        """o_m, of shape (nodes, classes)."""
        hidden: Tensor = self.b1
        for source, weight in self.w1.items():
            if source == "features":  # X (M W) equals (X M) W, and is narrower
                weight = matmul(self.feature_map, weight)
            hidden = hidden + inputs.pooled[source] @ weight
        pooled = inputs.second @ dropout(hidden.relu(), self.rate * self.training)
        return torch.addmm(self.b2, pooled, self.w2)


class Gate(nn.Module):
    """Scores the experts for each node, from the node's own features and logits."""

    def __init__(self, widths: Widths) -> None:
        super().__init__()
        self.feature_map = _feature_map(widths)
        # The columns give each expert's score, and then the spread of each score's noise.
        self.from_features = nn.Parameter(torch.zeros(widths.features, 2 * EXPERTS))
        self.from_logits = nn.Parameter(torch.zeros(widths.logits, 2 * EXPERTS))

    def forward(self, z: Tensor, x: Matrix) -> tuple[Tensor, Tensor]:
        """The scores, and the spread of the noise that training adds; both (nodes, experts)."""
        both = x @ matmul(self.feature_map, self.from_features) + z @ self.from_logits
        scores, spread = both.split(EXPERTS, dim=1)
        return scores, F.softplus(spread) + LEAST_NOISE


class Mixture(nn.Module):
    """The gate and the experts. As in the authors' code, the degrees' embedding stays random."""

    degree_embedding: Tensor

    def __init__(self, widths: Widths, rate: float) -> None:
        super().__init__()
        self.gate = Gate(widths)
        self.experts = nn.ModuleList(Expert(sources, widths, rate) for sources in EXPERT_SOURCES)
        self.register_buffer("degree_embedding", torch.randn(widths.degrees, widths.degree))

    def inputs(self, nodes: Tensor, z: Tensor, graph: Graph) -> Inputs:
        """The two-hop field of some nodes. A degree above any fitted one counts as the highest."""
        field, a_hat = Field(graph, nodes), normalise(graph.adjacency).values
        layers, first, reached = field.layers(a_hat), field.first.of(a_hat), field.first.sources
        degree = graph.adjacency.pattern.counts[reached].clamp(max=len(self.degree_embedding) - 1)
        return Inputs(
            pooled={
                "logits": first @ z[reached],
                "features": layers.first,
                "degree": first @ self.degree_embedding[degree],
            },
            second=layers.second,
        )

    def forward(self, inputs: Inputs, shares: Tensor) -> Tensor:
        """Σ_m g_im o_im, of shape (nodes, classes), from the experts' shares g."""
        outputs = torch.stack([expert(inputs) for expert in self.experts], dim=1)
        return (shares[..., None] * outputs).sum(1)


def _feature_map(widths: Widths) -> nn.Parameter:
    return nn.Parameter(uniform(widths.raw_features, widths.raw_features, widths.features))


def top_shares(scores: Tensor, k: int) -> Tensor:
    """Softmax over each row's k largest scores, and 0 elsewhere."""
    top, chosen = scores.topk(k)
    return torch.zeros_like(scores).scatter(1, chosen, top.softmax(1))


def imbalance(clean: Tensor, noisy: Tensor, spread: Tensor, k: int) -> Tensor:
    """CV²(importance) + CV²(load), which keeps all experts in use (Shazeer et al., 2017).

    An expert's importance is the sum of its shares. Its load is the number of nodes that would
    choose it, on average, if its own noise were drawn again.
    """
    top = noisy.topk(k + 1).values
    last_chosen, first_left_out = top[:, k - 1 : k], top[:, k:]
    to_beat = torch.where(noisy > first_left_out, first_left_out, last_chosen)
    load = torch.special.ndtr((clean - to_beat) / spread).sum(0)
    importance = top_shares(noisy, k).sum(0)
    return _squared_variation(importance) + _squared_variation(load)


def _squared_variation(totals: Tensor) -> Tensor:
    return totals.var() / (totals.mean().square() + LEAST_SQUARED_MEAN)


@dataclass(eq=False, kw_only=True)
class GETS(NeuralCalibrator[Mixture]):
    """A scale for each node and class, from a mixture of seven small GCNs.

        p_i = softmax(z_i ⊙ softplus(Σ_m g_im o_im))

    Expert m reads some of the logits, the features and the degree, and gives o_im. A gate gives
    the shares g_im, of which all but a few are 0. It is fitted on the validation nodes, and
    stopped on the train nodes. The defaults are its authors' settings for Cora.

    Logits of shape (N, K) give probabilities of shape (N, K). Predictions can change, since each
    class has its own scale. But if a class has no validation node, those scales would learn to
    suppress it; so all classes then share one, and predictions stay. It applies to a changed graph
    with the same features.

    Args:
        input: What the model's outputs are: "logits", "log_probs" or "probs".
        seed: Fixes the starting weights, the dropout and the gate's noise.
        device: Where it computes: "auto", "cpu" or "cuda".
        epochs: The most epochs. It stops 50 epochs after the train nodes' lowest NLL.
        lr: Adam's learning rate.
        weight_decay: Adam's L2 penalty.
        dropout: The share of each expert's hidden layer that is dropped in training.
        chosen: The number of experts per node, from 1 to 6.
        feature_width: The width that the features are mapped to.
        degree_width: The width of a degree's embedding.
        hidden: The width of each expert's hidden layer.
        balance: The weight of the penalty that keeps all experts in use.

    Example:
        >>> probs = gcso.GETS().fit(logits, data).predict_proba(logits, data)
    """

    changes_predictions = True
    applies_to_changed_graph = True

    epochs: int = 1000
    lr: float = 0.001
    weight_decay: float = 0.0
    dropout: float = 0.5
    chosen: int = 2
    feature_width: int = 16
    degree_width: int = 16
    hidden: int = 16
    balance: float = 1.0

    def _fit(self, z: Tensor, graph: Graph) -> None:
        graph.require("train")
        require_choice(self.chosen, range(1, EXPERTS), "number of chosen experts")
        val, y = graph.val, graph.y
        widths = self._widths_for(z, graph)
        self.widths_ = widths._asdict()
        self.scale_per_class_ = len(y[val].unique()) == z.shape[1]
        mixture = Mixture(widths, self.dropout).to(graph.device)
        optimiser = Adam(mixture.parameters(), self.lr, self.weight_decay)
        on_val, on_train = mixture.inputs(val, z, graph), mixture.inputs(graph.train, z, graph)
        z_train, x_train = z[graph.train], graph.x.take(graph.train)

        def step() -> None:
            clean, spread = mixture.gate(z, graph.x)  # the penalty counts every node
            noisy = clean + spread * torch.randn_like(spread)
            scaled = self._scaled(z[val], mixture.train(), on_val, noisy.index_select(0, val))
            penalty = imbalance(clean, noisy, spread, self.chosen)
            descend(optimiser, F.cross_entropy(scaled, y[val]) + self.balance * penalty)

        def validate() -> Tensor:
            scores, _ = mixture.gate(z_train, x_train)
            scaled = self._scaled(z_train, mixture.eval(), on_train, scores)
            return F.cross_entropy(scaled, y[graph.train])

        train(step, validate, mixture.parameters(), epochs=self.epochs, patience=PATIENCE)
        self._keep(mixture)

    def _predict(self, z: Tensor, graph: Graph) -> Tensor:
        if graph.x.shape[1] != (fitted := Widths(**self.widths_).raw_features):
            raise ValueError(f"Fitted on {fitted} features, not {graph.x.shape[1]}.")
        mixture = self._restored(graph.device)
        inputs = mixture.inputs(torch.arange(len(z), device=z.device), z, graph)
        scores, _ = mixture.gate(z, graph.x)
        return self._scaled(z, mixture, inputs, scores).softmax(1)

    def _scaled(self, z: Tensor, mixture: Mixture, inputs: Inputs, scores: Tensor) -> Tensor:
        mixed = mixture(inputs, top_shares(scores, self.chosen))
        return z * F.softplus(mixed if self.scale_per_class_ else mixed.mean(1, keepdim=True))

    def _widths_for(self, z: Tensor, graph: Graph) -> Widths:
        require_at_least(
            1, feature_width=self.feature_width, degree_width=self.degree_width, hidden=self.hidden
        )
        return Widths(
            logits=z.shape[1],
            features=self.feature_width,
            degree=self.degree_width,
            raw_features=graph.x.shape[1],
            hidden=self.hidden,
            degrees=int(graph.adjacency.pattern.counts.max()) + 1,
        )

    def _like_fitted(self) -> Mixture:
        return Mixture(Widths(**self.widths_), self.dropout)

    def _migrate(self, version: int) -> None:
        if version == 1:
            self.state_, self.scale_per_class_ = _unstacked(vars(self).pop("params_")), True
            degrees, degree = self.state_["degree_embedding"].shape
            raw_features, features = self.state_["gate.feature_map"].shape
            sizes = self.num_classes_, features, degree, raw_features, self.hidden, degrees
            self.widths_ = Widths(*sizes)._asdict()


def _unstacked(old: dict[str, Tensor]) -> dict[str, Tensor]:
    """A mixture's state from format 1, which stacked the weights of each source's readers."""
    state = {
        "degree_embedding": old["embedding"],
        "gate.feature_map": old["gate_map"],
        "gate.from_features": old["gate_x"],
        "gate.from_logits": old["gate_z"],
    }
    hidden, maps = old["b1"].shape[1], iter(old["map"])
    first_layers = {
        "logits": iter(old["from_z"].split(hidden, dim=1)),
        "features": iter(old["from_x"]),
        "degree": iter(old["from_degree"].split(hidden, dim=1)),
    }
    for m, sources in enumerate(EXPERT_SOURCES):
        state |= {f"experts.{m}.{name}": old[name][m] for name in ("b1", "w2", "b2")}
        state |= {f"experts.{m}.w1.{source}": next(first_layers[source]) for source in sources}
        if "features" in sources:
            state[f"experts.{m}.feature_map"] = next(maps)
    return state
