import pytest
import torch
from sklearn.base import clone
from torch_geometric.data import Data

import gcso
from tests.graphs import communities


def accuracy(probs, data):
    rest = ~(data.train_mask | data.val_mask)
    return (probs[:, :3].argmax(1) == data.y)[rest].float().mean()


@pytest.mark.parametrize("model", ["gcn", "sage", "gat"])
def test_a_saved_classifier_scores_a_grown_graph_without_labels(model, tmp_path):
    grown = communities(360)
    old, state = grown.subgraph(torch.arange(320)), torch.get_rng_state()
    fitted = gcso.NodeClassifier(model, device="cpu")
    probs = fitted.fit_predict_proba(old)
    fitted.save(tmp_path / "model")

    loaded = gcso.load(tmp_path / "model").set_params(device="cpu")
    torch.testing.assert_close(loaded.predict_proba(Data(old.x, old.edge_index)), probs)
    predicted = loaded.predict(Data(grown.x, grown.edge_index))
    assert (predicted == grown.y)[320:].float().mean() > 0.7  # five of the 40 have no edge
    assert torch.equal(state, torch.get_rng_state())


def test_it_is_the_gcn_on_standardised_features_and_then_the_calibrator():
    data = communities()
    plain = data.clone().update({"x": (data.x - data.x.mean(0)) / data.x.std(0, correction=0)})
    logits = gcso.train_gcn(plain, 3, device="cpu")
    expected = gcso.TemperatureScaling().fit_predict_proba(logits, plain)
    data.x = 50 + data.x * torch.logspace(-1, 3, 12)
    found = gcso.NodeClassifier("gcn", gcso.TemperatureScaling(), 3, "cpu").fit_predict_proba(data)
    torch.testing.assert_close(found, expected, atol=5e-3, rtol=0)


@pytest.mark.parametrize("weighted", [False, True])
def test_the_unit_of_the_edge_weights_does_not_matter(weighted):
    data = communities(weighted=weighted)
    expected = gcso.NodeClassifier(device="cpu").fit_predict_proba(data)
    data.edge_weight = (data.edge_weight if weighted else torch.ones(data.num_edges)) / 128
    torch.testing.assert_close(gcso.NodeClassifier(device="cpu").fit_predict_proba(data), expected)


def test_a_graph_with_no_features_is_classified_from_its_structure():
    data = communities(600)
    del data.x
    data.num_nodes = 600
    assert accuracy(gcso.NodeClassifier(device="cpu").fit(data).predict_proba(data), data) > 0.7


def test_settings_reach_the_calibrator_and_the_given_one_stays_unfitted(tmp_path):
    given = gcso.OpenWorldCalibrator()
    model = clone(gcso.NodeClassifier(calibrator=given)).set_params(calibrator__labels="random")
    model.fit(communities()).save(tmp_path / "model")
    assert gcso.load(tmp_path / "model").calibrator_.labels == "random"
    assert given.labels == "any" and not hasattr(model.calibrator, "ood_share_")


def test_mistakes_are_named():
    data = communities(weighted=True)
    with pytest.raises(ValueError, match="gcn, sage, gat"):
        gcso.NodeClassifier("gin").fit(data)
    with pytest.raises(ValueError, match="must be a node calibrator"):
        gcso.NodeClassifier(calibrator="temperature").fit(data)
    with pytest.raises(ValueError, match="not fitted"):
        gcso.NodeClassifier().predict_proba(data)
    with pytest.warns(UserWarning, match="does not read edge weights"):
        fitted = gcso.NodeClassifier("sage").fit(data)
    with pytest.raises(ValueError, match="12 features, not 5"):
        fitted.predict_proba(Data(data.x[:, :5], data.edge_index))
