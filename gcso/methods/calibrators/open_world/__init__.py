"""Open-world calibration: P(class k) = P(known) · P(class k | known), with no OOD label.

Each part is fitted once, and then transforms any graph that grew from the one it was fitted on.
In reading order:

- `embedding` gives each node coordinates, and `clusters` groups them.
- `classes` gives P(class | known).
- `familiarity` scores how near a node is to the labels, and `share` makes that a probability.
- `clues` describes nodes and problem to the `judge`, which decides what is of no known class.
- `parts` runs these in order.
"""

import warnings
from dataclasses import dataclass
from typing import cast

import torch
from torch import Tensor

from gcso.methods.calibrators.base import Calibrator
from gcso.methods.calibrators.open_world.classes import KnownClasses, Validation
from gcso.methods.calibrators.open_world.embedding import NODES_PER_THREAD, Embedding
from gcso.methods.calibrators.open_world.judge import Panel, Verdict, interval, shipped_weights
from gcso.methods.calibrators.open_world.labels import Labels
from gcso.methods.calibrators.open_world.models import ClosedWorld, OpenWorld
from gcso.methods.calibrators.open_world.parts import Parts
from gcso.methods.calibrators.open_world.ridge import RidgeFit
from gcso.methods.calibrators.open_world.version_1 import StoredAnswers
from gcso.methods.checks import require_at_least, require_choice
from gcso.methods.graph import Graph
from gcso.methods.runtime import seeded, threads_for

LABELS = ("any", "random")
PARTS = ("graph", "evidence", "balance", "gate", "judge")
FEWEST_UNLABELLED, FEWEST_LABELLED = 50, 10  # with fewer, a share would be mostly noise
SURELY_BIASED = 0.9  # the judges' probability from which the labels are said to look biased


