import copy
from pathlib import Path
from unittest.mock import Mock

import pytest
import torch
from torch_geometric.data import Data
from torch_geometric.nn import GAT, GATConv, GraphSAGE, SAGEConv

import gcso
from benchmarks.pyg import PlainGCN
from gcso.methods.graph import Graph
from gcso.methods.models.custom import CustomBackbone
from gcso.methods.structure import gcso as algorithm
from tests.graphs import communities, learned_gap


@pytest.mark.parametrize("learn", [True, False])
def test_only_a_learning_agent_lowers_harmful_ood_edges(learn):
    gaps = [learned_gap(seed, learn=learn, device="cpu") for seed in range(5)]
    assert (sum(gaps) / 5 > 0.25) == learn, gaps


def test_weights_on_cora_do_not_collapse(needs):
    needs("cora")
    fitted = gcso.GCSO(edges=16).fit(gcso.load_dataset("cora"))
    assert fitted.edge_weight_.std() > 0.03


def test_the_result_is_the_best_episode_and_inputs_are_untouched():
    data = communities(weighted=True)
    before, state = data.clone(), torch.get_rng_state()
    fitted = gcso.GCSO(episodes=4, epochs=20, device="cpu").fit(data)
    assert torch.equal(state, torch.get_rng_state())
    torch.testing.assert_close(data.to_dict(), before.to_dict())
    assert (fitted.edge_index_[0] == fitted.edge_index_[1]).sum() == data.num_nodes
    data.edge_index, data.edge_weight = fitted.edge_index_, fitted.edge_weight_
    logits = gcso.train_gcn(data, epochs=20, device="cpu")
    assert torch.equal(logits, fitted.logits_)
    nll = torch.nn.functional.cross_entropy(logits[data.val_mask], data.y[data.val_mask])
    assert float(nll) == pytest.approx(min(fitted.val_nll_), abs=1e-5)


def test_sparse_states_change_nothing_but_rounding(monkeypatch):
    data = communities(features=200)
    data.x = (data.x - 2.2).relu()
    learner = gcso.GCSO(episodes=1, epochs=5, edges=8, targets=60, device="cpu")
    weights = []
    for sparse in (True, False):
        monkeypatch.setattr(algorithm, "states_are_sparse", lambda graph, sparse=sparse: sparse)
        weights.append(learner.fit(data).edge_weight_)
    torch.testing.assert_close(*weights, atol=2e-3, rtol=0)
    untrained = learner.set_params(learn=False).fit(data).edge_weight_
    assert (weights[0] - untrained).abs().max() > 0.02


def test_the_noise_is_symmetric_and_its_bound_decays_over_all_episodes(monkeypatch):
    noises = []
    monkeypatch.setattr(algorithm.DDPG, "act", lambda agent, state: torch.full((len(state),), 0.5))
    monkeypatch.setattr(algorithm.Replay, "add", lambda _, batch: noises.append(batch.action - 0.5))
    gcso.GCSO(episodes=2, epochs=5, edges=2, targets=140, device="cpu").fit(communities())
    assert len(noises) == 4
    for t, noise in enumerate(noises):
        bound = 0.2 * (1 + t / 4) ** -0.75
        assert -bound <= noise.min() < -0.9 * bound
        assert 0.9 * bound < noise.max() <= bound


def test_each_episode_starts_from_the_weights_and_the_model_that_the_last_one_left(monkeypatch):
    fits, fit = [], algorithm.GCN.fit

    def recorded_fit(backbone, weight):
        fits.append((weight.clone(), fit(backbone, weight)))
        return fits[-1][1]

    monkeypatch.setattr(algorithm.GCN, "fit", recorded_fit)
    monkeypatch.setattr(algorithm, "Episode", episodes := Mock(wraps=algorithm.Episode))
    gcso.GCSO(episodes=3, epochs=10, edges=3, device="cpu").fit(communities())
    assert not torch.equal(fits[0][0], fits[1][0])
    for call, (weight, val_logits) in zip(episodes.call_args_list, fits[:-1], strict=True):
        graph, _, start, _, reward, *_ = call.args
        assert torch.equal(start, weight)
        assert torch.equal(reward.alpha, algorithm.Reward.signs(val_logits, graph.y[graph.val]))


@pytest.fixture(scope="module")
def grown():
    """Its last 40 nodes are new, and have features beyond the range of the others'."""
    data = communities(weighted=True)
    data.x[200:] *= 30
    return data


