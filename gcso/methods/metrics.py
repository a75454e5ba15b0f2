"""Calibration error, proper scores, the noise floor and detection scores, all as fractions."""

from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from gcso.methods.checks import (
    ABOVE_ONE,
    SUM_SLACK,
    as_tensor,
    as_whole,
    probability_rows,
    require_at_least,
)

Array = NDArray[Any]
Scores = dict[str, float | None]

LEAST_PROBABILITY = 1e-38  # float32 underflows to 0 below this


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
    forecast = _chances(forecast)
    hit = _binary(hit, len(forecast), "y")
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
    probs = _columns(probs)
    ood, columns = _binary(ood, len(probs), "ood"), probs.shape[1]
    if columns == 1 and num_classes != 1:
        probs = _both_classes(probs)
    if num_classes is not None:
        require_at_least(1, num_classes=num_classes)
        if num_classes > probs.shape[1]:
            raise ValueError(f"num_classes is {num_classes}, but probs has {columns} columns.")
        probs = probs[:, :num_classes]
    y = _labels(y, probs, ignore=ood)
    if num_classes is None and columns != 2:  # two columns cannot be K + 1
        _require_last_class_known(probs, y[~ood], columns)
    return probs.max(1), (probs.argmax(1) == y) & ~ood


def _require_last_class_known(probs: Array, labels: Array, columns_given: int) -> None:
    """Raise if the last column could mean something else, and that would change the score."""
    last = probs.shape[1] - 1
    if (labels == last).any():
        return
    if columns_given == 1:
        raise ValueError(
            "probs has one column, and no label is 1. If it is the probability of the second of "
            "two classes, pass num_classes=2; if only one class is known, pass num_classes=1."
        )
    if (probs.argmax(1) == last).any() and _sum_to_one(probs).all():
        raise ValueError(
            'No label belongs to the last column of probs. If it means "no known class", pass '
            f"num_classes={last} or probs[:, :-1]; otherwise pass num_classes={last + 1}."
        )


def ece(probs: Any, y: Any, bins: int = 10) -> float:
    """Top-label expected calibration error, as a fraction.

        ECE = Σ_m |B_m| / N · |accuracy(B_m) − confidence(B_m)|

    A node's confidence is its largest probability, and B_m holds the nodes in the m-th bin of it.

    Args:
        probs: Probabilities of shape (N, K); or (N,) or (N, 1), for the second of two classes.
        y: The true classes, of shape (N,) or (N, 1). A label of -1 is an error.
        bins: The number of equal-width bins, each open below and closed above.

    Example:
        >>> gcso.ece([[0.75, 0.25], [0.25, 0.75]], [0, 0])  # 75% sure, and right half the time
        0.25
    """
    return reliability(*top_label(probs, y), bins).error


def open_ece(probs: Any, y: Any, ood: Any, bins: int = 10, num_classes: int | None = None) -> float:
    """Top-label ECE over known and OOD nodes together; a prediction on an OOD node is wrong.

    Args:
        probs: Probabilities of the known classes, of shape (N, K). Rows may sum to less than 1.
        y: The true classes, of shape (N,) or (N, 1). Those of OOD nodes are not read.
        ood: Which nodes are of no known class, of shape (N,) or (N, 1).
        bins: The number of equal-width bins, each open below and closed above.
        num_classes: K, if `probs` has a further column for "no known class". Where the labels
            leave that in doubt and it would change the score, leaving it out is an error.

    Example:
        >>> gcso.open_ece([[0.75, 0.25], [0.25, 0.75]], [0, -1], ood=[False, True])
        0.25
    """
    return reliability(*open_top_label(probs, y, ood, num_classes), bins).error


def binary_ece(p: Any, y: Any, bins: int = 10) -> float:
    """ECE of P(positive) against the rate of positives.

        ECE = Σ_m |B_m| / N · |mean of y in B_m − mean of p in B_m|

    Args:
        p: The probability that each row is positive, of shape (N,) or (N, 1).
        y: A 0 or a 1 for each row, of shape (N,) or (N, 1).
        bins: The number of equal-width bins of `p`, each open below and closed above.

    Example:
        >>> gcso.binary_ece([0.25, 0.75], [1, 1])
        0.5
    """
    return reliability(p, y, bins).error


