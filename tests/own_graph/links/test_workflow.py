import argparse
import inspect
import subprocess
import sys
from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch

import gcso
from gcso.methods.links import calibrators, extra_pairs
from gcso.methods.links.pairs import among
from gcso.methods.links.predictor import LinkPredictor
from gcso.own_graph.links import options, workflow
from gcso.own_graph.links.words import percent
from gcso.own_graph.reading import limits
from tests.methods.links.graphs import RATES, groups, ratings

NODES = 400


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(workflow, "LinkPredictor", partial(LinkPredictor, epochs=5))
    monkeypatch.setattr(extra_pairs, "ENOUGH_NON_LINKS", 3000)


def pair_table(pairs, **columns):
    source, target = ([f"n{node}" for node in end.tolist()] for end in pairs)
    return pd.DataFrame({"source": source, "target": target, **columns})


@pytest.fixture
def files(tmp_path):
    """Tables of a graph that lacks a tenth of its links, and those links."""
    graph, _, truth = gcso.split_links(groups(NODES), val=0, test=0.1, negatives=0)
    nodes = pd.DataFrame(graph.x.numpy()).add_prefix("f")
    nodes.insert(0, "id", [f"n{node}" for node in range(NODES)])
    nodes["title"] = [f"<b>Title {node}</b>" for node in range(NODES)]
    nodes.to_csv(tmp_path / "nodes.csv", index=False)
    pair_table(graph.edge_label_index).to_csv(tmp_path / "edges.csv", index=False)

    def run(pairs=None, **settings):
        if pairs is not None:
            settings["pairs"] = tmp_path / "pairs.csv"
            pairs.to_csv(settings["pairs"], index=False)
        return workflow.predict_links(tmp_path / "nodes.csv", tmp_path / "edges.csv", **settings)

    return run, graph, truth.edge_label_index


def scored_pairs(graph, links, others, seed=0):
    """Random non-edges, of which the first are links that only a model's logit reveals."""
    pairs = gcso.split_links(graph, 0.5, 0, seed, negatives=30)[1]
    pairs = pairs.edge_label_index[:, pairs.edge_label == 0][:, : links + others]
    y = np.arange(links + others) < links
    logit = 2 * (3 * y + np.random.default_rng(seed).standard_normal(len(y)))
    return pair_table(pairs, logit=logit, label=y.astype(float)), y


def test_proposals_are_written_likeliest_first_and_add_up_to_the_missing_links(files, tmp_path):
    run, graph, truth = files
    result = run(out=tmp_path / "out")
    table = pd.read_csv(tmp_path / "out/predictions.csv")
    assert list(table) == ["source", "target", "probability", "spread"]
    assert table.probability.is_monotonic_decreasing and (table.spread > 0).any()
    pairs = torch.tensor([[int(id[1:]) for id in table[end]] for end in ("source", "target")])
    assert not among(pairs, graph.edge_index, NODES).any()
    assert table.probability.sum() == pytest.approx(int(among(pairs, truth, NODES).sum()), rel=0.05)
    assert "assume that 10% of all true links are missing" in str(result)
    page = (tmp_path / "out/report.html").read_text("utf-8")
    assert "&lt;b&gt;Title" in page and "<b>Title" not in page and 'class="alarm"' not in page
    saved = gcso.load(tmp_path / "out/model.safetensors").propose(graph)
    assert saved.probability.numpy() == pytest.approx(table.probability, abs=1e-4)


def test_a_stated_prevalence_is_the_mean_of_the_proposals(files):
    table = files[0](prevalence=0.3, per_node=1).predictions().to_pandas()
    assert table.probability.mean() == pytest.approx(0.3, abs=0.01) and len(table) <= NODES


