"""The contract that every node calibrator keeps."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import torch
from torch import Tensor

from gcso.checks import as_tensor, require_choice, require_finite
from gcso.graph import Graph
from gcso.runtime import resolve_device, seeded
from gcso.storage import Estimator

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
        with seeded(getattr(self, "seed", 0), self._device()):
            z, graph = self._read(logits, data)
            graph.require("val")
            if (label := int(graph.y.max())) >= z.shape[1]:
                raise ValueError(f"y holds class {label}, but the model has {z.shape[1]} outputs.")
            self._fit(z, graph)
        self.num_classes_ = z.shape[1]
        return self

    def predict_proba(self, logits: Any, data: Any) -> Tensor:
        """Probabilities for every node, as a tensor on the device of `logits`."""
        self._require_fitted()
        z, graph = self._read(logits, data)
        if z.shape[1] != self.num_classes_:
            raise ValueError(f"Fitted on {self.num_classes_} classes, but given {z.shape[1]}.")
        with torch.no_grad():
            probs, given = self._predict(z, graph), as_tensor(logits)
        return probs.to(given.device, torch.promote_types(given.dtype, torch.float32))

    def _fit(self, z: Tensor, graph: Graph) -> None:
        raise NotImplementedError

    def _predict(self, z: Tensor, graph: Graph) -> Tensor:
        raise NotImplementedError

    def _device(self) -> torch.device:
        return resolve_device(getattr(self, "device", "cpu"))

    def _read(self, logits: Any, data: Any) -> tuple[Tensor, Graph]:
        graph = Graph(data, self._device())
        z = as_logits(logits, self.input)
        if len(z) != graph.num_nodes:
            raise ValueError(
                f"The model's outputs have {len(z)} rows, but the graph has {graph.num_nodes} "
                "nodes. Pass the outputs for every node."
            )
        return z.to(graph.device), graph


def as_logits(outputs: Any, kind: str) -> Tensor:
    """Float32 logits of shape (rows, classes). Those made from probabilities have row mean 0."""
    require_choice(kind, INPUTS, "input")
    z = as_tensor(outputs).double()
    if z.dim() not in (1, 2) or not z.numel():
        raise ValueError(f"Expected outputs of shape (rows, classes), not {tuple(z.shape)}.")
    z = z.reshape(len(z), -1)
    binary = z.shape[1] == 1
    p = z.exp() if kind == "log_probs" else z
    slack = (p.sum(1) - 1).abs().max()
    like_probs = bool(p.min() >= 0 and p.max() <= 1 + 1e-6 and (binary or slack < 0.02))
    if kind == "logits":
        require_finite(z.float(), "The model's output")
        # A few binary logits can lie in [0, 1] by chance.
        if like_probs and (not binary or len(z.unique()) >= 20):
            raise ValueError(
                'These outputs look like probabilities, not logits. Pass input="probs".'
            )
        return (torch.cat([torch.zeros_like(z), z], 1) if binary else z).float()
    if not like_probs:
        raise ValueError(
            f'input="{kind}", but the probabilities are not all in [0, 1] with rows that sum to 1.'
        )
    if binary:
        p = torch.cat([(1 - p).clamp(min=0), p], 1)
    # An exact 0 was rounded or cut off, so it counts as just below all that was not.
    z = p.clamp(min=min(float(p[p > 0].min()) / 2, 1e-3) or 1e-300).log()
    return (z - z.mean(1, keepdim=True)).float()
