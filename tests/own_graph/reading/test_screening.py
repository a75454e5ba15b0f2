"""Harmful columns are left out with their reason, and honest ones stay."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_breast_cancer, load_digits, load_iris, load_wine, make_blobs

from tests.own_graph.reading.files import assert_same, example, said, tables

NODES, EDGES = example()
N = len(NODES)
LABELLED = (NODES.label != "").to_numpy()
CODE = NODES.label.replace("", None).astype("category").cat.codes.to_numpy()
TRUTH = load_digits().target[:N]  # of every node, as a column made before labels were hidden has it
INKS = [f"ink_{j}" for j in range(16)]


def noise(scale=1.0, seed=0, width=None):
    return np.random.default_rng(seed).normal(0, scale, (N, width) if width else N)


def flipped(values, share):
    rng = np.random.default_rng(1)
    return np.where(rng.random(N) < share, rng.permutation(values), values)


def several(matrix):
    return {f"c{j}": column for j, column in enumerate(np.asarray(matrix).T)}


MASKS = {
    "masks": {"train_mask": 1 * (NODES.split == "train"), "val_mask": 1 * (NODES.split == "val")},
    "true and false": {"c": NODES.split == "test", "d": ~LABELLED},
    "split code": {"c": NODES.split.astype("category").cat.codes},
    "fold": {"c": np.where(LABELLED, np.arange(N) % 5, -1)},
    "votes": {"c": LABELLED * np.random.default_rng(100).poisson(1, N)},
    "noisy mask": {"c": 50 * LABELLED + noise(12), "d": flipped(LABELLED, 0.08)},
    "missing without a label": {"c": np.where(LABELLED, NODES.ink_5, np.nan)},
    "missing with a label": {"c": np.where(LABELLED, np.nan, NODES.ink_5)},
    "mostly missing without a label": {
        "c": np.where(LABELLED | (noise() > 1.6), noise(1, 2), np.nan)
    },
    "time of labelling": {"c": 1.7e9 + 1e5 * (np.abs(noise()) * np.where(LABELLED, -1, 1))},
}
LABELS = {
    "codes": {"label_id": CODE},
    "scaled, for all nodes": {"c": 1e6 - 0.37 * TRUTH},
    "hashed": {"c": TRUTH * 7919 % 101},
    "one-hot": several(pd.get_dummies(NODES.label).iloc[:, 1:]),
    "one member": {"c": TRUTH == 3},
    "one member, with a little noise": {"c": (TRUTH == 3) + noise(0.03)},
    "coarser": {"c": TRUTH % 2},
    "finer": {"c": (3 * TRUTH + np.arange(N) % 3) * 7919 % 101},
    "noisy": {"c": TRUTH + noise(0.25), "d": CODE + noise(0.05, 1)},
    "some wrong": {"c": flipped(TRUTH, 0.08)},
    "many wrong, but named so": {"old_label": flipped(TRUTH, 0.25)},
    "noisy one-hot": several(np.eye(10, 7)[TRUTH] + noise(0.15, width=7)),
    "one-hot with some wrong": several(np.eye(10, 7)[flipped(TRUTH, 0.05)]),
    "missing for one class": {"c": np.where(TRUTH == 2, np.nan, noise())},
}
IDENTIFIERS = {
    "row number": {"c": np.arange(N)},
    "scaled and shuffled": {"c": np.random.default_rng(100).permutation(N) / 7},
    "with gaps": {"c": np.random.default_rng(100).integers(1, 9, N).cumsum()},
    "account": {"c": np.random.default_rng(100).integers(10**11, 10**12, N)},
    "named so": {"userId": np.exp(20 + noise()).round()},
}
REASONS = dict.fromkeys(MASKS, "which rows are labelled")
REASONS |= dict.fromkeys(LABELS, "reveals the label")
REASONS |= dict.fromkeys(IDENTIFIERS, "only an identifier")


@pytest.fixture
def read_example(read, save):
    edges = save("e.parquet", EDGES.to_parquet())
    return lambda nodes, **options: read(save("n.parquet", nodes.to_parquet()), edges, **options)


@pytest.mark.parametrize("name", REASONS)
def test_a_harmful_column_changes_nothing(name, read_example):
    columns = (MASKS | LABELS | IDENTIFIERS)[name]
    graph = read_example(NODES.assign(**columns))
    assert graph.feature_names == INKS
    np.testing.assert_array_equal(graph.x, NODES[INKS])
    assert REASONS[name] in said(graph) and all(repr(c) in said(graph) for c in columns)


def test_a_row_number_is_left_out_with_labelled_rows_first_or_as_the_only_feature(read_example):
    nodes = NODES.sort_values("label", ascending=False).assign(c=np.arange(N))
    assert read_example(nodes).feature_names == INKS
    assert read_example(nodes.drop(columns=INKS)).x is None


def test_leaks_are_found_with_no_split(read_example):
    nodes = NODES.drop(columns="split").assign(c=LABELLED, d=CODE, e=TRUTH + noise(0.1))
    assert read_example(nodes).feature_names == INKS


@pytest.mark.parametrize(
    ("option", "cells"),
    [
        ("categorical", np.array(list("qwertyuiop"))[flipped(TRUTH, 0.05)]),
        ("categorical", NODES.split),
        ("categorical", NODES.id),
        ("text", np.where(LABELLED, "checked by " + np.array(list("abc"))[np.arange(N) % 3], "")),
        ("text", "digit" + NODES.label),
    ],
)
def test_words_and_categories_are_screened_too(option, cells, read_example):
    graph = read_example(NODES.assign(c=cells), **{option: ["c"]})
    assert graph.feature_names == INKS and "left out" in said(graph)


def test_keep_overrules(read_example):
    graph = read_example(NODES.assign(c=CODE, d=np.arange(N), e=LABELLED), keep=["C", "d"])
    assert graph.feature_names == [*INKS, "c", "d"]


def test_honest_columns_stay(read_example):
    rng = np.random.default_rng(100)
    honest = {
        "pos_y": TRUTH + noise(0.45, 6),
        "strong": TRUTH + noise(0.5),
        "sets_one_class_apart": 8 * (TRUTH == 0) + noise(1, 1),
        "usually_agrees": flipped(TRUTH, 0.3),
        "flag": flipped(TRUTH < 3, 0.15),
        "marks_unknown_nodes": 5 * (TRUTH > 6) + noise(1, 2),
        "age": (40 + 10 * LABELLED + noise(8, 3)).round(),
        "population": np.exp(18 + noise(1, 4)).round(),
        "uniform": rng.random(N),
        "ink_rank": (NODES.ink_5 + noise(0.1)).rank(),
        "often_missing": np.where(rng.random(N) < 0.6, np.nan, noise(1, 5)),
        "rare": rng.random(N) < 0.003,
    }
    graph = read_example(NODES.assign(**honest))
    assert graph.feature_names == [*INKS, *honest] and "left out" not in said(graph)


@pytest.mark.parametrize("covariate", ["year", "degree"])
def test_a_real_covariate_stays_although_it_decides_what_is_labelled(covariate, read_example):
    degree = (
        pd.concat([EDGES.source, EDGES.target])
        .value_counts()
        .reindex(NODES.id, fill_value=0)
        .to_numpy()
    )
    values = degree if covariate == "degree" else 2000 + (NODES.ink_9 + noise(4)) // 3
    label = np.where(values > np.quantile(values, 0.75), TRUTH.astype(str), "")
    graph = read_example(NODES.drop(columns="split").assign(label=label, c=values))
    assert graph.feature_names == [*INKS, "c"] and "real covariate" in said(graph)


@pytest.mark.parametrize("share", [0.3, 1])
@pytest.mark.parametrize(
    "load",
    [
        lambda: load_iris(return_X_y=True),
        lambda: load_wine(return_X_y=True),
        lambda: load_breast_cancer(return_X_y=True),
        lambda: make_blobs(600, 12, centers=2, random_state=0),
        lambda: make_blobs(600, 8, centers=3, random_state=0),
    ],
)
def test_easy_tasks_keep_their_features(load, share, read):
    x, y = load()
    label = np.where(np.random.default_rng(100).random(len(y)) < share, y.astype(str), "")
    nodes = pd.DataFrame(x).add_prefix("f").assign(id=range(len(y)), label=label)
    np.testing.assert_array_equal(read(nodes, "0 1\n").x, np.float32(x))


def test_with_two_classes_a_copy_goes_and_a_strong_measurement_stays(read_example):
    is_odd = TRUTH % 2
    nodes = NODES.assign(label=np.where(LABELLED, is_odd.astype(str), ""))
    graph = read_example(nodes.assign(c=is_odd + noise(0.1), d=3 * is_odd + noise(1, 1)))
    assert graph.feature_names == [*INKS, "d"] and "from 'd' alone" in said(graph)


def test_salaries_in_a_small_table_are_no_identifier_but_account_numbers_are(read):
    rng = np.random.default_rng(100)
    pay, account = rng.normal(5e4, 15e3, 120).round(), rng.integers(10**9, size=120)
    assert len(set(pay)) == 120
    assert read(tables()[0].assign(pay=pay, account=account)).feature_names[3:] == ["pay"]


def test_test_labels_are_not_read(read):
    nodes = tables()[0].assign(c=np.arange(120) // 2 % 3)
    nodes.loc[60:, "split"] = "test"
    nodes.loc[60:, "label"] = nodes.label[:3].to_numpy()[nodes.c[60:]]
    graph = read(nodes)
    assert "c" in graph.feature_names
    assert_same(graph, read(nodes, keep=["c"]))
