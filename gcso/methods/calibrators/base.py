"""The contract that every node calibrator keeps."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import torch
from torch import Tensor

from gcso.methods.checks import are_probabilities, as_tensor, require_choice, require_finite
from gcso.methods.graph import Graph
from gcso.methods.runtime import predicting, resolve_device, seeded
from gcso.methods.storage import Estimator

INPUTS = ("logits", "log_probs", "probs")


@dataclass(eq=False, kw_only=True)
class Calibrator(Estimator):
    """`fit(logits, data)` reads only the labels in `train_mask` and `val_mask`.

    The model's outputs are a tensor or an array of shape (nodes, classes), or (nodes,) for the
    second of two classes. `input` declares them to be "logits", "log_probs" or "probs".
    """

    changes_predictions: ClassVar[bool]
    applies_to_changed_graph: ClassVar[bool]

    input: str = "logits"

    def fit(self, logits: Any, data: Any) -> Self:
        self._read_and_fit(logits, data)
        return self

    @predicting()
    def predict_proba(self, logits: Any, data: Any) -> Tensor:
        """Probabilities for every node, as a tensor on the device of `logits`."""
        self._require_fitted()
        z, graph, _ = self._read(logits, data, self.floor_)
        if z.shape[1] != self.num_classes_:
            raise ValueError(f"Fitted on {self.num_classes_} classes, but given {z.shape[1]}.")
        return _like(logits, self._predict(z, graph))

    def fit_predict_proba(self, logits: Any, data: Any) -> Tensor:
        """`fit`, then `predict_proba` on the same inputs, without repeating their shared work."""
        probs = self._read_and_fit(logits, data)
        return self.predict_proba(logits, data) if probs is None else _like(logits, probs)

    def _read_and_fit(self, logits: Any, data: Any) -> Tensor | None:
        with seeded(getattr(self, "seed", 0), self._device()):
            z, graph, floor = self._read(logits, data, None)
            graph.require("val")
            if (label := int(graph.y.max())) >= z.shape[1]:
                raise ValueError(f"y holds class {label}, but the model has {z.shape[1]} outputs.")
            probs = self._fit(z, graph)
        self.num_classes_, self.floor_ = z.shape[1], floor
        return probs

    def _fit(self, z: Tensor, graph: Graph) -> Tensor | None:
        """May return what `_predict` would, if fitting has computed that anyway."""
        raise NotImplementedError

    def _predict(self, z: Tensor, graph: Graph) -> Tensor:
        raise NotImplementedError

    def _device(self) -> torch.device:
        return resolve_device(getattr(self, "device", "cpu"))

    def _read(self, logits: Any, data: Any, floor: float | None) -> tuple[Tensor, Graph, float]:
        graph = Graph(data, self._device())
        z, floor = as_logits(logits, self.input, floor)
        if len(z) != graph.num_nodes:
            raise ValueError(
                f"The model's outputs have {len(z)} rows, but the graph has {graph.num_nodes} "
                "nodes. Pass the outputs for every node."
            )
        return z.to(graph.device), graph, floor


def _like(outputs: Any, probs: Tensor) -> Tensor:
    """The probabilities on the device of the model's outputs, and at least as precise."""
    given = as_tensor(outputs)
    return probs.to(given.device, torch.promote_types(given.dtype, torch.float32))


def as_logits(outputs: Any, kind: str, floor: float | None = None) -> tuple[Tensor, float]:
    """Float32 logits of shape (rows, classes), and the least probability that they tell apart.

    Logits made from probabilities have row mean 0. An exact 0 was rounded or cut off, so it
    counts as just below all that was not. Pass the `floor` found in fitting to treat later
    outputs alike.
    """
    require_choice(kind, INPUTS, "input")
    z = as_tensor(outputs).double()
    if z.dim() not in (1, 2) or not z.numel():
        raise ValueError(f"Expected outputs of shape (rows, classes), not {tuple(z.shape)}.")
    z = z.reshape(len(z), -1)
    binary = z.shape[1] == 1
    if kind == "logits":
        require_finite(z.float(), "The model's output")
        # A few binary logits can lie in [0, 1] by chance.
        if are_probabilities(z) and (not binary or len(z.unique()) >= 20):
            raise ValueError(
                'These outputs look like probabilities, not logits. Pass input="probs".'
                + " If they are logits, pass them as two columns: zeros, then these." * binary
            )
        if not binary and z.max() <= 0 and z.logsumexp(1).abs().max() < 1e-3:
            z = z - z.mean(1, keepdim=True)  # log-probabilities: their offsets are only rounding
        return (torch.cat([torch.zeros_like(z), z], 1) if binary else z).float(), 0.0
    p = z.exp() if kind == "log_probs" else z
    if not are_probabilities(p):
        raise ValueError(
            f'input="{kind}", but the probabilities are not all in [0, 1] with rows that sum to 1.'
        )
    if binary:
        p = torch.cat([(1 - p).clamp(min=0), p], 1)
    floor = floor or min(float(p[p > 0].min()) / 2, 1e-3) or 1e-300
    z = p.clamp(min=floor).log()
    return (z - z.mean(1, keepdim=True)).float(), floor
