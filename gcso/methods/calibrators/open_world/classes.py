"""P(class | known): the model's logits, with evidence from the labels and the neighbours.

    logits = w₁ z + w₂ r + w₃ (P z − z) + w₄ (P³ z − z) + b

z is the model's logits and r a ridge regression's on the embedding, each over its temperature.
P is the mean over neighbours. The weights w and the biases b are fitted on the validation nodes.
"""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from scipy.optimize import minimize
from torch import Tensor
from torch.nn import functional as F

from gcso.methods.calibrators.open_world.labels import Labels
from gcso.methods.calibrators.open_world.ridge import Ridge, RidgeFit
from gcso.methods.calibrators.temperature import fit_temperature
from gcso.methods.graph import Graph
from gcso.methods.metrics import Array
from gcso.methods.storage import Part

# The prior on w. The two classifiers overlap, so together they count little more than either alone.
# How they divide that weight is twice as uncertain as the total; the neighbours start at nothing.
PRIOR_MEAN = (0.55, 0.55, 0.0, 0.0)
PRIOR_AXES = ((0.15, -0.3, 0, 0), (0.15, 0.3, 0, 0), (0, 0, 0.15, 0), (0, 0, 0, 0.15))
PRIOR_BIAS_SD = 0.5  # a class with few validation nodes stays near the model's opinion of it

CROSS_FITTED_NODES = 5000  # measure an accuracy to within a point

EM_STEPS = 20  # a good classifier converges in fewer; a weak one is better stopped early
EM_NODES = 50_000  # more would not make the class shares any surer
MODEL_ERROR = 0.01  # the variance of a log class share that no number of labels removes
LEAST_EXPLAINED = 0.01  # keeps the noise finite for a classifier that explains nothing
MATCHING_STEPS = 60  # of iterative scaling, which is slow where few nodes are in doubt
LEAST_SHARE = 1e-6  # keeps the logarithm finite for a class that is never predicted


@dataclass(eq=False)
class KnownClasses(Part):
    temperature: float
    ridge: Ridge
    ridge_temperature: float
    weights: Tensor
    bias: Tensor

    @staticmethod
    def fit(
        z: Tensor, regression: RidgeFit, graph: Graph, labels: Labels, use_evidence: bool = True
    ) -> tuple["KnownClasses", Tensor, "Validation"]:
        """The part, every node's logits, and what w and b were fitted on.

        No labelled node's evidence uses its own label.
        """
        temperature = fit_temperature(z[labels.val], labels.val_y)
        ridge_temperature = fit_temperature(regression.held_out, labels.y)
        evidence = regression.scores.index_put((labels.nodes,), regression.held_out)
        terms = Terms.of(z / temperature, evidence.div_(ridge_temperature), graph)
        weights, bias = torch.eye(len(PRIOR_MEAN))[0], torch.zeros(labels.num_classes)
        columns = torch.stack([term[labels.val] for term in terms], 2)
        is_real = graph.y[labels.val] >= 0
        validation = Validation(labels.val, columns, labels.val_y, is_real, use_evidence)
        if use_evidence:
            weights, bias = combine(validation.columns, validation.y)
            if labels.unchecked:  # else every node's logits would be summed for nothing
                bias += models_word(terms.logits(weights, bias), terms.model, labels)
        part = KnownClasses(temperature, regression.ridge, ridge_temperature, weights, bias)
        return part, terms.logits(weights, bias), validation

    def transform(self, z: Tensor, evidence: Tensor, graph: Graph) -> Tensor:
        """The logits, from the model's own and from the scores of `ridge`."""
        terms = Terms.of(z / self.temperature, evidence / self.ridge_temperature, graph)
        return terms.logits(self.weights, self.bias)


class Terms(NamedTuple):
    """What the weights w multiply, each of shape (nodes, K)."""

    model: Tensor
    evidence: Tensor
    near: Tensor
    far: Tensor

    @staticmethod
    def of(z: Tensor, evidence: Tensor, graph: Graph) -> "Terms":
        """`z` is centred in place, so pass a tensor that nothing else uses."""
        z, mean = z.sub_(z.mean(1, keepdim=True)), graph.neighbour_mean
        near = mean @ z
        far = mean @ (mean @ near)
        return Terms(z, evidence, near.sub_(z), far.sub_(z))

    def logits(self, weights: Tensor, bias: Tensor) -> Tensor:
        total = bias.expand_as(self.model).clone()
        for term, weight in zip(self, weights.tolist(), strict=True):
            total.add_(term, alpha=weight)
        return total


