"""Which nodes get a label. OOD nodes are drawn like any other, and dropped afterwards."""

import numpy as np

from gcso.methods.checks import require_choice
from gcso.methods.metrics import Array
from gcso.reproduction.data.bias import REACH

# A biased labelling has about this many labels per class, and at least this many in all.
LABELS_PER_CLASS, FEWEST_LABELS = 60, 400
TRAIN_SHARE = 0.4  # as in the 20 train and 30 validation labels of the other labellings
FEWEST_PER_CLASS = 5  # a class is known only if the labeller has met a few of its nodes


def draw_labels(
    y: Array,
    degree: Array,
    published: tuple[Array, Array, Array] | None,
    labelling: str,
    per_class: tuple[int, int],
    seed: int,
) -> tuple[Array, ...]:
    """Train, validation and test masks, with (a, b) = `per_class` and C classes in all.

    - "uniform": a·C and b·C nodes drawn uniformly; the rest are test nodes.
    - "degree": the same, drawn in proportion to ln(1 + degree).
    - "per-class": a and b nodes of each class.
    - "pools": a and b of each class from the published train and validation sets.
    - "public": the published split as it is.
    """
    drawn = ["uniform", "degree", "per-class"]
    offered = [*drawn, *REACH, *(["pools", "public"] if published else [])]
    require_choice(labelling, offered, "labelling")
    rng, nodes, classes = np.random.default_rng(seed), np.arange(len(y)), np.unique(y)
    a, b = per_class

    def from_each_class(pool: Array, count: int) -> Array:
        return np.concatenate([rng.permutation(pool[y[pool] == c])[:count] for c in classes])

    if published and labelling not in drawn:
        train, val, test = published
        if labelling == "pools":
            train, val = from_each_class(train, a), from_each_class(val, b)
    else:
        if (a + b) * len(classes) >= len(y):
            raise ValueError(f"{a} + {b} labels per class leave none of {len(y)} nodes to test on.")
        if labelling == "per-class":
            train = from_each_class(nodes, a)
            val = from_each_class(np.setdiff1d(nodes, train), b)
        else:
            weight = np.log1p(degree) if labelling == "degree" else np.ones(len(y))
            chosen = rng.choice(nodes, (a + b) * len(classes), False, weight / weight.sum())
            train, val = np.split(rng.permutation(chosen), [a * len(classes)])
        test = np.setdiff1d(nodes, np.concatenate([train, val]))
    return tuple(np.isin(nodes, part) for part in (train, val, test))


def draw_within(y: Array, reached: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """Train and validation masks, drawn uniformly among the nodes in the mask `reached`."""
    count = max(LABELS_PER_CLASS * len(np.unique(y)), FEWEST_LABELS)
    chosen = np.zeros_like(reached)
    chosen[rng.permutation(np.flatnonzero(reached))[:count]] = True
    return split_by_class(y, chosen, reached, rng)


def split_by_class(
    y: Array, chosen: Array, reached: Array, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Deal each class's `chosen` nodes into a train and a validation mask.

    A class with too few of them gets more: `reached` nodes if there are any, and else others.
    """
    train, val = np.zeros_like(chosen), np.zeros_like(chosen)
    for label in np.unique(y):
        members = rng.permutation(np.flatnonzero(y == label))
        members = members[np.lexsort((~reached[members], ~chosen[members]))]
        members = members[: max(chosen[members].sum(), FEWEST_PER_CLASS)]
        first, rest = np.split(rng.permutation(members), [round(TRAIN_SHARE * len(members))])
        train[first], val[rest] = True, True
    return train, val
