"""`gcso calibrate`, on files as people save them."""

import gzip
import re

import numpy as np
import pandas as pd
import pytest

from gcso import cli
from gcso.own_graph.reading import nodes as user_graph
from gcso.own_graph.reading import table as tables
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


def text(table, **options):
    return table.to_csv(index=False, **options)


@pytest.mark.parametrize(
    ("suffix", "write"),
    [
        ("csv", lambda t: text(t, sep=";", decimal=",", lineterminator="\r\n").encode("utf-8-sig")),
        ("csv", lambda t: text(t, decimal=",", quoting=1).encode()),
        (
            "csv",
            lambda t: (
                "My graph, exported,\n\n" + text(t).replace("\n", "\n\n  \n,,\n", 3)
            ).encode(),
        ),
        (
            "csv",
            lambda t: text(
                t.rename(columns=lambda c: f" {c.upper()} ").assign(**{"": ""})
            ).encode(),
        ),
        (
            "tsv",
            lambda t: text(t.rename(columns={"source": "from", "target": "to"}), sep="\t").encode(),
        ),
        ("csv.gz", lambda t: gzip.compress(text(t if "id" in t else pd.concat([t, t])).encode())),
        ("parquet", lambda t: t.replace("", None).to_parquet()),
    ],
)
def test_files_as_people_save_them_give_the_same(suffix, write, example, run):
    pd.testing.assert_frame_equal(run(*example, write=write, suffix=suffix), run(*example))


def stray(edges, *rows):
    noted = put(edges.assign(note="ok"), list(rows), "note", "QUOTE")
    return text(noted).replace("QUOTE", '"see also').encode()


def put(table, row, column, value):
    table = table.astype({column: object})
    table.loc[row, column] = value
    return table


@pytest.mark.parametrize(
    ("nodes", "edges", "message"),
    [
        (lambda n: put(n, 9, "id", "007"), None, r"nodes.csv, row 11: .*duplicate of row 2"),
        (lambda n: put(n, 3, "f2", ""), None, r"nodes.csv, row 5: column 'f2' is blank"),
        (lambda n: put(n, 3, "f2", "high"), None, r"row 5: column 'f2' holds 'high'.*--ignore"),
        (lambda n: put(n, 3, "f2", "inf"), None, r"row 5: column 'f2' holds 'inf'"),
        (lambda n: put(n, 3, "f2", "1,234"), None, r"row 5: .*decimals or thousands"),
        (
            lambda n: text(put(n, 3, "f2", "x")).replace("\n", "\n\n \n", 2).encode(),
            None,
            "row 9: column 'f2'",
        ),
        (
            lambda n: text(n).replace("\nn9,", "\nn9,extra,").encode(),
            None,
            "row 11: it has 19 cells",
        ),
        (lambda n: put(n, 3, "label", "dog"), None, r"row 5: the label 'dog' is none"),
        (lambda n: put(n, 3, "label", "<B>x</b>"), None, "only in case"),
        (lambda n: put(n, 3, "label", ""), None, "row 5: this train row has no label"),
        (lambda n: put(n.iloc[:, :-3], 200, "label", "NA"), None, "row 202: .*--blank-label=NA"),
        (lambda n: put(n, 3, "split", "dev"), None, "row 5: the split is 'dev'"),
        (lambda n: n.drop(columns="split"), None, "needs a split column"),
        (lambda n: put(n, slice(65, 200), "split", ""), None, "too few labels: there are 5"),
        (lambda n: n.rename(columns={"id": "node"}), None, "no column 'id'.*--id-column"),
        (
            lambda n: n.rename(columns=lambda c: c.replace("logit_", "prob_")),
            None,
            "row 2: .*sum to 1",
        ),
        (lambda n: n.to_csv().encode(), None, "column 1 has no name"),
        (lambda n: text(n).encode("utf-16"), None, "not UTF-8"),
        (lambda n: b"id;label;pay\na;x;15.000\nb;y;900\n", None, "row 2: .*decimals or thousands"),
        (lambda n: put(n, 239, "id", "Total"), None, "row 241: 'Total' looks like a row of totals"),
        (lambda n: b"", None, "no header"),
        (
            None,
            lambda e: put(e, 4, "target", "07"),
            r"edges.csv, row 6: target '07' is an unknown id",
        ),
        (None, lambda e: put(e, 4, "weight", -1), "edges.csv, row 6: .*negative"),
        (None, lambda e: put(e, 0, "weight", 9), r"conflicts with 9 .* row 2.*--directed"),
        (None, lambda e: stray(e, 4), "edges.csv, row 6: a quote in column 4 is not closed"),
        (None, lambda e: stray(e, 4, 5), "edges.csv, row 6: a quote in column 4"),
        (None, lambda e: stray(e.assign(note="", z=0), 4, 9), "row 6: a quote in column 4"),
        (
            None,
            lambda e: pd.DataFrame(
                {"edge": e.source[::-1].values, "from": e.source, "to": e.target}
            ),
            "'to' holds node ids too.*--source-column",
        ),
        (None, lambda e: text(e, header=False).encode(), "first row is an edge"),
    ],
)
def test_bad_files_get_the_file_row_and_remedy(nodes, edges, message, example, run, tmp_path):
    error = run(
        *(
            change(table) if change else table
            for change, table in zip((nodes, edges), example, strict=True)
        )
    )
    assert re.search(message, error), error
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("module", "limit"),
    [(tables, "MAX_CELLS"), (tables, "MAX_TEXT_BYTES"), (user_graph, "MAX_NODES")],
)
def test_limits_are_enforced_before_parsing(module, limit, example, run, monkeypatch):
    monkeypatch.setattr(module, limit, 100)
    monkeypatch.delattr(tables.pyarrow.csv, "read_csv")
    assert "over the limit" in run(*example)


def test_line_breaks_in_a_quoted_cell_are_text(example, run):
    nodes, edges = example
    noted = edges.assign(note="First, this.\nThen that.\n\nAnd, last, these.")
    pd.testing.assert_frame_equal(run(nodes, noted), run(nodes, edges))


def test_one_column_cannot_be_both_ends(example, run):
    assert "both the source and the target" in run(*example, "--target-column", "source")
