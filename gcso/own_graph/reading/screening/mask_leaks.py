"""Features that tell which rows are labelled, or which split a row is in.

They make the unlabelled nodes look unlike the labelled ones, and so of no known class.
Throughout, x is (features, sampled rows).
"""

from typing import NamedTuple

import numpy as np

from gcso.methods.metrics import Array
from gcso.own_graph.reading.screening.label_leaks import entropy
from gcso.own_graph.reading.screening.sample import Sample, middle

NEARLY_ALL, HARDLY_ANY, MOST = 0.9, 0.01, 0.5  # shares of the rows on one side of a mask
SEPARATION = 0.8  # some range of values holds this much more of one side than of the other
KUIPER_FACTOR = 4.0  # the log of the factor before the exponential in the tail of V


class MaskLeaks(NamedTuple):
    """Booleans of shape (features,)."""

    marks: Array  # one value on one side, and others on the other side
    separates: Array  # a range of values on each side, as a covariate of biased labels may have


def mask_leaks(x: Array, sample: Sample, surprise: float) -> MaskLeaks:
    """A match must be `surprise` nats unlikely."""
    labels, rows = sample.labels, sample.kind_rows
    has_label, unknown = labels.y[rows] >= 0, labels.unknown[rows]
    train, val, test = labels.train[rows], labels.val[rows], labels.test[rows]
    with_labels = [has_label, has_label | unknown, labels.fitted[rows], train, val]
    splits = [test, test & has_label, val | test, train | val | test]

    marks = np.zeros(len(x), bool)
    for mask in _with_two_sides([*with_labels, *splits, unknown]):
        holds_labels = any(np.array_equal(mask, other) for other in with_labels)
        marks |= _marks(x, mask, sample, surprise, holds_labels)
        marks |= _marks(x, ~mask, sample, surprise, holds_labels=False)
    # Honest features do set the unknown nodes apart, so only a flag for them counts.
    masks = _with_two_sides([*with_labels, *splits])
    return MaskLeaks(marks, _separates(x[:, sample.of_kinds], masks, surprise))


def _with_two_sides(masks: list[Array]) -> list[Array]:
    different = {mask.tobytes(): mask for mask in masks}
    return [mask for mask in different.values() if mask.any() and not mask.all()]


def _marks(x: Array, mask: Array, sample: Sample, surprise: float, holds_labels: bool) -> Array:
    """The rows outside the mask have one usual value, and those inside have others.

    What was made from labels has no other value outside, but may have the usual one inside too.
    """
    unusual = x != middle(x[:, sample.of_kinds][:, ~mask])
    kinds = unusual[:, sample.of_kinds]
    inside, outside = kinds[:, mask].mean(1), kinds[:, ~mask].mean(1)
    marks = (outside <= HARDLY_ANY) & (inside >= NEARLY_ALL)
    if holds_labels:
        in_classes = sample.class_means(unusual[:, sample.of_labelled])
        fills_a_class = in_classes.max(1, initial=0) >= NEARLY_ALL
        marks |= (outside == 0) & ((inside >= MOST) | fills_a_class)
    apart = mask.sum() * entropy(inside) + (~mask).sum() * entropy(outside)
    log_likelihood_ratio = len(mask) * entropy(kinds.mean(1)) - apart
    return marks & (log_likelihood_ratio > surprise)


def _separates(x: Array, masks: list[Array], surprise: float) -> Array:
    """By Kuiper's statistic V, whose tail falls as exp(-2 V² n m / (n + m))."""
    order = x.argsort(1)
    value_ends = np.diff(np.take_along_axis(x, order, 1)) > 0
    separates = np.zeros(len(x), bool)
    for mask in masks:
        steps = np.where(mask, 1 / mask.sum(), -1 / (~mask).sum()).astype(np.float32)
        gap = steps[order].cumsum(1)[:, :-1] * value_ends  # between the two distribution functions
        kuiper = gap.max(1, initial=0) - gap.min(1, initial=0)
        rows = mask.sum() * (~mask).mean()
        separates |= (kuiper >= SEPARATION) & (2 * rows * kuiper**2 > surprise + KUIPER_FACTOR)
    return separates
