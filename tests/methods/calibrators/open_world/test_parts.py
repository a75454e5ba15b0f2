"""Each part, against a slow oracle or on simulated data whose answer is known."""

import math

import pytest
import torch
from sklearn.linear_model import Ridge as RidgeOracle
from torch_geometric.data import Data

from gcso.methods import metrics
from gcso.methods.calibrators.open_world import classes, familiarity
from gcso.methods.calibrators.open_world.clues import NodeClues, ProblemClues
from gcso.methods.calibrators.open_world.clusters import Clusters
from gcso.methods.calibrators.open_world.embedding import Embedding
from gcso.methods.calibrators.open_world.labels import Labels
from gcso.methods.calibrators.open_world.parts import Parts
from gcso.methods.calibrators.open_world.propensity import label_propensity
from gcso.methods.calibrators.open_world.ridge import Ridge
from gcso.methods.calibrators.open_world.share import Share, separation_of_classes
from gcso.methods.graph import Graph
from tests.graphs import communities, overconfident_logits, planted

CPU = torch.device("cpu")


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def first(count, y, classes=None):
    """The first nodes are labelled, and all of them are validation nodes."""
    is_val = torch.ones(count, dtype=torch.bool)
    return Labels(torch.arange(count), y[:count], is_val, classes or int(y.max()) + 1, len(y))


def test_ridge_scores_a_labelled_node_as_a_fit_without_it_does():
    y = torch.arange(60) % 3
    inputs, onehot = torch.randn(60, 8) + torch.eye(3, 8)[y], torch.eye(3)[y]
    ridge, held_out = Ridge.fit(inputs, first(60, y))
    oracle = RidgeOracle(3 * float(inputs.var(0, correction=0).sum()))
    everyone = oracle.fit(inputs, onehot).predict(inputs) - 1 / 3
    assert ridge.transform(inputs).numpy() == pytest.approx(everyone, abs=1e-5)
    others = oracle.fit(inputs[1:], onehot[1:]).predict(inputs[:1])[0] - onehot[1:].mean(0).numpy()
    assert held_out[0].numpy() == pytest.approx(others, abs=1e-5)


def test_the_embedding_weighs_each_view_by_its_use():
    data, logits = planted([600, 600, 600], 3, homophily=0.95)

    def weights(**changes):
        graph = Graph(data.clone().update(changes), CPU)
        return Embedding.fit(graph, Labels.of(logits, graph))[0].weights

    noise = weights(x=torch.randn(1800, 24))
    no_structure = weights(edge_index=torch.randint(1800, (2, 9000)))
    assert noise["own"] < 0.15 * noise["links"]
    assert no_structure["links"] < 0.3 * no_structure["own"]


def test_transform_gives_what_fit_gave():
    data = communities(directed=True, weighted=True)
    logits, graph = overconfident_logits(data), Graph(data, CPU)
    parts, case, *_ = Parts.fit(logits, graph, Labels.of(logits, graph))
    bare = Graph(Data(data.x, data.edge_index, edge_weight=data.edge_weight), CPU, True)
    torch.testing.assert_close(parts.transform(logits, bare), case)


def test_planted_weights_and_biases_are_recovered():
    columns, weights = 2 * torch.randn(30_000, 3, 4), torch.tensor([0.2, 0.9, 0.3, -0.1])
    bias = torch.tensor([0.5, 0.0, -0.5])
    y = torch.multinomial((columns @ weights + bias).softmax(1), 1)[:, 0]
    torch.testing.assert_close(classes.combine(columns, y), (weights, bias), atol=0.05, rtol=0)


def two_gaussians(gap, shares=(0.5, 0.1), sizes=(2000, 20_000)):
    """Exact logits under equal class shares, with another share of class 1 among the unlabelled."""
    y = torch.cat([torch.rand(size) < share for share, size in zip(shares, sizes, strict=True)])
    position = torch.randn(len(y)) + gap * (y.float() - 0.5)
    return torch.stack([torch.zeros(len(y)), gap * position], 1), first(sizes[0], y.long())


def test_the_prior_shift_finds_the_class_shares_only_where_it_can():
    def shift(logits, labels, trust=1.0):
        found = classes.prior_shift(logits, torch.full((len(logits),), trust), labels)
        return float(found[1] - found[0])

    assert shift(*two_gaussians(3)) == pytest.approx(math.log(1 / 9), abs=0.2)
    assert shift(*two_gaussians(3, (0.5, 0.5))) == pytest.approx(0, abs=0.02)
    assert shift(*two_gaussians(0.1)) == pytest.approx(0, abs=0.02)
    assert shift(*two_gaussians(3), trust=1e-5) == pytest.approx(0, abs=0.02)


def test_the_separation_of_two_gaussians():
    """The two centred log odds are normal at ±gap/2; log-softmax bends them a little."""
    assert separation_of_classes(*two_gaussians(2)) == pytest.approx(2, abs=0.15)


def test_clusters_keep_separate_blobs_apart():
    blob = torch.arange(900) % 3
    points = torch.eye(3, 10)[blob] + 0.05 * torch.randn(900, 10)
    memberships = Clusters.fit(points).transform(points)
    torch.testing.assert_close(memberships.sum(1), torch.ones(900))
    by_blob = torch.eye(3)[blob].T @ memberships
    assert by_blob.amax(0).sum() / 900 > 0.99


