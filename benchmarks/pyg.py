"""The same models as a PyG user would write them. They are the tests' oracle too."""

import warnings
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch_geometric.data import Data
from torch_geometric.nn import GCNConv
from torch_geometric.nn.conv.gcn_conv import gcn_norm
from torch_geometric.utils import negative_sampling, to_torch_csr_tensor


class PlainGCN(nn.Module):
    def __init__(self, features: int, classes: int, dropout: float = 0.5, **options: bool) -> None:
        super().__init__()
        self.first, self.second = GCNConv(features, 64, **options), GCNConv(64, classes, **options)
        self.dropout = dropout

    def forward(self, x: Tensor, edge_index: Tensor, edge_weight: Tensor | None = None) -> Tensor:
        hidden = F.dropout(
            self.first(x, edge_index, edge_weight).relu(), self.dropout, self.training
        )
        return self.second(hidden, edge_index, edge_weight)


def node_trainer(data: Data, form: str) -> Callable[[int], None]:
    """Trains for so many epochs, validating every fifth.

    "plain" is GCNConv(cached=True) with dense features and an edge_index. "csr" has a normalised
    CSR adjacency and fused Adam, and "csr-features" has CSR features as well.
    """
    warnings.filterwarnings("ignore", "Sparse ")
    x, edges, y = data.x, data.edge_index, data.y
    train, val = data.train_mask.nonzero()[:, 0], data.val_mask.nonzero()[:, 0]
    x = x.to_sparse_csr() if form == "csr-features" else x.to_dense()
    options = {"cached": True}
    if form != "plain":
        edges, options = to_torch_csr_tensor(*gcn_norm(edges)), {"normalize": False}
    model = PlainGCN(x.shape[1], int(y.max()) + 1, 0.5, **options).to(y.device)
    fused = form != "plain" or None
    optimiser = torch.optim.Adam(model.parameters(), 0.01, weight_decay=5e-4, fused=fused)

    def run(epochs: int) -> None:
        for epoch in range(1, epochs + 1):
            model.train()
            optimiser.zero_grad()
            F.cross_entropy(model(x, edges)[train], y[train]).backward()
            optimiser.step()
            if epoch % 5 == 0:
                with torch.no_grad():
                    float(F.cross_entropy(model.eval()(x, edges)[val], y[val]))

    return run


class PlainAnchored(nn.Module):
    """E-ΔUQ v2 with a dot product."""

    def __init__(self, features: int, cached: bool = True) -> None:
        super().__init__()
        self.first, self.second = (
            GCNConv(features, 128, cached=cached),
            GCNConv(256, 64, cached=cached),
        )

    def forward(self, data: Data, pairs: Tensor, shuffles: list[Tensor]) -> Tensor:
        h, logits = self.first(data.x, data.edge_index).relu(), []
        for shuffle in shuffles:
            anchor = h[shuffle].detach()
            z = self.second(torch.cat([h - anchor, anchor], 1), data.edge_index)
            logits.append((z[pairs[0]] * z[pairs[1]]).sum(1))
        return torch.stack(logits)

    @torch.no_grad()
    def predict(self, data: Data, anchors: int = 10) -> tuple[Tensor, Tensor]:
        shuffles = [torch.randperm(data.num_nodes) for _ in range(anchors)]
        probs = self(data, data.edge_label_index, shuffles).sigmoid()
        return probs.mean(0), probs.std(0)

    def fit(self, train: Data, val: Data, epochs: int) -> None:
        from sklearn.metrics import roc_auc_score

        optimiser, links = torch.optim.Adam(self.parameters(), 0.01), train.edge_label_index
        for epoch in range(1, epochs + 1):
            others = negative_sampling(train.edge_index, train.num_nodes, links.shape[1])
            target = torch.cat([torch.ones(links.shape[1]), torch.zeros(others.shape[1])])
            logits = self(train, torch.cat([links, others], 1), [torch.randperm(train.num_nodes)])
            optimiser.zero_grad()
            F.binary_cross_entropy_with_logits(logits[0], target).backward()
            optimiser.step()
            if epoch % 5 == 0:
                roc_auc_score(val.edge_label, self.predict(val)[0])
