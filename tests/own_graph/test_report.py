"""What the report says when a model is bad, or the evidence is thin."""

import re

import numpy as np
import pytest
import torch

import gcso
from tests.graphs import communities, overconfident_logits, planted
from tests.own_graph.tables import frames


@pytest.fixture
def calibrate(tmp_path):
    def run(nodes, edges, **options):
        nodes.to_csv(tmp_path / "nodes.csv", index=False)
        edges.to_csv(tmp_path / "edges.csv", index=False)
        return gcso.calibrate(tmp_path / "nodes.csv", tmp_path / "edges.csv", **options)

    return run


def with_test_rows(nodes, y, start, classes="abc"):
    nodes.loc[start:, "split"], nodes.loc[start:, "label"] = (
        "test",
        np.array(list(classes))[y[start:]],
    )
    return nodes


def test_an_overruled_model_is_named(calibrate):
    data = communities(600)
    noise = torch.randn(600, 3, generator=torch.Generator().manual_seed(0))
    said = str(calibrate(*frames(data, noise, list("abc"))).trust())
    assert re.search(r"overruled on [56]\d% of the nodes. Alone, it is right [23]\d%", said)


def test_shuffled_labels_raise_an_alarm(calibrate):
    data = communities(600)
    good = calibrate(*frames(data, classes=list("abc")))
    data.y = data.y[torch.randperm(600, generator=torch.Generator().manual_seed(0))]
    assert str(calibrate(*frames(data, classes=list("abc"))).trust()).startswith("No. ")
    assert str(good.trust()).startswith("Not yet.")


def test_two_test_rows_prove_nothing(calibrate, tmp_path):
    data = communities()
    nodes, edges = frames(data, overconfident_logits(data), list("abc"))
    nodes = with_test_rows(nodes, data.y, 238)
    assert "On 80 validation rows" in str(calibrate(nodes, edges, out=tmp_path).trust())
    loaded = calibrate(nodes, edges, load=tmp_path / "calibrator.safetensors")
    assert "too few labels to tell" in str(loaded.trust())


def test_a_calibration_that_harms_is_named(calibrate):
    data = communities(900)
    logits = overconfident_logits(data) / 3
    logits[data.val_mask] += 4 * torch.eye(3)[data.y[data.val_mask]]  # the model had seen them
    nodes, edges = frames(data, logits, list("abc"))
    result = calibrate(with_test_rows(nodes, data.y, 525), edges, method="temperature")
    assert "made it worse" in str(result.trust())


def test_a_rare_class_has_its_base_rate_and_its_recall(calibrate):
    data = communities(1500, classes=5)
    logits = overconfident_logits(data)[:, :1] * torch.tensor([0.0, 1.0])
    data.y = (data.y == 0).long()
    nodes, edges = frames(data, logits - torch.tensor([0, 8]), list("ab"))
    result = calibrate(with_test_rows(nodes, data.y, 900, "ab"), edges, method="temperature")
    recall = (logits[900:, 1] > 8)[data.y[900:] == 1].float().mean()
    assert "commonest class would be right 80%" in str(result.trust())
    assert f"fewer than half of the nodes of: b ({recall:.0%})" in str(result.trust())
    assert "base rate 20.0%" in result.page()


def test_the_share_has_its_base_and_the_lists_hold_what_they_say(calibrate):
    data, logits = planted([300, 300, 300, 400], known=3)
    for name in ("train_mask", "val_mask"):
        data[name] = torch.zeros(1300, dtype=torch.bool).index_fill(0, data[name], True)
    nodes, edges = frames(data, logits, list("abc"))
    tested = nodes.index[:300][data.rest[:300].numpy()]
    nodes.loc[tested, ["label", "split"]] = ["b", "test"]  # they are of class a
    result = calibrate(nodes, edges)
    flagged = (result.probs.argmax(1) == 3) & data.rest
    share = result.probs[data.rest, 3].mean()
    assert f"About {1050 * share:.0f} of the 1,050 nodes" in str(result.unknowns())
    assert f"{flagged[tested.tolist()].sum()} of the {len(tested)} test rows" in str(
        result.unknowns()
    )

    lists = {group.title: group.rows for group in result.worth_a_look(1000).groups}
    chances = {
        title: np.array([[float(c[:-1]) for c in row[2:]] for row in rows])
        for title, rows in lists.items()
    }
    assert chances["Labelled, but confidently predicted otherwise"][:, 0].min() >= 80
    confidence, unknown = chances.get("Least certain among the known classes", np.empty((0, 2))).T
    assert (confidence / (100 - unknown) < 0.71).all()
    assert len(chances["Most likely of no known class"]) == flagged[300:].sum()
