import numpy as np
import torch

import gcso
from gcso.methods.links import candidates
from gcso.methods.links.evidence import PairEvidence
from gcso.methods.links.pairs import LinkGraph, among
from tests.methods.links.graphs import CPU, groups, ratings, ring, unordered


def short_list(data, count=10):
    return candidates.candidate_pairs(PairEvidence(LinkGraph(data, CPU)), count)


def test_the_largest_of_each_group_by_hand():
    group, value = np.array([2, 0, 2, 2, 0, 0, 5]), np.array([-9.0, 1, 7, 3, 50, -2, 0])
    assert candidates.largest_in_each_group(group, value, 2).tolist() == [4, 1, 2, 3, 6]
    assert not len(candidates.largest_in_each_group(group[:0], value[:0], 2))


def test_ranks_at_both_ends_by_hand():
    pairs, score = torch.tensor([[0, 0, 0, 1], [1, 2, 4, 2]]), torch.tensor([5.0, 1, 1, 9])
    better, worse = candidates.rank_columns(pairs, score).values()
    torch.testing.assert_close(better.exp(), torch.tensor([1.0, 2, 1, 1]))
    torch.testing.assert_close(worse.exp(), torch.tensor([2.0, 2.5, 2.5, 1]))


def test_on_a_ring_it_lists_exactly_the_pairs_two_and_three_steps_apart():
    expected = {frozenset([u, (u + step) % 4000]) for u in range(4000) for step in (2, 3)}
    listed = unordered(short_list(ring(4000)))  # in more than one batch
    assert len(listed) == len(expected) and set(listed) == expected


def test_trees_find_the_partners_of_nodes_that_have_no_edges(monkeypatch):
    monkeypatch.setattr(candidates, "LEAF_SIZE", 80)
    data = groups()
    truth = data.edge_index[:, 1:]
    data.edge_index = data.edge_index[:, :1]
    listed = short_list(data)
    assert among(truth, listed, 300).float().mean() > 0.9
    assert not among(data.edge_index, listed, 300).any() and (listed[0] < listed[1]).all()


def test_users_are_paired_only_with_items_that_they_have_not_rated():
    train = gcso.split_links(ratings().to_homogeneous())[0]
    listed = short_list(train)
    assert (listed[0] < 150).all() and (listed[1] >= 150).all()
    assert torch.equal(listed[0].unique(), torch.arange(150))
    assert not among(listed, train.edge_index, 250).any()
