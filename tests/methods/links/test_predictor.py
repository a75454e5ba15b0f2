import pytest
import torch

import gcso
from gcso.methods.links.pairs import LinkGraph, among
from gcso.methods.links.predictor import LinkPredictor
from gcso.methods.links.prevalence import shift_to_total
from gcso.methods.links.rehearsal import whole_graph_recall
from tests.methods.links.graphs import CPU, friends_of_friends, groups, ratings, ring


@pytest.fixture(scope="module", params=[0.1, 0.3])
def fitted(request):
    graph, _, truth = gcso.split_links(groups(600), val=0, test=request.param, negatives=0)
    predictor = LinkPredictor(missing=request.param, epochs=10, device="cpu")
    return predictor, predictor.fit_propose(graph), graph, truth.edge_label_index


def test_probabilities_are_those_that_the_graph_was_drawn_with(fitted):
    predictor, proposed, graph, _ = fitted
    expected = 0.7 * predictor.missing / (0.7 * predictor.missing + 0.3)
    every = torch.triu_indices(600, 600, 1)[:, :30_000]
    every = every[:, ~among(every, graph.edge_index, 600)]
    for scored in (proposed, predictor.predict(graph, every)):
        within = scored.pairs[0] // 10 == scored.pairs[1] // 10
        assert float(scored.probability[within].mean()) == pytest.approx(expected, rel=0.2)
        assert scored.probability[~within].mean() < 0.02


def forecast_over_real(scored, truth):
    real = among(scored.pairs, truth.edge_label_index, truth.num_nodes)
    return float(scored.probability.sum() / real.sum())


def test_proposals_add_up_where_a_node_links_to_its_nearest():
    data = gcso.load_dataset("digits", normalise=False)
    ratios = []
    for seed in (100, 101, 102):  # one seed's ratio has a standard deviation of about 0.03
        graph, _, truth = gcso.split_links(data, val=0, test=0.1, seed=seed, negatives=0)
        proposed = LinkPredictor(epochs=10, seed=seed).fit_propose(graph)
        ratios.append(forecast_over_real(proposed, truth))
    assert sum(ratios) / len(ratios) == pytest.approx(1, abs=0.04)


def test_proposals_and_given_friends_of_friends_add_up_in_a_sparse_graph():
    graph, _, truth = gcso.split_links(friends_of_friends(), val=0, seed=100, negatives=0)
    predictor = LinkPredictor(epochs=10, seed=100)
    assert forecast_over_real(predictor.fit_propose(graph), truth) == pytest.approx(1, abs=0.1)
    a_hat = LinkGraph(graph, CPU).a_hat
    near = (a_hat @ a_hat.dense()).triu(1).nonzero().T
    given = predictor.predict(graph, near[:, ~among(near, graph.edge_index, graph.num_nodes)])
    assert forecast_over_real(given, truth) == pytest.approx(1, abs=0.15)


def test_recall_gains_from_the_hidden_links_what_it_lost_to_as_many_more():
    assert whole_graph_recall(98, found=49, found_if_thinner=39) == pytest.approx(0.6)
    assert 0 < whole_graph_recall(10, 0, 0) < whole_graph_recall(10, 10, 0) < 1


def test_the_check_counts_the_hidden_links(fitted):
    predictor = fitted[0]
    assert predictor.check_.found.sum() >= 0.98 * predictor.hidden_links_
    assert float(predictor.check_.expected.sum()) == pytest.approx(predictor.hidden_links_, rel=0.1)
    assert predictor.auroc_ > 0.98


def test_each_node_gets_its_five_best_and_a_saved_predictor_the_same(fitted, tmp_path):
    predictor, proposed, graph, truth = fitted
    assert proposed.pairs.flatten().bincount().min() >= 5 and len(proposed.spread) <= 5 * 600
    assert (proposed.log_odds.diff() <= 0).all() and among(
        truth, proposed.pairs, 600
    ).float().mean() > 0.9
    predictor.save(tmp_path / "saved")
    torch.testing.assert_close(gcso.load(tmp_path / "saved").propose(graph), proposed)


def test_what_the_graph_settles_is_not_forecast(fitted):
    predictor, _, graph, _ = fitted
    u, v = graph.edge_index[:, 0].tolist()
    assert predictor.predict(graph, [[u, v, u], [v, u, u]]).probability.tolist() == [1, 1, 0]
    assert not len(predictor.predict(graph, torch.empty(2, 0)).probability)


@pytest.mark.parametrize("seed", range(4))
def test_in_a_dense_random_graph_every_non_edge_is_about_as_likely(seed):
    data = groups(40, 40, seed=seed)
    proposed = LinkPredictor(epochs=5, seed=seed).fit_propose(data)
    missing, non_edges = data.num_edges / 9, 780 - data.num_edges
    assert float(proposed.probability.mean()) == pytest.approx(missing / non_edges, abs=0.08)


def test_a_shift_follows_the_total_of_a_long_list_and_the_guess_for_one_pair():
    assert shift_to_total(torch.zeros(100_000), 25_000) == pytest.approx(-1.0986, abs=1e-3)
    assert shift_to_total(torch.tensor([-9.0]), 0.01, guess=2) == pytest.approx(2, abs=0.01)
    assert shift_to_total(torch.empty(0), 0, guess=2) == pytest.approx(2)


def test_mistakes_are_named():
    directed = groups().update({"directed": True})
    for settings, data, message in [
        ({}, ring(50), "has 50 edges"),
        ({}, groups(20, 20, 1.0), "has 0 pairs"),
        ({}, ratings(), "to_homogeneous"),
        ({}, directed, "declared directed"),
        ({"missing": 10}, groups(), "missing must be a share"),
    ]:
        with pytest.raises(ValueError, match=message):
            LinkPredictor(**settings).fit(data)


def test_links_that_the_short_list_misses_are_not_credited_to_it():
    data = ring(1000)
    data.edge_index = torch.randint(1000, (2, 6000), generator=torch.Generator().manual_seed(0))
    predictor = LinkPredictor(epochs=5)
    forecast = float(predictor.fit_propose(data).probability.mean())
    assert forecast == pytest.approx(predictor.prevalence_, rel=0.6)  # it is all noise
