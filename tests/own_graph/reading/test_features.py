"""Numbers, text and categories in the node table, and the recipe that repeats them."""

import json
from dataclasses import asdict

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

from gcso.own_graph.reading import Recipe
from tests.own_graph.reading.files import assert_same, dense, put, said, tables, text


@pytest.mark.parametrize(
    "cells",
    [
        ["Lee, Ann", "Ray, Bob"],
        ["1,234", "see 1.5", "ok"],
        ["2024-01-02", "2023-12-31"],
        ["01.02.2024", "31.12.2023"],
        ["10.0.0.1", "192.168.100.200"],
        ["+44 20 7946 0958"],
        [""] * 100 + ["ask Ann", "3"],
        ["yes", "no"],
    ],
)
def test_text_is_a_name_and_changes_nothing(cells, read):
    remarks = np.resize(cells, 120).tolist()
    graph = read(tables()[0].assign(Remark=remarks))
    assert_same(graph, read())
    assert graph.names["Remark"].to_pylist() == remarks
    assert "The text in 'Remark'" in said(graph)


def test_blanks_get_the_median_and_are_counted(read):
    nodes = "id,label,a,b,c\np,x,1,True,\nq,y,,FALSE,\nr,,NaN,false,\ns,,2,n/a,\nt,,9,false,\n"
    graph = read(nodes, "p q\n")
    assert graph.x.T.tolist() == [[1, 2, 2, 2, 9], [1, 0, 0, 0, 0]]
    assert "3 missing values, in 'a' and 'b'" in said(graph)
    assert "'c' was left out, because it has no values" in said(graph)


@pytest.mark.parametrize("offset", [1e9, -1e12])
def test_an_offset_is_not_lost_to_float32(offset, read):
    nodes = tables()[0]
    graph = read(nodes.assign(f1=nodes.f1 + offset))
    np.testing.assert_allclose(graph.x[:, 1], nodes.f1 - nodes.f1.min(), atol=2e-4)
    np.testing.assert_array_equal(graph.x[:, 0], np.float32(nodes.f0))


def test_only_constants_are_no_features(read):
    assert read(tables()[0].assign(f0=1, f1=0, f2=2.5)).x is None


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda n: put(n, 3, "f2", "high"), "row 5: column 'f2' holds 'high'.*--ignore"),
        (lambda n: put(n, 3, "f2", "inf"), "row 5: column 'f2' holds 'inf'"),
        (lambda n: put(n, 3, "f2", "1e39"), "row 5: .*too large"),
        (lambda n: put(n, 3, "f2", "1,234"), "row 5: .*decimals or thousands"),
        (lambda n: n.assign(f2="1,234.5"), "row 2: .*decimals or thousands"),
        (lambda n: n.assign(f2="(12.5)"), "row 2: .*not a plain number"),
        (lambda n: n.assign(f2="$12"), "row 2: .*not a plain number"),
        (lambda n: text(put(n, 3, "f2", "x")).replace("\n", "\n\n \n", 2), "row 9: column 'f2'"),
        (lambda n: "id;label;pay\nn5;x;15.000\nn6;y;900\n", "row 2: .*decimals or thousands"),
        (lambda n: "id\tlabel\tpay\tf\nn5\tx\t15.000\t0,5\nn6\ty\t9\t1\n", "row 2: .*thousands"),
    ],
)
def test_bad_numbers(change, message, read):
    with pytest.raises(ValueError, match=f"nodes.csv, {message}"):
        read(change(tables()[0]), "n5 n6\n")


@pytest.mark.parametrize("option", ["ignore", "text", "categorical", "keep"])
def test_an_option_that_names_no_column_is_an_error(option, read):
    with pytest.raises(ValueError, match=f"no column 'f9' for --{option}"):
        read(**{option: ["f9"]})


TODAY = pd.DataFrame(
    {
        "id": list("abcd"),
        "label": ["x", "y", "", ""],
        "time": [1e9, 1e9 + 4, None, 1e9 + 2],
        "zip": [10, 20, 10, None],
        "title": ["Graphs, and graphs!", "神经 nets", "GRAPHS & nets", "神"],
    }
)
OPTIONS = {"text": ["Title"], "categorical": ["zip"]}


def test_words_and_categories_by_hand(read):
    graph = read(TODAY, "a b\n", **OPTIONS)
    assert graph.feature_names == ["time", "zip=10", "title: graphs", "title: nets", "title: 神"]
    expected = [[0, 1, 1, 0, 0], [4, 0, 0, 1, 1], [2, 1, 1, 1, 0], [2, 0, 0, 0, 1]]
    assert dense(graph.x).tolist() == expected
    assert isinstance(graph.x, np.ndarray)
    assert sp.issparse(read(TODAY, "a b\n", ignore=["time"], **OPTIONS).x)


def test_a_recipe_repeats_the_features_on_a_larger_reordered_unlabelled_file(read, save):
    tags = {"a": ["p"], "b": ["p", "q"], "c": []}
    today = read(TODAY, "a b\n", features=save("f.json", json.dumps(tags)), **OPTIONS)
    recipe = Recipe(**json.loads(json.dumps(asdict(today.recipe))))

    new = {"id": ["e", "f"], "time": [1e9 - 5, None], "zip": [30, 10], "title": ["new nets", ""]}
    nodes = pd.concat([TODAY.drop(columns="label"), pd.DataFrame(new)]).assign(extra=range(6))
    path = save("g.json", json.dumps({"e": ["new", "q"]} | tags))
    graph = read(
        nodes.iloc[::-1, ::-1], "a b\n", classes=today.classes, recipe=recipe, features=path
    )
    assert graph.feature_names == today.feature_names
    np.testing.assert_array_equal(dense(graph.x)[:1:-1], dense(today.x))
    assert dense(graph.x)[:2].tolist() == [[2, 0, 0, 1, 0, 0, 0], [-5, 0, 1, 0, 0, 1, 0]]
    assert "does not use 'extra'" in said(graph)

    with pytest.raises(ValueError, match="saved model needs 'time'"):
        read(nodes.drop(columns="time"), "a b\n", classes=[], recipe=recipe, features=path)
    with pytest.raises(ValueError, match="--features"):
        read(nodes, "a b\n", classes=[], recipe=recipe)


def test_a_model_saved_with_no_recipe_gets_every_number_as_it_is(read):
    nodes = tables()[0].assign(row=range(120), late=lambda n: 1e6 + n.f0)
    np.testing.assert_array_equal(read(nodes, classes=[]).x, np.float32(nodes.iloc[:, 3:]))
