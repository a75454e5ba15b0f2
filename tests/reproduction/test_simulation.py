"""The problems that the judges learn from, and their training."""

import pandas as pd
import pytest
import safetensors.torch
import torch

import gcso
from gcso.methods.calibrators.open_world import judge
from gcso.reproduction.experiments import profiles
from gcso.reproduction.simulation import problems, refit, training
from gcso.reproduction.simulation.examples import Examples, example
from gcso.reproduction.simulation.variants import DEVELOPMENT_GRAPHS


def test_no_reported_graph_is_learned_from_and_each_real_one_has_one_fold():
    assert not set(DEVELOPMENT_GRAPHS) & {*profiles.GRAPHS, profiles.BY_YEAR}
    assert sorted(name for fold in refit.FOLDS for name in fold) == sorted(DEVELOPMENT_GRAPHS)


def test_the_ece_in_the_loss_is_the_kits():
    torch.manual_seed(0)
    confidence, right = torch.rand(3, 500), torch.rand(3, 500) < 0.6
    expected = [gcso.binary_ece(*pair) for pair in zip(confidence, right, strict=True)]
    assert training.open_ece(confidence, right).tolist() == pytest.approx(expected, abs=1e-6)


@pytest.fixture(scope="module")
def simulated():
    found = [problem for seed in (103, 104, 111, 113) for problem in problems.simulate(seed)]
    assert {problem.source for problem in found} == {"generated", "digits"}  # so, with no files
    return found, Examples.join([example(problem) for problem in found])


def test_examples_keep_each_problems_answers(simulated):
    found, examples = simulated
    for problem, share, column in zip(found, examples.share, examples.column, strict=True):
        data = problem.data
        assert not data.ood_mask[data.train_mask | data.val_mask].any()
        assert share == pytest.approx(float(data.ood_mask[data.test_mask].float().mean()))
        assert float((column < 0).float().mean()) == pytest.approx(float(share), abs=0.05)
    known = examples.column >= 0
    confidence, right = examples.logits[..., 0].exp()[known], (examples.column == 0)[known]
    assert float(confidence.mean()) == pytest.approx(float(right.float().mean()), abs=0.05)


def test_a_judge_learns_and_its_file_reads_back(simulated, tmp_path, monkeypatch):
    found, examples = simulated
    about = pd.DataFrame({"fold": 0, "source": "g", "labelling": [p.labelling for p in found]})
    monkeypatch.setattr(refit, "FEWEST_PROBLEMS", 1)
    monkeypatch.setattr(refit, "STRETCHES", refit.STRETCHES[::5])
    monkeypatch.setattr(training, "STEPS", 150)
    monkeypatch.setattr(training, "TUNING_STEPS", 20)
    monkeypatch.setattr(refit, "WEIGHTS", tmp_path / "judges")
    judges = refit.judges_without(1, examples, about)
    refit.save_panels([judges], examples, about)

    saved = safetensors.torch.load_file(tmp_path / "judges")
    panel = judge.Panel.of({k[4:]: v for k, v in saved.items() if k.startswith("any.")})
    scores = refit.held_out_scores(panel.members, examples, about)
    assert (scores.share - scores.true_share).abs().mean() < 0.04
    assert refit.with_intervals(scores, panel.stretch).covered.mean() >= 0.9


@pytest.mark.parametrize(("by", "other"), [("labelling", "source"), ("source", "labelling")])
def test_each_end_is_stretched_until_the_worst_kind_is_covered(by, other, monkeypatch):
    monkeypatch.setattr(refit, "FEWEST_PROBLEMS", 10)
    monkeypatch.setattr(refit, "STRETCHES", refit.STRETCHES[::5])
    errors = [0.0] * 10 + [0.0] * 8 + [0.2, 0.3]
    scores = pd.DataFrame({by: ["easy"] * 10 + ["hard"] * 10, other: "same"})
    scores = scores.assign(ood=True, share=0.3, below=0.1, above=0.1)
    scores["true_share"] = scores.share + errors
    assert refit.least_stretch(scores, 0.9).tolist() == pytest.approx([0.5, 2.0])
