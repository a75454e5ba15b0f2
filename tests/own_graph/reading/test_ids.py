import unicodedata

import pandas as pd
import pytest

from tests.own_graph.reading.files import edge_set, put, tables, text

DECOMPOSED = unicodedata.normalize("NFD", "Zoë")


@pytest.fixture
def graph_of(read):
    return lambda ids: read("\n".join(["id", *ids]), "source,target", need_labels=False)


def test_ids_come_out_as_they_went_in_on_any_pyarrow(read, monkeypatch):
    monkeypatch.delattr("pyarrow.compute.utf8_normalize")  # which decomposes, in versions 17 to 25
    ids = ["Müller", "한국", DECOMPOSED, "Å"]
    graph = read(pd.DataFrame({"id": ids}), "source,target\nZoë,한국\n", need_labels=False)
    assert graph.ids.to_pylist() == ids
    assert edge_set(graph) == {(DECOMPOSED, "한국"), ("한국", DECOMPOSED)}


@pytest.mark.parametrize(
    ("ids", "asked", "found"),
    [
        (["0", "5", "x"], ["0.0", "5,0", " x ", "5.5", "X", ""], [0, 1, 2, -1, -1, -1]),
        (["0.0", "1.0"], ["1", "0"], [1, 0]),
        (["007", "7"], ["7", "007", "7.0", "07"], [1, 0, -1, -1]),
        (["007", "012"], ["7", "12"], [0, 1]),  # a spreadsheet dropped every zero
        (["007", "012"], ["7", "012"], [-1, 1]),  # it did not, so 7 is another node
        (["1", "1000"], ["1.000", "1,000"], [-1, -1]),
        (["1.1"], ["1.10"], [-1]),
        (["10000000000", "20000000000"], ["1e+10", "2E+10"], [0, 1]),
        (["10000000000", "10000000001"], ["1e+10"], [-1]),  # either may have been rounded to it
        (["10000000000", "10000000001"], ["1e+10", "10000000001"], [0, 1]),  # as R writes them
        (["123456789012"], ["1.23457E+11"], [-1]),
        (["9007199254740992", "9007199254740993"], ["9007199254740993.0"], [1]),
        (["=1+1", "-E5", "'=x", "=x"], ["'=1+1", "'-E5", "'=x"], [0, 1, 2]),
        (["Zoë", DECOMPOSED], [DECOMPOSED, "Zoë"], [1, 0]),
    ],
)
def test_a_respelt_id_is_matched_only_if_it_can_be_one_node(ids, asked, found, graph_of):
    assert graph_of(ids).find(asked).tolist() == found


@pytest.mark.parametrize("kind", ["int32", "uint64", "float64", "category"])
def test_typed_edge_ends_match_ids_in_text(kind, read, save):
    edges = pd.DataFrame({"source": [0, 10**9], "target": [3, 0]}).astype(kind)
    path = save("e.parquet", edges.to_parquet())
    graph = read("id\n3\n1000000000\n0\n", path, need_labels=False, directed=True)
    assert edge_set(graph) == {("0", "3"), ("1000000000", "0")}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda n: put(n, 9, "id", "007"), "row 11: the id '007' is a duplicate of row 2"),
        (lambda n: put(n, 9, "id", " "), "row 11: the id is blank"),
        (lambda n: put(n, 119, "id", "Total"), "row 121: 'Total' looks like a row of totals"),
        (lambda n: text(n[:50]) + text(n[50:]), "row 52: it repeats the header"),
        (lambda n: n.rename(columns={"id": "node"}), "no column 'id'.*--id-column"),
        (lambda n: n[:0], "a header but no rows"),
    ],
)
def test_bad_ids(change, message, read):
    with pytest.raises(ValueError, match=f"nodes.csv.*{message}"):
        read(change(tables()[0]))
