"""A whole node classifier: feature scaling, a model and a calibrator, fitted and saved together."""

import copy
import warnings
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor, nn

from gcso.methods.calibrators.base import Calibrator
from gcso.methods.calibrators.open_world import OpenWorldCalibrator
from gcso.methods.calibrators.open_world.embedding import Neighbourhoods
from gcso.methods.checks import require_choice
from gcso.methods.edge_scale import rescaled, typical_weight
from gcso.methods.embedding import Centring, Scaling, standard_scaling
from gcso.methods.graph import Graph
from gcso.methods.matrices import Dense, Matrix
from gcso.methods.models.backbones import BACKBONES, TwoLayers, fit_two_layers
from gcso.methods.models.gcn import GCN, GCNNetwork
from gcso.methods.runtime import Device, predicting, resolve_device, seeded
from gcso.methods.storage import Estimator, Part, on_device

LEAST_SPREAD = 0.03  # of a structural feature; the leading ones have about 0.1 to 0.3


class Outputs(NamedTuple):
    logits: Tensor
    probs: Tensor


@dataclass(eq=False)
class ModelInputs(Part):
    """What the model reads: features on a common scale, and edges whose typical weight is 1.

    A graph with no features gets some from its `structure`.
    """

    structure: Neighbourhoods | None
    scaling: Scaling
    width: int
    weight_unit: float
    directed: bool

    @staticmethod
    def fit(graph: Graph) -> "ModelInputs":
        structure = None if graph.has_features else Neighbourhoods.fit(graph)
        x = _features(graph, structure)
        scaling = standard_scaling(x)
        if structure is not None:  # a small graph has fewer directions than there are columns
            spread, mean = torch.std_mean(x.values, 0, correction=0)
            scaling = Centring(mean, 1 / spread.clamp(min=LEAST_SPREAD))
        return ModelInputs(structure, scaling, x.shape[1], typical_weight(graph), graph.directed)

    def transform(self, graph: Graph) -> Graph:
        x = _features(graph, self.structure)
        if x.shape[1] != self.width:
            raise ValueError(f"The model was fitted on {self.width} features, not {x.shape[1]}.")
        scaled = copy.copy(graph)
        scaled.x, scaled.adjacency = self.scaling.transform(x), rescaled(graph, self.weight_unit)
        return scaled


def _features(graph: Graph, structure: Neighbourhoods | None) -> Matrix:
    if structure is None:
        return graph.x
    log_degree = graph.adjacency.pattern.counts.float().log()
    return Dense(torch.cat([structure.transform(graph), log_degree[:, None]], 1))


