"""All that `gcso calibrate` finds, before any of it is put into words."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from gcso.methods.metrics import Array, known_columns
from gcso.methods.review.groups import NO_GROUP, Group
from gcso.methods.review.review import Review
from gcso.methods.review.sample import NO_ANSWER
from gcso.methods.review.selection import Acceptance
from gcso.own_graph.fitting import Arrays, Fit, cross_fitted
from gcso.own_graph.reading import UserGraph

DECISIONS = ("accept", "review", "unknown")
ACCEPT, REVIEW, UNKNOWN = range(3)
FEWEST_TO_JUDGE = 30  # rows; with fewer, an accuracy's interval is some 30 points wide


@dataclass(frozen=True, eq=False)
class Check:
    """Nodes of known classes whose labels the fit did not see, and P(class | known) on them.

    Attributes:
        source: What the nodes are, in words.
        nodes: Their numbers, and `y` their classes.
        before: From the model alone.
        after: From the calibrator, without any reviewed answer.
    """

    source: str
    nodes: Array
    y: Array
    before: Tensor
    after: Tensor

    @staticmethod
    def of(graph: UserGraph, data: Arrays, fit: Fit, review: Review, seed: int) -> "Check | None":
        """On the best nodes that there are enough of: drawn at random, test, or validation."""
        classes, sample, answers = (
            len(graph.classes),
            review.sample_.numpy(),
            review.answers_.numpy(),
        )
        drawn = sample[(answers[sample] != NO_ANSWER) & (answers[sample] < classes)]
        test = np.flatnonzero(graph.test & (graph.y >= 0))

        def check(source: str, nodes: Array, y: Array, after: Tensor | None = None) -> Check:
            after = known_columns(fit.probs[nodes], classes) if after is None else after
            return Check(source, nodes, y[nodes], fit.logits[nodes].softmax(1), after)

        if len(drawn) >= FEWEST_TO_JUDGE:
            return check("reviewed nodes of known classes", drawn, answers)
        if len(test) >= FEWEST_TO_JUDGE or (len(test) and not fit.is_new):
            return check("test rows", test, graph.y)
        if not fit.is_new:
            return None
        nodes, after = cross_fitted(fit, data, seed)
        return check("validation rows, cross-fitted", nodes, graph.y, after)

    @property
    def right(self) -> Array:
        return self.after.argmax(1).numpy() == self.y


@dataclass(frozen=True, eq=False)
class Findings:
    """The graph, the fit and the review, and what follows from them for each node.

    Attributes:
        probs: (nodes, K + 1), with the review's corrections.
        group_of: (nodes,), a place in `groups` or -1.
        answer_names: The labels in the reviewed sheet as they were written, by node.
        review_notes: Sentences on how that sheet was read.
    """

    graph: UserGraph
    fit: Fit
    check: Check | None
    review: Review
    acceptance: Acceptance
    probs: Tensor
    group_of: Array
    groups: list[Group]
    answer_names: dict[int, str]
    review_notes: list[str]

    @property
    def has_unknown(self) -> bool:
        """Whether anything says which nodes are unknown: the method, or a reviewer."""
        return self.fit.probs.shape[1] > len(self.graph.classes) or bool(self.answered.any())

    @cached_property
    def unlabelled(self) -> Array:
        return ~(self.graph.train | self.graph.val)

    @cached_property
    def answered(self) -> Array:
        return (self.review.answers_ != NO_ANSWER).numpy()

    @cached_property
    def prediction(self) -> Array:
        """The likeliest known class. Where none has any chance, it is the calibrator's."""
        confidence, predicted = self.probs[:, :-1].max(1)
        return torch.where(confidence > 0, predicted, self.review.probs_[:, :-1].argmax(1)).numpy()

    @cached_property
    def confidence(self) -> Array:
        return self.probs[:, :-1].amax(1).float().numpy()

    @cached_property
    def p_unknown(self) -> Array:
        return self.probs[:, -1].float().numpy()

    @cached_property
    def decision(self) -> Array:
        """Each node's place in DECISIONS. Nothing is accepted until a bound holds."""
        decision = np.where(self.group_of == NO_GROUP, REVIEW, UNKNOWN)
        accepted = self.acceptance.accepted.numpy()
        if accepted.any() or (self.answered.any() and not self.acceptance.open_nodes):
            label = np.where(self.unlabelled, self.review.answers_.numpy(), self.graph.y)
            decision[accepted | (self.prediction == label)] = ACCEPT
        return decision

    def predictions(self) -> pa.Table:
        """One row per node, in the input's order. `p_unknown` is null if nothing gives one."""
        classes, known = self.graph.classes, self.probs[:, :-1].float().T.contiguous().numpy()
        no_unknown = pa.nulls(len(self.probs), pa.float32())
        return pa.table(
            {
                "id": self.graph.ids,
                "prediction": pa.array(classes).take(self.prediction),
                "confidence": self.confidence,
                "p_unknown": self.p_unknown if self.has_unknown else no_unknown,
                **{f"prob_{name}": column for name, column in zip(classes, known, strict=True)},
                "decision": pa.array(DECISIONS).take(self.decision),
                "group": pa.array(self.group_of, mask=self.group_of == NO_GROUP),
            }
        )