def test_hard_pairs_with_a_stated_prevalence_keep_their_rows(files):
    run, graph, truth = files
    near = torch.triu_indices(NODES, NODES, 1)
    near = near[:, (near[0] // 10 == near[1] // 10) & ~among(near, graph.edge_index, NODES)]
    settled = torch.cat([graph.edge_label_index[:, :1].flip(0), torch.tensor([[3], [3]])], 1)
    given = pair_table(torch.cat([settled, near], 1), score=0.5)
    real = float(among(near, truth, NODES).double().mean())
    for settings, tolerance in (({}, 0.05), ({"prevalence": real}, 0.02)):
        result = run(given, **settings)
        table = result.predictions().to_pandas()
        assert table.source.tolist() == given.source.tolist()
        assert table.probability[:2].tolist() == [1, 0] and table.is_edge.sum() == 1
        assert table.probability[2:].mean() == pytest.approx(real, abs=tolerance)
    assert "edges already, in either direction: 1." in str(result) and "target, score" in str(
        result
    )


def test_a_random_sample_of_labels_calibrates_a_logit_or_a_probability(files, tmp_path):
    run, graph, _ = files
    given, y = scored_pairs(graph, 600, 2400)
    given.loc[1::2, "label"] = np.nan
    result = run(given, out=tmp_path / "out")
    found = result.predictions().to_pandas()
    bayes = 1 / (1 + 4 * np.exp(4.5 - 1.5 * given.logit))
    assert (found.probability - bayes).abs().mean() < 0.025 and found.spread.isna().all()
    assert (
        "not a random sample" not in str(result) and result.scores.check.found.sum() == y[::2].sum()
    )
    assert isinstance(
        gcso.load(tmp_path / "out/calibrator.safetensors"), calibrators.LinkCalibrator
    )
    given["prob"] = 1 / (1 + np.exp(-given.pop("logit")))
    assert run(given).scores.probability.numpy() == pytest.approx(found.probability, abs=1e-3)


def test_labels_that_are_half_links_do_not_inflate_a_rare_list(files):
    run, graph, _ = files
    given, y = scored_pairs(graph, 450, 5300)
    given.loc[300 : len(y) - 301, "label"] = np.nan
    unlabelled = given.label.isna().to_numpy()
    for settings in ({}, {"prevalence": y[unlabelled].mean()}):
        result = run(given, **settings)
        forecast = float(result.scores.probability[unlabelled].mean())
        assert forecast == pytest.approx(y[unlabelled].mean(), rel=0.25)
        assert ("50% of them are links, but" in str(result)) == (not settings)


def test_labels_from_the_top_of_the_list_raise_an_alarm_and_shift_nothing(files):
    run, graph, _ = files
    given, y = scored_pairs(graph, 600, 2400)
    given.loc[given.logit < 2, "label"] = np.nan
    result, unlabelled = run(given), given.label.isna().to_numpy()
    assert "differ from the others in more than their share" in str(result)
    assert float(result.scores.probability[unlabelled].mean()) == pytest.approx(
        y[unlabelled].mean(), abs=0.02
    )


def test_a_labelled_pair_is_not_forecast_from_its_own_label(files):
    run, graph, _ = files
    given, _ = scored_pairs(graph, 30, 30)
    given["logit"] = np.random.default_rng(0).standard_normal(60)
    twice = run(pd.concat([given] * 20)).scores.probability[:60]
    assert float(((twice > 0.5) == torch.tensor(given.label.to_numpy() > 0)).double().mean()) < 0.68


def test_labels_without_scores_calibrate_the_trained_model(files):
    run, graph, truth = files
    easy = scored_pairs(graph, 0, truth.shape[1])[0].drop(columns="logit")
    easy = easy[~(easy.source + easy.target).isin(pair_table(truth).sum(axis=1))]
    given = pd.concat([pair_table(truth, label="TRUE"), easy.assign(label="false")])
    probability = run(given).scores.probability
    assert probability[: truth.shape[1]].mean() > 0.9 > 0.1 > probability[truth.shape[1] :].mean()


@pytest.mark.parametrize("column", ["kind", "code", None])
def test_users_get_items_with_no_features_and_ids_in_any_order(column, tmp_path):
    user, item = ratings(tastes=5)[RATES].edge_index.tolist()
    ids = np.random.default_rng(0).permutation(
        [f"u{i}" for i in range(150)] + [f"i{i}" for i in range(100)]
    )
    nodes = pd.DataFrame({"id": ids})
    if column:
        nodes[column] = [{"kind": id[0], "code": int(id[0] == "u")}[column] for id in ids]
    nodes.to_csv(tmp_path / "nodes.csv", index=False)
    edges = pd.DataFrame({"source": [f"u{i}" for i in user], "target": [f"i{i}" for i in item]})
    edges.to_csv(tmp_path / "edges.csv", index=False)
    columns = {"type": "code"} if column == "code" else None
    result = workflow.predict_links(tmp_path / "nodes.csv", tmp_path / "edges.csv", columns=columns)
    table = result.predictions().to_pandas()
    assert (table.source.str[0] != table.target.str[0]).all()
    assert table.source.str[0].nunique() == (1 if column else 2)
    taste = table[["source", "target"]].map(lambda id: int(id[1:]) % 5)
    assert (taste.source == taste.target)[:200].mean() > 0.95
    assert ("--type-column" in str(result)) == (column is None)


def test_noise_and_a_small_graph_raise_alarms(tmp_path):
    edges = pair_table(torch.randint(120, (2, 400), generator=torch.Generator().manual_seed(0)))
    edges.to_csv(tmp_path / "edges.csv", index=False)
    pd.DataFrame({"id": [f"n{i}" for i in range(120)]}).to_csv(tmp_path / "nodes.csv", index=False)
    summary = str(workflow.predict_links(tmp_path / "nodes.csv", tmp_path / "edges.csv"))
    assert "barely above other pairs" in summary and "probabilities are rough" in summary


def test_mistakes_are_named(files):
    run, graph, _ = files
    given, _ = scored_pairs(graph, 20, 20)
    seen = pd.concat([pair_table(graph.edge_label_index[:, :20], logit=3, label=1), given[20:]])
    reversed_first = given[:1].rename(columns={"source": "target", "target": "source"})
    for pairs, settings, message in [
        (given.drop(columns="label"), {}, "logit column cannot be calibrated"),
        (seen, {}, "holds 20 of the labelled links"),
        (given.assign(logit=0.3), {}, "name the column prob"),
        (given.rename(columns={"logit": "prob"}), {}, "row 2: its prob is not in"),
        (given.assign(label=-1), {}, "row 2: its label is '-1'"),
        (pd.concat([given, reversed_first.assign(label=0)]), {}, "row 42: this pair is labelled 0"),
        (given.assign(source="nobody"), {}, "nobody"),
        (given, {"per_node": 3}, "--per-node is for proposing"),
        (None, {"prevalence": 5}, "between 0 and 1"),
        (None, {"prevalence": 0.1, "missing": 0.1}, "Pass one"),
        (None, {"directed": True}, "without direction"),
        (None, {"columns": {"type": "sort"}}, "no column 'sort'"),
    ]:
        with pytest.raises(ValueError, match=message):
            run(pairs, **settings)


@pytest.mark.parametrize(
    "limit", ["LINK_NODES", "LINK_EDGES", "LINK_PROPOSALS", "LINK_FEATURES", "LINK_FEATURE_VALUES"]
)
def test_too_large_a_graph_is_refused_only_if_a_model_would_be_trained(limit, files, monkeypatch):
    run, graph, _ = files
    monkeypatch.setattr(limits, limit, 1)
    with pytest.raises(ValueError, match="trains a model for at most 1 "):
        run()
    assert run(scored_pairs(graph, 100, 400)[0]).scores.predictor is None


def test_shares_in_words():
    shares = [0, 3e-6, 1.23e-4, 0.0987, 0.1, 0.434, 0.996, 1]
    expected = ["0%", "under 0.001%", "0.012%", "9.9%", "10%", "43%", "over 99%", "100%"]
    assert list(map(percent, shares)) == expected


def test_each_option_is_an_argument_and_the_parser_needs_no_torch():
    parser = argparse.ArgumentParser()
    options.add_arguments(parser)
    names = set(vars(parser.parse_args(["n", "e", "--out", "o"]))) - {"type_column"}
    assert names < set(inspect.signature(workflow.predict_links).parameters)
    code = "import sys, gcso.own_graph.links.options; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
