"""Three models with one interface: the GCN, and PyG's GraphSAGE and GAT."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gcso.methods.calibrators.temperature import fit_temperature
from gcso.methods.checks import require_choice
from gcso.methods.detectors import ModelStates
from gcso.methods.embedding import unit_rows
from gcso.methods.graph import Graph
from gcso.methods.matrices import Matrix, Sparse
from gcso.methods.models.gcn import GCN, GCNNetwork, train_gcn
from gcso.methods.models.training import Adam, descend, dropout, glorot, train
from gcso.methods.pyg import new_data
from gcso.methods.runtime import Device, resolve_device, seeded

BACKBONES = {"gcn": "GCN", "sage": "GraphSAGE", "gat": "GAT"}
# The GCN's width, dropout and optimiser, so that only the layers differ.
HIDDEN, DROPOUT, LR, WEIGHT_DECAY = 64, 0.5, 0.01, 5e-4
GAT_HEADS = 8  # as in its paper
PATIENCE = 20  # both models reach their best validation loss within a few dozen epochs
VALIDATE_EVERY = 5  # epochs, as for the GCN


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
        into_nodes = edges[:, torch.isin(edges[1], position)]
        return Field(x.take(kept), first=edges, second=into_nodes, nodes=position)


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

    def forward(self, x: Matrix, adjacency: Sparse) -> Tensor:
        """Every node's logits, as from `GCNNetwork`."""
        return self.states(x, adjacency)[0]

    def states(self, x: Matrix, adjacency: Sparse) -> tuple[Tensor, Tensor]:
        """Every node's logits and hidden state."""
        edges = _plain_edges(adjacency)
        return self.on_field(Field(x, edges, edges, torch.arange(x.shape[0], device=edges.device)))

    def on_field(self, field: Field) -> tuple[Tensor, Tensor]:
        """The logits and the hidden states of the field's nodes."""
        hidden = self.first(field.x @ self.projection, field.first).relu()
        logits = self.second(dropout(hidden, DROPOUT * self.training), field.second)
        return logits[field.nodes], hidden[field.nodes]


def _plain_edges(adjacency: Sparse) -> Tensor:
    """The `edge_index` for PyG's layers, which read no weights and need no self-loops."""
    source, target = adjacency.pattern.col, adjacency.pattern.row
    return torch.stack([source, target])[:, (source != target) & (adjacency.values > 0)]


def fit_two_layers(graph: Graph, x: Matrix, kind: str, epochs: int = 600) -> TwoLayers:
    """Train "sage" or "gat" on the features `x`, until the validation loss stops falling."""
    graph.require("train", "val")
    edges = _plain_edges(graph.adjacency)
    model = TwoLayers(kind, x.shape[1], graph.num_classes).to(graph.device)
    optimiser = Adam(model.parameters(), LR, WEIGHT_DECAY)
    on_train, on_val = Field.of(graph.train, x, edges), Field.of(graph.val, x, edges)

    def loss(field: Field, nodes: Tensor, training: bool) -> Tensor:
        logits, _ = model.train(training).on_field(field)
        return F.cross_entropy(logits, graph.y[nodes])

    train(
        lambda: descend(optimiser, loss(on_train, graph.train, training=True)),
        lambda: loss(on_val, graph.val, training=False),
        model.parameters(),
        epochs=epochs,
        patience=PATIENCE,
        every=VALIDATE_EVERY,
        capture=False,
    )
    return model.eval().requires_grad_(False)


def train_backbone(
    data: Any, seed: int = 0, *, kind: str = "gcn", epochs: int = 600, device: Device = "auto"
) -> ModelStates:
    """Train a model, and return what the detectors read. The GCN is that of `train_gcn`."""
    require_choice(kind, BACKBONES, "backbone")
    graph = Graph(data, resolve_device(device))
    network: GCNNetwork | TwoLayers
    if kind == "gcn":
        trainer = GCN(graph, seed, epochs)
        trainer.fit(graph.adjacency.values)
        x, network = graph.x, trainer.network
    else:
        with seeded(seed, graph.device):
            x = unit_rows(graph.x)
            network = fit_two_layers(graph, x, kind, epochs)
    no_edges = graph.adjacency.with_values(graph.loops.float())
    return ModelStates(*network.states(x, graph.adjacency), *network.states(x, no_edges))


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
    merged = new_data(
        x=data.x,
        edge_index=graph.edge_index,
        edge_weight=graph.adjacency.values,
        directed=graph.directed,
        y=graph.y,
        train_mask=graph.labelled,
    )
    return train_gcn(merged, seed, epochs=epochs, patience=None, device=device) / temperature


def no_model(data: Any) -> Tensor:
    """Logits that say nothing, so that a calibrator has only its own evidence."""
    graph = Graph(data, torch.device("cpu"))
    return torch.zeros(graph.num_nodes, graph.num_classes)
