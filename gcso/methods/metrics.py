"""Calibration error, proper scores, the noise floor and detection scores, all as fractions."""

from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from gcso.methods.checks import as_tensor, as_whole, require_at_least

Array = NDArray[Any]
Scores = dict[str, float | None]


class Bins(NamedTuple):
    """A reliability diagram: per bin, its size, mean forecast and rate of hits (0 if empty)."""

    count: Array  # type: ignore[assignment]
    forecast: Array
    observed: Array

    @property
    def error(self) -> float:
        """Σ_m |B_m| / n · |acc(B_m) − conf(B_m)|"""
        return float(np.average(np.abs(self.observed - self.forecast), weights=self.count))


def reliability(forecast: Any, hit: Any, bins: int = 10) -> Bins:
    """Group forecasts into equal-width bins, each open below and closed above."""
    forecast, hit = _probabilities(forecast, 1), _binary(hit, len(forecast), "y")
    index = _bin(forecast, bins)
    count = np.bincount(index, minlength=bins)
    means = (np.bincount(index, value, bins) / count.clip(1) for value in (forecast, hit))
    return Bins(count, *means)


def top_label(probs: Any, y: Any) -> tuple[Array, Array]:
    """Each row's largest probability, and whether its class is the true one."""
    probs, y = _distributions(probs, y)
    return probs.max(1), probs.argmax(1) == y


def open_top_label(
    probs: Any, y: Any, ood: Any, num_classes: int | None = None
) -> tuple[Array, Array]:
    """As `top_label`, over the known classes, with every prediction on an OOD node wrong."""
    probs = _probabilities(probs, 2)[:, :num_classes]
    ood = _binary(ood, len(probs), "ood")
    y = _labels(y, probs, ignore=ood)
    last, known = probs.shape[1] - 1, y[~ood]
    if num_classes is None and len(known) >= 20 and known.max() < last == probs.argmax(1).max():
        raise ValueError(
            'No label belongs to the last column of probs. If it means "no known class", pass '
            f"num_classes={last} or probs[:, :-1]; otherwise pass num_classes={last + 1}."
        )
    return probs.max(1), (probs.argmax(1) == y) & ~ood


def ece(probs: Any, y: Any, bins: int = 10) -> float:
    """Top-label expected calibration error of (nodes, classes) probabilities."""
    return reliability(*top_label(probs, y), bins).error


def open_ece(probs: Any, y: Any, ood: Any, bins: int = 10, num_classes: int | None = None) -> float:
    """Top-label ECE over ID and OOD nodes together; a prediction on an OOD node is wrong.

    `probs` has one column per known class, and its rows may sum to less than 1. If it has a
    further column for "no known class", pass `num_classes`. Labels of OOD nodes are not read.
    """
    return reliability(*open_top_label(probs, y, ood, num_classes), bins).error


def binary_ece(p: Any, y: Any, bins: int = 10) -> float:
    """ECE of P(positive) against the rate of positives."""
    return reliability(p, y, bins).error


def noise_floor(forecast: Any, bins: int = 10, draws: int = 100, seed: int = 0) -> float:
    """The ECE that perfect calibration would show: its mean over hits drawn from the forecasts."""
    forecast = _probabilities(forecast, 1)
    index, rng = _bin(forecast, bins), np.random.default_rng(seed)
    gaps = (
        np.abs(np.bincount(index, (rng.random(len(forecast)) < forecast) - forecast)).sum()
        for _ in range(draws)
    )
    return float(sum(gaps) / draws / len(forecast))


def accuracy(probs: Any, y: Any) -> float:
    return float(top_label(probs, y)[1].mean())


def nll(probs: Any, y: Any) -> float:
    """Mean −ln p(true class). A probability of 0 counts as 1e-38, where float32 underflows."""
    probs, y = _distributions(probs, y)
    return float(-np.log(probs[np.arange(len(y)), y].astype(float).clip(1e-38)).mean())


def brier(probs: Any, y: Any) -> float:
    """Mean squared distance to the one-hot label, summed over classes."""
    probs, y = _distributions(probs, y)
    return float(((probs - (np.arange(probs.shape[1]) == y[:, None])) ** 2).sum(1).mean())


