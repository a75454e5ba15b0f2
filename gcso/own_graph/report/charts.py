"""The report's charts."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from markupsafe import Markup
from torch import Tensor
from torch.nn import functional as F

from gcso.display.colours import COLOURS, GREY, LIGHT_GREY
from gcso.display.svg import Chart, reliability_chart
from gcso.methods import metrics
from gcso.methods.metrics import Array
from gcso.methods.review.groups import NO_GROUP
from gcso.methods.review.selection import expected_errors
from gcso.own_graph.result import Check, Findings

CURVE_POINTS = 100
FEWEST_ON_CURVE = 10  # nodes; an error rate over fewer would only jump about
AXIS_STEP = 0.04  # the top of the error axis is a multiple of this, so that its ticks are whole
MAP_NODES = 1500  # more would only hide each other
MOST_MAP_LABELS, LONGEST_MAP_LABEL = 16, 12
PULL = 6.0  # a cosine that is higher by 1/6 pulls a node e times as hard toward that centre
RING, SCATTER = 0.4, 0.045  # the radius of the ring of centres, and the nodes' spread around theirs


@dataclass(repr=False)
class Row:
    """Charts side by side, or below each other on a phone."""

    charts: list[Chart]

    def __repr__(self) -> str:
        return "; ".join(chart.title for chart in self.charts)

    def _repr_html_(self) -> str:
        inner = Markup().join(chart.html() for chart in self.charts)
        return str(Markup('<div class="charts">{}</div>').format(inner))


def reliability(check: Check | None) -> Row:
    stages = {"Before": check.before, "After": check.after} if check else {}
    return Row(
        [
            reliability_chart(metrics.reliability(*metrics.top_label(probs, check.y)), title)
            for title, probs in stages.items()
            if check
        ]
    )


def error_by_share_accepted(found: Findings) -> Chart:
    """If the most confident predictions are accepted first: the estimate, and the review."""
    review, acceptance = found.review, found.acceptance
    undecided = found.unlabelled & ~found.answered
    estimated = expected_errors(torch.from_numpy(found.confidence[undecided])).numpy()
    confidence, predicted = review.probs_[review.sample_, :-1].max(1)
    wrong = (review.answers_[review.sample_] != predicted)[confidence.argsort(descending=True)]
    measured = wrong.numpy().cumsum() / np.arange(1, len(wrong) + 1)

    highest = max([2 * acceptance.max_error, *estimated[-1:], *measured[FEWEST_ON_CURVE:]])
    chart = Chart(
        "Error against the share accepted",
        ("Share accepted, surest first", "Error"),
        y_max=min(1, AXIS_STEP * math.ceil(highest / AXIS_STEP)),
    )
    chart.line([0, 1], [acceptance.max_error] * 2, GREY, "Your target", dash="2 4")
    chart.line(*_thinned(estimated, 0), COLOURS[0], "Estimated from the probabilities")
    if len(measured) > FEWEST_ON_CURVE:
        chart.line(*_thinned(measured, FEWEST_ON_CURVE), COLOURS[1], "Seen in your review")
    if accepted := int(acceptance.accepted.sum()):
        share = accepted / acceptance.open_nodes
        chart.line([share] * 2, [0, chart.y_max], COLOURS[2], f"Accepted: {share:.0%}", dash="6 3")
    return chart


def _thinned(errors: Array, start: int) -> tuple[Array, Array]:
    """Some points of a curve that has one value for each number of nodes accepted."""
    shown = np.arange(start, len(errors))[:: -1 - len(errors) // CURVE_POINTS]
    return (shown + 1) / max(1, len(errors)), errors[shown]


def map_of(found: Findings) -> Chart:
    """A sample of the nodes, each near the known classes and the groups that it resembles."""
    classes = found.graph.classes
    nodes = np.arange(len(found.probs))[:: 1 + len(found.probs) // MAP_NODES]
    group = found.group_of[nodes]
    kind = np.where(group == NO_GROUP, found.prediction[nodes], len(classes) + group)
    kinds, kind, sizes = np.unique(kind, return_inverse=True, return_counts=True)
    x, y = _layout(found.review.coordinates_[nodes], torch.from_numpy(kind)).numpy().T

    chart = Chart("A map on which alike nodes lie close", axes=None)
    chart.dots(x[group == NO_GROUP], y[group == NO_GROUP], LIGHT_GREY, "Known classes")
    for number in np.unique(group[group != NO_GROUP]):
        name = f"Group {number}" if number < len(COLOURS) else ""
        chart.dots(
            x[group == number], y[group == number], COLOURS[min(number, len(COLOURS) - 1)], name
        )
    names = [*classes, *(f"Group {number}" for number in range(len(found.groups)))]
    for index in (-sizes).argsort()[:MOST_MAP_LABELS]:
        name = names[kinds[index]]
        name = name if len(name) <= LONGEST_MAP_LABEL else f"{name[: LONGEST_MAP_LABEL - 1]}…"
        chart.text(np.median(x[kind == index]), np.median(y[kind == index]), name)
    return chart


def _layout(points: Tensor, kind: Tensor) -> Tensor:
    """Places in the unit square, for points that each belong to a class or a group.

    Two principal axes would put many classes on top of each other. So the centres stand evenly on
    a ring, in the order in which those axes have them, and each pulls the points that resemble it.
    """
    points = F.pad(points, (0, 2))  # so that there are two axes, even for one coordinate
    centres = F.normalize(F.one_hot(kind).float().T @ points)
    across, up = _two_axes(centres - centres.mean(0)).T
    angles = torch.atan2(up, across).argsort().argsort() * (2 * math.pi / len(centres))
    ring = RING * torch.stack([angles.cos(), angles.sin()], 1)
    pulled = (PULL * points @ centres.T).softmax(1) @ ring
    offsets = _two_axes(points - centres[kind])
    return (0.5 + pulled + SCATTER * offsets / offsets.std().clamp(min=1e-6)).clamp(0, 1)


def _two_axes(rows: Tensor) -> Tensor:
    return rows @ torch.linalg.eigh(rows.T @ rows).eigenvectors[:, -2:]
