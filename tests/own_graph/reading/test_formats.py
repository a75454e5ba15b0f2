"""Each format gives back the graph that was written in it, however people save it."""

import gzip
import io

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from gcso.own_graph.reading import read_table
from tests.own_graph.reading.files import (
    assert_same,
    edge_set,
    put,
    said,
    tables,
    text,
    with_logits,
)


def workbook(**sheets):
    with pd.ExcelWriter(buffer := io.BytesIO()) as writer:
        for name, table in sheets.items():
            table.to_excel(writer, sheet_name=name, index=False, startrow=2)
            for row in writer.sheets[name].iter_rows():
                for cell in row:
                    cell.data_type = "s" if cell.data_type == "f" else cell.data_type
    return buffer.getvalue()


def in_parts(table, folder):
    """Twelve parts, so that part-10 sorts wrongly as text."""
    folder.mkdir()
    (folder / "_SUCCESS").touch()
    for number, rows in enumerate(np.array_split(np.arange(len(table)), 12)):
        table.iloc[rows].replace("", None).to_parquet(
            folder / f"part-{number}.parquet", index=False
        )
    return folder


FORMATS = {
    "csv": lambda t, path: text(t),
    "tsv": lambda t, path: text(t, sep="\t"),
    "semicolons.csv": lambda t, path: text(t, sep=";", decimal=",", float_format="%.5f"),
    "csv.gz": lambda t, path: gzip.compress(text(t).encode()),
    "parquet": lambda t, path: t.replace("", None).to_parquet(),
    "folder": in_parts,
    "xlsx": lambda t, path: workbook(data=t),
}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("suffix", FORMATS)
def test_a_random_graph_comes_back(suffix, seed, read, save, tmp_path):
    rng = np.random.default_rng(seed)
    count, width = rng.integers(15, 40), rng.integers(1, 6)
    letters = list("ab01 ,;|\"'#é猫한")
    ids = np.array([f"0{''.join(rng.choice(letters, 3))}{i}" for i in range(count)])
    y, x = rng.integers(-1, 3, count), rng.normal(size=(count, width)).round(5)
    y[:3] = range(3)
    pairs = np.unique(rng.integers(count, size=(3 * count, 2)), axis=0)
    weight = rng.random(len(pairs)).round(5)
    nodes = pd.DataFrame(x).add_prefix("f").assign(id=ids, label=np.array([*"abc", ""])[y])
    edges = pd.DataFrame(ids[pairs], columns=["source", "target"]).assign(weight=weight)

    paths = {f"nodes.{suffix}": nodes, f"edges.{suffix}": edges}
    written = [save(name, FORMATS[suffix](t, tmp_path / name)) for name, t in paths.items()]
    graph = read(*written, directed=True)
    assert graph.ids.to_pylist() == ids.tolist()
    np.testing.assert_array_equal(graph.y, y)
    np.testing.assert_array_equal(graph.x, x.astype(np.float32))
    found = dict(zip(map(tuple, graph.edge_index.T), graph.edge_weight, strict=True))
    assert found == dict(zip(map(tuple, pairs), weight.astype(np.float32), strict=True))


HABITS = {
    "German Excel": lambda t: text(t, sep=";", decimal=",", lineterminator="\r\n").encode(
        "utf-8-sig"
    ),
    "quoted decimal commas": lambda t: text(t, decimal=",", quoting=1),
    "bars": lambda t: text(t, sep="|"),
    "NA for no split": lambda t: text(t.replace({"split": {"": "NA"}})),
    "old Mac": lambda t: text(t, lineterminator="\r"),
    "titles and blank rows": lambda t: (
        "My graph, id,\n\n" + text(t).replace("\n", "\n\n  \n,,\n", 3)
    ),
    "49 titles": lambda t: "A title\n" * 49 + text(t),
    "a hint for Excel": lambda t: "sep=;\n" + text(t, sep=";"),
    "loud headers": lambda t: text(t.rename(columns=lambda c: f" {c.upper()} ").assign(**{"": ""})),
    "spaces around cells": lambda t: text(t).replace(",", " , "),
    "NumPy's header": lambda t: "# " + text(t),
    "an index": lambda t: t.to_csv(),
    "an index saved twice": lambda t: t.reset_index(names="Unnamed: 0").to_csv(),
    "line breaks in a cell": lambda t: text(
        t.assign(note="First, this.\nThen that.\n\nAnd, last, these.")
    ),
}