@pytest.mark.parametrize("threshold", [0, 12])
def test_a_threshold_on_the_degree_is_found_and_never_invented(threshold):
    activity = torch.rand(4000) ** 2 + 0.05
    edges = torch.multinomial(activity, 80_000, replacement=True).view(2, -1)
    graph = Graph(Data(edge_index=edges, num_nodes=4000), CPU)
    degree, y = graph.adjacency.pattern.counts, torch.arange(4000) % 2
    nodes = torch.multinomial((degree > threshold).float(), 300)
    labels = Labels(nodes, y[nodes], torch.ones(300, dtype=torch.bool), 2, 4000)
    propensity = label_propensity(torch.eye(2)[y], graph, labels)
    assert propensity[degree > 16].mean() == pytest.approx(1, abs=0.15)
    assert propensity[degree < 8].mean() == pytest.approx(0 if threshold else 1, abs=0.02)


def test_familiarity_is_the_least_squares_ratio_and_leaves_a_label_out():
    y = torch.arange(400) % 2
    points = torch.randn(400, 6) + 2 * torch.eye(2, 6)[y]
    points, no_clusters = points - points.mean(0), torch.ones(400, 1)
    part, held_out = familiarity.Familiarity.fit(points, no_clusters, first(40, y), balance=False)

    def oracle(labelled):
        """Regress each class's density ratio, which is N / n_k on its labelled nodes."""
        targets = torch.zeros(400, 2).index_put_((labelled, y[labelled]), torch.tensor(1.0))
        penalty = familiarity.SHRINKAGE * float(points.square().sum())
        model = RidgeOracle(penalty, fit_intercept=False).fit(
            points, 400 * targets / targets.sum(0)
        )
        return model.predict(points).mean(1)

    scores = part.transform(points, no_clusters).overall
    assert scores.numpy() == pytest.approx(oracle(torch.arange(40)), abs=1e-4)
    assert float(held_out[0]) == pytest.approx(oracle(torch.arange(1, 40))[0], abs=1e-4)


def test_balanced_shares_are_the_classes_true_shares():
    """If classes do not overlap, a class's ratio is 1 / its share inside it, and 0 outside."""
    true = torch.tensor([0.7, 0.2, 0.1])
    found = familiarity.balanced_shares(torch.diag(1 / true) - 1, torch.full((3,), 100.0))
    torch.testing.assert_close(found, true, atol=0.02, rtol=0)


@pytest.mark.parametrize("true", [0.0, 0.15, 0.5])
def test_the_share_and_the_curve_of_a_normal_mixture(true):
    unknown = torch.cat([torch.zeros(500), torch.rand(8000) < true]).bool()
    score, labels = torch.randn(8500) - 3 * unknown, first(500, torch.zeros(8500).long())
    share, evidence = Share.fit(score, torch.ones(8500, 1), 2.0, labels)
    found = share.some * share.transform(score)[500:]
    assert float(found.mean()) == pytest.approx(true, abs=0.03)
    assert (evidence.log_odds > 3) == (true > 0)
    if true:
        bayes = (math.log(true / (1 - true)) - 3 * score[500:] - 4.5).sigmoid()
        assert (found - bayes).abs().mean() < 0.04


def test_the_clues_tell_a_new_class_from_an_unlabelled_region():
    def clues(data, logits):
        graph = Graph(data, CPU)
        _, case, problem, _ = Parts.fit(logits, graph, Labels.of(logits, graph))
        return NodeClues(*case.clues.T), ProblemClues(*problem.tolist())

    data, logits = planted([700, 700, 700, 900], 3)
    nodes, new_class = clues(data, logits)
    for name in ("familiarity", "familiarity_around", "label_rate", "cluster_like_class"):
        assert metrics.auroc(-getattr(nodes, name), data.y < 0) > 0.95

    data, logits = planted([1000, 1000, 1000], 3)
    elsewhere = data.rest & (torch.rand(3000) < 0.4)
    data.x = torch.cat([data.x, 3.0 * elsewhere[:, None].repeat(1, 8)], 1)
    data.edge_index = data.edge_index[:, elsewhere[data.edge_index].sum(0) != 1]
    _, region = clues(data, logits)
    assert min(new_class.any_unfamiliar, region.any_unfamiliar) > 3
    assert new_class.information < 0.75 < 0.85 < region.information
    assert new_class.class_spread < region.class_spread - 0.5


def test_a_class_with_no_label_gets_stand_ins_that_the_model_vouches_for():
    data = communities()
    data.train_mask &= data.y != 2
    data.val_mask &= data.y != 2
    logits, graph = overconfident_logits(data), Graph(data, CPU)
    labels = Labels.of(logits, graph)
    stand_ins = labels.nodes[labels.y == 2]
    assert len(stand_ins) > 10 and (graph.y[stand_ins] < 0).all()
    assert (logits[stand_ins].argmax(1) == 2).all()
    assert 2 in labels.val_y
