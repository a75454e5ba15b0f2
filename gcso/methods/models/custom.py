"""A user's own PyG model, behind the interface that GCSO expects of its backbone."""

import copy
import inspect
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gcso.methods.checks import require_no_softmax
from gcso.methods.graph import Graph
from gcso.methods.models.gcn import LR, PATIENCE, VALIDATE_EVERY, WEIGHT_DECAY
from gcso.methods.models.training import Adam, descend, train
from gcso.methods.pyg import new_data
from gcso.methods.runtime import seeded

ROUNDING = 1e-7  # logits that differ by less have not changed with the edge weights

_REMEDY = (
    "GCSO works by changing edge weights, so the backbone must take `edge_weight` and pass it to "
    "layers that use it, such as GCNConv(cached=False) or GraphConv. For other models, use a "
    "calibrator such as OpenWorldCalibrator."
)


class CustomBackbone:
    """Trains a copy of `model` as the GCN is trained. The model itself is left as it was.

    `fit`, `logits` and `local` mean what they do for `GCN`.

    Args:
        model: Called as `model(x, edge_index, edge_weight)`, or as `model(data)` if its `forward`
            has one argument. It must return every node's logits, and use the edge weights.
        graph: The graph, with its train and validation nodes.
        seed: Fixes the weights to which the copy is reset, and its dropout.
        epochs: The most epochs for each fit.
    """

    def __init__(self, model: nn.Module, graph: Graph, seed: int, epochs: int) -> None:
        graph.require("train", "val")
        self.graph, self.seed, self.epochs = graph, seed, epochs
        self.x, self.edge_index = graph.x.dense(), graph.edge_index
        self.model = copy.deepcopy(model).to(graph.device, torch.float32).eval()
        self.arguments = inspect.signature(self.model.forward).parameters
        with seeded(seed, graph.device):
            self._require_usable()  # its forward pass also gives lazy layers their shapes
            for module in self.model.modules():
                if reset := getattr(module, "reset_parameters", None):
                    reset()
        self.start = copy.deepcopy(self.model.state_dict())

    def _forward(self, weight: Tensor) -> Tensor:
        if len(self.arguments) == 1:
            return self.model(new_data(x=self.x, edge_index=self.edge_index, edge_weight=weight))
        if "edge_weight" in self.arguments:
            return self.model(self.x, self.edge_index, edge_weight=weight)
        return self.model(self.x, self.edge_index, weight)

    def _require_usable(self) -> None:
        """Raise unless the model gives logits, and they change with the edge weights."""
        weight = self.graph.adjacency.values
        try:
            before, after = self.logits(weight), self.logits(weight * torch.rand_like(weight))
        except (TypeError, ValueError, RuntimeError) as error:
            raise ValueError(f"The backbone failed on edge weights ({error}). {_REMEDY}") from error
        cached = any(getattr(module, "cached", False) for module in self.model.modules())
        if cached or torch.allclose(before, after, atol=ROUNDING):
            raise ValueError(f"The backbone ignores edge weights. {_REMEDY}")
        if before.dim() != 2 or before.shape[1] < self.graph.num_classes:
            raise ValueError(
                f"The backbone returns shape {tuple(before.shape)}, not one logit for each node "
                f"and each of the {self.graph.num_classes} classes."
            )
        require_no_softmax(before, "The backbone")

    def fit(self, weight: Tensor) -> Tensor:
        """Train on these edge weights, and return the validation nodes' logits."""
        graph, model = self.graph, self.model
        model.load_state_dict(self.start)
        optimiser = Adam([p for p in model.parameters() if p.requires_grad], LR, WEIGHT_DECAY)

        def loss(nodes: Tensor, training: bool) -> Tensor:
            model.train(training)
            return F.cross_entropy(self._forward(weight)[nodes], graph.y[nodes])

        with seeded(self.seed + 1, graph.device):
            train(
                lambda: descend(optimiser, loss(graph.train, training=True)),
                lambda: loss(graph.val, training=False),
                [*model.parameters(), *model.buffers()],
                epochs=self.epochs,
                patience=PATIENCE,
                every=VALIDATE_EVERY,
                capture=False,  # the model may do anything, such as read values back
            )
        return self.logits(weight)[graph.val]

    @torch.no_grad()
    def logits(self, weight: Tensor) -> Tensor:
        """Every node's logits under these edge weights."""
        self.model.eval()
        return self._forward(weight)

    def local(self, nodes: Tensor) -> Callable[[Tensor], Tensor]:
        """The logits of `nodes` as a function of the edge weights, by a whole forward pass."""
        return lambda weight: self.logits(weight)[nodes]
