import numpy as np
import pandas as pd
import pytest

from gcso.own_graph.reading import Reading, read_pairs
from tests.own_graph.reading.files import edge_set, put, said, tables

NODES = "id,label\na,x\nb,y\nc,\n"


def test_repeats_count_once_and_a_loop_is_not_mirrored(read):
    graph = read(NODES, "source,target,weight,when\nb,a,.01,1\na,b,.01,2\nc,c,0,3\nb,c,2,4\n")
    assert graph.edge_index.tolist() == [[0, 1, 2, 1, 2], [1, 2, 2, 0, 1]]
    np.testing.assert_array_equal(graph.edge_weight, np.float32([0.01, 2, 0, 0.01, 2]))
    assert "3 undirected edges" in said(graph) and "in 1 row," in said(graph)
    assert "do not use 'when'" in said(graph)


@pytest.mark.parametrize(
    "header",
    [
        "dst,src",
        "target,source",
        "to,from",
        "ToNodeId,FromNodeId",
        "cited,citing",
        "dst_id,who",
        "who,src",
    ],
)
def test_the_names_of_the_ends_set_the_direction(header, read):
    graph = read(NODES, f"{header}\nb,a\nc,a\n", directed=True)
    assert edge_set(graph) == {("a", "b"), ("a", "c")}
    target, source = header.split(",")
    assert f"2 directed edges, from {source!r} to {target!r}" in said(graph)


def test_other_names_are_taken_in_order_unless_a_third_column_holds_ids(read):
    assert edge_set(read(NODES, "u,v,start,end\na,b,1,2\n", directed=True)) == {("a", "b")}
    assert edge_set(read(NODES, "via,to,from\nc,b,a\n", directed=True)) == {("a", "b")}
    with pytest.raises(ValueError, match=r"'w' holds node ids too.*--source-column"):
        read(NODES, "u,v,w\nc,b,a\n")
    named = {"source": "W", "target": "v"}
    assert edge_set(read(NODES, "u,v,w\nc,b,a\n", directed=True, columns=named)) == {("a", "b")}


def test_weights_can_be_ignored_and_tiny_ones_do_not_vanish(read):
    assert read(NODES, "a b 1\nb a 2\n", ignore=["weight"]).edge_weight is None
    assert read(NODES, "a b 1e-60\nb c 2e-60\n", directed=True).edge_weight.tolist() == [0.5, 1]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda e: put(e, 4, "target", "07"), "row 6: target '07' is an unknown id"),
        (lambda e: put(e, 4, "target", ""), "row 6: target is blank"),
        (lambda e: put(e, 4, "target", "1.2E+11"), "row 6: .*save the ids again as text"),
        (lambda e: put(e, 4, "weight", -1), "row 6: .*negative"),
        (lambda e: put(e, 4, "weight", ""), "row 6: column 'weight' is blank"),
        (
            lambda e: pd.concat([e, put(e, 0, "weight", 9)]),
            "row 122: .*9 conflicts with 1 .* row 2",
        ),
        (lambda e: "nobody n5\nn5 n6\n", "row 1: column 1 'nobody' is an unknown id"),
    ],
)
def test_bad_edges(change, message, read):
    with pytest.raises(ValueError, match=f"edges.csv, {message}"):
        read(edges=change(tables()[1]))


def test_one_column_cannot_be_both_ends():
    with pytest.raises(ValueError, match="both the source and the target"):
        Reading(columns={"target": "Source"})


def test_pairs_keep_their_order_and_repeats(read, save):
    path = save("pairs.csv", "dst,src,logit\na,c,1\nb,a,2\na,c,3\n")
    table, pairs = read_pairs(path, read(NODES, "a b\n"), Reading())
    assert pairs.tolist() == [[2, 0, 2], [0, 1, 0]]
    assert table.numbers(["logit"])[:, 0].tolist() == [1, 2, 3]
