import gzip
import io
import json

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

from tests.own_graph.reading.files import dense, said, tables, text

IDS = tables()[0].id.to_numpy()
BARE = tables()[0].iloc[:, :3]


def binary(write, value):
    write(buffer := io.BytesIO(), value)
    return buffer.getvalue()


def long(x):
    row, column = x.nonzero()
    table = pd.DataFrame({"id": IDS[row], "feature": column, "value": x[row, column]})
    return table.sample(frac=1, random_state=0)


def by_id(x, entry):
    return json.dumps({name: entry(row) for name, row in zip(IDS[::-1], x[::-1], strict=True)})


def as_list(row):
    return np.flatnonzero(row).tolist()


PRESENCE = {
    "lists.json": lambda x: by_id(x, as_list),
    "repeats.json.gz": lambda x: gzip.compress(by_id(x, lambda row: 2 * as_list(row)).encode()),
    "pairs.tsv": lambda x: text(long(x).drop(columns="value"), sep="\t"),
}
SPARSE = {
    "maps.json": lambda x: by_id(x, lambda row: {j: row[j] for j in as_list(row)}),
    "long.csv": lambda x: text(long(x)),
    "renamed.csv": lambda x: text(long(x).set_axis(["node_id", "feature_id", "tf"], axis=1)),
    "remarks.csv": lambda x: text(long(x).assign(remark="ok")),
    "long.parquet": lambda x: long(x).to_parquet(),
    "csr.npz": lambda x: binary(sp.save_npz, sp.csr_array(x)),
    "coo.npz": lambda x: binary(sp.save_npz, sp.coo_matrix(x)),
}
DENSE = {
    "array.npy": lambda x: binary(np.save, x),
    "vectors.json": lambda x: by_id(x, np.ndarray.tolist),
    "wide.csv": lambda x: text(pd.DataFrame(x).add_prefix("feature_").assign(id=IDS)[::-1]),
}
WRITERS = PRESENCE | SPARSE | DENSE


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", WRITERS)
def test_random_features_come_back(name, seed, read, save):
    rng = np.random.default_rng(seed)
    shape = 120, rng.integers(12, 40)
    x = rng.normal(size=shape).round(3) * (rng.random(shape) < 0.09)
    x[:, 3] = 0
    graph = read(BARE, features=save(name, WRITERS[name](x)))
    assert isinstance(graph.x, sp.csr_array)
    assert graph.x.dtype == np.float32 and len(graph.feature_names) == shape[1]
    np.testing.assert_array_equal(dense(graph.x), np.float32(x != 0 if name in PRESENCE else x))


@pytest.mark.parametrize("name", SPARSE | DENSE)
def test_a_file_is_screened_as_the_node_table_is_and_its_recipe_repeats_that(name, read, save):
    honest = np.random.default_rng(0).integers(9, size=120)
    row, is_labelled = np.arange(120), BARE.label != ""
    x = np.stack([honest + 1e9, row + 1, is_labelled, BARE.label == "猫", honest], 1)
    path = save(name, WRITERS[name](x))
    graph = read(BARE, features=path)
    assert dense(graph.x).T.tolist() == [honest.tolist()] * 2
    for reason in ("only an identifier", "which rows are labelled", "reveals the label"):
        assert reason in said(graph)
    again = read(BARE[["id"]], classes=graph.classes, recipe=graph.recipe, features=path)
    np.testing.assert_array_equal(dense(again.x), dense(graph.x))


def test_a_file_that_covers_only_the_labelled_nodes_or_only_names_them_is_left_out(read, save):
    labelled = {name: [i % 7, 7 + i % 11] for i, name in enumerate(IDS[:60])}
    graph = read(BARE, features=save("f.json", json.dumps(labelled)))
    assert graph.x is None and "tells which rows are labelled" in said(graph)
    graph = read(BARE, features=save("f.npz", binary(sp.save_npz, sp.eye_array(120))))
    assert graph.x is None and "only an identifier" in said(graph)


def test_named_features_join_the_tables_and_strangers_are_counted(read, save):
    path = save("f.json", '{"7": ["b", "a", "c"], "007": ["b"], "nobody": ["a"]}')
    graph = read(features=path, ignore=["c"])
    assert graph.feature_names == ["f0", "f1", "f2", "a", "b"]
    assert dense(graph.x)[:3, 3:].tolist() == [[0, 1], [1, 1], [0, 0]]
    assert "1 id that nodes.csv lacks" in said(graph) and "for 118 nodes" in said(graph)


def test_feature_names_are_told_apart_by_case_but_not_by_their_spaces(read, save):
    path = save("f.json", json.dumps({"7": ["red fox", "Fox"], "007": ["red\u00a0fox ", "fox"]}))
    graph = read(BARE, features=path)
    assert graph.feature_names == ["Fox", "fox", "red fox"]
    assert "'Fox' and 'fox' are two features" in said(graph)


def test_an_array_is_refused_if_its_rows_could_be_in_either_order(read, save):
    path = save("f.npy", binary(np.save, np.eye(3)))
    assert read("id\n0\n1\n2\n", "0 1\n", need_labels=False, features=path).x.shape == (3, 3)
    with pytest.raises(ValueError, match="could follow the rows"):
        read("id\n2\n0\n1\n", "0 1\n", need_labels=False, features=path)


def test_a_saved_model_refuses_an_array_of_another_width(read, save):
    x = np.random.default_rng(0).random((120, 4))
    recipe = read(BARE, features=save("f.npy", binary(np.save, x[:, :3]))).recipe
    with pytest.raises(ValueError, match="4 dense features, but the saved model had 3"):
        read(BARE, classes=[], recipe=recipe, features=save("f.npy", binary(np.save, x)))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("f.json", "[[1], [2]]", "not a map"),
        ("f.json", '{"7": [1,]}', "not valid JSON"),
        ("f.json", '{"7": [1], "7": [2]}', "lists '7' twice"),
        ("f.json", '{"7": "a"}', "do not all have a list"),
        ("f.json", '{"7": [[1, 0.5]]}', "itself a list"),
        ("f.json", '{"7": [0.5], "n5": [0.5, 1]}', "differ in length"),
        ("f.json", '{"7": {"a": "high"}}', "not a number"),
        ("f.json", '{"7": {"a": Infinity}}', "infinite"),
        ("f.json", '{"nobody": [1]}', "none of its ids"),
        ("f.csv", "id,feature,value\n7,a,1\n7,a,2\n", "row 3: .*two values for the feature 'a'"),
        ("f.csv", "id,value\n7,1\n7,2\n", "no column 'feature'"),
        ("f.csv", "id,a,b,c\n7,1,2,3\n7,1,2,3\n", "row 3: it lists the node '7' twice"),
        ("f.npy", binary(np.save, np.ones((5, 2))), "each of the 120 nodes"),
        ("f.npy", binary(np.save, np.full(120, None)), "no array of numbers"),
        ("f.npy", binary(np.save, np.full((120, 2), np.inf)), "infinite"),
        ("f.npy", b"", "no array of numbers"),
        ("f.npz", binary(np.savez, np.ones((120, 2))), "not from scipy"),
        ("f.npz", b"text", "cannot be read"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_feature_files(name, content, message, read, save):
    with pytest.raises(ValueError, match=f"{name}.*{message}"):
        read(features=save(name, content))
