"""A simulated problem, cut down to what a judge trains on."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from gcso.methods.calibrators.open_world.labels import Labels
from gcso.methods.calibrators.open_world.parts import Parts
from gcso.methods.graph import Graph
from gcso.methods.runtime import seeded
from gcso.reproduction.data.benchmarks import without_answers
from gcso.reproduction.simulation.problems import Problem

NODES = 1024  # unlabelled nodes are kept of each problem; an ECE on them has a floor near 2 points
TOP = 5  # classes are kept of each node, and one column for all others, so that problems stack
ABSENT = -1e3  # the logit of a column that a problem with few classes does not have


class Examples(NamedTuple):
    """Every field has the problems as its first axis."""

    node_clues: Tensor  # (problems, NODES, clues)
    problem_clues: Tensor
    logits: Tensor  # (problems, NODES, TOP + 1), likeliest class first
    column: Tensor  # that of the node's true class, or -1 if it is of no known class
    share: Tensor  # the true one
    baseline_confidence: Tensor  # temperature scaling's, to report beside ours
    baseline_right: Tensor

    @staticmethod
    def join(many: Sequence["Examples"]) -> "Examples":
        return Examples(*map(torch.cat, zip(*many, strict=True)))

    def take(self, problems: Tensor) -> "Examples":
        return Examples(*(field[problems] for field in self))


def example(problem: Problem) -> Examples:
    """Fit the calibrator's parts, which see no answer, and set the answers beside their clues."""
    data, z, cpu = problem.data, problem.logits, torch.device("cpu")
    graph, unlabelled = Graph(without_answers(data), cpu), data.test_mask.nonzero()[:, 0]
    with seeded(0, cpu):
        parts, case, problem_clues, _ = Parts.fit(z, graph, Labels.of(z, graph))
        nodes = unlabelled[torch.randperm(len(unlabelled))[torch.arange(NODES) % len(unlabelled)]]

    y = data.y[nodes]
    padded = F.pad(case.logits[nodes].log_softmax(1), (0, TOP), value=ABSENT)
    ordered, classes = padded.sort(dim=1, descending=True)
    logits = torch.cat([ordered[:, :TOP], ordered[:, TOP:].logsumexp(1, keepdim=True)], 1)
    column = (classes == y[:, None]).float().argmax(1).clamp(max=TOP).where(y >= 0, -1)
    confidence, predicted = (z[nodes] / parts.classes.temperature).softmax(1).max(1)
    share = data.ood_mask[unlabelled].float().mean()
    fields = case.clues[nodes], problem_clues, logits, column, share, confidence, predicted == y
    return Examples(*(field[None] for field in fields))
