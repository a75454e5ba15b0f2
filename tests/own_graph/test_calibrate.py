"""`gcso calibrate`, on files as people save them."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import gcso
from gcso.own_graph import fitting
from tests.graphs import communities, overconfident_logits
from tests.own_graph.tables import CLASSES, frames


def test_cora_gives_the_same_through_the_command_and_the_api(run, needs):
    needs("cora")
    data = gcso.load_dataset("cora")
    nodes, edges = frames(data, classes=list("01234"))
    logits = gcso.train_gcn(data, device="cpu")
    expected = gcso.OpenWorldCalibrator().fit(logits, data).predict_proba(logits, data)
    out = run(nodes, edges[["source", "target"]])
    np.testing.assert_allclose(
        out[[*(f"prob_{k}" for k in range(5)), "p_unknown"]], expected, atol=1e-6
    )


def test_the_outputs(example, run, tmp_path):
    out, probs = run(*example), [f"prob_{name}" for name in CLASSES]
    assert list(out) == ["id", "prediction", "confidence", "p_unknown", *probs, "decision", "group"]
    assert out.id[:6].tolist() == ["007", "7", "NA", "'=2+2", "-5", "n5"]
    assert (
        out.prediction.tolist()
        == np.array([*CLASSES[:2], "'=1+1"])[out[probs].to_numpy().argmax(1)].tolist()
    )
    np.testing.assert_allclose(out.confidence, out[probs].max(axis=1))
    np.testing.assert_allclose(out[probs].sum(axis=1) + out.p_unknown, 1, atol=1e-5)
    report = (tmp_path / "out/report.html").read_text("utf-8")
    assert "&lt;b&gt;x" in report and "<b>x" not in report
    assert "80 validation rows, cross-fitted" in report and "cannot be checked" in report
    assert "accept" not in set(out.decision)
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == [
        "calibrator.safetensors",
        "gcso-checksums.json",
        "predictions.csv",
        "report.html",
        "review.csv",
    ]


def test_too_few_labels_and_a_missing_split_are_refused(example, run, tmp_path):
    nodes, edges = example
    assert "needs a split column" in run(nodes.drop(columns="split"), edges)
    nodes.loc[65:200, "split"] = ""
    assert "too few labels: there are 5" in run(nodes, edges)
    assert not (tmp_path / "out").exists()


def test_direction_renamed_columns_and_probabilities(run):
    data = communities(directed=True)
    probs = overconfident_logits(data).softmax(1)
    nodes, edges = frames(data, probs)
    data.edge_weight = torch.tensor(edges.weight.to_numpy())
    expected = gcso.CaGCN(input="probs", device="cpu").fit(probs, data).predict_proba(probs, data)
    nodes = nodes.rename(columns=lambda c: c.replace("logit_", "prob_")).rename(
        columns={"id": "paper"}
    )
    options = "--method cagcn --directed --id-column Paper --weight-column w --ignore title"
    out = run(
        nodes.assign(title="A title"), edges.rename(columns={"weight": "w"}), *options.split()
    )
    np.testing.assert_allclose(out.iloc[:, 4:-2], expected, atol=1e-5)
    assert set(out.p_unknown) == {""}


def test_test_rows_and_unknown_labels_are_for_scoring_only(example, run, tmp_path):
    nodes, edges = example
    plain = run(nodes, edges)
    nodes.loc[150:, "split"], nodes.loc[150:, "label"] = "test", CLASSES[0]
    nodes.loc[220:, "label"] = "other"
    pd.testing.assert_frame_equal(run(nodes, edges, "--unknown-label", "other"), plain)
    report = (tmp_path / "out/report.html").read_text("utf-8")
    assert "70 test rows" in report and "20 nodes marked as unknown" in report


def test_a_saved_calibrator_needs_no_labels_and_matches_classes_by_name(example, run, tmp_path):
    nodes, edges = example
    fitted, saved = (
        run(nodes, edges),
        str((tmp_path / "out/calibrator.safetensors").rename(tmp_path / "c")),
    )
    bare = nodes[[*nodes.columns[:-3].drop(["label", "split"]), *nodes.columns[:-4:-1]]]
    pd.testing.assert_frame_equal(run(bare, edges, "--load", saved), fitted)
    backwards = run(nodes[::-1], edges, "--load", saved)[::-1].reset_index(drop=True)
    pd.testing.assert_frame_equal(backwards.iloc[:, :-2], fitted.iloc[:, :-2])
    assert "not the graph" in run(nodes, edges[:100], "--load", saved)
    assert "undirected" in run(nodes, edges, "--load", saved, "--directed")
    assert "another model" in run(nodes.iloc[:, :-3], edges, "--load", saved)
    gcso.TemperatureScaling().fit(overconfident_logits(communities()), communities()).save(saved)
    assert "another model" in run(nodes.iloc[:, :-3], edges, "--load", saved)


def test_a_saved_gats_knows_its_train_nodes_or_asks(example, run, tmp_path):
    (nodes, edges), data, saved = example, communities(), str(tmp_path / "gats")
    logits = overconfident_logits(data)
    calibrator = gcso.GATS(device="cpu").fit(logits, data)
    calibrator.save(saved)
    expected, bare = calibrator.predict_proba(logits, data), nodes.drop(columns=["label", "split"])
    np.testing.assert_allclose(run(bare, edges, "--load", saved).iloc[:, 4:-2], expected, atol=1e-5)
    assert "split column" in run(bare[::-1], edges, "--load", saved)
    backwards = run(nodes.drop(columns="label")[::-1], edges, "--load", saved)
    np.testing.assert_allclose(backwards.iloc[::-1, 4:-2], expected, atol=1e-5)


def test_without_outputs_or_split_a_gcn_is_trained_on_standardised_features(run):
    data = communities()
    nodes, edges = frames(data, classes=["1.0", "10.0", "2.0"])
    nodes["f5"] = 1e6 + 1e4 * nodes.f5
    out = run(nodes.drop(columns="split"), edges)
    assert list(out)[4:-2] == ["prob_1", "prob_2", "prob_10"]
    assert (out.prediction == np.array([1, 10, 2])[data.y])[140:].mean() > 0.85


def test_biased_labels_are_named_with_what_was_done(run, tmp_path, capsys):
    data = gcso.load_dataset("digits", 100, id_classes=range(10), labelling="crawl")
    tables, shares = frames(data, classes=list("0123456789")), []
    for options, done in [((), "was not taken for unknown"), (("--labels", "random"), "Nothing")]:
        shares.append(run(*tables, *options).p_unknown.mean())
        for text in (capsys.readouterr().out, (tmp_path / "out/report.html").read_text("utf-8")):
            assert "labels look biased" in text and done in text
    assert shares[0] < 0.1 < shares[1]
    run(*frames(gcso.load_dataset("digits", 100), classes=list("0123456")))
    assert "look biased" not in capsys.readouterr().out


def test_the_labels_option_is_never_ignored(example, run):
    assert "any, random" in run(*example, "--labels", "hubs")
    assert "not of temperature" in run(*example, "--labels", "any", "--method", "temperature")
    assert "already fitted" in run(*example, "--labels", "any", "--load", "saved")


@pytest.mark.parametrize("model", ["gcn", "sage"])
def test_a_saved_model_scores_tomorrows_tables_by_id(model, run, tmp_path, monkeypatch):
    data = communities(400)
    nodes, edges = frames(data, classes=list("abc"))

    def among(rows):
        return rows, edges[edges.source.isin(rows.id) & edges.target.isin(rows.id)]

    run(*among(nodes[:340]), "--model", model)
    saved = str((tmp_path / "out/calibrator.safetensors").rename(tmp_path / "model"))
    assert gcso.load(saved).model == model

    monkeypatch.delattr(gcso.NodeClassifier, "_train")
    later = nodes[10:].drop(columns=["label", "split"])  # ten old nodes have gone, and 60 are new
    in_order = run(*among(later), "--load", saved)
    shuffled = run(*among(later.sample(frac=1, random_state=0).iloc[:, ::-1]), "--load", saved)
    shuffled = shuffled.set_index("id").loc[in_order.id]
    np.testing.assert_allclose(shuffled.confidence, in_order.confidence, atol=1e-4)
    assert (in_order.prediction == np.array(list("abc"))[data.y[10:]])[-60:].mean() > 0.8


def test_a_classifier_from_python_is_refused_since_it_names_no_column_or_class(run, tmp_path):
    data = communities()
    gcso.NodeClassifier().fit(data).save(tmp_path / "model")
    tables = frames(data, classes=list("cba"))
    assert "saved from Python" in run(*tables, "--load", str(tmp_path / "model"))


def test_a_graph_with_no_features_trains_on_its_structure(run, capsys):
    data = communities(600)
    nodes, edges = frames(data, classes=list("abc"))
    out = run(nodes[["id", "label", "split"]], edges)
    assert (out.prediction == np.array(list("abc"))[data.y])[350:].mean() > 0.7
    assert "structure alone" in capsys.readouterr().out


@pytest.mark.parametrize("kind", ["trained", "logits"])
def test_what_the_command_saved_in_format_1_gives_its_old_answers(kind, run):
    old = Path(__file__).with_name("format-1")
    nodes, edges = (pd.read_csv(old / f"{name}.csv") for name in ("nodes", "edges"))
    nodes = nodes if kind == "logits" else nodes.filter(regex="^(?!logit)")
    saved, expected = str(old / f"{kind}.safetensors"), pd.read_csv(old / f"{kind}.csv")
    np.testing.assert_allclose(run(nodes, edges, "--load", saved).iloc[:, 2:4], expected, atol=0.01)
    if kind == "trained":
        assert "same files and seed" in run(nodes, edges, "--load", saved, "--seed", "1")


def test_a_console_that_lacks_a_class_names_letters_is_no_failure(example, run, monkeypatch):
    console = io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True)
    monkeypatch.setattr("sys.stdout", console)
    assert len(run(*example)) == 240 and rb"\u732b" in console.buffer.getvalue()


def test_cross_fitting_never_sees_the_label_that_it_scores():
    data = communities()
    logits = overconfident_logits(data)

    def cross_fit(y):
        masks = data.train_mask.numpy(), data.val_mask.numpy()
        arrays = fitting.Arrays(data.x, data.edge_index, None, False, y.numpy(), *masks)
        calibrator = gcso.TemperatureScaling().fit(logits, arrays)
        return fitting.cross_fitted(fitting.Fit(calibrator, logits, logits, True), arrays, 0)

    rows, probs = cross_fit(data.y)
    _, changed = cross_fit(data.y.index_fill(0, torch.tensor(rows[:1]), (data.y[rows[0]] + 1) % 3))
    assert torch.equal(changed[0], probs[0]) and (changed != probs).any(1).sum() == 64