@pytest.mark.parametrize("habit", HABITS)
def test_files_as_people_save_them_give_the_same(habit, read):
    nodes, edges = tables()
    nodes = with_logits(nodes)
    assert_same(read(HABITS[habit](nodes), HABITS[habit](edges)), read(nodes, edges))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_another_encoding_is_asked_for_and_then_read(encoding, read):
    nodes, edges = "id,label\nZoë,é\nb,ü\n", "source,target\nZoë,b\n"
    saved = nodes.encode(encoding), edges.encode(encoding)
    with pytest.raises(ValueError, match=r"nodes.csv: it is not UTF-8 text.*--encoding"):
        read(*saved)
    assert_same(read(*saved, encoding=encoding), read(nodes, edges))


def test_a_wrong_byte_far_down_names_the_option_too(read):
    nodes = "id,label\n" + "".join(f"n{i},a\n" for i in range(5000)) + "Zoë,b\n"
    with pytest.raises(ValueError, match="--encoding"):
        read(nodes.encode("cp1252"))
    with pytest.raises(ValueError, match="Unknown --encoding 'ansi-ish'"):
        read(encoding="ansi-ish")


@pytest.mark.parametrize("name", ["id", None])
@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_an_index_gives_the_ids(suffix, name, read, save):
    nodes = pd.DataFrame({"label": list("abab"), "f": [0.5, 1, 2, 4]}).rename_axis(name)
    graph = read(save(f"n.{suffix}", getattr(nodes, f"to_{suffix}")()), "source,target\n0,3\n")
    assert graph.ids.to_pylist() == list("0123") and graph.feature_names == ["f"]


def test_an_index_is_not_taken_for_ids_that_another_column_holds(read):
    nodes = pd.DataFrame({"paper": [2, 0, 3, 1], "label": list("abab")})
    with pytest.raises(ValueError, match=r"no column 'id'.*--id-column"):
        read(nodes.to_csv(), "source,target\n0,3\n")


@pytest.mark.parametrize("kind", [pa.list_(pa.float64()), pa.list_(pa.float32(), 3)])
def test_a_list_column_is_its_numbers(kind, read, tmp_path):
    nodes = tables()[0]
    table = pa.Table.from_pandas(nodes.iloc[:, :3])
    vectors = nodes.iloc[:, 3:].to_numpy().tolist()
    pq.write_table(table.append_column("emb", pa.array(vectors, kind)), tmp_path / "n.parquet")
    graph = read(tmp_path / "n.parquet")
    assert_same(graph, read())
    assert graph.feature_names == ["emb[0]", "emb[1]", "emb[2]"]
    assert read(tmp_path / "n.parquet", ignore=["emb"]).x is None


def test_lists_that_are_missing_ragged_or_text(read, save):
    nodes = pd.DataFrame({"id": list("abc"), "label": list("xyx"), "tags": [["p", "q"], [], None]})
    nodes["emb"] = [[1.0, 2.0], None, [3.0, 6.0]]
    graph = read(save("n.parquet", nodes.to_parquet()), "source,target\na,b\n")
    assert graph.x.tolist() == [[1, 2], [2, 4], [3, 6]]
    assert graph.names["tags"].to_pylist() == ["p q", "", ""]
    nodes["emb"] = [[1.0, 2.0], None, [3.0]]
    with pytest.raises(ValueError, match="row 3: column 'emb' holds 1 numbers here, but 2"):
        read(save("n.parquet", nodes.to_parquet()), "source,target\na,b\n")


def test_partition_keys_are_columns(read, tmp_path):
    nodes = tables()[0].replace({"label": {"猫": "007"}})
    nodes.replace("", None).to_parquet(tmp_path / "n", partition_cols=["split", "label"])
    graph = read(tmp_path / "n")
    assert_same(graph, read(nodes.set_index("id").loc[graph.ids.to_pylist()].reset_index()))
    assert len(graph.ids) == len(nodes) and "007" in graph.classes


def test_one_workbook_holds_both_tables(read, save):
    nodes, edges = tables()
    book = save("graph.XLSX", workbook(about=pd.DataFrame({"a": [1], "b": [2]}), e=edges, n=nodes))
    assert_same(read(book, book), read())
    with pytest.raises(ValueError, match="could be on the sheets 'old' and 'new'"):
        read(save("two.xlsx", workbook(old=nodes, new=nodes)))
    with pytest.raises(ValueError, match=r"bad.xlsx, row 7: column 'f2' holds 'high'"):
        read(save("bad.xlsx", workbook(data=put(nodes, 3, "f2", "high"))))


