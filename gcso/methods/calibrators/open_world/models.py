"""What a fitted calibrator predicts with. Neither model reads a label."""

from dataclasses import dataclass

import torch
from torch import Tensor

from gcso.methods.calibrators.open_world.classes import KnownClasses
from gcso.methods.calibrators.open_world.embedding import Embedding
from gcso.methods.calibrators.open_world.judge import Verdict
from gcso.methods.calibrators.open_world.parts import Case, Parts
from gcso.methods.graph import Graph
from gcso.methods.storage import Part


def with_unknown(logits: Tensor, unknown: Tensor) -> Tensor:
    """(nodes, K + 1): P(class k) = P(known) · P(class k | known), then P(unknown)."""
    probs = torch.empty(len(logits), logits.shape[1] + 1, dtype=torch.float64)
    probs[:, :-1], probs[:, -1] = logits.softmax(1, dtype=torch.float64), unknown
    probs[:, :-1] *= 1 - probs[:, -1:]
    return probs


@dataclass(eq=False)
class OpenWorld(Part):
    """With no verdict, which is for ablations, every unfamiliar node counts as unknown."""

    parts: Parts
    verdict: Verdict | None
    keep_predictions: bool

    def predict(self, z: Tensor, graph: Graph) -> Tensor:
        return self.decide(z, self.parts.transform(z, graph))

    def decide(self, z: Tensor, case: Case) -> Tensor:
        logits = (
            z.double() / self.parts.classes.temperature if self.keep_predictions else case.logits
        )
        if self.verdict is None:
            return with_unknown(logits, case.unfamiliar)
        unknown, sharpness = self.verdict.transform(case.clues)
        return with_unknown(logits * sharpness[:, None], unknown)


@dataclass(eq=False)
class ClosedWorld(Part):
    """For a graph with too few nodes to judge from. No node is unknown."""

    embedding: Embedding
    classes: KnownClasses

    def predict(self, z: Tensor, graph: Graph) -> Tensor:
        evidence = self.classes.ridge.transform(self.embedding.transform(graph).all)
        logits = self.classes.transform(z, evidence, graph)
        return with_unknown(logits, torch.zeros(len(z)))
