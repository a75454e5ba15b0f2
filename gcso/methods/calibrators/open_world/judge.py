"""The judge: a small network that tells "of no known class" from "unlike any labelled node".

No formula can. A cluster with no label may be a new class or an unlabelled part of a known one,
and which is likelier depends on how real classes and real labellers behave. So the judge learns
it, from thousands of simulated problems with known answers (`make weights`), and is never
fitted to a user's graph. There is one panel of judges for each value of `labels=`.

    context     = f(the problem's clues, the mean over unlabelled nodes of e(node's clues))
    P(unknown)  = σ(gate(context)) · σ(g₁(node's clues, context))
    P(class | known) ∝ exp(exp(g₂(node's clues, context)) · logits)

The gate closes when no class seems to be unknown. g₂ softens the known classes far from any label.
"""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

import safetensors.torch
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gcso.methods.calibrators.open_world.clues import NodeClues, ProblemClues
from gcso.methods.storage import Part

WEIGHTS = Path(__file__).with_name("judges.safetensors")
WIDTH = 48  # of the hidden layers, which gives a judge about 10,000 weights
NODE_CLUES, PROBLEM_CLUES = len(NodeClues._fields), len(ProblemClues._fields)
LOG_SHARPNESS = (-3.0, 0.2)  # logits may be all but erased, but no clue justifies much sharper ones
HEARD_NODES = 20_000  # are enough for the mean in the context
SCORED_AT_ONCE = 2**15  # nodes, whose hidden states then stay in the processor's cache
USUAL_ERROR = 0.1  # of a share: the unit in which a judge states its own
LEAST_ERROR = 0.005  # so that no interval rules out a rare unknown class


class Opinion(NamedTuple):
    """A judge's view of a problem as a whole. Each field has the problems as its first axis."""

    context: Tensor
    gate: Tensor  # a probability
    below: Tensor  # how far the true share may lie below the estimate
    above: Tensor
    biased: Tensor  # the log odds that the labels are not a random sample of each class


class Scale(nn.Module):
    """Cuts each clue to the range that was met in training, then standardises it."""

    OUTLIERS = 0.002  # at each end

    def __init__(self, clues: int) -> None:
        super().__init__()
        self.statistics = nn.Buffer(torch.zeros(4, clues))

    @property
    def spread(self) -> Tensor:
        return self.statistics[3]

    def fit(self, clues: Tensor) -> None:
        low, high = clues.quantile(torch.tensor([self.OUTLIERS, 1 - self.OUTLIERS]), dim=0)
        spread, mean = torch.std_mean(clues.clamp(low, high), 0)
        self.statistics.copy_(torch.stack([low, high, mean, spread]))

    def forward(self, clues: Tensor) -> Tensor:
        low, high, mean, spread = self.statistics
        return (clues.clamp(low, high) - mean) / spread


class Judge(nn.Module):
    """Node clues have shape (problems, nodes, clues), and problem clues (problems, clues)."""

    def __init__(self) -> None:
        super().__init__()
        self.scale_node, self.scale_problem = Scale(NODE_CLUES), Scale(PROBLEM_CLUES)
        self.hear = nn.Sequential(nn.Linear(NODE_CLUES, WIDTH), nn.SiLU())
        self.context = nn.Sequential(nn.Linear(PROBLEM_CLUES + WIDTH, WIDTH), nn.SiLU())
        self.about_problem = nn.Linear(WIDTH, 4)
        self.from_node, self.from_context = nn.Linear(NODE_CLUES, WIDTH), nn.Linear(WIDTH, WIDTH)
        self.about_node = nn.Sequential(
            nn.SiLU(), nn.Linear(WIDTH, WIDTH), nn.SiLU(), nn.Linear(WIDTH, 2)
        )
        self.shortcut = nn.Linear(NODE_CLUES, 2)

    def consider(self, nodes: Tensor, problem: Tensor) -> Opinion:
        """From the clues of some unlabelled nodes, and of the problem."""
        heard = self.hear(self.scale_node(nodes)).mean(1)
        context = self.context(torch.cat([self.scale_problem(problem), heard], 1))
        gate, below, above, biased = self.about_problem(context).unbind(1)
        below, above = USUAL_ERROR * F.softplus(below), USUAL_ERROR * F.softplus(above)
        return Opinion(context, gate.sigmoid(), below, above, biased)

    def forward(self, nodes: Tensor, context: Tensor, gate: Tensor) -> tuple[Tensor, Tensor]:
        """Each node's P(unknown), and the factor for its logits."""
        nodes = self.scale_node(nodes)
        hidden = self.from_node(nodes) + self.from_context(context)[:, None]
        unknown, sharpness = (self.about_node(hidden) + self.shortcut(nodes)).unbind(2)
        return gate[:, None] * unknown.sigmoid(), sharpness.clamp(*LOG_SHARPNESS).exp()


class Panel(nn.Module):
    """Judges that learned from different graphs, and whose answers are averaged.

    A judge understates its errors on graphs that it has not met. `stretch` makes up for that, with
    one factor for each end of the interval.
    """

    def __init__(self, judges: list[Judge]) -> None:
        super().__init__()
        self.judges, self.stretch = nn.ModuleList(judges), nn.Buffer(torch.ones(2))

    @staticmethod
    def of(weights: dict[str, Tensor]) -> "Panel":
        count = sum(name.endswith("shortcut.bias") for name in weights)
        with torch.device("meta"):  # so that nothing is drawn from the caller's random stream
            panel = Panel([Judge() for _ in range(count)])
        panel.load_state_dict(weights, assign=True)
        return panel.requires_grad_(False)

    def consider(self, nodes: Tensor, problem: Tensor) -> Opinion:
        """One problem's opinions, with the judges as their first axis."""
        nodes = nodes[:: 1 + len(nodes) // HEARD_NODES]
        opinions = [judge.consider(nodes[None], problem[None]) for judge in self.members]
        return Opinion(*map(torch.cat, zip(*opinions, strict=True)))

    @property
    def members(self) -> list[Judge]:
        return [judge for judge in self.judges if isinstance(judge, Judge)]


def interval(share: Tensor, below: Tensor, above: Tensor, stretch: Tensor) -> tuple[Tensor, Tensor]:
    """The 90% interval of a share."""
    low = share - stretch[0] * below - LEAST_ERROR
    high = share + stretch[1] * above + LEAST_ERROR
    return low.clamp(min=0), high.clamp(max=1)


@cache
def shipped_weights(labels: str) -> dict[str, Tensor]:
    """The weights of the panel for one value of `labels=`."""
    tensors = safetensors.torch.load_file(WEIGHTS)
    prefix = f"{labels}."
    return {k.removeprefix(prefix): v for k, v in tensors.items() if k.startswith(prefix)}


@dataclass(eq=False)
class Verdict(Part):
    """A panel's view of one problem. It holds the weights, so a later release cannot change it."""

    weights: dict[str, Tensor]
    contexts: Tensor
    gates: Tensor

    def transform(self, clues: Tensor) -> tuple[Tensor, Tensor]:
        """Each node's P(unknown), and the factor for its logits."""
        judges = Panel.of(self.weights).members
        answers = torch.zeros(2, len(clues))
        for judge, context, gate in zip(judges, self.contexts, self.gates, strict=True):
            for start in range(0, len(clues), SCORED_AT_ONCE):
                nodes = slice(start, start + SCORED_AT_ONCE)
                answers[:, nodes] += torch.cat(judge(clues[None, nodes], context[None], gate[None]))
        unknown, sharpness = answers / len(judges)
        return unknown, sharpness
