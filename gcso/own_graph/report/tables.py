"""The report's tables."""

from collections import Counter

import numpy as np

from gcso.display.markup import Group, Note, Styled, Table
from gcso.methods import metrics
from gcso.methods.metrics import Array
from gcso.methods.review import groups as found_groups
from gcso.own_graph.result import ACCEPT, UNKNOWN, Check, Findings
from gcso.own_graph.wording import counted, listed

SURE, UNSURE = 0.8, 0.7  # the probabilities above and below which a prediction is called so
LONGEST_NAME = 80  # characters of a text column beside an id
RARE = 0.6  # of an even share: a class with less makes the task imbalanced
MOST_RARE_CLASSES, MOST_GROUPS = 3, 20  # get a table of their own
THRESHOLDS = (0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 0.9)
NO_CHECK = "No labelled node was held out, so this cannot be checked. A review would give some."


def named(found: Findings, node: int) -> str:
    """A node's id, with its text columns."""
    texts = [column[node].as_py() for column in found.graph.names.values()]
    name = " ".join("; ".join(filter(None, texts)).split())
    name = name if len(name) <= LONGEST_NAME else f"{name[:LONGEST_NAME]}…"
    return f"{found.graph.ids[node].as_py()} ({name})" if name else found.graph.ids[node].as_py()


def disputed(found: Findings) -> Array:
    """Which nodes have a label, and a sure prediction of another class."""
    differs = (found.graph.y >= 0) & (found.prediction != found.graph.y)
    return differs & (found.confidence >= SURE) & ~found.answered


def groups(found: Findings) -> Table | Note:
    if not found.groups:
        return Note('No node has "unknown" as its likeliest outcome, so there is no group.')
    described = [
        Group(f"Group {number}", _about_group(found, number, group), counted(group.size, "node"))
        for number, group in enumerate(found.groups[:MOST_GROUPS])
    ]
    caption = "Each group may be a new class. The group column of predictions.csv has its members."
    return Table(caption, ["", ""], described)


def _about_group(found: Findings, number: int, group: found_groups.Group) -> list[list[str]]:
    features = [
        f"{'more' if contrast > 0 else 'less'} {found.graph.feature_names[feature]}"
        for feature, contrast in zip(group.features, group.contrasts, strict=True)
    ]
    answers = Counter(
        name for node, name in found.answer_names.items() if found.group_of[node] == number and name
    )
    facts = {
        "Typical members": [named(found, node) for node in group.typical],
        "Telling features": features,
        "Nearest known class": [found.graph.classes[group.nearest_class]],
        "Your labels in it": [f"{name} ({count})" for name, count in answers.most_common()],
    }
    return [[fact, Styled(listed(items), "words")] for fact, items in facts.items() if items]


def worth_a_look(found: Findings, count: int) -> Table | Note:
    graph, if_known = found.graph, found.confidence / (1 - found.p_unknown).clip(1e-12)
    undecided = (graph.y < 0) & ~found.answered & (found.decision != ACCEPT)
    is_unknown = found.decision == UNKNOWN
    lists = {
        "Most likely of no known class": (undecided & is_unknown, -found.p_unknown),
        "Least certain among the known classes": (
            undecided & ~is_unknown & (if_known < UNSURE),
            if_known,
        ),
        "Labelled, but confidently predicted otherwise": (disputed(found), -found.confidence),
    }

    def row(node: int) -> list[str]:
        label = f", labelled {graph.classes[graph.y[node]]}" if graph.y[node] >= 0 else ""
        return [
            named(found, node),
            Styled(graph.classes[found.prediction[node]] + label, "wrapped"),
            f"{found.confidence[node]:.1%}",
            f"{found.p_unknown[node]:.1%}" if found.has_unknown else "",
        ]

    shown = []
    for title, (eligible, order) in lists.items():
        nodes = np.flatnonzero(eligible)
        first = nodes[np.argsort(order[nodes], kind="stable")[:count]]
        shown += [Group(title, [row(node) for node in first])] if len(first) else []
    if not shown:
        return Note("No node stands out.")
    caption = f"Up to {count} of each kind. predictions.csv has every node."
    return Table(caption, ["Node", "Prediction", "Confidence", "Unknown"], shown)


def by_class(found: Findings) -> list[Table | Note]:
    """Each class's precision and recall; and for rare classes, how a threshold trades them."""
    check, classes = found.check, found.graph.classes
    if check is None:
        return [Note(NO_CHECK)]
    probs = check.after.numpy()
    shares, predicted = np.bincount(check.y, minlength=len(classes)) / len(check.y), probs.argmax(1)
    rows = [
        [name, f"{(check.y == k).sum():,}", *_precision_and_recall(predicted == k, check.y == k)]
        for k, name in enumerate(classes)
    ]
    caption = (
        f"On {len(check.y):,} {check.source}. Precision is the share of a class's predictions "
        "that are right. Recall is the share of its nodes that are found."
    )
    shown: list[Table | Note] = [
        Table(caption, ["Class", "Nodes", "Precision", "Recall"], [Group("", rows)])
    ]
    rare = [k for k in shares.argsort() if 0 < shares[k] < RARE / len(classes)]
    if rare:
        trades = [_by_threshold(check, k, classes[k]) for k in rare[:MOST_RARE_CLASSES]]
        caption = (
            "The classes are imbalanced. To find more of a rare one, take every node whose "
            "probability of it reaches a threshold. Guessing has the base rate as its precision."
        )
        shown.append(Table(caption, ["Threshold", "Taken", "Precision", "Recall"], trades))
    return shown


def _by_threshold(check: Check, label: int, name: str) -> Group:
    chance, actual = check.after[:, label].numpy(), check.y == label
    rows = [
        [f"{t:.0%}", f"{(chance >= t).sum():,}", *_precision_and_recall(chance >= t, actual)]
        for t in THRESHOLDS
    ]
    return Group(name, rows, f"base rate {actual.mean():.1%}")


def _precision_and_recall(taken: Array, actual: Array) -> list[str]:
    hits = (taken & actual).sum()
    return [f"{hits / base.sum():.0%}" if base.any() else "–" for base in (taken, actual)]


def scores(check: Check | None) -> Table | Note:
    if check is None:
        return Note(NO_CHECK)
    before, after = metrics.summary(check.before, check.y), metrics.summary(check.after, check.y)
    formats = {
        "Accuracy": ("accuracy", ".1%"),
        "ECE": ("ece", ".1%"),
        "Noise floor": ("ece_floor", ".1%"),
        "NLL": ("nll", ".3f"),
        "Brier": ("brier", ".3f"),
    }
    rows = [
        [title, format(before[metric], spec), format(after[metric], spec)]
        for title, (metric, spec) in formats.items()
    ]
    caption = (
        f"On {len(check.y):,} {check.source}, over the known classes. ECE is the mean gap between "
        "confidence and accuracy, and the noise floor is what perfect calibration would show on "
        "so many rows. NLL (log loss) and Brier (squared error) judge all the probabilities; "
        "lower is better."
    )
    return Table(caption, ["", "Before", "After"], [Group("", rows)])
