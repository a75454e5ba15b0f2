import pytest
import torch

import gcso
from gcso.reproduction.experiments import problems
from gcso.reproduction.experiments.cells import Cell
from gcso.reproduction.experiments.outputs import NodeOutputs
from gcso.reproduction.experiments.registry import METHODS
from gcso.reproduction.experiments.scoring import score_nodes
from gcso.reproduction.experiments.stages import Stage

pytestmark = pytest.mark.usefixtures("registry")


@pytest.mark.parametrize("method", METHODS)
def test_no_stage_sees_a_test_label_or_who_is_ood(method, monkeypatch):
    """Everything that a stage or its estimator is given passes through here."""
    given, call = [], Stage.__call__

    class Spy:
        def __init__(self, inner):
            self.inner = inner

        def __getattr__(self, name):
            found = getattr(self.inner, name)
            if not callable(found):
                return found

            def passing_on(*inputs):
                given.extend(inputs)
                out = found(*inputs)
                return self if out is self.inner else out

            return passing_on

    def spying(stage, *inputs, **offered):
        given.extend(inputs)
        out = call(stage, *inputs, **offered)
        return Spy(out) if isinstance(stage.call, type) else out

    monkeypatch.setattr(Stage, "__call__", spying)
    monkeypatch.setattr(problems, "RARE", 1)
    cell = Cell(method, "digits", 0, budget={"epochs": 5, "episodes": 1})
    cell.compute("cpu", {})
    views = [getattr(item, "_data", item) for item in given if hasattr(item, "edge_index")]
    assert views
    for view in views:
        if cell.task == "link":
            assert "edge_label" not in view or len(view.edge_label) in (5364, 2 * 315)  # train, val
        else:
            assert set(view.keys()) <= {
                "x",
                "edge_index",
                "edge_weight",
                "y",
                "train_mask",
                "val_mask",
            }
            assert torch.equal(view.y >= 0, view.train_mask | view.val_mask)
    told = [item for item in given if getattr(item, "dtype", None) == torch.bool]
    assert bool(told) == (method == "oracle")


def test_scores_of_k_plus_one_columns_by_hand():
    data = gcso.load_dataset("digits")
    probs = torch.zeros(1797, 8).scatter(1, data.y.clamp(min=0)[:, None], 0.75)
    probs[:, 7] = 0.25
    probs[data.ood_mask] = torch.tensor([0.25, 0, 0, 0, 0, 0, 0, 0.75])
    scores = score_nodes(data, NodeOutputs(probs=probs)).scores["test"]
    assert [scores[k] for k in ("accuracy", "ece", "nll", "brier", "ood_auroc")] == [1, 0, 0, 0, 1]
    assert [scores["open_ece"], scores["open_brier"]] == pytest.approx([0.25, 0.0625])


def test_a_model_that_returns_probabilities_is_refused():
    gcso.register_method("soft", model=lambda data: data.x[:, :7].softmax(1))
    with pytest.raises(ValueError, match="Remove its softmax"):
        gcso.run("soft", "digits")
