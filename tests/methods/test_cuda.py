"""Every method on a GPU, against its result on the CPU."""

import pytest
import torch

import gcso
from benchmarks.pyg import PlainGCN
from gcso.methods.graph import Graph
from gcso.methods.matrices import entrywise_dot
from gcso.methods.models.gcn import GCN
from gcso.reproduction.experiments.cells import Cell
from gcso.reproduction.experiments.registry import METHODS
from tests.graphs import communities, learned_gap, listed_once, overconfident_logits, planted
from tests.methods.links.graphs import groups

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.mark.parametrize("sparse", [False, True])
def test_captured_training_equals_the_cpu_without_dropout(sparse):
    data = communities(directed=True, weighted=True)
    data.x = data.x.relu().sub(1).relu() if sparse else data.x
    logits = []
    for device in (torch.device("cpu"), torch.device("cuda", 0)):
        graph = Graph(data, device)
        model = GCN(graph, epochs=33, dropout=0)
        model.fit(graph.adjacency.values)
        logits.append(model.logits(graph.adjacency.values).cpu())
    torch.testing.assert_close(*logits, atol=2e-3, rtol=0)


@pytest.mark.parametrize("method", METHODS)
def test_scores_match_the_cpu_up_to_random_draws(method):
    cell = Cell(method, "digits", 0, budget={"epochs": 100, "episodes": 4})
    cpu, gpu = (cell.compute(device, {})[0] for device in ("cpu", "cuda"))
    assert gpu["device"] == torch.cuda.get_device_name()
    for metric in ("aupr" if cell.task == "link" else "accuracy", "ece", "brier"):
        assert gpu["scores"]["test"][metric] == pytest.approx(
            cpu["scores"]["test"][metric], abs=0.06
        )


def test_the_captured_agent_learns():
    assert sum(learned_gap(seed, device="cuda") for seed in range(3)) / 3 > 0.2


@pytest.mark.parametrize(
    "name", ["TemperatureScaling", "CaGCN", "GATS", "GETS", "GNNSafe", "OpenWorldCalibrator"]
)
def test_calibrators_take_cuda_inputs_and_leave_the_generator_alone(name, tmp_path):
    data = communities()
    logits, state = overconfident_logits(data), torch.cuda.get_rng_state()
    fitted = getattr(gcso, name)().fit(logits.cuda(), data.clone().cuda())
    probs = fitted.predict_proba(logits.cuda(), data.clone().cuda())
    assert probs.is_cuda
    assert torch.equal(state, torch.cuda.get_rng_state())
    fitted.save(tmp_path / "saved")
    torch.testing.assert_close(
        gcso.load(tmp_path / "saved").predict_proba(logits, data), probs.cpu()
    )


def test_edges_are_completed_and_their_dots_taken_as_on_the_cpu():
    data, found = listed_once(communities()).update({"directed": False}), []
    for device in (torch.device("cpu"), torch.device("cuda", 0)):
        graph = Graph(data, device)
        x = graph.x.dense()
        found.append(entrywise_dot(graph.adjacency.pattern, x, x).cpu())
    torch.testing.assert_close(*found, atol=1e-4, rtol=0)


def test_cuda_as_the_default_device_and_its_autocast_change_nothing():
    data = communities()
    logits = overconfident_logits(data)
    expected = gcso.GATS(epochs=20).fit_predict_proba(logits, data)
    with torch.device("cuda"), torch.autocast("cuda"):
        found = gcso.GATS(epochs=20).fit_predict_proba(logits, data)
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("features", ["dense", "sparse", "none"])
@pytest.mark.parametrize("model", ["gcn", "sage", "gat"])
def test_a_classifier_from_a_gpu_scores_alike_on_the_cpu(model, features, tmp_path):
    data = communities(600)
    data.x = {"dense": data.x, "sparse": data.x.sub(0.8).relu(), "none": None}[features]
    fitted = gcso.NodeClassifier(model, device="cuda")
    probs = fitted.fit_predict_proba(data.clone().cuda())
    assert (probs[:, :3].argmax(1) == data.y).float().mean() > 0.7
    fitted.save(tmp_path / "saved")
    for device in ("cpu", "cuda"):
        loaded = gcso.load(tmp_path / "saved").set_params(device=device)
        torch.testing.assert_close(loaded.predict_proba(data), probs, atol=2e-3, rtol=0)


@pytest.mark.parametrize("backbone", [None, PlainGCN(12, 3)], ids=["ours", "a user's"])
def test_an_actor_from_a_gpu_weights_edges_alike_on_the_cpu(backbone):
    data = communities(weighted=True)
    fitted = gcso.GCSO(backbone=backbone, episodes=3, epochs=20, device="cuda").fit(data)
    for device in ("cpu", "cuda"):
        _, weight = fitted.set_params(device=device).transform(data)
        torch.testing.assert_close(weight, fitted.edge_weight_, atol=1e-4, rtol=0)


def test_a_review_and_its_groups_take_cuda_inputs():
    data, logits = planted([400, 400, 400, 500], known=3)
    truth, found = data.y.where(data.y >= 0, 3), []
    for device in ("cpu", "cuda"):
        inputs = logits.to(device), data.clone().to(device)
        review = gcso.Review(gcso.OpenWorldCalibrator().fit(*inputs), *inputs)
        nodes = review.ask(200)
        review.tell(nodes.to(device), truth[nodes.cpu()].to(device))
        probs = review.predict_proba()
        results = probs, review.accept(0.1), gcso.find_groups(probs.to(device), inputs[1])
        found.append([result.cpu() for result in results])
    torch.testing.assert_close(*found, atol=1e-4, rtol=0)


def test_a_link_predictor_from_a_gpu_scores_alike_on_the_cpu():
    graph, _, test = gcso.split_links(groups(600), val=0, test=0.1)
    fitted = gcso.LinkPredictor(epochs=10, device="cuda").fit(graph.clone().cuda())
    on_cpu, on_gpu = (
        fitted.set_params(device=device).predict(graph, test.edge_label_index.to(device))
        for device in ("cpu", "cuda")
    )
    is_link = test.edge_label == 1
    assert on_cpu.probability[is_link].mean() > 10 * on_cpu.probability[~is_link].mean()
    torch.testing.assert_close(on_gpu.probability, on_cpu.probability, atol=0.02, rtol=0)
