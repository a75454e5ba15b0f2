"""A model's outputs: the logit_<class> or prob_<class> columns."""

import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from gcso.methods.metrics import Array
from gcso.own_graph.reading.columns import key
from gcso.own_graph.reading.labels import class_name
from gcso.own_graph.reading.messages import first
from gcso.own_graph.reading.table import Table

# A row of probabilities may miss 1 by what rounding explains, within these bounds.
LEAST_SLACK, MOST_SLACK = 0.02, 0.25
_OUTPUT = re.compile(r"(logit|prob)[_ ]\s*(.+)", re.IGNORECASE | re.DOTALL)


class OutputColumn(NamedTuple):
    column: str
    kind: str  # "logit" or "prob"
    label: str


def output_columns(table: Table, among: Iterable[str]) -> list[OutputColumn]:
    matches = {name: _OUTPUT.fullmatch(table.names[name]) for name in among}
    return [OutputColumn(name, key(m[1]), class_name(m[2])) for name, m in matches.items() if m]


def read_outputs(
    table: Table, columns: list[OutputColumn], classes: list[str]
) -> tuple[Array | None, str]:
    """(nodes, classes) of float32, and whether they are "logits" or "probs"."""
    if not columns:
        return None, "logits"
    kinds = {column.kind for column in columns}
    by_class = {key(column.label): column.column for column in columns}
    one_each = len(columns) == len(classes) and by_class.keys() == set(map(key, classes))
    if len(kinds) > 1 or len(by_class) < 2 or not one_each:
        table.fail(
            "the model's outputs must be one logit_<class> column per class, or one prob_<class> "
            f"column per class, for the classes {', '.join(classes[:20])}. Leave out others with "
            "--ignore."
        )
    names = [by_class[key(name)] for name in classes]
    outputs = table.numbers(names, "Give the model's output for every node.")
    if kinds == {"logit"}:
        if outputs.min() >= 0 and _are_distributions(outputs).all():
            table.fail("the logit_ columns hold probabilities. Rename them to prob_<class>.")
        return outputs, "logits"

    sums = outputs.sum(1, keepdims=True)
    if (row := first(~_are_distributions(outputs))) is not None:
        remedy = "Give one distribution per row, over all the classes."
        if outputs.min() < 0:
            remedy = "If they are logits or log-probabilities, rename them to logit_<class>."
        elif np.allclose(sums, 100, rtol=MOST_SLACK):
            remedy = "If they are percentages, divide them by 100."
        problem = f"the prob_ columns are not probabilities that sum to 1, but to {sums[row, 0]:g}."
        table.fail(f"{problem} {remedy}", row)
    if np.abs(sums - 1).max() >= LEAST_SLACK:  # the calibrators allow only for less
        outputs /= sums
    return outputs, "probs"


def _are_distributions(outputs: Array) -> Array:
    slack = np.clip(outputs.shape[1] * _rounding_step(outputs) / 2, LEAST_SLACK, MOST_SLACK)
    within_bounds = (outputs.min(1) >= 0) & (outputs.max(1) <= 1 + 1e-6)
    return within_bounds & (np.abs(outputs.sum(1) - 1) <= slack + 1e-6)


def _rounding_step(outputs: Array) -> float:
    """0.01 if the first rows have two decimals, and so on; 0 if they have more than four."""
    head = outputs[:1000].astype(np.float64)
    for decimals in range(1, 5):
        if np.allclose(head, head.round(decimals), rtol=0, atol=1e-7):
            return 10.0**-decimals
    return 0.0
