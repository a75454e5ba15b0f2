"""Open-world calibration: P(class k) = P(known) · P(class k | known), with no OOD label."""

import warnings
from dataclasses import dataclass

import torch
from torch import Tensor

from gcso.calibrators.base import Calibrator
from gcso.calibrators.open_world import classes, familiarity
from gcso.calibrators.open_world.share import Unknowns, estimate_unknowns
from gcso.calibrators.temperature import fit_temperature
from gcso.checks import require_choice
from gcso.graph import Graph, fingerprint
from gcso.matrices import Sparse

PARTS = ("graph", "evidence", "balance", "gate")
FEWEST_UNLABELLED, FEWEST_LABELLED = 50, 10


@dataclass(eq=False, kw_only=True)
class OpenWorldCalibrator(Calibrator):
    """K + 1 probabilities per node; the last is for "no known class". It runs on the CPU.

    It assumes only that the labelled nodes of a class are typical of that class, up to their
    degree. Predictions can change. It does not apply to a changed graph, and raises on one.

    Args:
        without: For ablations, a part to leave out: "graph" (embed the features alone),
            "evidence" (temperature scaling for the known classes), "balance" (take the labels
            for a uniform sample) or "gate" (take it as given that some nodes are unknown).

    Attributes:
        ood_share_: The estimated share of the unlabelled nodes that are of no known class.
        ood_share_interval_: Its 90% interval.
        closed_world_: True if there were too few nodes to judge from. The last column is then 0.
    """

    changes_predictions = True
    applies_to_changed_graph = False

    seed: int = 0
    without: str | None = None

    def _fit(self, z: Tensor, graph: Graph) -> None:
        require_choice(self.without, [None, *PARTS], "part")
        embedding = familiarity.embed(graph, use_edges=self.without != "graph")
        self.temperature_ = fit_temperature(z[graph.val], graph.y[graph.val])
        self.evidence_ = classes.evidence(embedding, graph, z.shape[1])
        columns, unlabelled = self._columns(z, graph), int((graph.y < 0).sum())
        self.closed_world_ = unlabelled < FEWEST_UNLABELLED or len(graph.labelled) < FEWEST_LABELLED
        unknowns, popularity = Unknowns(torch.ones(len(z)), 0.0, (0.0, 1.0)), torch.ones(len(z))
        if self.closed_world_:
            warnings.warn(
                f"With {unlabelled} unlabelled and {len(graph.labelled)} labelled nodes (it takes "
                f"{FEWEST_UNLABELLED} and {FEWEST_LABELLED}), unknown classes cannot be judged. "
                "Calibrating as in a closed world.",
                stacklevel=3,
            )
        else:
            scorer, balance = familiarity.Scorer(embedding, graph), self.without != "balance"
            for _ in range(2):  # who is unknown depends on the classes' sizes, and the reverse
                probs = self._fit_classes(columns, unknowns.known.float(), popularity, graph)
                if balance:
                    popularity = familiarity.popularity(graph, probs, unknowns.known.float())
                score = scorer(popularity, balance)
                unknowns = estimate_unknowns(score, probs, popularity, graph, self.without)
        self._fit_classes(columns, unknowns.known.float(), popularity, graph)
        self.known_, self.ood_share_ = unknowns.known, unknowns.share
        self.ood_share_interval_, self.graph_ = list(unknowns.interval), _identity(graph)

    def _fit_classes(
        self, columns: Tensor, known: Tensor, popularity: Tensor, graph: Graph
    ) -> Tensor:
        """Set the columns' weights and the classes' biases, and return P(class | known)."""
        self.weights_, self.bias_ = torch.eye(4)[0], torch.zeros(columns.shape[1])
        # Labels would only speak against a class that has none, so then the model is believed.
        if self.without != "evidence" and len(graph.y[graph.labelled].unique()) == len(self.bias_):
            val, importance = graph.val, 1 / popularity[graph.val]
            self.weights_, self.bias_ = classes.combine(columns[val], graph.y[val], importance)
            if self.without != "balance" and not self.closed_world_:
                logits = columns @ self.weights_ + self.bias_
                self.bias_ += classes.prior_shift(logits, known, importance, graph)
        return (columns @ self.weights_ + self.bias_).softmax(1)

    def _columns(self, z: Tensor, graph: Graph) -> Tensor:
        return classes.columns(z / self.temperature_, self.evidence_, graph)

    def _predict(self, z: Tensor, graph: Graph) -> Tensor:
        if _identity(graph) != self.graph_:
            raise ValueError(
                "This is not the graph that the OpenWorldCalibrator was fitted on: its nodes, "
                "edges or features differ. Fit it again on this graph."
            )
        probs = (self._columns(z, graph) @ self.weights_ + self.bias_).double().softmax(1)
        known = self.known_.double()[:, None]
        return torch.cat([probs * known, 1 - known], 1)


def _identity(graph: Graph) -> str:
    matrices = [graph.adjacency, *([graph.x] if graph.has_features else [])]
    patterns = [
        t for m in matrices if isinstance(m, Sparse) for t in (m.pattern.ptr, m.pattern.col)
    ]
    return fingerprint(*patterns, *(matrix.values for matrix in matrices))
