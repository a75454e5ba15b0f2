"""Tables of a small graph, and ways to write, change and compare them."""

import numpy as np
import pandas as pd
import scipy.sparse as sp

from gcso.files import EXAMPLE

CLASSES = ["猫", "<b>x</b>", "=1+1"]


def tables(nodes=120, seed=0):
    """A ring whose first half is labelled, with awkward ids and three features."""
    rng, row = np.random.default_rng(seed), np.arange(nodes)
    ids = np.array(["007", "7", "NA", "=2+2", "-5", *(f"n{i}" for i in range(5, nodes))])
    split = np.select([row < nodes // 4, row < nodes // 2], ["train", "val"], "")
    label = np.where(split == "", "", np.array(CLASSES)[row % 3])
    features = {f"f{j}": rng.normal(size=nodes).round(4) for j in range(3)}
    edges = pd.DataFrame({"source": ids, "target": np.roll(ids, -3), "weight": 1 + row % 3 / 2})
    return pd.DataFrame({"id": ids, "label": label, "split": split} | features), edges


def with_logits(nodes, prefix="logit_"):
    logits = np.random.default_rng(0).normal(size=(len(nodes), 3)).round(4)
    return nodes.join(pd.DataFrame(logits, columns=CLASSES).add_prefix(prefix))


def example():
    """The digits that the manual uses: 900 nodes, seven classes and 16 features."""
    nodes = pd.read_csv(EXAMPLE / "nodes.csv", keep_default_na=False)
    return nodes, pd.read_csv(EXAMPLE / "edges.csv")


def text(table, **options):
    return table.to_csv(index=False, **options)


def put(table, row, column, value):
    table = table.astype({column: object})
    table.loc[row, column] = value
    return table


def dense(x):
    return x.toarray() if sp.issparse(x) else x


def said(graph):
    return " ".join(graph.notes)


def edge_set(graph):
    ids = graph.ids.to_pylist()
    return {(ids[source], ids[target]) for source, target in graph.edge_index.T}


def assert_same(graph, other):
    assert graph.ids.to_pylist() == other.ids.to_pylist()
    assert graph.classes == other.classes
    for name in ("y", "train", "val", "test", "x", "outputs", "edge_index", "edge_weight"):
        np.testing.assert_array_equal(
            dense(getattr(graph, name)), dense(getattr(other, name)), name
        )
