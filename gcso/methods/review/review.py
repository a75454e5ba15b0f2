"""The review loop: ask for labels at random, take the answers, and decide."""

import warnings
from typing import Any, Self

import torch
from torch import Tensor
from torch.nn import functional as F

from gcso.methods.calibrators.open_world.clusters import Clusters
from gcso.methods.checks import as_tensor, as_whole, require_at_least
from gcso.methods.graph import Graph
from gcso.methods.review.coordinates import coordinates
from gcso.methods.review.correction import Answers, corrected
from gcso.methods.review.inputs import open_probabilities, require_error_rate
from gcso.methods.review.sample import (
    NO_ANSWER,
    Interval,
    drawing_seed,
    sample_size,
    share_interval,
)
from gcso.methods.review.selection import Acceptance, least_accepted_confidence, outlook
from gcso.methods.runtime import CPU, predicting, seeded
from gcso.methods.storage import Saveable


class Review(Saveable):
    """Check a calibrator against labels on random nodes, and learn what is safe to accept.

    The *unlabelled* nodes are those in neither `train_mask` nor `val_mask`. `ask` draws from them,
    and `tell` takes your answers. Every answer goes into the probabilities. Only nodes that `ask`
    drew count toward the intervals and the error bound, which therefore hold however the training
    labels were chosen. A drawn node that you pass over counts as an error.

    The review never changes which known class is predicted for a node that has no answer.
    Save it with `save`, and go on later from `gcso.load`, without the graph or the calibrator.

    Args:
        calibrator: Any fitted node calibrator, with K or K + 1 columns.
        logits: The model's outputs for every node, as the calibrator takes them.
        data: The graph. Its labels are not read.
        seed: Fixes the draw.

    Attributes:
        num_classes_: K, which is also the answer for "no known class".
        answers_: (nodes,), with -1 where you have given none.

    Example:
        >>> review = Review(calibrator, logits, data)
        >>> nodes = review.ask(200)
        >>> review.tell(nodes, labels_of(nodes))
        >>> review.ood_share_interval_, review.accept(max_error=0.05)
    """

    def __init__(self, calibrator: Any, logits: Any, data: Any, seed: int = 0) -> None:
        outputs = as_tensor(logits)
        classes = max(2, outputs.reshape(len(outputs), -1).shape[1])  # one column is for two
        self._start(calibrator.predict_proba(logits, data), data, classes, seed, None)

    @classmethod
    def from_probabilities(
        cls, probs: Any, data: Any, num_classes: int, seed: int = 0, order: Any = None
    ) -> Self:
        """A review of probabilities that you have already, such as a `NodeClassifier`'s.

        Args:
            probs: (nodes, K), or (nodes, K + 1) with the last column for "no known class".
            data: The graph.
            num_classes: K.
            seed: Fixes the draw.
            order: All the node numbers in a random order of your own, to draw in that order.
        """
        review = cls.__new__(cls)
        review._start(probs, data, num_classes, seed, order)
        return review

    def _start(self, probs: Any, data: Any, classes: int, seed: int, order: Any) -> None:
        require_at_least(0, seed=seed)
        with seeded(seed, CPU):
            graph = Graph.of(data, CPU)
            self.probs_ = open_probabilities(probs, graph.num_nodes, classes)
            if order is None:
                mixed = drawing_seed(seed, graph.labelled.sort().values.numpy().tobytes())
                order = torch.randperm(
                    len(self.probs_), generator=torch.Generator().manual_seed(mixed)
                )
            order = as_whole(order, "order")
            if not torch.equal(order.sort().values, torch.arange(graph.num_nodes)):
                raise ValueError("order must list every node once.")
            self.order_ = order[~torch.isin(order, graph.labelled)]
            self.coordinates_ = coordinates(self.probs_, graph)
            self.clusters_ = Clusters.fit(self.coordinates_)
            self.answers_ = torch.full((graph.num_nodes,), NO_ANSWER)
            self.told_ = torch.zeros(graph.num_nodes, dtype=torch.bool)
        self.num_classes_, self.asked_ = classes, 0

    @predicting()
    def ask(self, count: int) -> Tensor:
        """Draw unlabelled nodes at random. Ask again for more; no node comes twice.

        Label them in this order. You may stop at any point, but do not pass over the hard ones.

        Args:
            count: How many. You get fewer only if no more are left.
        """
        require_at_least(1, count=count)
        waiting = self.order_[self.asked_ :]
        fresh = (self.answers_[waiting] == NO_ANSWER).nonzero()[:count, 0]
        self.asked_ += int(fresh[-1]) + 1 if len(fresh) == count else len(waiting)
        return waiting[fresh]

    @predicting()
    def tell(self, nodes: Any, labels: Any) -> Self:
        """Take answers, for drawn nodes or for any that you picked. A new one replaces the old.

        Args:
            nodes: Numbers of unlabelled nodes, of shape (answers,).
            labels: For each, a class from 0 to K − 1, K for "no known class", or -1 to skip it.
        """
        if as_tensor(nodes).dtype == torch.bool:
            raise ValueError("nodes must be node numbers, not a mask. Use mask.nonzero().")
        nodes = as_whole(nodes, "nodes").cpu().reshape(-1)
        labels = as_whole(labels, "labels").cpu().reshape(-1)
        if len(nodes) != len(labels):
            raise ValueError(f"There are {len(nodes)} nodes, but {len(labels)} labels.")
        if len(bad := labels[(labels < NO_ANSWER) | (labels > self.num_classes_)]):
            raise ValueError(
                f"{int(bad[0])} is no label. Give a class from 0 to {self.num_classes_ - 1}, "
                f"{self.num_classes_} for no known class, or -1 for no answer."
            )
        if len(bad := nodes[~torch.isin(nodes, self.order_)]):
            raise ValueError(
                f"Node {int(bad[0])} is not among the unlabelled nodes: it is in train_mask or "
                "val_mask, or not in the graph."
            )
        answers = self.answers_.index_put((nodes,), labels)
        if len(bad := nodes[answers[nodes] != labels]):
            raise ValueError(f"Node {int(bad[0])} is given two different labels.")
        self.answers_, self.told_ = answers, self.told_.index_fill(0, nodes, True)
        return self

    @property
    def sample_(self) -> Tensor:
        """The drawn nodes that the intervals and the bound rest on, skipped ones included."""
        asked = self.order_[: self.asked_]
        return asked[: sample_size(self.told_[asked])]

    @property
    def skipped_(self) -> Tensor:
        """The nodes of the sample that have no answer. Each counts as an error."""
        return self.sample_[self.answers_[self.sample_] == NO_ANSWER]

    @predicting()
    def predict_proba(self) -> Tensor:
        """(nodes, K + 1) on the CPU, corrected by the answers. A node with an answer is certain."""
        probs, unlabelled = self.probs_.clone(), self.order_
        labels = self.answers_[unlabelled]
        rows = (labels != NO_ANSWER).nonzero()[:, 0]
        if len(rows):
            answers = Answers(rows, labels[rows], drawn=rows < len(self.sample_))
            memberships = F.normalize(self.clusters_.transform(self.coordinates_[unlabelled]))
            probs[unlabelled] = corrected(probs[unlabelled], memberships, answers).to(probs)
            probs[unlabelled[rows]] = F.one_hot(labels[rows], probs.shape[1]).to(probs)
        return probs

    @property
    def ood_share_(self) -> float:
        """The estimated share of the unlabelled nodes that are of no known class."""
        return self.ood_share_interval_.clip(_mean(self.predict_proba()[self.order_, -1]))

    @property
    def ood_share_interval_(self) -> Interval:
        """Its exact 90% interval, from the random sample alone. With none, that is 0 to 1."""
        return self._interval(self.answers_[self.sample_] == self.num_classes_)

    @property
    def accuracy_(self) -> float:
        """The estimated share of the unlabelled nodes that the calibrator predicts rightly.

        Its prediction is the likeliest known class, which is wrong on a node of no known class.
        """
        _, predicted = self._confidence_and_prediction()
        chances = self.predict_proba()[self.order_, predicted[self.order_]]
        return self.accuracy_interval_.clip(_mean(chances))

    @property
    def accuracy_interval_(self) -> Interval:
        """Its exact 90% interval, from the random sample alone. With none, that is 0 to 1."""
        _, predicted = self._confidence_and_prediction()
        return self._interval(self.answers_[self.sample_] == predicted[self.sample_])

    def accept(self, max_error: float = 0.05) -> Tensor:
        """(nodes,) booleans: the predictions to take as they are.

        The expected share of errors among them is at most `max_error`, and a prediction on a node
        of no known class is an error. Nodes with a label or an answer need no decision, and are
        false. With no random sample nothing is accepted, and a warning says what it would take.

        Args:
            max_error: A fraction between 0 and 1. Choose it before you look at the results.
        """
        acceptance = self.assess(max_error)
        if not acceptance.sample_size:
            warnings.warn(str(acceptance), stacklevel=2)
        return acceptance.accepted

    @predicting()
    def assess(self, max_error: float = 0.05) -> Acceptance:
        """What `accept` gives, with its error's interval, an estimate, and the labels it needs.

        Args:
            max_error: As for `accept`.
        """
        require_error_rate(max_error)
        # The ranking must not have seen the answers, so it is the calibrator's own.
        confidence, predicted = self._confidence_and_prediction()
        sample = self.sample_
        others, wrong = self.order_[len(sample) :], self.answers_[sample] != predicted[sample]
        is_open = self.answers_[others] == NO_ANSWER
        least = least_accepted_confidence(
            confidence[sample], wrong, confidence[others], is_open, max_error
        )

        undecided = others[is_open]
        accepted = torch.zeros(len(confidence), dtype=torch.bool)
        accepted[undecided] = confidence[undecided] >= least
        alike = wrong[confidence[sample] >= least]
        errors = share_interval(int(alike.sum()), 0, len(alike), len(alike) + int(accepted.sum()))
        chances = self.predict_proba()[undecided, predicted[undecided]]
        estimate, labels_needed = outlook(chances, max_error)
        return Acceptance(
            max_error, accepted, len(undecided), len(sample), errors, estimate, labels_needed
        )

    def _confidence_and_prediction(self) -> tuple[Tensor, Tensor]:
        confidence, predicted = self.probs_[:, :-1].max(1)
        return confidence, predicted

    def _interval(self, hits: Tensor) -> Interval:
        return share_interval(int(hits.sum()), len(self.skipped_), len(hits), len(self.order_))


def _mean(values: Tensor) -> float:
    return float(values.double().mean()) if len(values) else 0.0
