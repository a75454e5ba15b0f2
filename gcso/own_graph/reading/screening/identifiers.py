"""Numbers that only identify a node: row numbers, keys and account numbers."""

import numpy as np

from gcso.methods.metrics import Array
from gcso.own_graph.reading.columns import words
from gcso.own_graph.reading.ids import ID_WORDS
from gcso.own_graph.reading.screening.sample import Sample

FEWEST_ROWS = 20  # among fewer, measurements are all different too
ROWS_GLANCED = 1_000  # most columns are cleared on so many, and never sorted
NEARLY_ALL = 0.95  # the share of different values that a column named like an id must have
SURE_REPEATS = 10  # if chance would repeat so many values, and none repeats, they were assigned
UNIFORM_GAP = 2.0  # √n × Kolmogorov's distance; uniform draws exceed it once in 1,500 tries
# On fewer rows a bell curve passes for uniform, so only long numbers are taken for random keys.
ROWS_TO_SEE_A_BELL, LONG_NUMBER = 300, 1e6
_NAME_WORDS = ID_WORDS | {"no", "nr", "number", "code", "unnamed"}


def is_identifier(name: str, values: Array, sample: Sample) -> bool:
    """Whether every node has a value of its own, which was assigned rather than measured.

    A measurement may differ on every row too. But it is not evenly spaced, and if it is a whole
    number, then it is bunched somewhere in its range or goes with the classes or the graph.
    """
    glance = values[:: 1 + len(values) // ROWS_GLANCED]
    glance = glance[~np.isnan(glance)]
    if len(glance) < FEWEST_ROWS or len(np.unique(glance)) < NEARLY_ALL * len(glance):
        return False
    is_whole = bool((glance == glance.round()).all())
    if not (is_whole or _is_uniform(np.sort(glance))):
        return False

    present = values[~np.isnan(values)].astype(np.float64)
    ordered = np.unique(present)
    if is_whole and words(name) & _NAME_WORDS and len(ordered) >= NEARLY_ALL * len(present):
        return True
    if len(ordered) < len(present):
        return False
    if "rank" not in words(name):  # a rank is evenly spaced, yet stands for a measurement
        expected_repeats = len(ordered) ** 2 / (2 * np.ptp(ordered))
        if _is_evenly_spaced(ordered) or (is_whole and expected_repeats >= SURE_REPEATS):
            return True
    is_telling = len(ordered) >= ROWS_TO_SEE_A_BELL or np.median(ordered) >= LONG_NUMBER
    if not (is_whole and is_telling and _is_uniform(ordered)):
        return False
    return not (sample.follows_the_classes(values) or sample.follows_the_graph(values))


def _distance_from_even(ordered: Array) -> float:
    """The most that a value strays from even spacing, as a share of the range."""
    along = (ordered - ordered[0]) / (ordered[-1] - ordered[0])
    return float(np.abs(along - np.linspace(0, 1, len(ordered))).max())


def _is_uniform(ordered: Array) -> bool:
    return _distance_from_even(ordered) * np.sqrt(len(ordered)) < UNIFORM_GAP


def _is_evenly_spaced(ordered: Array) -> bool:
    """To within half a step, which allows for rounding."""
    return _distance_from_even(ordered) * len(ordered) < 0.5
