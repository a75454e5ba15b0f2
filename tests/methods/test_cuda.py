"""Every method on a GPU, against its result on the CPU."""

import pytest
import torch

import gcso
from gcso.methods.graph import Graph
from gcso.methods.matrices import entrywise_dot
from gcso.methods.models.gcn import GCN
from gcso.reproduction.experiments.cells import Cell
from gcso.reproduction.experiments.registry import METHODS
from tests.graphs import communities, learned_gap, listed_once, overconfident_logits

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
