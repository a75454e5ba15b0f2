"""Small graphs with known structure, shared by the tests."""

import torch
from torch_geometric.data import Data
from torch_geometric.utils import to_undirected

import gcso
from gcso.methods.graph import Graph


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
    if directed:
        data.directed = True
    if weighted:
        data.edge_weight = 0.1 + 2 * torch.rand(data.num_edges, generator=rng)
    return data


def overconfident_logits(data, seed=0):
    classes = int(data.y.max()) + 1
    noise = torch.randn(len(data.y), classes, generator=torch.Generator().manual_seed(seed))
    return 4 * (noise + 1.3 * torch.eye(classes)[data.y])


def harmful_ood(seed=0, hubs=400, classes=8):
    """Each labelled node and its ID leaf tell its class. Its OOD leaf tells a random class, often
    louder. What marks the three roles is too faint for the GCN to use."""
    rng, hub = torch.Generator().manual_seed(seed), torch.arange(hubs)
    y, lie = hub % classes, torch.randint(classes, (hubs,), generator=rng)
    told, role = 3 * torch.eye(classes), torch.arange(3).repeat_interleave(hubs)
    signal = torch.cat([told[y], told[y], 4 * torch.rand(hubs, 1, generator=rng) * told[lie]])
    x = torch.cat([signal, 1e-3 * torch.eye(3)[role].repeat(1, 4)], 1)
    edges = to_undirected(torch.stack([hub.repeat(2), torch.arange(hubs, 3 * hubs)]))
    y = torch.cat([y, y, torch.full((hubs,), -1)])
    return Data(x, edges, y=y, ood_mask=role == 2, **masks(3 * hubs, hubs // 2, hubs // 2))


def learned_gap(seed, **options):
    """GCSO's mean weight of ID edges, minus that of OOD edges, on the planted graph."""
    data = harmful_ood(seed)
    fitted = gcso.GCSO(seed=seed, episodes=300, epochs=20, edges=3, **options).fit(data)
    (u, v), weight = fitted.edge_index_, fitted.edge_weight_
    ood = data.ood_mask[u] | data.ood_mask[v]
    return float(weight[(u != v) & ~ood].mean() - weight[(u != v) & ood].mean())


def planted(sizes, known, labelling="uniform", homophily=0.8, seed=0):
    """Gaussian classes with skewed degrees, and a noisy model of the first `known`."""
    torch.manual_seed(seed)
    y = torch.arange(len(sizes)).repeat_interleave(torch.tensor(sizes))
    nodes, centres = len(y), 0.8 * torch.randn(len(sizes), 24)
    u, v = torch.multinomial(torch.rand(nodes) ** 3, 40 * nodes, replacement=True).view(2, -1)
    keep = torch.rand(len(u)) < torch.where(y[u] == y[v], homophily, (1 - homophily) / 3) / 2
    edges, x = to_undirected(torch.stack([u, v])[:, keep]), centres[y] + torch.randn(nodes, 24)
    chance = {
        "uniform": torch.ones(nodes),
        "per-class": 1 / torch.tensor(sizes)[y],
        "degree": edges[0].bincount(minlength=nodes).log1p(),
    }[labelling]
    labelled = torch.multinomial(chance * (y < known), 250)
    data = Data(
        x, edges, y=y.where(y < known, -1), train_mask=labelled[:100], val_mask=labelled[100:]
    )
    data.rest = torch.ones(nodes, dtype=torch.bool).index_fill(0, labelled, False)
    return data, -torch.cdist(x + torch.randn(nodes, 24), centres[:known]).square() / 2


def listed_once(data, seed=0):
    """An unweighted, undirected graph as a file lists it: each edge in one direction, at random."""
    edges = data.edge_index[:, data.edge_index[0] < data.edge_index[1]]
    flip = torch.rand(edges.shape[1], generator=torch.Generator().manual_seed(seed)) < 0.5
    return data.clone().update({"edge_index": torch.where(flip, edges.flip(0), edges)})


def path(nodes, **fields):
    """The undirected path 0 - 1 - 2 - …"""
    index = torch.arange(nodes - 1)
    edges = to_undirected(torch.stack([index, index + 1]))
    return Data(edge_index=edges, num_nodes=nodes, **fields)


def on_cpu(data):
    """The graph as the methods see it."""
    return Graph(data, torch.device("cpu"))
