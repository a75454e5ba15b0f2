"""From a user's graph to probabilities, by a new fit."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

import gcso
from gcso.methods.calibrators.base import Calibrator, as_logits
from gcso.methods.calibrators.open_world import OpenWorldCalibrator
from gcso.methods.classifier import NodeClassifier
from gcso.methods.graph import Graph
from gcso.methods.metrics import Array, known_columns
from gcso.methods.runtime import Device
from gcso.own_graph.reading import UserGraph

# The values of --method, and their classes. Each is imported only if it is chosen.
CALIBRATORS = {
    "open-world": "OpenWorldCalibrator",
    "temperature": "TemperatureScaling",
    "cagcn": "CaGCN",
    "gats": "GATS",
    "gets": "GETS",
    "gnnsafe": "GNNSafe",
}
FOLDS, FOLDS_IF_LARGE, LARGE = 5, 2, 50_000  # on so many nodes, each refit takes seconds


@dataclass(eq=False)
class Arrays:
    """The fields of a PyG `Data`, without the two seconds that importing PyG takes."""

    x: Any
    edge_index: Array
    edge_weight: Array | None
    directed: bool
    y: Array
    train_mask: Array | None
    val_mask: Array

    @cached_property
    def view(self) -> Graph:
        """Checked once, for every step that reads the graph."""
        return Graph(self, torch.device("cpu"))

    @staticmethod
    def of(graph: UserGraph, directed: bool) -> "Arrays":
        train = graph.train if graph.has_split or graph.train.any() else None
        return Arrays(
            graph.x, graph.edge_index, graph.edge_weight, directed, graph.y, train, graph.val
        )


@dataclass(frozen=True, eq=False)
class Fit:
    """A fitted model, and its answers for the rows of the node table.

    Attributes:
        model: A calibrator of the user's own outputs, or else a whole classifier.
        logits: (nodes, K), before calibration.
        probs: (nodes, K) or (nodes, K + 1), after it.
        is_new: Whether it was fitted on these very files, and not loaded.
    """

    model: Calibrator | NodeClassifier
    logits: Tensor
    probs: Tensor
    is_new: bool

    @property
    def calibrator(self) -> Calibrator:
        return self.model.calibrator_ if isinstance(self.model, NodeClassifier) else self.model


def new_calibrator(method: str, **offered: Any) -> Calibrator:
    """The calibrator of that name, with those of the offered settings that it has."""
    return with_settings(getattr(gcso, CALIBRATORS[method])(), **offered)


def with_settings(estimator: Any, **offered: Any) -> Any:
    known = estimator.get_params()
    return estimator.set_params(**{name: v for name, v in offered.items() if name in known})


def fit_anew(
    graph: UserGraph, data: Arrays, calibrator: Calibrator, model: str, seed: int, device: Device
) -> Fit:
    """Calibrate the user's outputs if there are any, and else train a model first."""
    if graph.outputs is None:
        classifier = NodeClassifier(model, calibrator, seed, device)
        return Fit(classifier, *classifier.fit_outputs(data.view), is_new=True)
    probs = calibrator.set_params(input=graph.input).fit_predict_proba(graph.outputs, data.view)
    return Fit(calibrator, as_logits(graph.outputs, graph.input)[0], probs, is_new=True)


def cross_fitted(fit: Fit, data: Arrays, seed: int) -> tuple[Array, Tensor]:
    """Validation rows, and P(class | known) of each from a fit that did not see its label."""
    calibrator = fit.calibrator
    if isinstance(calibrator, OpenWorldCalibrator):  # only one small part of it needs refitting
        nodes, probs = calibrator.cross_fitted_proba(FOLDS)
        return nodes.numpy(), probs

    rows, classes = np.flatnonzero(data.val_mask), calibrator.num_classes_
    folds = FOLDS if len(data.y) < LARGE else FOLDS_IF_LARGE
    fold = np.random.default_rng(seed).permutation(len(rows)) % folds
    probs = torch.empty(len(rows), classes, dtype=torch.float64)
    for held_out in (fold == index for index in range(folds)):
        rest = replace(data, val_mask=rows[~held_out])
        refitted = replace(calibrator, input="logits").fit_predict_proba(fit.logits, rest)
        probs[held_out] = known_columns(refitted[rows[held_out]], classes)
    return rows, probs