@pytest.mark.parametrize(
    "form",
    [
        "# Directed graph: a, b\n# Nodes: 9 Edges: 20\n# FromNodeId\tToNodeId\n|{}\t{}\n",
        "% asym unweighted\n% 20 9 9\n|{} {} \n",
        "|  {}   {}  # a remark, of sorts\n\n",
        "|{} {} {{}}\n",
        "|{},{}\n# a, b\n",
        "source target\n|{} {}\r\n",
        '"source" "target"\n|"{}" "{}"\n',
        "# a long licence\n" * 70 + "|{} {}\n",
    ],
    ids=range(8),
)
def test_a_random_plain_edge_list_comes_back(form, read):
    top, line = form.split("|")
    pairs = np.random.default_rng(len(form)).integers(9, size=(20, 2)).astype(str).tolist()
    nodes = "id\n" + "\n".join(map(str, range(9)))
    edges = top + "".join(line.format(*pair) for pair in pairs)
    graph = read(nodes, edges, need_labels=False, directed=True)
    assert edge_set(graph) == set(map(tuple, pairs)) and graph.edge_weight is None


@pytest.mark.parametrize("edges", ["a b 2.5\nb c 4\n", "a b {'weight': 2.5}\nb c {'weight': 4}"])
def test_a_plain_list_may_have_weights(edges, read):
    graph = read("id\na\nb\nc\n", edges, need_labels=False, directed=True)
    assert graph.edge_weight.tolist() == [2.5, 4]
    assert "weighted by 'column 3'" in said(graph) and "no header" in said(graph)


def test_ids_that_look_like_comments_are_never_skipped(read):
    nodes = "id\n#a\n#b\nc\n"
    assert len(edge_set(read(nodes, "source,target\n#a,#b\nc,#a\n", need_labels=False))) == 4
    with pytest.raises(ValueError, match="start with # or %"):
        read(nodes, "#a #b\nc #a\n", need_labels=False)


def stray(edges, *rows):
    return text(put(edges.assign(note="ok"), list(rows), "note", "Q")).replace("Q", '"see also')


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("e.csv", lambda e: "", "empty"),
        ("e.csv", lambda e: text(e).replace("\nn9,", "\nn9,extra,"), "row 11: it has 4 cells"),
        ("e.csv", lambda e: stray(e, 4), "row 6: a quote in column 4 is not closed"),
        ("e.csv", lambda e: stray(e, 4, 5), "row 6: a quote in column 4"),
        ("e.csv", lambda e: stray(e.assign(note="", z=0), 4, 9), "row 6: a quote in column 4"),
        ("e.csv", lambda e: text(e.assign(**{"": 1})), "column 4 has no name"),
        ("e.csv", lambda e: text(e.assign(Source=1)), "two columns are named 'Source'"),
        ("e.txt", lambda e: "# c\nn5 n6\nn6 n7\n\nn7 n8 n9\n", "row 5: it has 3 cells"),
        ("e.txt", lambda e: "%%MatrixMarket matrix\n9 9 1\n7 7\n", "Matrix Market"),
        ("e.csv.gz", lambda e: gzip.compress(text(e).encode())[:-30], "cannot be read"),
        ("e.parquet", lambda e: text(e), "cannot be read"),
        ("e.xlsx", lambda e: text(e), "cannot be read"),
        ("e.xls", lambda e: text(e), ".xls files are not read"),
    ],
)
def test_bad_files_get_their_name_row_and_remedy(name, content, message, read, save):
    with pytest.raises(ValueError, match=f"{name}.*{message}"):
        read(edges=save(name, content(tables()[1])))


def test_a_small_table_for_other_uses(save, monkeypatch, tmp_path):
    save("review.csv", "My review\n\nID;Label;Logit\n007;é;0,5\n\n7; ;\n".encode("cp1252"))
    monkeypatch.setenv("HOME", str(tmp_path))
    table = read_table("~/review.csv", ["id", "label"], encoding="cp1252")
    assert table.text("id").to_pylist() == ["007", "7"] and table.rows.tolist() == [4, 6]
    assert table.text("label").to_pylist() == ["é", ""] and "LOGIT" in table
    np.testing.assert_array_equal(table.numbers(["logit"]), [[0.5], [np.nan]])
    with pytest.raises(ValueError, match=r"row 6: column 'Logit' is blank\. Fill it\."):
        table.numbers(["logit"], "Fill it.")
    with pytest.raises(FileNotFoundError, match="no file"):
        read_table("", ["id"])
