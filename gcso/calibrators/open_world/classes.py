"""P(class | known): the model's logits, with evidence from the labels and the neighbours."""

import torch
from scipy.optimize import minimize
from torch import Tensor
from torch.nn import functional as F

from gcso.calibrators.temperature import fit_temperature
from gcso.graph import Graph, neighbour_mean
from gcso.matrices import matmul
from gcso.metrics import Array


def evidence(embedding: Tensor, graph: Graph, classes: int) -> Tensor:
    """Logits from a ridge regression on all labels; for labelled nodes, leave-one-out."""
    nodes = graph.labelled
    centre, onehot = embedding[nodes].mean(0), F.one_hot(graph.y[nodes], classes).float()
    inputs, targets = embedding[nodes] - centre, onehot - onehot.mean(0)
    gram = matmul(inputs.T, inputs).double()
    ridge = 3 * gram.trace() / len(nodes) + 1e-9
    inverse = torch.linalg.inv(gram + ridge * torch.eye(len(gram))).float()
    coefficients = inverse @ (inputs.T @ targets)
    scores = matmul(embedding, coefficients) - centre @ coefficients
    leverage = (matmul(inputs, inverse) * inputs).sum(1, keepdim=True) + 1 / max(len(nodes), 2)
    fitted = scores[nodes] + onehot.mean(0)
    rest = (onehot.sum(0) - onehot) / max(len(nodes) - 1, 1)  # the other nodes' class shares
    scores[nodes] = (fitted - leverage * onehot) / (1 - leverage).clamp(min=1e-3) - rest
    return scores / fit_temperature(scores[nodes], graph.y[nodes])


def columns(z: Tensor, label_evidence: Tensor, graph: Graph) -> Tensor:
    """(nodes, K, 4): the logits, the evidence, and how 1- and 3-step neighbours' logits differ."""
    z, mean = z - z.mean(1, keepdim=True), neighbour_mean(graph.adjacency)
    near = mean @ z
    return torch.stack([z, label_evidence, near - z, mean @ (mean @ near) - z], 2)


def combine(val_columns: Tensor, y: Tensor, importance: Tensor) -> tuple[Tensor, Tensor]:
    """A weight per column and a bias per class, at their posterior mode on the validation nodes.

    The prior has the logits and the evidence share a total weight near 1, and all else near 0.
    """
    val_columns, onehot = val_columns.double(), F.one_hot(y, val_columns.shape[1])
    importance = importance.double() / importance.mean()
    # From standard normal parameters: total weight, its split, two neighbour weights, biases.
    mean = torch.tensor([0.55, 0.55, 0, 0]).double()
    basis = torch.block_diag(
        torch.tensor([[0.15, -0.3], [0.15, 0.3]]), 0.15 * torch.eye(2)
    ).double()

    def unpack(theta: Array) -> tuple[Tensor, Tensor]:
        return mean + basis @ torch.from_numpy(theta[:4]), 0.5 * torch.from_numpy(theta[4:])

    def loss_and_gradient(theta: Array) -> tuple[float, Array]:
        weights, bias = unpack(theta)
        logits = val_columns @ weights + bias
        error = (logits.softmax(1) - onehot) * importance[:, None]
        gradient = [torch.einsum("nk,nkc->c", error, val_columns) @ basis, 0.5 * error.sum(0)]
        loss = float(F.cross_entropy(logits, y, reduction="none") @ importance) + theta @ theta / 2
        return loss, torch.cat(gradient).numpy() + theta

    start = torch.zeros(4 + val_columns.shape[1]).double().numpy()
    weights, bias = unpack(minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B").x)
    return weights.float(), bias.float()


def prior_shift(logits: Tensor, known: Tensor, importance: Tensor, graph: Graph) -> Tensor:
    """Biases that move the class shares from the validation nodes' to the unlabelled known nodes'.

    EM (Saerens et al., 2002), shrunk to nothing where sampling would explain the difference.
    """
    unlabelled = (graph.y < 0).nonzero()[:, 0]
    unlabelled = unlabelled[:: 1 + len(unlabelled) // 50_000]
    probs, weight = logits[unlabelled].softmax(1), known[unlabelled].square()
    source = importance @ logits[graph.val].softmax(1) / importance.sum() + 1e-6
    ratio = torch.ones_like(source)
    for _ in range(20):
        expected = ratio * ((weight / (probs @ ratio)) @ probs)
        ratio = (expected + source) / (weight.sum() + 1) / source
    shift = ratio.log() - ratio.log().mean()
    # The less the probabilities tell the classes apart, the more EM magnifies any error.
    explained = probs.var(0) / (probs.mean(0) * (1 - probs.mean(0)) + 1e-9)
    noise = (1 / (len(graph.val) * source) + 0.01) / explained.clamp(min=0.01).square()
    signal = (shift.square() - noise).mean().clamp(min=0)
    return shift * signal / (signal + noise)
