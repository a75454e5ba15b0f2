import itertools

import pytest
import torch

from gcso.methods.links.negatives import NonEdges
from gcso.methods.links.sides import find_sides
from tests.methods.links.graphs import ratings, ring, unordered


@pytest.mark.parametrize("seed", range(12))
def test_non_edges_are_numbered_exactly_among_the_types_that_edges_join(seed):
    rng = torch.Generator().manual_seed(seed)
    node_type = torch.randint(1 + seed % 4, (20,), generator=rng)
    edges = torch.randint(20, (2, 3 + seed), generator=rng)
    proper = edges[:, edges[0] != edges[1]]
    joined = set(unordered(node_type[proper]))
    allowed = {
        frozenset(pair)
        for pair in itertools.combinations(range(20), 2)
        if frozenset(node_type[list(pair)].tolist()) in joined
    }
    free = NonEdges(edges, node_type)
    listed = unordered(free[torch.arange(free.count)])
    assert len(listed) == len(set(listed)) and set(listed) == allowed - set(unordered(edges))


def test_a_complete_graph_has_no_non_edges():
    free = NonEdges(ring(3).edge_index, torch.zeros(3, dtype=torch.long))
    none = free[torch.empty(0, dtype=torch.long)]
    assert (free.count, none.shape, none.dtype) == (0, (2, 0), torch.int64)


def test_sides_are_found_only_where_they_are_no_accident():
    data = ratings(tastes=1).to_homogeneous()
    assert torch.equal(find_sides(data.edge_index, 250), data.node_type)
    assert find_sides(ring(100).edge_index, 100) is None  # one even cycle
    triangle = torch.tensor([[0, 1, 2], [1, 2, 0]])
    assert find_sides(torch.cat([data.edge_index, triangle], 1), 250) is None


def test_components_in_mixed_numbering_are_never_guessed_to_share_a_side():
    data = ratings(tastes=5).to_homogeneous()  # one component for each taste
    number = torch.randperm(250, generator=torch.Generator().manual_seed(0))
    found = find_sides(number[data.edge_index], 250)[number]
    truth = data.node_type * 5 + torch.arange(250) % 5
    assert torch.equal(found[:, None] == found, truth[:, None] == truth)
