"""Completing a user's split into train and validation rows, and refusing one that cannot work."""

import numpy as np

from gcso.own_graph.reading import UserGraph

FEWEST_VALIDATION_ROWS = 10  # with fewer, even one temperature is a guess
VALIDATION_SHARE = 0.4  # of each class's labels, where the user has marked none as val


def complete_split(graph: UserGraph, seed: int) -> None:
    """For a model that is trained here, deal out the labels that no split claims."""
    if graph.outputs is None and not graph.val.any():
        pool = graph.train if graph.train.any() else (graph.y >= 0) & ~graph.test
        rng, graph.val = np.random.default_rng(seed), np.zeros_like(pool)
        for label in range(len(graph.classes)):
            members = rng.permutation(np.flatnonzero(pool & (graph.y == label)))
            graph.val[members[: round(VALIDATION_SHARE * len(members))]] = True
        graph.train = pool & ~graph.val
    _require_enough_labels(graph)


def _require_enough_labels(graph: UserGraph) -> None:
    if graph.outputs is not None and not (graph.train | graph.val).any():
        graph.fail(
            "with a model's outputs it needs a split column, to tell which labels the model has "
            "seen. Mark those rows train, and the other labelled rows val or test."
        )
    if graph.val.sum() < FEWEST_VALIDATION_ROWS or len(graph.classes) < 2:
        graph.fail(
            f"too few labels: there are {graph.val.sum()} validation rows and {len(graph.classes)} "
            f"classes, and it takes {FEWEST_VALIDATION_ROWS} and 2. Label more nodes, or mark "
            "more as val."
        )
    untrained = np.setdiff1d(range(len(graph.classes)), graph.y[graph.train])
    if graph.outputs is None and len(untrained):
        graph.fail(
            f"too few labels: class {graph.classes[untrained[0]]!r} has no train row. Mark some as "
            "train, or name it with --unknown-label.",
            int((graph.y == untrained[0]).argmax()),
        )
