"""What stages hand on to each other, and what a user gets back from a run."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import safetensors.torch
import torch
from torch import Tensor

from gcso.methods.detectors import ModelStates


@dataclass(frozen=True)
class Outputs:
    """Tensors on the CPU. A field is None until a stage has computed it."""

    def tensors(self) -> dict[str, Tensor]:
        """The fields that are set."""
        return {name: value for name, value in vars(self).items() if value is not None}

    def then(self, later: Self) -> Self:
        """These outputs, updated with those of a later stage."""
        return replace(self, **later.tensors())


@dataclass(frozen=True)
class NodeOutputs(Outputs):
    """The outputs of a node method's stages."""

    edge_weight: Tensor | None = None  # (E,)
    logits: Tensor | None = None  # (N, K)
    hidden: Tensor | None = None  # this and the next two are for detectors; see `ModelStates`
    logits_alone: Tensor | None = None
    hidden_alone: Tensor | None = None
    ood_score: Tensor | None = None  # (N,)
    probs: Tensor | None = None  # (N, K) or (N, K + 1)
    share: Tensor | None = None  # the share of OOD nodes and its interval's ends, NaN if unknown

    def probabilities(self) -> Tensor:
        """The calibrator's, or else the model's."""
        return required(self.logits).softmax(1) if self.probs is None else self.probs

    def states(self) -> ModelStates:
        """What a detector reads."""
        found = self.logits, self.hidden, self.logits_alone, self.hidden_alone
        return ModelStates(*map(required, found))


@dataclass(frozen=True)
class LinkOutputs(Outputs):
    """The outputs of a link method's stages, for each of three sets of pairs."""

    val: Tensor | None = None  # (anchors, pairs) logits
    test: Tensor | None = None
    rare: Tensor | None = None  # the test links among many more non-links
    val_probs: Tensor | None = None  # (pairs,), calibrated
    test_probs: Tensor | None = None
    rare_probs: Tensor | None = None


def required(output: Tensor | None) -> Tensor:
    """An output that an earlier stage must have computed."""
    if output is None:
        raise ValueError("A stage needs an output that the stages before it do not give.")
    return output


class StageResult(NamedTuple):
    """One stage's outputs, and the time that they took."""

    outputs: Outputs
    seconds: float

    def to_bytes(self) -> bytes:
        """As the cache stores it."""
        # safetensors refuses views, and tensors that share memory.
        tensors = {name: t.contiguous().clone() for name, t in self.outputs.tensors().items()}
        return safetensors.torch.save(tensors | {"seconds": torch.tensor(self.seconds)})

    @staticmethod
    def from_bytes(content: bytes, kind: type[Outputs]) -> "StageResult":
        """The reverse of `to_bytes`."""
        tensors = safetensors.torch.load(content)
        seconds = float(tensors.pop("seconds"))
        return StageResult(kind(**tensors), seconds)


class NodePredictions(NamedTuple):
    """What a node method says of every node, in the graph's own order."""

    probs: Tensor  # (N, K), or (N, K + 1) with "no known class" last
    logits: Tensor  # (N, K), before any calibrator
    ood_score: Tensor  # (N,), higher for a node that is more likely OOD
    edge_index: Tensor  # (2, E), sorted, with a self-loop on every node
    edge_weight: Tensor | None  # (E,), if the method learns weights


class LinkPredictions(NamedTuple):
    """What a link method says of the test pairs of `split_links(data, seed=seed)`."""

    probs: Tensor  # (pairs,)
    spread: Tensor | None  # (pairs,), over anchors; None for a calibrator
    edge_label_index: Tensor  # (2, pairs)
    edge_label: Tensor  # (pairs,)


Predictions = NodePredictions | LinkPredictions
