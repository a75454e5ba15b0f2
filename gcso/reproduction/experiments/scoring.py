"""From predictions and the truth to what a record holds: scores, and what figures need."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from gcso.methods import metrics
from gcso.methods.metrics import Scores
from gcso.methods.pyg import Data


def diagram(forecast: Any, hit: Any) -> dict[str, list[float]]:
    bins = metrics.reliability(forecast, hit)
    return {name: column.tolist() for name, column in bins._asdict().items()}


def score_nodes(data: Data, out: dict[str, Tensor]) -> tuple[dict[str, Scores], dict[str, Any]]:
    """`out` has "probs", with K or K + 1 columns, and may have an OOD score, share or weights."""
    probs, y, ood, test = out["probs"], data.y, data.ood_mask, data.test_mask
    classes, id_test = int(y.max()) + 1, test & ~ood
    if probs.dim() != 2 or len(probs) != len(y) or probs.shape[1] - classes not in (0, 1):
        raise ValueError(f"Expected {len(y)} × {classes} outputs, not {tuple(probs.shape)}.")
    known = metrics.known_columns(probs, classes)
    confidence, correct = metrics.open_top_label(probs[test], y[test], ood[test], classes)
    own = out.get("ood_score", 1 - probs.double().amax(1))
    suspicion = (probs[:, -1] if probs.shape[1] > classes else own)[test]
    share, low, high = out["share"].tolist() if "share" in out else (None, None, None)
    scores = metrics.summary(known[id_test], y[id_test]) | {
        "open_ece": metrics.reliability(confidence, correct).error,
        "open_ece_floor": metrics.noise_floor(confidence),
        "open_brier": metrics.binary_brier(confidence, correct),
        "ood_auroc": metrics.auroc(suspicion, ood[test]),
        "ood_aupr": metrics.aupr(suspicion, ood[test]),
        "ood_share": share,
        "ood_share_low": low,
        "ood_share_high": high,
        "true_ood_share": float(ood[~(data.train_mask | data.val_mask)].double().mean()),
    }
    errors = np.cumsum(~correct[np.argsort(-confidence, kind="stable")])
    answered = np.ceil(np.arange(1, 11) / 10 * len(errors)).astype(int)
    figures = {
        "reliability": diagram(*metrics.top_label(known[id_test], y[id_test])),
        "open_reliability": diagram(confidence, correct),
        "error_by_coverage": (errors[answered - 1] / answered).tolist(),
        "examples": known[id_test][:4].tolist(),
    }
    if "edge_weight" in out:
        weight_scores, figures["weights"] = score_weights(data, out["edge_weight"])
        scores |= weight_scores
    return {"val": metrics.summary(known[data.val_mask], y[data.val_mask]), "test": scores}, figures


def score_weights(data: Data, weight: Tensor) -> tuple[Scores, dict[str, Any]]:
    """An OOD edge has exactly one OOD end. Self-loops and edges among OOD nodes are left out."""
    ends, proper = data.ood_mask[data.edge_index].sum(0), data.edge_index[0] != data.edge_index[1]
    scored = proper & (ends < 2)
    values, is_ood = weight[scored].numpy(), (ends[scored] == 1).numpy()
    top = max(1.0, float(np.ceil(np.quantile(values, 0.99))))

    def histogram(chosen: metrics.Array) -> list[int]:
        return np.histogram(values[chosen].clip(max=top), 20, (0, top))[0].tolist()

    scores = {
        "weight_mean": float(weight[proper].mean()),
        "weight_sd": float(weight[proper].std()),
        "weight_auroc": metrics.auroc(-values, is_ood),
    }
    return scores, {"top": top, "id": histogram(~is_ood), "ood": histogram(is_ood)}


def score_links(p: Tensor, y: Tensor) -> Scores:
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