@dataclass(eq=False)
class NodeClassifier(Estimator):
    """From a partly labelled graph to calibrated probabilities, with no model of your own.

    The model trains on the nodes in `train_mask`. Those in `val_mask` stop its training, and then
    fit the calibrator. Predicting reads no label and trains nothing, so a saved classifier scores
    a graph that has grown: the old nodes keep their numbers, and new ones follow.

    Dense features are standardised, and sparse ones are scaled into [−1, 1]. A graph with no
    features is classified from its structure. The unit of the edge weights does not matter.

    Args:
        model: "gcn" for the kit's fast GCN, or "sage" or "gat" for two of PyG's GraphSAGE or GAT
            layers. Those two read no edge weights.
        calibrator: A node calibrator, of which a copy is fitted. The default is
            `OpenWorldCalibrator` with this seed.
        seed: Fixes the model's first weights and its dropout.
        device: Where the model runs: "auto", "cpu" or "cuda". A calibrator has its own setting.

    Attributes:
        calibrator_: The fitted calibrator. The default one has `ood_share_` and its interval.
        num_classes_: K, the number of known classes.

    Example:
        >>> classifier = NodeClassifier().fit(data)
        >>> probs = classifier.predict_proba(data)  # (nodes, K + 1)
        >>> classifier.save("classifier.safetensors")
    """

    model: str = "gcn"
    calibrator: Calibrator | None = None
    seed: int = 0
    device: Device = "auto"

    def fit(self, data: Any) -> Self:
        """Train the model, and fit the calibrator.

        Args:
            data: A graph with `edge_index`, `y`, `train_mask` and `val_mask`, and if you have
                them, `x` and `edge_weight`.
        """
        self.fit_outputs(data)
        return self

    def fit_predict_proba(self, data: Any) -> Tensor:
        """`fit`, then `predict_proba` on the same graph, without repeating their shared work.

        Args:
            data: As for `fit`.
        """
        return self.fit_outputs(data).probs

    def predict_proba(self, data: Any) -> Tensor:
        """Calibrated probabilities on the CPU: (nodes, K + 1) by default, as the calibrator gives.

        Args:
            data: The graph that it was fitted on, or one that grew from it.
        """
        logits = self.decision_function(data)
        return self.calibrator_.predict_proba(logits, data)

    @predicting()
    def predict(self, data: Any) -> Tensor:
        """Each node's likeliest class, of shape (nodes,). K stands for "no known class".

        Args:
            data: As for `predict_proba`.
        """
        return self.predict_proba(data).argmax(1)

    def decision_function(self, data: Any) -> Tensor:
        """The model's own logits, before calibration, of shape (nodes, K).

        Args:
            data: As for `predict_proba`.
        """
        self._require_fitted()
        device = resolve_device(self.device)
        with seeded(self.seed, device):  # a new network draws weights, which are then replaced
            network = _new_network(self.kind_, self.inputs_.width, self.num_classes_)
            network.load_state_dict(self.weights_)
            inputs = on_device(self.inputs_, device)
            graph = Graph.of(data, device, assume_directed=inputs.directed)
            return _logits(network, inputs.transform(graph))

    def fit_outputs(self, data: Any) -> Outputs:
        """`fit`, and return what `decision_function` and `predict_proba` give on the same graph.

        Args:
            data: As for `fit`.
        """
        require_choice(self.model, BACKBONES, "model")
        calibrator, device = self._new_calibrator(), resolve_device(self.device)
        with seeded(self.seed, device):
            graph = Graph.of(data, device)
            graph.require("train", "val")
            inputs = ModelInputs.fit(graph)
            scaled = inputs.transform(graph)
            network = self._train(scaled)
            logits = _logits(network, scaled)
        del scaled  # the calibrator needs its memory
        probs = calibrator.fit_predict_proba(logits, graph)
        self.kind_, self.inputs_, self.weights_ = self.model, inputs, dict(network.state_dict())
        self.calibrator_, self.num_classes_ = calibrator, logits.shape[1]
        return Outputs(logits, probs)

    def _new_calibrator(self) -> Calibrator:
        if self.calibrator is None:
            return OpenWorldCalibrator(seed=self.seed)
        if not isinstance(self.calibrator, Calibrator):
            raise ValueError(
                f"calibrator must be a node calibrator, such as gcso.TemperatureScaling(), not "
                f"{self.calibrator!r}."
            )
        return replace(self.calibrator, input="logits")

    def _train(self, graph: Graph) -> nn.Module:
        if self.model == "gcn":
            trainer = GCN(graph, self.seed)
            trainer.fit(graph.adjacency.values)
            return trainer.network
        if len(graph.adjacency.values[~graph.loops].unique()) > 1:
            warnings.warn(
                f'{BACKBONES[self.model]} does not read edge weights. model="gcn" does.',
                stacklevel=4,
            )
        return fit_two_layers(graph, graph.x, self.model)


def _new_network(kind: str, features: int, classes: int) -> nn.Module:
    return GCNNetwork(features, classes) if kind == "gcn" else TwoLayers(kind, features, classes)


@torch.no_grad()
def _logits(network: nn.Module, graph: Graph) -> Tensor:
    return network.to(graph.device).eval()(graph.x, graph.adjacency).cpu()