@pytest.fixture(scope="module")
def fitted(grown):
    learner = gcso.GCSO(episodes=4, epochs=20, edges=8, targets=40, device="cpu")
    return learner.fit(grown.subgraph(torch.arange(200)))


def test_a_saved_actor_weights_a_grown_graph_and_old_edges_keep_their_weights(
    fitted, grown, tmp_path
):
    assert min(fitted.val_nll_) < fitted.val_nll_[-1]  # the best actor is not the last
    fitted.save(tmp_path / "saved")
    unlabelled = Data(grown.x, grown.edge_index, edge_weight=grown.edge_weight)
    state = torch.get_rng_state()
    edges, weight = gcso.load(tmp_path / "saved").transform(unlabelled)
    assert torch.equal(state, torch.get_rng_state())
    old = (edges < 200).all(0)
    assert torch.equal(edges[:, old], fitted.edge_index_)
    torch.testing.assert_close(weight[old], fitted.edge_weight_)

    _, factor = fitted.transform(Data(grown.x, grown.edge_index))
    assert factor[old].max() == pytest.approx(1)
    assert 0.01 <= factor[~old].min() < factor[~old].max() == 1
    given = torch.eye(240).index_put(tuple(grown.edge_index), grown.edge_weight)
    torch.testing.assert_close(weight, factor * given[tuple(edges)])


def test_transform_completes_edges_that_are_listed_once_if_the_fitted_graph_was_undirected(fitted):
    data = communities()
    once = data.edge_index[:, data.edge_index[0] < data.edge_index[1]]
    half_once = torch.cat([once, once[:, ::2].flip(0)], 1)
    torch.testing.assert_close(fitted.transform(Data(data.x, half_once)), fitted.transform(data))


def test_transform_ignores_the_callers_torch_settings(fitted, grown):
    expected = fitted.transform(grown)
    with torch.autocast("cpu"), torch.device("meta"), torch.inference_mode():
        found = fitted.transform(grown)
    torch.testing.assert_close(found, expected)


def test_transform_says_why_it_cannot_weight_a_graph(fitted, grown):
    with pytest.raises(ValueError, match="not fitted"):
        gcso.GCSO().transform(grown)
    with pytest.raises(ValueError, match="x has 5 features, but this GCSO was fitted on 12"):
        fitted.transform(communities(features=5))
    first_format = gcso.load(Path(__file__).parents[1] / "format-1" / "GCSO.safetensors")
    with pytest.raises(ValueError, match="not the actor"):
        first_format.transform(grown)


def test_a_users_model_serves_as_backbone_and_is_left_alone():
    data, model = communities(), PlainGCN(12, 3).train()
    before = copy.deepcopy(model.state_dict())
    first, second = (
        gcso.GCSO(backbone=model, episodes=2, epochs=20, edges=4, device="cpu").fit(data)
        for _ in "12"
    )
    assert torch.equal(first.edge_weight_, second.edge_weight_)
    assert (first.logits_.argmax(1) == data.y).float().mean() > 0.8
    assert model.training
    torch.testing.assert_close(model.state_dict(), before)


@pytest.mark.parametrize(
    "model",
    [
        PlainGCN(12, 3, cached=True),
        GraphSAGE(12, 8, 2, 3),
        GAT(12, 8, 2, 3),
        GATConv(12, 3),
        SAGEConv(12, 3),
    ],
)
def test_a_backbone_that_ignores_weights_is_refused(model):
    with pytest.raises(ValueError, match="edge weights"):
        gcso.GCSO(backbone=model, episodes=1, epochs=5).fit(communities())


def test_a_backbone_that_ends_in_softmax_is_refused():
    model = PlainGCN(12, 3)
    model.register_forward_hook(lambda module, inputs, out: out.softmax(1))
    with pytest.raises(ValueError, match="Remove its softmax"):
        gcso.GCSO(backbone=model, episodes=1, epochs=5).fit(communities())


def test_every_fit_of_a_users_model_starts_from_the_same_weights_and_stream():
    graph = Graph(communities(), torch.device("cpu"))
    backbone = CustomBackbone(PlainGCN(12, 3), graph, seed=0, epochs=10)
    weight = graph.adjacency.values
    first = backbone.fit(weight)
    assert not torch.equal(backbone.fit(weight * torch.rand_like(weight)), first)
    assert torch.equal(backbone.fit(weight), first)
