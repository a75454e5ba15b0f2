"""Small graphs with known structure, shared by the tests."""

import torch
from torch_geometric.data import Data
from torch_geometric.utils import to_undirected


def masks(nodes, train, val):
    index = torch.arange(nodes)
    return {"train_mask": index < train, "val_mask": (index >= train) & (index < train + val)}


def communities(nodes=240, classes=3, features=12, seed=0, directed=False, weighted=False):
    """A noisy homophilous graph. Its last five nodes are isolated."""
    rng = torch.Generator().manual_seed(seed)
    y = torch.arange(nodes) % classes
    x = torch.randn(nodes, features, generator=rng) + 1.2 * torch.eye(classes, features)[y]
    pairs = torch.randint(nodes - 5, (2, nodes * 6), generator=rng)
    keep = (y[pairs[0]] == y[pairs[1]]) | (torch.rand(nodes * 6, generator=rng) < 0.2)
    edges = pairs[:, keep & (pairs[0] != pairs[1])].unique(dim=1)
    data = Data(x, edges if directed else to_undirected(edges), y=y)
    data.update(masks(nodes, nodes // 4, nodes // 3))
    if weighted:
        data.edge_weight = 0.1 + 2 * torch.rand(data.num_edges, generator=rng)
    return data


def overconfident_logits(data, seed=0):
    classes = int(data.y.max()) + 1
    noise = torch.randn(len(data.y), classes, generator=torch.Generator().manual_seed(seed))
    return 4 * (noise + 1.3 * torch.eye(classes)[data.y])


def harmful_ood(seed=0, known=300):
    """Each ID node has one ID neighbour of its class, and one OOD neighbour of loud noise."""
    rng = torch.Generator().manual_seed(seed)
    nodes = torch.arange(known)
    y = nodes // 2 % 2
    signal = (2.0 * y - 1)[:, None] + 0.3 * torch.randn(known, 1, generator=rng)
    noise = 4 * torch.randn(known, 1, generator=rng)
    ood = torch.arange(2 * known) >= known
    x = torch.cat([torch.cat([signal, noise]), ood[:, None].float().expand(-1, 3)], 1)
    edges = torch.cat([nodes.view(-1, 2).T, torch.stack([nodes, nodes + known])], 1)
    y = torch.cat([y, torch.full((known,), -1)])
    return Data(x, to_undirected(edges), y=y, ood_mask=ood, **masks(2 * known, 100, 100))


def ood_edge_gap(data, edge_index, weight):
    """Mean weight of edges between ID nodes, minus that of edges with one OOD end."""
    ends, loop = data.ood_mask[edge_index].sum(0), edge_index[0] == edge_index[1]
    return float(weight[(ends == 0) & ~loop].mean() - weight[ends == 1].mean())
