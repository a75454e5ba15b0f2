"""The models under the open-world comparison: the GCN, and PyG's GraphSAGE and GAT."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gcso.methods.calibrators.temperature import fit_temperature
from gcso.methods.checks import require_choice
from gcso.methods.detectors import ModelStates
from gcso.methods.embedding import unit_rows
from gcso.methods.graph import Graph
from gcso.methods.matrices import Matrix
from gcso.methods.models.gcn import GCN, train_gcn
from gcso.methods.models.training import adam, descend, dropout, glorot, train
from gcso.methods.pyg import new_data
from gcso.methods.runtime import Device, resolve_device, seeded

BACKBONES = {"gcn": "GCN", "sage": "GraphSAGE", "gat": "GAT"}
# The GCN's width, dropout and optimiser, so that only the layers differ.
HIDDEN, DROPOUT, LR, WEIGHT_DECAY = 64, 0.5, 0.01, 5e-4
GAT_HEADS = 8  # as in its paper
PATIENCE = 20  # both models reach their best validation loss within a few dozen epochs


class Field(NamedTuple):
    """The features and the edges of both layers that the outputs of `nodes` depend on."""

    x: Matrix
    first: Tensor
    second: Tensor
    nodes: Tensor

    @staticmethod
    def of(nodes: Tensor, x: Matrix, edge_index: Tensor) -> "Field":
        from torch_geometric.utils import k_hop_subgraph

        kept, edges, position, _ = k_hop_subgraph(
            nodes, 2, edge_index, relabel_nodes=True, num_nodes=x.shape[0], directed=True
        )
        return Field(x.take(kept), edges, edges[:, torch.isin(edges[1], position)], position)


class TwoLayers(nn.Module):
    """Two `SAGEConv` or `GATConv` layers, after a linear map of the features.

    The map lets sparse features stay sparse: `SAGEConv` would first copy them along every edge.
    """

    def __init__(self, kind: str, features: int, classes: int) -> None:
        from torch_geometric.nn import GATConv, SAGEConv

        super().__init__()
        self.projection = nn.Parameter(glorot(features, HIDDEN))
        if kind == "sage":
            self.first, self.second = SAGEConv(HIDDEN, HIDDEN), SAGEConv(HIDDEN, classes)
        else:
            self.first = GATConv(HIDDEN, HIDDEN // GAT_HEADS, GAT_HEADS)
            self.second = GATConv(HIDDEN, classes)

    def forward(self, field: Field) -> tuple[Tensor, Tensor]:
        """The logits and the hidden states of the field's nodes."""
        hidden = self.first(field.x @ self.projection, field.first).relu()
        logits = self.second(dropout(hidden, DROPOUT * self.training), field.second)
        return logits[field.nodes], hidden[field.nodes]


def train_backbone(
    data: Any, seed: int = 0, *, kind: str = "gcn", epochs: int = 600, device: Device = "auto"
) -> dict[str, Tensor]:
    """Train a model, and return its `ModelStates` by name. The GCN is that of `train_gcn`."""
    require_choice(kind, BACKBONES, "backbone")
    graph = Graph(data, resolve_device(device))
    if kind == "gcn":
        return _gcn_states(graph, seed, epochs)._asdict()
    with seeded(seed, graph.device):
        return _pyg_states(graph, kind, epochs)._asdict()


def _gcn_states(graph: Graph, seed: int, epochs: int) -> ModelStates:
    model = GCN(graph, seed, epochs)
    model.fit(graph.adjacency.values)

    def states(weight: Tensor) -> tuple[Tensor, Tensor]:
        return model.network.states(graph.x, graph.adjacency.with_values(weight))

    return ModelStates(*states(graph.adjacency.values), *states(graph.loops.float()))


def _pyg_states(graph: Graph, kind: str, epochs: int) -> ModelStates:
    graph.require("train", "val")
    x, edges = unit_rows(graph.x), graph.edge_index[:, ~graph.loops]
    model = TwoLayers(kind, x.shape[1], graph.num_classes).to(graph.device)
    optimiser = adam(model.parameters(), LR, WEIGHT_DECAY)
    on_train, on_val = Field.of(graph.train, x, edges), Field.of(graph.val, x, edges)

    def loss(field: Field, nodes: Tensor, training: bool) -> Tensor:
        logits, _ = model.train(training)(field)
        return F.cross_entropy(logits, graph.y[nodes])

    train(
        lambda: descend(optimiser, loss(on_train, graph.train, training=True)),
        lambda: loss(on_val, graph.val, training=False),
        model.parameters(),
        epochs=epochs,
        patience=PATIENCE,
        every=5,
        capture=False,
    )
    nodes, no_edges = torch.arange(graph.num_nodes, device=graph.device), edges[:, :0]
    with torch.no_grad():
        linked = model.eval()(Field(x, edges, edges, nodes))
        return ModelStates(*linked, *model(Field(x, no_edges, no_edges, nodes)))


def gcn_on_all_labels(
    data: Any, seed: int = 0, *, epochs: int = 200, device: Device = "auto"
) -> Tensor:
    """The logits of a GCN that trains on the validation labels too.

    No label is then left to stop on or to calibrate with. So it runs for a fixed number of epochs,
    and takes its temperature from a twin that ran as long on the train labels alone.
    """
    graph = Graph(data, torch.device("cpu"))
    twin = train_gcn(data, seed, epochs=epochs, patience=None, device=device)
    temperature = fit_temperature(twin[graph.val], graph.y[graph.val])
    merged = new_data(x=data.x, edge_index=data.edge_index, y=graph.y, train_mask=graph.labelled)
    return train_gcn(merged, seed, epochs=epochs, patience=None, device=device) / temperature


def no_model(data: Any) -> Tensor:
    """Logits that say nothing, so that a calibrator has only its own evidence."""
    graph = Graph(data, torch.device("cpu"))
    return torch.zeros(graph.num_nodes, graph.num_classes)
