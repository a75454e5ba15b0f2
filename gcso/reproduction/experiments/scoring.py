"""From predictions and the truth to what a record holds: scores, and what figures need."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from gcso.methods import metrics
from gcso.methods.metrics import Scores
from gcso.methods.pyg import Data
from gcso.reproduction.experiments.outputs import NodeOutputs

EXAMPLES = 4  # nodes whose probabilities the paper's Figure 3 shows
WEIGHT_BINS = 20


class Scored(NamedTuple):
    """Scores under "val" and "test", and what the figures need, as a record stores them."""

    scores: dict[str, Scores]
    figures: dict[str, Any]


def diagram(forecast: Any, hit: Any) -> dict[str, list[float]]:
    """The bins of a reliability diagram, as lists."""
    bins = metrics.reliability(forecast, hit)
    return {name: column.tolist() for name, column in bins._asdict().items()}


def known_classes(data: Data, probs: Tensor) -> int:
    """K, once `probs` is seen to have K or K + 1 columns."""
    nodes, classes = len(data.y), int(data.y.max()) + 1
    if probs.dim() != 2 or len(probs) != nodes or probs.shape[1] - classes not in (0, 1):
        raise ValueError(f"Expected {nodes} × {classes} outputs, not {tuple(probs.shape)}.")
    return classes


def ood_score(data: Data, outputs: NodeOutputs) -> Tensor:
    """The last of K + 1 columns; else the method's own score; else 1 − max p."""
    probs = outputs.probabilities()
    if probs.shape[1] > known_classes(data, probs):
        return probs[:, -1]
    return 1 - probs.double().amax(1) if outputs.ood_score is None else outputs.ood_score


def score_nodes(data: Data, outputs: NodeOutputs) -> Scored:
    """Closed-world scores on the ID test nodes, and open-world scores on all test nodes."""
    probs, y, ood, test = outputs.probabilities(), data.y, data.ood_mask, data.test_mask
    classes, id_test = known_classes(data, probs), test & ~ood
    known = metrics.known_columns(probs, classes)
    confidence, correct = metrics.open_top_label(probs[test], y[test], ood[test], classes)
    suspicion = ood_score(data, outputs)[test]
    share, low, high = (None, None, None) if outputs.share is None else outputs.share.tolist()
    # The share is of the nodes that had no label, as far as the truth about them is known.
    held_out = ~(data.train_mask | data.val_mask) & (ood | (y >= 0))
    scores = metrics.summary(known[id_test], y[id_test]) | {
        "open_ece": metrics.reliability(confidence, correct).error,
        "open_ece_floor": metrics.noise_floor(confidence),
        "open_brier": metrics.binary_brier(confidence, correct),
        "ood_auroc": metrics.auroc(suspicion, ood[test]),
        "ood_aupr": metrics.aupr(suspicion, ood[test]),
        "ood_share": share,
        "ood_share_low": low,
        "ood_share_high": high,
        "true_ood_share": float(ood[held_out].double().mean()),
    }
    figures = {
        "reliability": diagram(*metrics.top_label(known[id_test], y[id_test])),
        "open_reliability": diagram(confidence, correct),
        "error_by_coverage": _error_by_coverage(confidence, correct),
        "examples": known[id_test][:EXAMPLES].tolist(),
    }
    if outputs.edge_weight is not None:
        weight_scores, figures["weights"] = score_weights(data, outputs.edge_weight)
        scores |= weight_scores
    val = metrics.summary(known[data.val_mask], y[data.val_mask])
    return Scored({"val": val, "test": scores}, figures)


def _error_by_coverage(confidence: metrics.Array, correct: metrics.Array) -> list[float]:
    """The error rate among the most confident tenth of the nodes, two tenths, and so on."""
    errors = np.cumsum(~correct[np.argsort(-confidence, kind="stable")])
    answered = np.ceil(np.arange(1, 11) / 10 * len(errors)).astype(int)
    return (errors[answered - 1] / answered).tolist()


def score_weights(data: Data, weight: Tensor) -> tuple[Scores, dict[str, Any]]:
    """An OOD edge has exactly one OOD end. Self-loops and edges among OOD nodes are left out."""
    ends, proper = data.ood_mask[data.edge_index].sum(0), data.edge_index[0] != data.edge_index[1]
    scored = proper & (ends < 2)
    values, is_ood = weight[scored].numpy(), (ends[scored] == 1).numpy()
    top = max(1.0, float(np.ceil(np.quantile(values, 0.99))))

    def histogram(chosen: metrics.Array) -> list[int]:
        return np.histogram(values[chosen].clip(max=top), WEIGHT_BINS, (0, top))[0].tolist()

    scores = {
        "weight_mean": float(weight[proper].mean()),
        "weight_sd": float(weight[proper].std()),
        "weight_auroc": metrics.auroc(-values, is_ood),
    }
    return scores, {"top": top, "id": histogram(~is_ood), "ood": histogram(is_ood)}


def score_links(p: Tensor, y: Tensor) -> Scores:
    """Scores of P(link) against 0/1 labels."""
    both = torch.stack([1 - p.double(), p.double()], 1)
    return {
        "aupr": metrics.aupr(p, y),
        "auroc": metrics.auroc(p, y),
        "ece": metrics.binary_ece(p, y),
        "ece_floor": metrics.noise_floor(p),
        "top_label_ece": metrics.ece(both, y),
        "brier": metrics.binary_brier(p, y),
        "nll": metrics.nll(both, y),
    }
