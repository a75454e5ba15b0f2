import pytest
import torch

import gcso
from gcso.methods import metrics
from tests.graphs import communities
from tests.methods.links.graphs import ratings, ring, unordered


@pytest.mark.parametrize("seed", range(20))
def test_nothing_leaks_and_negatives_are_distinct_non_edges(seed):
    data = ring(10)  # stored in one direction only
    train, val, test = gcso.split_links(data, 0.2, 0.2, seed, negatives=8)
    assert all(torch.equal(part.edge_index, test.edge_index) for part in (train, val))
    assert set(unordered(train.edge_index)) == set(unordered(train.edge_label_index))
    assert train.is_undirected()
    pairs = torch.cat([part.edge_label_index for part in (train, val, test)], 1)
    labels = torch.cat([part.edge_label for part in (train, val, test)])
    assert len(set(unordered(pairs))) == len(labels) == 10 + 32
    assert set(unordered(pairs[:, labels == 1])) == set(unordered(data.edge_index))
    assert (pairs[0] != pairs[1]).all()


def test_a_split_depends_on_its_seed_alone():
    data, state = communities(), torch.get_rng_state()
    first, rare = gcso.split_links(data), gcso.split_links(data, test_negatives=100)
    assert torch.equal(state, torch.get_rng_state())
    torch.testing.assert_close(first[1].to_dict(), rare[1].to_dict())
    assert float(rare[2].edge_label.mean()) == pytest.approx(1 / 101)
    assert not torch.equal(gcso.split_links(data, seed=1)[0].edge_index, first[0].edge_index)


@pytest.mark.parametrize("field", ["edge_weight", "edge_attr"])
def test_each_train_edge_keeps_its_weight(field):
    data = ring(30)
    data[field] = 1.0 + data.edge_index.prod(0)
    train = gcso.split_links(data, 0.1, 0.1)[0]
    assert torch.equal(train.edge_weight, 1.0 + train.edge_index.prod(0))


@pytest.mark.parametrize(
    ("nodes", "shares", "message"),
    [(3, (0.34, 0), "too dense"), (10, (0.05, 0.1), "too small"), (10, (0.5, 0.5), "less than 1")],
)
def test_impossible_splits_are_named(nodes, shares, message):
    with pytest.raises(ValueError, match=message):
        gcso.split_links(ring(nodes), *shares)


@pytest.mark.parametrize("declared", [True, False])
def test_noise_between_users_and_items_cannot_be_predicted(declared):
    data = ratings(users=400, tastes=1).to_homogeneous()
    is_item = (data.node_type if declared else data.pop("node_type")).bool()
    train, val, test = gcso.split_links(data, test=0.2)
    for part in (val, test):
        assert (is_item[part.edge_label_index].sum(0) == 1).all()
    model = gcso.EdgeDeltaUQ(epochs=20, hidden=(16, 8)).fit(train, val)
    calibrator = gcso.LinkCalibrator().fit(model.decision_function(val), val)
    probs = calibrator.predict_proba(model.decision_function(test), test)
    assert metrics.auroc(probs, test.edge_label) == pytest.approx(0.5, abs=0.07)


def test_an_edge_listed_both_ways_keeps_its_larger_weight():
    data = ring(30)
    data.edge_index = torch.cat([data.edge_index, data.edge_index.flip(0)], 1)
    data.edge_weight = 1.0 + data.edge_index[0]
    train = gcso.split_links(data, 0.1, 0.1)[0]
    assert torch.equal(train.edge_weight, 1.0 + train.edge_index.amax(0))
