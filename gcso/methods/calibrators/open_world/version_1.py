"""Calibrators that were saved in format 1. They hold an answer for each node of their one graph."""

from dataclasses import dataclass, fields
from typing import Any

from torch import Tensor

from gcso.methods.calibrators.open_world.classes import Terms
from gcso.methods.calibrators.open_world.models import with_unknown
from gcso.methods.graph import Graph, fingerprint
from gcso.methods.matrices import Sparse
from gcso.methods.storage import Part


@dataclass(eq=False)
class StoredAnswers(Part):
    graph: str  # its fingerprint
    temperature: float
    evidence: Tensor
    weights: Tensor
    bias: Tensor
    known: Tensor

    @staticmethod
    def take_from(state: dict[str, Any]) -> "StoredAnswers":
        """Remove these attributes from a calibrator's loaded state."""
        return StoredAnswers(*(state.pop(f"{field.name}_") for field in fields(StoredAnswers)))

    def predict(self, z: Tensor, graph: Graph) -> Tensor:
        if _identity(graph) != self.graph:
            raise ValueError(
                "This is not the graph that the OpenWorldCalibrator was fitted on: its nodes, "
                "edges or features differ. It was saved by gcso 0.1.0, and serves only that graph. "
                "Fit it again."
            )
        terms = Terms.of(z / self.temperature, self.evidence, graph)
        return with_unknown(terms.logits(self.weights, self.bias), 1 - self.known.double())


def _identity(graph: Graph) -> str:
    matrices = [graph.adjacency, *([graph.x] if graph.has_features else [])]
    patterns = [
        t for m in matrices if isinstance(m, Sparse) for t in (m.pattern.ptr, m.pattern.col)
    ]
    return fingerprint(*patterns, *(matrix.values for matrix in matrices))
