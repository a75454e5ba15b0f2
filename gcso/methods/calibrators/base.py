"""The contract that every node calibrator keeps."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import torch
from torch import Tensor

from gcso.methods.checks import (
    are_log_probabilities,
    are_probabilities,
    as_tensor,
    require_choice,
    require_finite,
)
from gcso.methods.graph import Graph
from gcso.methods.runtime import isolated, predicting, seeded
from gcso.methods.storage import Estimator

INPUTS = ("logits", "log_probs", "probs")
# A probability of exactly 0 counts as half of the least positive one, within these limits.
LOWEST_FLOOR, HIGHEST_FLOOR = 1e-300, 1e-3
# After a fit on logits, fewer binary outputs than this may all lie in [0, 1] by chance.
FEW_ROWS = 20


@dataclass(eq=False, kw_only=True)
class Calibrator(Estimator):
    """`fit(logits, data)` reads only the labels in `train_mask` and `val_mask`.

    The model's outputs are a tensor or an array of shape (nodes, classes), or (nodes,) for the
    second of two classes. `input` declares them to be "logits", "log_probs" or "probs".
    """

    changes_predictions: ClassVar[bool]
    applies_to_changed_graph: ClassVar[bool]
    uses_edges: ClassVar[bool] = True

    input: str = "logits"

    # Not a setting here. A subclass that draws random numbers makes it one.
    seed = 0
    # How the fitted graph was read, and so how a later one is. Format 1 read all edges as given.
    directed_ = True

    def fit(self, logits: Any, data: Any) -> Self:
        """Fit on the labelled nodes, and return the calibrator.

        Args:
            logits: The model's outputs for every node, of shape (N, K), or (N,) for two classes.
            data: The graph, with `y`, `val_mask` and, where the method needs them, `train_mask`,
                `edge_index` and `x`.
        """
        self._read_and_fit(logits, data)
        return self

    @predicting()
    def predict_proba(self, logits: Any, data: Any) -> Tensor:
        """Probabilities for every node, as a tensor on the device of `logits`.

        Args:
            logits: The model's outputs for every node, of the same kind as in `fit`.
            data: The graph. It needs no labels. Unless it sets `directed`, it is directed or
                undirected as the fitted graph was.
        """
        self._require_fitted()
        graph = Graph.of(data, self._device(), assume_directed=self.directed_)
        z, _ = self._read(logits, graph, self.floor_)
        if z.shape[1] != self.num_classes_:
            raise ValueError(f"Fitted on {self.num_classes_} classes, but given {z.shape[1]}.")
        return _like(logits, self._predict(z, graph))

    @isolated()
    def fit_predict_proba(self, logits: Any, data: Any) -> Tensor:
        """`fit`, then `predict_proba` on the same inputs, without repeating their shared work.

        Args:
            logits: The model's outputs for every node, as for `fit`.
            data: The graph, as for `fit`.
        """
        probs = self._read_and_fit(logits, data)
        return self.predict_proba(logits, data) if probs is None else _like(logits, probs)

    def _read_and_fit(self, logits: Any, data: Any) -> Tensor | None:
        graph = Graph.of(data, self._device())
        with seeded(self.seed, graph.device):
            z, floor = self._read(logits, graph, floor=None)
            graph.require("val")
            if (label := int(graph.y.max())) >= z.shape[1]:
                raise ValueError(f"y holds class {label}, but the model has {z.shape[1]} outputs.")
            probs = self._fit(z, graph)
            self.directed_ = self.uses_edges and graph.directed
        self.num_classes_, self.floor_ = z.shape[1], floor
        return probs

    def _fit(self, z: Tensor, graph: Graph) -> Tensor | None:
        """May return what `_predict` would, if fitting has computed that anyway."""
        raise NotImplementedError

    def _predict(self, z: Tensor, graph: Graph) -> Tensor:
        raise NotImplementedError

    def _device(self) -> torch.device:
        return torch.device("cpu")

    def _read(self, logits: Any, graph: Graph, floor: float | None) -> tuple[Tensor, float]:
        z, floor = as_logits(logits, self.input, floor)
        if len(z) != graph.num_nodes:
            raise ValueError(
                f"The model's outputs have {len(z)} rows, but the graph has {graph.num_nodes} "
                "nodes. Pass the outputs for every node."
            )
        return z.to(graph.device), floor


def _like(outputs: Any, probs: Tensor) -> Tensor:
    """The probabilities on the device of the model's outputs, and at least as precise."""
    given = as_tensor(outputs)
    return probs.to(given.device, torch.promote_types(given.dtype, torch.float32))


def as_logits(outputs: Any, kind: str, floor: float | None = None) -> tuple[Tensor, float]:
    """Float32 logits of shape (rows, classes), and the least probability that they tell apart.

    Logits made from probabilities have row mean 0. An exact 0 was rounded or cut off, so it
    counts as just below all that was not. Pass the `floor` found in fitting to treat later
    outputs alike. The logits may be the caller's own tensor, so never change them in place.
    """
    require_choice(kind, INPUTS, "input")
    z = as_tensor(outputs)
    if z.dim() not in (1, 2) or not z.numel():
        raise ValueError(f"Expected outputs of shape (rows, classes), not {tuple(z.shape)}.")
    z = z.reshape(len(z), -1)
    if kind == "logits":
        z = z if z.dtype == torch.float32 else z.double()  # float32 logits need no copy
        return _from_logits(z, fitting=floor is None).float(), 0.0
    p = _as_distributions(z.double(), kind)
    if not floor:
        least_positive = float(p[p > 0].min())
        floor = min(max(least_positive / 2, LOWEST_FLOOR), HIGHEST_FLOOR)
    return _centred(p.clamp(min=floor).log()).float(), floor


def _from_logits(z: Tensor, fitting: bool) -> Tensor:
    require_finite(z.float(), "The model's output")
    remedy = 'These outputs look like probabilities, not logits. Pass input="probs".'
    if z.shape[1] == 1:
        if are_probabilities(z) and z.any() and (fitting or len(z) >= FEW_ROWS):
            raise ValueError(f"{remedy} If they are logits, pass two columns: zeros, then these.")
        return torch.cat([torch.zeros_like(z), z], 1)
    if are_probabilities(z):
        raise ValueError(remedy)
    # The logsumexp of log-probabilities is only rounding, which must not be taken for an energy.
    return _centred(z.double()) if are_log_probabilities(z) else z


def _as_distributions(outputs: Tensor, kind: str) -> Tensor:
    """One column for each class, from outputs that were declared "probs" or "log_probs"."""
    if kind == "log_probs" and are_log_probabilities(outputs):
        return outputs.exp()
    p = outputs.exp() if kind == "log_probs" else outputs
    if not are_probabilities(p):
        raise ValueError(
            f'input="{kind}", but the probabilities are not all in [0, 1] with rows that sum to 1.'
        )
    return torch.cat([(1 - p).clamp(min=0), p], 1) if p.shape[1] == 1 else p


def _centred(z: Tensor) -> Tensor:
    return z - z.mean(1, keepdim=True)