def noise_floor(forecast: Any, bins: int = 10, draws: int = 100, seed: int = 0) -> float:
    """The ECE that perfect calibration would show on so few rows.

    It is the mean ECE over outcomes that are drawn from the forecasts themselves.

    Args:
        forecast: Each row's confidence, or its P(positive), of shape (N,) or (N, 1).
        bins: The number of equal-width bins, as for the ECE that it stands beside.
        draws: How many sets of outcomes to average over.
        seed: Fixes the draws.

    Example:
        >>> gcso.noise_floor([0.5])  # one outcome is 0 or 1, however right the forecast
        0.5
    """
    require_at_least(1, draws=draws)
    forecast = _chances(forecast)
    index, rng = _bin(forecast, bins), np.random.default_rng(seed)
    total_gap = 0.0
    for _ in range(draws):
        hit = rng.random(len(forecast)) < forecast
        gap_per_bin = np.bincount(index, hit - forecast)
        total_gap += np.abs(gap_per_bin).sum()
    return float(total_gap / draws / len(forecast))


def accuracy(probs: Any, y: Any) -> float:
    """The share of rows whose likeliest class is the true one."""
    return float(top_label(probs, y)[1].mean())


def nll(probs: Any, y: Any) -> float:
    """Mean −ln p(true class). A probability of 0 counts as `LEAST_PROBABILITY`."""
    probs, y = _distributions(probs, y)
    of_true_class = probs[np.arange(len(y)), y].astype(float)
    return float(-np.log(of_true_class.clip(LEAST_PROBABILITY)).mean())


def brier(probs: Any, y: Any) -> float:
    """Mean squared distance to the one-hot label, summed over classes."""
    probs, y = _distributions(probs, y)
    onehot = np.arange(probs.shape[1]) == y[:, None]
    return float(((probs - onehot) ** 2).sum(1).mean())


def binary_brier(p: Any, y: Any) -> float:
    """Mean (p − y)²."""
    p = _chances(p)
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

    score, positive = _flat(_floats(score)), _binary(positive, len(score), "positive")
    return float(roc_auc_score(positive, score)) if _mixed(positive) else None


def aupr(score: Any, positive: Any) -> float | None:
    """Average precision; None unless there are both positives and negatives."""
    from sklearn.metrics import average_precision_score

    score, positive = _flat(_floats(score)), _binary(positive, len(score), "positive")
    return float(average_precision_score(positive, score)) if _mixed(positive) else None


def _mixed(positive: Array) -> bool:
    return bool(positive.any() and not positive.all())


def _bin(forecast: Array, bins: int) -> Array:
    require_at_least(1, bins=bins)
    # Edges take the forecasts' precision, so that a float32 0.3 falls in (0.2, 0.3].
    return np.searchsorted((np.arange(1, bins) / bins).astype(forecast.dtype), forecast)


def _floats(value: Any) -> Array:
    tensor = as_tensor(value).cpu()
    return (tensor if tensor.dtype == torch.float64 else tensor.float()).numpy()


def _flat(array: Array) -> Array:
    """A single column as a vector, and anything else as it is."""
    return array[:, 0] if array.shape[1:] == (1,) else array


def _chances(value: Any) -> Array:
    """One probability per row."""
    return _probabilities(_flat(_floats(value)), dims=1)


def _columns(value: Any) -> Array:
    """Probabilities of shape (rows, columns)."""
    array = _floats(value)
    return _probabilities(array[:, None] if array.ndim == 1 else array, dims=2)


def _both_classes(second: Array) -> Array:
    return np.hstack([1 - second, second])


def _sum_to_one(probs: Array) -> Array:
    """Which rows do, allowing for rounding."""
    close = np.abs(probs.sum(1) - 1) < SUM_SLACK
    if not close.all():
        close[~close] = probability_rows(torch.from_numpy(probs[~close])).numpy()
    return close


def _probabilities(array: Array, dims: int) -> Array:
    if array.ndim != dims or not array.size:
        wanted = "(rows,)" if dims == 1 else "(rows, classes)"
        raise ValueError(f"Expected probabilities of shape {wanted}, not {array.shape}.")
    if not (array.min() >= 0 and array.max() <= 1 + ABOVE_ONE):
        raise ValueError(
            f"Probabilities must lie in [0, 1], but these run from {array.min():g} to "
            f"{array.max():g}. Pass logits through softmax or sigmoid first."
        )
    return array.clip(max=1)


def _binary(value: Any, rows: int, name: str) -> Array:
    array = _flat(as_whole(value, name).cpu().numpy())
    if array.shape != (rows,) or ((array != 0) & (array != 1)).any():
        raise ValueError(f"{name} must hold a 0 or a 1 for each of the {rows} rows.")
    return array.astype(bool)


def _labels(y: Any, probs: Array, ignore: Array | None = None) -> Array:
    y = _flat(as_whole(y, "y").cpu().numpy())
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
    probs = _columns(probs)
    if probs.shape[1] == 1:
        probs = _both_classes(probs)
    if len(wrong := probs[~_sum_to_one(probs)]):
        raise ValueError(f"Each row of probs must sum to 1, but one sums to {wrong[0].sum():g}.")
    return probs, _labels(y, probs)
