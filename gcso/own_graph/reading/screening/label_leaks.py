"""Features from which the label can be read, as opposed to those that are merely strong.

Throughout, x is (features, labelled rows). A feature's miss rate is the number of labels that it
gets wrong alone, over the number that always guessing the commonest class gets wrong.
"""

from typing import NamedTuple

import numpy as np

from gcso.methods.metrics import Array
from gcso.own_graph.reading.screening.sample import Sample, middle, standardised

# Miss rates up to which a feature is a copy. An honest measurement can nearly separate two or
# three classes (the petal width of irises misses 0.06), but it cannot line up more of them.
MISSES_MEASUREMENT, MISSES_CODE, MISSES_NAMED = 0.05, 0.15, 0.4
MISSES_EXACT = 0.02  # allows for a few labels that were corrected after the copy was made
MISSES_WORTH_A_NOTE = 0.2
DOUBT = 2  # is added to every count of misses, so that a few rows prove nothing
WIDE_GAP, ROWS_FOR_A_GAP = 6, 20  # standard deviations between classes, and the rows to show them
STRONG = 0.7  # η² of a feature that tells classes apart well, or r² of one that marks one class
NEARLY_SET = 0.975  # η² of a value that the class sets, with a little noise added
MOST_TIED = 0.75  # with so many rows sharing a value with another, a feature is a code
# If so many features are strong, or such a share of them, the classes are simply far apart.
MANY_STRONG, SHARE_STRONG = 8, 1 / 3


class LabelLeaks(NamedTuple):
    """Booleans of shape (features,)."""

    leaks: Array
    doubtful: Array  # kept, but strong enough to mention


def label_leaks(
    x: Array, sample: Sample, named_like_label: Array, features: int, surprise: float
) -> LabelLeaks:
    """`x` holds the suspects among all the `features`. A match must be `surprise` nats unlikely."""
    y, classes = sample.y, len(sample.class_sizes)
    if classes < 2:
        return LabelLeaks(*np.zeros((2, len(x)), bool))
    guessing = len(y) - sample.class_sizes.max()
    medians = np.hstack([middle(x[:, y == label]) for label in range(classes)])
    exact = _set_by_the_class(x, medians[:, y], surprise)

    misses = (_nearest_class(x, medians) != y).sum(1)
    miss_rate, explained = (misses + DOUBT) / guessing, sample.share_explained(x)
    values, gives_the_class = _looked_up(x, sample)
    is_code = (classes > 3) | ((classes == 3) & (values <= classes + 1))
    close = miss_rate <= np.where(is_code, MISSES_CODE, MISSES_MEASUREMENT)
    close |= gives_the_class | ((misses == 0) & _has_wide_gaps(x, medians, y))
    close |= (explained >= NEARLY_SET) & (len(y) >= ROWS_FOR_A_GAP)
    one_hot = _noisy_one_hot(x, sample, guessing)

    strong = ((close | (explained >= STRONG)) & ~one_hot & ~exact).sum() + one_hot.any()
    leaks = exact | (named_like_label & (miss_rate <= MISSES_NAMED))
    if _classes_are_far_apart(strong, features - exact.sum()):
        return LabelLeaks(leaks, close & ~leaks)
    leaks |= close | one_hot
    return LabelLeaks(leaks, (miss_rate <= MISSES_WORTH_A_NOTE) & ~leaks)


def _classes_are_far_apart(strong: int, features: int) -> bool:
    """A noisy copy stands out from the other features. Where many are strong, none is a copy."""
    if strong < 3:
        return strong == features == 2
    return strong > MANY_STRONG or strong >= SHARE_STRONG * features


def entropy(share: Array) -> Array:
    """Of a coin that shows heads with this share, in nats."""
    both = np.stack([share, 1 - share])
    return -(both * np.log(np.where(both > 0, both, 1))).sum(0)


def _set_by_the_class(x: Array, of_class: Array, surprise: float) -> Array:
    """One value within each class: a code, a member of a one-hot set, or a coarser label."""
    unusual = (of_class != middle(of_class)).sum(1)
    is_unlikely = x.shape[1] * entropy(np.minimum(unusual / x.shape[1], 0.5)) > surprise
    return is_unlikely & ((x != of_class).sum(1) <= MISSES_EXACT * unusual)


def _nearest_class(x: Array, medians: Array) -> Array:
    """For each value, the class whose median is nearest."""
    order = medians.argsort(1)
    ordered = np.take_along_axis(medians, order, 1).astype(np.float64)
    borders = (ordered[:, 1:] + ordered[:, :-1]) / 2
    return np.stack([o[b.searchsorted(v)] for o, b, v in zip(order, borders, x, strict=True)])


def _has_wide_gaps(x: Array, medians: Array, y: Array) -> Array:
    narrowest = np.diff(np.sort(medians, 1)).min(1)
    spread = (x - medians[:, y]).std(1, np.float64)
    return (narrowest > WIDE_GAP * spread) & (len(y) >= ROWS_FOR_A_GAP)


def _looked_up(x: Array, sample: Sample) -> tuple[Array, Array]:
    """How many values each feature has, and whether each has one class, as finer labels do."""
    order = x.argsort(1, kind="stable")
    tied = np.diff(np.take_along_axis(x, order, 1)) == 0
    ties, clashes = tied.sum(1), (tied & (np.diff(sample.y[order]) != 0)).sum(1)
    by_chance = ties * (1 - np.sum((sample.class_sizes / len(sample.y)) ** 2))
    is_code = ties >= MOST_TIED * x.shape[1]
    return x.shape[1] - ties, is_code & (clashes + DOUBT <= MISSES_EXACT * by_chance)


def _noisy_one_hot(x: Array, sample: Sample, guessing: int) -> Array:
    """A feature for each class that marks it alone, with the largest of them naming the label."""
    classes, share = len(sample.class_sizes), sample.class_sizes / len(sample.y)
    z = standardised(x)
    correlation = sample.class_means(z) * np.sqrt(share / (1 - share))  # with each class's 0 or 1
    marks = correlation**2 >= STRONG
    marked = np.flatnonzero(marks.any(0))
    if classes < 3 or len(marked) < classes - 1 or marks.sum() > 2 * classes:
        return np.zeros(len(x), bool)

    scores = np.full((classes, x.shape[1]), 0.5)  # a class with no feature wins if none is on
    for label in marked:
        feature = z[np.abs(correlation[:, label]).argmax()]
        on, off = feature[sample.y == label].mean(), feature[sample.y != label].mean()
        scores[label] = (feature - off) / (on - off)
    misses = np.count_nonzero(scores.argmax(0) != sample.y)
    return marks.any(1) & ((misses + DOUBT) / guessing <= MISSES_CODE)