class Validation(NamedTuple):
    """The validation nodes, their `Terms` as (nodes, K, 4) columns, and their classes."""

    nodes: Tensor
    columns: Tensor
    y: Tensor
    is_real: Tensor  # False for a stand-in, which is fitted to but never reported
    use_evidence: bool

    def cross_fitted(self, folds: int) -> tuple[Tensor, Tensor]:
        """Some or all of the nodes, and each one's P(class | known) from the other folds."""
        chosen = torch.randperm(len(self.y))[:CROSS_FITTED_NODES]
        columns, y, fold = self.columns[chosen], self.y[chosen], torch.arange(len(chosen)) % folds
        logits = torch.empty(columns.shape[:2])
        for held_out in (fold == index for index in range(folds)):
            others = columns[~held_out], y[~held_out]
            if self.use_evidence:
                weights, bias = combine(*others)
                logits[held_out] = columns[held_out] @ weights + bias
            else:
                temperature = fit_temperature(others[0][..., 0], others[1])
                logits[held_out] = columns[held_out][..., 0] / temperature
        is_real = self.is_real[chosen]
        return self.nodes[chosen][is_real], logits[is_real].double().softmax(1)


def combine(columns: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    """The posterior mode of w and b, given some nodes' columns and classes."""
    columns, terms = columns.double(), len(PRIOR_MEAN)
    mean, axes = columns.new_tensor(PRIOR_MEAN), columns.new_tensor(PRIOR_AXES)

    def unpack(theta: Tensor) -> tuple[Tensor, Tensor]:
        """w and b, from parameters whose prior is standard normal."""
        return mean + axes @ theta[:terms], PRIOR_BIAS_SD * theta[terms:]

    def loss_and_gradient(values: Array) -> tuple[float, Array]:
        theta = torch.tensor(values, requires_grad=True)
        weights, bias = unpack(theta)
        loss = F.cross_entropy(columns @ weights + bias, y, reduction="sum") + theta @ theta / 2
        return loss.item(), torch.autograd.grad(loss, theta)[0].numpy()

    start = torch.zeros(terms + columns.shape[1]).double().numpy()
    best = minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B").x
    weights, bias = unpack(torch.from_numpy(best))
    return weights.float(), bias.float()


def prior_shift(logits: Tensor, trust: Tensor, labels: Labels) -> Tensor:
    """Biases that move the class shares from the validation nodes' to the unlabelled nodes'.

    EM (Saerens et al., 2002) finds the shares, if a class looks the same with and without a label.
    That holds only for nodes that could have been labelled, so each node counts by its `trust`.
    The result is shrunk toward 0 as far as sampling would explain it (empirical Bayes).
    """
    nodes = labels.unlabelled.nonzero()[:, 0]
    nodes = nodes[:: 1 + len(nodes) // EM_NODES]
    probs, trust = logits[nodes].softmax(1), trust[nodes]
    before, trusted = logits[labels.val].softmax(1).mean(0) + LEAST_SHARE, trust.sum() + 1
    ratio = torch.ones_like(before)
    for _ in range(EM_STEPS):
        expected_counts = ratio * ((trust / (probs @ ratio)) @ probs)
        ratio = (expected_counts + before) / trusted / before
    shift = ratio.log() - ratio.log().mean()

    # The less the probabilities tell the classes apart, the more EM magnifies any error.
    explained = probs.var(0) / (probs.mean(0) * (1 - probs.mean(0)) + 1e-9)
    sampling = (1 / len(labels.val) + 1 / trusted) / before
    noise = (sampling + MODEL_ERROR) / explained.clamp(min=LEAST_EXPLAINED).square()
    signal = (shift.square() - noise).mean().clamp(min=0)
    return shift * signal / (signal + noise)


def models_word(logits: Tensor, model: Tensor, labels: Labels) -> Tensor:
    """Biases that make each unchecked class as common under `logits` as it is under `model`.

    Its stand-ins are easy nodes, so a bias that is fitted to them gives the hard ones away. Nothing
    but the model says where such a class ends.
    """
    shift, classes = torch.zeros(labels.num_classes), list(labels.unchecked)
    if not classes:
        return shift
    some = slice(None, None, 1 + len(logits) // EM_NODES)

    def log_shares(scores: Tensor) -> Tensor:
        return (scores.softmax(1).mean(0)[classes] + LEAST_SHARE).log()

    wanted = log_shares(model[some])
    for _ in range(MATCHING_STEPS):
        shift[classes] += wanted - log_shares(logits[some] + shift)
    return shift
