"""Training one judge, and scoring it on problems that it has not met."""

import copy
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gcso.methods.calibrators.open_world.judge import Judge, Opinion
from gcso.reproduction.simulation.examples import NODES, Examples

STEPS, LR, WEIGHT_DECAY = 11_000, 6e-3, 0.1  # about 60 passes over the problems
TUNING_STEPS, TUNING_LR = 1_500, 2e-3  # from the judge for any labels, to that for random ones
PROBLEMS_PER_STEP, NODES_PER_STEP = 32, 320
# There are few graphs, and a judge must not know one by its clues. So each problem's clues are
# moved by this many of their standard deviations.
PROBLEM_NOISE, NODE_NOISE = 0.2, 0.08
# The ECE counts once in the loss where a class is unknown, and this many times where none is.
# If the labels may be biased, inventing unknown nodes is the worse mistake.
ALL_KNOWN_WEIGHT = {"any": 2.0, "random": 1.0}
TAIL = 0.05  # at each end of the 90% interval
INTERVAL_WEIGHT, BIAS_WEIGHT = 2.0, 0.03  # so that neither loss outweighs that of the nodes
LEAST_LOG_PROBABILITY = -12.0  # a wrong label in the data must not outweigh a whole problem
BINS = 10


class Answers(NamedTuple):
    opinion: Opinion
    unknown: Tensor
    log_probs: Tensor  # of P(class | known)

    @property
    def confidence(self) -> Tensor:
        return (1 - self.unknown) * self.log_probs[..., 0].exp()


def answer(judge: Judge, batch: Examples) -> Answers:
    opinion = judge.consider(batch.node_clues, batch.problem_clues)
    unknown, sharpness = judge(batch.node_clues, opinion.context, opinion.gate)
    return Answers(opinion, unknown, (batch.logits * sharpness[..., None]).log_softmax(2))


def open_ece(confidence: Tensor, right: Tensor) -> Tensor:
    """Of each problem. The gradient passes through the confidences, and not through their bins."""
    bins = (BINS * confidence.detach()).long().clamp(max=BINS - 1)
    gaps = torch.zeros(len(bins), BINS).scatter_add(1, bins, confidence - right.float())
    return gaps.abs().sum(1) / bins.shape[1]


def loss(answers: Answers, batch: Examples, biased: Tensor, all_known_weight: float) -> Tensor:
    """The log loss and the ECE of the nodes, and the losses of the opinion on the problem."""
    unknown, opinion = answers.unknown.clamp(1e-6, 1 - 1e-6), answers.opinion
    of_true_class = answers.log_probs.gather(2, batch.column.clamp(min=0)[..., None])[..., 0]
    if_known = (1 - unknown).log() + of_true_class.clamp(min=LEAST_LOG_PROBABILITY)
    log_loss = -torch.where(batch.column < 0, unknown.log(), if_known).mean()
    weight = torch.where(batch.share > 0, 1.0, all_known_weight)
    ece = (weight * open_ece(answers.confidence, batch.column == 0)).mean()

    error = unknown.mean(1).detach() - batch.share
    tails = _pinball(error - opinion.below) + _pinball(-error - opinion.above)
    bias = F.binary_cross_entropy_with_logits(opinion.biased, biased.float())
    return log_loss + ece + INTERVAL_WEIGHT * tails + BIAS_WEIGHT * bias


def _pinball(excess: Tensor) -> Tensor:
    """Is lowest when a share TAIL of the errors exceed their bounds."""
    return torch.maximum((1 - TAIL) * excess, -TAIL * excess).mean()


def train_judges(examples: Examples, biased: Tensor) -> dict[str, Judge]:
    """A judge for each value of `labels=`. The mask `biased` says which labels were not random."""
    judge = Judge()
    judge.scale_node.fit(examples.node_clues[:, :: NODES // 32].flatten(0, 1))
    judge.scale_problem.fit(examples.problem_clues)
    _train(judge, examples, biased, STEPS, LR, ALL_KNOWN_WEIGHT["any"])
    tuned = copy.deepcopy(judge)
    _train(
        tuned,
        examples.take(~biased),
        biased[~biased],
        TUNING_STEPS,
        TUNING_LR,
        ALL_KNOWN_WEIGHT["random"],
    )
    return {"any": judge, "random": tuned}


def _train(
    judge: Judge, examples: Examples, biased: Tensor, steps: int, lr: float, all_known_weight: float
) -> None:
    optimiser = torch.optim.AdamW(judge.parameters(), lr, weight_decay=WEIGHT_DECAY, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, lr, steps, pct_start=0.1)
    for _ in range(steps):
        problems = torch.randint(len(biased), (PROBLEMS_PER_STEP,))
        batch = _noisy_sample(examples.take(problems), judge)
        optimiser.zero_grad()
        loss(answer(judge, batch), batch, biased[problems], all_known_weight).backward()
        nn.utils.clip_grad_norm_(judge.parameters(), 1.0)
        optimiser.step()
        schedule.step()


def _noisy_sample(batch: Examples, judge: Judge) -> Examples:
    """Some of each problem's nodes, with noise on the clues."""
    start = int(torch.randint(NODES - NODES_PER_STEP, ()))
    nodes = slice(start, start + NODES_PER_STEP)
    node_noise = NODE_NOISE * judge.scale_node.spread * torch.randn_like(batch.node_clues[:, :1])
    noise = PROBLEM_NOISE * judge.scale_problem.spread * torch.randn_like(batch.problem_clues)
    return batch._replace(
        node_clues=batch.node_clues[:, nodes] + node_noise,
        problem_clues=batch.problem_clues + noise,
        logits=batch.logits[:, nodes],
        column=batch.column[:, nodes],
    )
