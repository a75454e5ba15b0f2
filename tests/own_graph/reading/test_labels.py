"""Labels, splits and a model's outputs."""

import numpy as np
import pandas as pd
import pytest

from tests.own_graph.reading.files import CLASSES, assert_same, put, tables, with_logits


def test_labels_and_splits_by_hand(read):
    nodes = "id,label,split\na,10.0,Training\nb,2,valid\nc,other,train\nd,,test\ne,10,\n"
    graph = read(nodes, "a b\n", unknown_label="other")
    assert graph.classes == ["2", "10"] and graph.y.tolist() == [1, 0, -1, -1, 1]
    masks = graph.train, graph.val, graph.unknown, graph.test
    assert [np.flatnonzero(mask).tolist() for mask in masks] == [[0], [1], [2], [3]]


@pytest.mark.parametrize(
    "blank", ["NA", "-1", "unlabeled", "Unknown", "no label", "TBD", "(blank)"]
)
def test_a_word_that_may_mean_no_label_is_asked_about(blank, read):
    nodes = tables()[0].drop(columns="split")
    spelt = nodes.replace({"label": {"": blank}})
    with pytest.raises(ValueError, match=r"row 62: .*may mean no label.*--blank-label="):
        read(spelt)
    assert_same(read(spelt, blank_label=blank), read(nodes))
    assert blank in read(spelt, blank_label="").classes


def test_a_class_that_is_trained_on_may_be_called_unknown(read):
    assert "unknown" in read(tables()[0].replace("猫", "unknown")).classes


def test_without_the_need_for_labels_they_are_no_error_and_no_feature(read):
    nodes = tables()[0].assign(label=np.arange(120) % 7 - 1, split="any")
    graph = read(nodes, need_labels=False)
    assert (
        graph.classes == [] and set(graph.y) == {-1} and graph.feature_names == ["f0", "f1", "f2"]
    )
    assert read(nodes[["id"]], need_labels=False).x is None


def test_saved_classes_order_the_outputs_and_need_no_labels(read):
    nodes = with_logits(tables()[0])
    graph = read(nodes.drop(columns="label"), classes=CLASSES[::-1])
    np.testing.assert_array_equal(graph.outputs, np.float32(nodes.iloc[:, :-4:-1]))
    assert set(graph.y) == {-1} and graph.train.sum() == 30


@pytest.mark.parametrize(("classes", "decimals"), [(5, 2), (20, 2), (3, 1)])
def test_rounded_probabilities_are_read(classes, decimals, read):
    probs = np.random.default_rng(0).dirichlet(np.ones(classes), 2000).round(decimals)
    assert np.abs(probs.sum(1) - 1).max() > 0.0199
    nodes = pd.DataFrame(probs).add_prefix("prob_").assign(id=range(2000), label="")
    graph = read(nodes, "0 1\n")
    assert graph.input == "probs"
    np.testing.assert_allclose(graph.outputs, probs / probs.sum(1, keepdims=True), atol=1e-6)
    with pytest.raises(ValueError, match="logit_ columns hold probabilities"):
        read(nodes.rename(columns=lambda name: name.replace("prob", "logit")), "0 1\n")


def probabilities(nodes, *row):
    return nodes.assign(**{f"prob_{name}": p for name, p in zip(CLASSES, row, strict=True)})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda n: put(with_logits(n), 3, "label", "dog"), "row 5: the label 'dog' is none"),
        (lambda n: put(n, 3, "label", "<B>x</b>"), "row 5: .*only in case"),
        (lambda n: put(n, 3, "label", "猫."), "row 5: .*only in spaces, punctuation"),
        (lambda n: put(n, 3, "label", "＝１＋１"), "row 5: .*letter forms"),
        (lambda n: put(n, 3, "label", ""), "row 5: this train row has no label"),
        (lambda n: put(n, 3, "split", "dev"), "row 5: the split is 'dev'"),
        (lambda n: n.drop(columns="label"), "no column 'label'.*--label-column"),
        (lambda n: put(with_logits(n), 3, "logit_猫", ""), "row 5: .*is blank"),
        (lambda n: with_logits(n, "prob_"), "row 2: .*sum to 1.*logits"),
        (lambda n: probabilities(n, 20, 30, 50), "row 2: .*percentages"),
        (lambda n: probabilities(n, 0.31, 0.31, 0.31), "row 2: .*but to 0.93"),
        (lambda n: with_logits(probabilities(n, 1, 0, 0)), "one logit_<class> column per class"),
    ],
)
def test_bad_labels_and_outputs(change, message, read):
    with pytest.raises(ValueError, match=f"nodes.csv.*{message}"):
        read(change(tables()[0]))