@dataclass(eq=False, kw_only=True)
class OpenWorldCalibrator(Calibrator):
    """K + 1 probabilities per node; the last is for "no known class". It runs on the CPU.

    Predictions can change, unless `keep_predictions` is set. It applies to a grown graph, in which
    the old nodes keep their numbers and new ones follow, and raises on any other graph.

    Args:
        input: What the model's outputs are: "logits", "log_probs" or "probs".
        labels: "any" allows for labels that were chosen with a bias. "random" is more exact, if
            you know that each class's labels are a random sample of that class.
        keep_predictions: Never change the model's likeliest known class. By default the labels
            and the neighbours may overrule it, which is more accurate.
        seed: Fixes the clusters.
        without: For ablations, a part to leave out: "graph" (embed the features alone),
            "evidence" (only a temperature for the known classes), "balance" (take the labels for
            a uniform sample), "gate" (take it as given that some nodes are unknown) or "judge"
            (take every unfamiliar node for unknown).

    Attributes:
        ood_share_: The estimated share of the unlabelled nodes that are of no known class.
        ood_share_interval_: Its 90% interval.
        unfamiliar_share_: The share of them that are unlike any labelled node, for either reason.
        labels_look_biased_: True if the labels are clearly not a random sample of each class.
        closed_world_: True if there were too few nodes to judge from. The last column is then 0.

    Example:
        >>> calibrator = OpenWorldCalibrator().fit(logits, data)
        >>> p_unknown = calibrator.predict_proba(logits, data)[:, -1]
    """

    changes_predictions = True
    applies_to_changed_graph = True

    labels: str = "any"
    keep_predictions: bool = False
    seed: int = 0
    without: str | None = None

    _validation = cast(Validation | None, None)  # no setting; it holds labels, so it is never saved

    def cross_fitted_proba(self, folds: int = 5) -> tuple[Tensor, Tensor]:
        """Up to 5,000 validation nodes, and P(class | known) of each without its own label.

        This measures the calibrator near its labels, where the judge changes little and is left
        out. Only a `Review` can measure it on the other nodes.

        Args:
            folds: The weights of the evidence are refitted without each of so many folds.
        """
        require_at_least(2, folds=folds)
        if self._validation is None:
            raise ValueError("Only a calibrator that was just fitted has its validation labels.")
        with seeded(self.seed, self._device()):
            return self._validation.cross_fitted(folds)

    @property
    def _uses_evidence(self) -> bool:
        return self.without != "evidence" and not self.keep_predictions

    def _fit(self, z: Tensor, graph: Graph) -> Tensor | None:
        require_choice(self.labels, LABELS, "labels setting")
        require_choice(self.without, [None, *PARTS], "part")
        labels, unlabelled = Labels.of(z, graph), int((graph.y < 0).sum())
        self.model_: OpenWorld | ClosedWorld | StoredAnswers
        if unlabelled < FEWEST_UNLABELLED or len(graph.labelled) < FEWEST_LABELLED:
            self._fit_closed_world(z, graph, labels)
            warnings.warn(
                f"With {unlabelled} unlabelled and {len(graph.labelled)} labelled nodes (it takes "
                f"{FEWEST_UNLABELLED} and {FEWEST_LABELLED}), unknown classes cannot be judged. "
                "Calibrating as in a closed world.",
                stacklevel=4,
            )
            return None
        with threads_for(graph.num_nodes / NODES_PER_THREAD):
            probs = self._fit_open_world(z, graph, labels)
        if self.labels_look_biased_ and self.labels == "random":
            warnings.warn(
                'The labels do not look like a random sample of each class, so labels="random" may '
                'take unlabelled parts of known classes for unknown. Use labels="any".',
                stacklevel=4,
            )
        return probs

    def _fit_closed_world(self, z: Tensor, graph: Graph, labels: Labels) -> None:
        embedding, embedded = Embedding.fit(graph, labels, use_edges=self.without != "graph")
        classes, _, self._validation = KnownClasses.fit(
            z, RidgeFit.of(embedded.all, labels), graph, labels, self._uses_evidence
        )
        self.model_, self.closed_world_ = ClosedWorld(embedding, classes), True
        self.ood_share_, self.ood_share_interval_ = 0.0, [0.0, 1.0]
        self.unfamiliar_share_, self.labels_look_biased_ = 0.0, False

    def _fit_open_world(self, z: Tensor, graph: Graph, labels: Labels) -> Tensor:
        """Fit the parts, put their case to the judges, and return this graph's probabilities."""
        parts, case, problem, validation = Parts.fit(z, graph, labels, self.without)
        self._validation = validation._replace(use_evidence=self._uses_evidence)
        unlabelled = graph.y < 0
        panel = Panel.of(shipped_weights(self.labels))
        opinion = panel.consider(case.clues[unlabelled], problem)
        gates = torch.ones_like(opinion.gate) if self.without == "gate" else opinion.gate
        verdict = Verdict(panel.state_dict(), opinion.context, gates)
        judged = self.without != "judge"
        model = OpenWorld(parts, verdict if judged else None, self.keep_predictions)

        probs = model.decide(z, case)
        share = probs[unlabelled, -1].mean()
        ends = interval(share, opinion.below.mean(), opinion.above.mean(), panel.stretch)
        biased = opinion.biased
        if self.labels != "any":  # only the judges for any labels have met biased ones
            for_any = Panel.of(shipped_weights("any"))
            biased = for_any.consider(case.clues[unlabelled], problem).biased
        self.model_, self.closed_world_ = model, False
        self.ood_share_, self.ood_share_interval_ = float(share), [float(end) for end in ends]
        self.unfamiliar_share_ = float(case.unfamiliar[unlabelled].mean())
        self.labels_look_biased_ = bool(biased.sigmoid().mean() > SURELY_BIASED)
        return probs

    def _predict(self, z: Tensor, graph: Graph) -> Tensor:
        with threads_for(graph.num_nodes / NODES_PER_THREAD):
            return self.model_.predict(z, graph)

    def _migrate(self, version: int) -> None:
        if version == 1:  # it took the labels for a random sample
            self.model_, self.labels = StoredAnswers.take_from(vars(self)), "random"
            self.unfamiliar_share_, self.labels_look_biased_ = self.ood_share_, False
