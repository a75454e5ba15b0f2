"""The parts in their order: from logits and a graph to all that the judge needs."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from gcso.methods.calibrators.open_world.classes import (
    KnownClasses,
    Validation,
    models_word,
    prior_shift,
)
from gcso.methods.calibrators.open_world.clues import Clues, Landmarks, Readings, describe_problem
from gcso.methods.calibrators.open_world.clusters import Clusters
from gcso.methods.calibrators.open_world.embedding import Embedding
from gcso.methods.calibrators.open_world.familiarity import Familiarity, Scores
from gcso.methods.calibrators.open_world.labels import Labels
from gcso.methods.calibrators.open_world.propensity import label_propensity
from gcso.methods.calibrators.open_world.ridge import RidgeFit
from gcso.methods.calibrators.open_world.share import Share, separation_of_classes
from gcso.methods.graph import Graph
from gcso.methods.storage import Part


class Case(NamedTuple):
    """What is put before the judge, for every node."""

    logits: Tensor  # of P(class | known)
    clues: Tensor
    unfamiliar: Tensor


class Placed(NamedTuple):
    """What follows from each node's coordinates, and takes far less memory than they do."""

    evidence: Tensor  # the ridge regression's scores
    memberships: Tensor
    familiarity: Scores


class Fitted(NamedTuple):
    parts: "Parts"
    case: Case  # what `transform` gives on the same graph
    problem: Tensor  # the clues about the problem as a whole
    validation: Validation


@dataclass(eq=False)
class Parts(Part):
    embedding: Embedding
    classes: KnownClasses
    clusters: Clusters
    familiarity: Familiarity
    share: Share
    clues: Clues

    @staticmethod
    def fit(z: Tensor, graph: Graph, labels: Labels, without: str | None = None) -> Fitted:
        balance, evidence = without != "balance", without != "evidence"
        embedding, embedded = Embedding.fit(graph, labels, use_edges=without != "graph")
        clusters = Clusters.fit(embedded.all)
        memberships = clusters.transform(embedded.all)
        familiarity, held_out = Familiarity.fit(embedded.all, memberships, labels, balance)
        landmarks = Landmarks.of(embedded, memberships, labels)
        regression = RidgeFit.of(embedded.all, labels)
        scores = familiarity.transform(embedded.all, memberships)
        placed = Placed(regression.scores, memberships, scores)
        del embedded  # a third of all the memory, on a large graph

        classes, logits, validation = KnownClasses.fit(z, regression, graph, labels, evidence)
        propensity, shift = torch.ones(len(z)), torch.zeros(labels.num_classes)
        if balance:
            propensity = label_propensity(logits.softmax(1), graph, labels)
            shift = prior_shift(logits, propensity, labels)
        share, about_share = Share.fit(
            score=scores.overall.index_put((labels.nodes,), held_out),
            pool=(logits + shift).softmax(1) * propensity[:, None],
            separation=separation_of_classes(logits, labels),
            labels=labels,
            by_class=balance,
        )
        unfamiliar = share.transform(scores.overall)
        if balance and evidence:  # again, now that unfamiliar nodes can be left out of the shares
            familiar = 1 - share.some * unfamiliar
            shift = prior_shift(logits, familiar.square() * propensity, labels)
            classes.bias += shift + models_word(logits + shift, z / classes.temperature, labels)

        logits, read = _read(z, graph, placed, classes, share)
        clues = Clues.fit(read, landmarks, held_out, propensity, graph, labels)
        parts = Parts(embedding, classes, clusters, familiarity, share, clues)
        problem = describe_problem(
            read, landmarks, about_share, clues.class_shift, propensity, graph, labels
        )
        return Fitted(parts, parts._case(logits, read, graph), problem, validation)

    def transform(self, z: Tensor, graph: Graph) -> Case:
        """It reads no label, and the graph may have grown."""
        logits, read = _read(z, graph, self._place(graph), self.classes, self.share)
        return self._case(logits, read, graph)

    def _place(self, graph: Graph) -> Placed:
        embedded = self.embedding.transform(graph).all
        memberships = self.clusters.transform(embedded)
        scores = self.familiarity.transform(embedded, memberships)
        return Placed(self.classes.ridge.transform(embedded), memberships, scores)

    def _case(self, logits: Tensor, read: Readings, graph: Graph) -> Case:
        return Case(logits, self.clues.transform(read, graph), read.some * read.unfamiliar)


def _read(
    z: Tensor, graph: Graph, placed: Placed, classes: KnownClasses, share: Share
) -> tuple[Tensor, Readings]:
    logits = classes.transform(z, placed.evidence, graph)
    return logits, Readings(
        memberships=placed.memberships,
        model_lead=(z.amax(1) - z.mean(1)) / classes.temperature,
        probs=logits.softmax(1),
        evidence=placed.evidence,
        familiarity=placed.familiarity,
        unfamiliar=share.transform(placed.familiarity.overall),
        some=share.some,
    )
