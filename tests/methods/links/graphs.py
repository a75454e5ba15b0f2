"""Small graphs for the link tests."""

import random

import torch
from torch_geometric.data import Data, HeteroData

CPU = torch.device("cpu")
RATES = ("user", "rates", "item")


def unordered(pairs):
    return [frozenset(pair) for pair in pairs.T.tolist()]


def ring(nodes):
    index = torch.arange(nodes)
    return Data(edge_index=torch.stack([index, index.roll(1)]), num_nodes=nodes)


def ratings(users=150, items=100, tastes=5, per_user=8, seed=0):
    """Users who rate the items of their own taste. With one taste, the edges are pure noise."""
    rng = torch.Generator().manual_seed(seed)
    user = torch.randint(users, (users * per_user,), generator=rng)
    item = torch.randint(items // tastes, user.shape, generator=rng) * tastes + user % tastes
    data = HeteroData()
    data["user"].x = torch.randn(users, 6, generator=rng)
    data["item"].x = torch.randn(items, 6, generator=rng)
    data[RATES].edge_index = torch.stack([user, item]).unique(dim=1)
    return data


def friends_of_friends(nodes=2000, seed=0):
    """Each new node links to the two ends of a random edge. The graph is sparse, and has hubs."""
    rng, edges = random.Random(seed), [(0, 1)]
    for node in range(2, nodes):
        edges += [(end, node) for end in rng.choice(edges)]
    return Data(edge_index=torch.tensor(edges).T, num_nodes=nodes)


def groups(nodes=300, size=10, density=0.7, seed=0):
    """Groups whose members link by chance, with no link between groups.

    If a share m of the links is missing, a pair within a group that is not an edge is a missing
    link with probability m · density / (m · density + 1 − density).
    """
    rng, group = torch.Generator().manual_seed(seed), torch.arange(nodes) // size
    linked = (group[:, None] == group) & (torch.rand(nodes, nodes, generator=rng) < density)
    x = torch.randn(nodes // size, 8, generator=rng)[group] + 0.1 * torch.randn(
        nodes, 8, generator=rng
    )
    return Data(x, linked.triu(1).nonzero().T)
