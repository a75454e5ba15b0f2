"""`gcso calibrate`, on files as people save them."""

import numpy as np
import pandas as pd
import pytest
import torch

import gcso
from gcso import cli
from gcso.own_graph import workflow
from tests.graphs import communities, overconfident_logits

CLASSES = ["猫", "<b>x</b>", "=1+1"]


def frames(data, logits=None, classes=CLASSES):
    ids = np.array(["007", "7", "NA", "=2+2", "-5", *(f"n{i}" for i in range(5, data.num_nodes))])
    split = np.select([data.train_mask.numpy(), data.val_mask.numpy()], ["train", "val"], "")
    label = np.where(split == "", "", np.array(classes)[data.y])
    parts = [
        pd.DataFrame({"id": ids, "label": label, "split": split}),
        pd.DataFrame(data.x).add_prefix("f"),
    ]
    if logits is not None:
        parts.append(pd.DataFrame(logits, columns=classes).add_prefix("logit_"))
    edges = pd.DataFrame(ids[data.edge_index.T], columns=["source", "target"])
    return pd.concat(parts, axis=1), edges.assign(weight=1 + data.edge_index.sum(0).numpy() % 3 / 2)


@pytest.fixture
def example():
    data = communities()
    return frames(data, overconfident_logits(data))


@pytest.fixture
def run(tmp_path, capsys):
    """Writes two tables, runs the command, and returns predictions.csv or the error."""

    def command(
        nodes, edges, *options, write=lambda t: t.to_csv(index=False).encode(), suffix="csv"
    ):
        paths = [tmp_path / f"{name}.{suffix}" for name in ("nodes", "edges")]
        for path, table in zip(paths, (nodes, edges), strict=True):
            path.write_bytes(table if isinstance(table, bytes) else write(table))
        if cli.main(
            [
                "calibrate",
                *map(str, paths),
                "--out",
                str(tmp_path / "out"),
                "--device",
                "cpu",
                *options,
            ]
        ):
            return capsys.readouterr().err
        return pd.read_csv(
            tmp_path / "out/predictions.csv", keep_default_na=False, dtype={"id": str}
        )

    return command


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
    assert list(out) == ["id", "prediction", "confidence", "p_unknown", *probs]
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
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == sorted(workflow.OUTPUTS)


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
    np.testing.assert_allclose(out.iloc[:, 4:], expected, atol=1e-5)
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
    assert "not the graph" in run(nodes[::-1], edges, "--load", saved)
    assert "another model" in run(nodes.iloc[:, :-3], edges, "--load", saved)
    gcso.TemperatureScaling().fit(overconfident_logits(communities()), communities()).save(saved)
    assert "another model" in run(nodes.iloc[:, :-3], edges, "--load", saved)


def test_a_saved_gats_knows_its_train_nodes_or_asks(example, run, tmp_path):
    (nodes, edges), data, saved = example, communities(), str(tmp_path / "gats")
    logits = overconfident_logits(data)
    calibrator = gcso.GATS(device="cpu").fit(logits, data)
    calibrator.save(saved)
    expected, bare = calibrator.predict_proba(logits, data), nodes.drop(columns=["label", "split"])
    np.testing.assert_allclose(run(bare, edges, "--load", saved).iloc[:, 4:], expected, atol=1e-5)
    assert "split column" in run(bare[::-1], edges, "--load", saved)
    backwards = run(nodes.drop(columns="label")[::-1], edges, "--load", saved)
    np.testing.assert_allclose(backwards.iloc[::-1, 4:], expected, atol=1e-5)


def test_without_outputs_or_split_a_gcn_is_trained_on_standardised_features(run):
    data = communities()
    nodes, edges = frames(data, classes=["1.0", "10.0", "2.0"])
    nodes["f5"] = 1e6 + 1e4 * nodes.f5
    out = run(nodes.drop(columns="split"), edges)
    assert list(out)[4:] == ["prob_1", "prob_2", "prob_10"]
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