def binary_brier(p: Any, y: Any) -> float:
    p = _probabilities(p, 1)
    return float(((p.astype(float) - _binary(y, len(p), "y")) ** 2).mean())


def summary(probs: Any, y: Any) -> Scores:
    """Every score of (nodes, classes) probabilities, with the ECE split by its sign."""
    confidence, correct = top_label(probs, y)
    bins = reliability(confidence, correct)
    over = float(np.average((bins.forecast - bins.observed).clip(0), weights=bins.count))
    return {
        "accuracy": float(correct.mean()),
        "ece": bins.error,
        "ece_floor": noise_floor(confidence),
        "nll": nll(probs, y),
        "brier": brier(probs, y),
        "ece_over": over,
        "ece_under": bins.error - over,
    }


def known_columns(probs: torch.Tensor, classes: int) -> torch.Tensor:
    """The first K columns, renormalised."""
    return torch.nn.functional.normalize(probs[:, :classes].double(), p=1, eps=1e-300)


def auroc(score: Any, positive: Any) -> float | None:
    """Area under the ROC curve; None unless there are both positives and negatives."""
    from sklearn.metrics import roc_auc_score

    positive = _binary(positive, len(score), "positive")
    return float(roc_auc_score(positive, _floats(score))) if _mixed(positive) else None


def aupr(score: Any, positive: Any) -> float | None:
    """Average precision; None unless there are both positives and negatives."""
    from sklearn.metrics import average_precision_score

    positive = _binary(positive, len(score), "positive")
    return float(average_precision_score(positive, _floats(score))) if _mixed(positive) else None


def _mixed(positive: Array) -> bool:
    return bool(positive.any() and not positive.all())


def _bin(forecast: Array, bins: int) -> Array:
    require_at_least(1, bins=bins)
    # Edges take the forecasts' precision, so that a float32 0.3 falls in (0.2, 0.3].
    return np.searchsorted((np.arange(1, bins) / bins).astype(forecast.dtype), forecast)


def _floats(value: Any) -> Array:
    tensor = as_tensor(value).cpu()
    return (tensor if tensor.dtype == torch.float64 else tensor.float()).numpy()


def _probabilities(value: Any, dims: int) -> Array:
    array = _floats(value)
    if array.ndim != dims or not array.size:
        wanted = "(rows,)" if dims == 1 else "(rows, classes)"
        raise ValueError(f"Expected probabilities of shape {wanted}, not {array.shape}.")
    if not (array.min() >= 0 and array.max() <= 1 + 1e-6):
        raise ValueError(
            f"Probabilities must lie in [0, 1], but these run from {array.min():g} to "
            f"{array.max():g}. Pass logits through softmax or sigmoid first."
        )
    return array.clip(max=1)


def _binary(value: Any, rows: int, name: str) -> Array:
    array = as_whole(value, name).cpu().numpy()
    if array.shape != (rows,) or ((array != 0) & (array != 1)).any():
        raise ValueError(f"{name} must hold a 0 or a 1 for each of the {rows} rows.")
    return array.astype(bool)


def _labels(y: Any, probs: Array, ignore: Array | None = None) -> Array:
    y = as_whole(y, "y").cpu().numpy()
    if y.shape != (len(probs),):
        raise ValueError(f"y has shape {y.shape} for {len(probs)} rows of probabilities.")
    read = y if ignore is None else y[~ignore]
    if (read < 0).any():
        raise ValueError(
            f"y holds {read.min()}, which is no label. Score labelled nodes only, or mark OOD "
            "nodes in open_ece."
        )
    if (read >= probs.shape[1]).any():
        raise ValueError(f"y holds class {read.max()}, but probs has {probs.shape[1]} columns.")
    return y


def _distributions(probs: Any, y: Any) -> tuple[Array, Array]:
    probs = _probabilities(probs, 2)
    worst = probs.sum(1)[np.abs(probs.sum(1) - 1).argmax()]
    if abs(worst - 1) > 0.02:
        raise ValueError(f"Each row of probs must sum to 1, but one sums to {worst:g}.")
    return probs, _labels(y, probs)
