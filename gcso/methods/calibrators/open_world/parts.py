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
from gcso.methods.calibrators.open_world.clues import Clues, Readings, describe_problem
from gcso.methods.calibrators.open_world.clusters import Clusters
from gcso.methods.calibrators.open_world.embedding import Embedded, Embedding
from gcso.methods.calibrators.open_world.familiarity import Familiarity
from gcso.methods.calibrators.open_world.labels import Labels
from gcso.methods.calibrators.open_world.propensity import label_propensity
from gcso.methods.calibrators.open_world.share import Share, separation_of_classes
from gcso.methods.graph import Graph
from gcso.methods.storage import Part


class Case(NamedTuple):
    """What is put before the judge, for every node."""

    logits: Tensor  # of P(class | known)
    clues: Tensor
    unfamiliar: Tensor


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
        classes, logits, validation = KnownClasses.fit(z, embedded.all, graph, labels, evidence)
        clusters = Clusters.fit(embedded.all)
        memberships = clusters.transform(embedded.all)
        familiarity, held_out = Familiarity.fit(embedded.all, memberships, labels, balance)
        scores = familiarity.transform(embedded.all, memberships)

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

        logits, read = _read(z, graph, embedded, memberships, classes, familiarity, share)
        clues = Clues.fit(read, held_out, propensity, graph, labels)
        parts = Parts(embedding, classes, clusters, familiarity, share, clues)
        problem = describe_problem(read, about_share, clues.class_shift, propensity, graph, labels)
        return Fitted(parts, parts._case(logits, read, graph), problem, validation)

    def transform(self, z: Tensor, graph: Graph) -> Case:
        """It reads no label, and the graph may have grown."""
        embedded = self.embedding.transform(graph)
        memberships = self.clusters.transform(embedded.all)
        logits, read = _read(
            z, graph, embedded, memberships, self.classes, self.familiarity, self.share
        )
        return self._case(logits, read, graph)

    def _case(self, logits: Tensor, read: Readings, graph: Graph) -> Case:
        return Case(logits, self.clues.transform(read, graph), read.some * read.unfamiliar)


def _read(
    z: Tensor,
    graph: Graph,
    embedded: Embedded,
    memberships: Tensor,
    classes: KnownClasses,
    familiarity: Familiarity,
    share: Share,
) -> tuple[Tensor, Readings]:
    evidence = classes.ridge.transform(embedded.all)
    logits = classes.transform(z, evidence, graph)
    scores = familiarity.transform(embedded.all, memberships)
    return logits, Readings(
        embedded=embedded,
        memberships=memberships,
        model=z / classes.temperature,
        probs=logits.softmax(1),
        evidence=evidence,
        familiarity=scores,
        unfamiliar=share.transform(scores.overall),
        some=share.some,
    )
