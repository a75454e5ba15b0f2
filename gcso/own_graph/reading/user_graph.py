"""From a user's files to a graph, refusing whatever is ambiguous."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NoReturn

import pyarrow as pa
import scipy.sparse

from gcso.methods.metrics import Array
from gcso.own_graph.reading import limits
from gcso.own_graph.reading.columns import without
from gcso.own_graph.reading.edges import read_edges, read_pair_table
from gcso.own_graph.reading.feature_files import read_feature_file
from gcso.own_graph.reading.features import learn_features, repeat_features
from gcso.own_graph.reading.formats import open_table
from gcso.own_graph.reading.formats.header import Wanted
from gcso.own_graph.reading.ids import Ids, id_column, read_ids
from gcso.own_graph.reading.labels import Labels, read_labels
from gcso.own_graph.reading.messages import file_error, listed
from gcso.own_graph.reading.options import Reading
from gcso.own_graph.reading.outputs import output_columns, read_outputs
from gcso.own_graph.reading.recipe import Recipe
from gcso.own_graph.reading.screening.sample import Sample
from gcso.own_graph.reading.table import Table
from gcso.own_graph.wording import counted


@dataclass(eq=False, repr=False)
class UserGraph:
    """A graph as it was read, with N nodes. Node i is the node table's i-th row.

    Args:
        ids: (N,) Arrow strings, as they are in the file but for the spaces around them.
        names: The text columns, to show beside the ids.
        classes: The names of the K classes.
        y: (N,) Each node's class, or -1. Test labels are included.
        unknown: (N,) Which nodes are marked as of no known class.
        train: (N,) Which rows the file marks as train.
        val: (N,) Which it marks as val.
        test: (N,) Which it marks as test.
        has_split: Whether there is a split column.
        x: (N, F) float32, dense or CSR; or None if there are no features.
        feature_names: One for each column of x.
        outputs: (N, K) A model's outputs, or None.
        input: Whether those are "logits" or "probs".
        edge_index: (2, E) Each edge once, in both directions unless the graph is directed.
        edge_weight: (E,) On the file's scale, or None.
        recipe: How the features were made, to save with a model.
        notes: Sentences on what was read, left out and filled in.
        path: The node table.
        rows: (N,) Each node's row in it, as a spreadsheet counts.

    Example:
        >>> from gcso.files import EXAMPLE
        >>> graph = read_graph(EXAMPLE / "nodes.csv", EXAMPLE / "edges.csv", Reading())
        >>> graph.find(["d002", "nobody"])
        array([ 2, -1])
    """

    ids: pa.Array
    names: dict[str, pa.Array]
    classes: list[str]
    y: Array
    unknown: Array
    train: Array
    val: Array
    test: Array
    has_split: bool
    x: Array | scipy.sparse.csr_array | None
    feature_names: list[str]
    outputs: Array | None
    input: str
    edge_index: Array
    edge_weight: Array | None
    recipe: Recipe
    notes: list[str]
    path: Path
    rows: Array

    @cached_property
    def _ids(self) -> Ids:
        return Ids(self.ids, self.path)

    def find(self, ids: pa.Array | Sequence[str]) -> Array:
        """The node number of each id, or -1. Ids are matched as the ends of edges are."""
        return self._ids.find(ids)

    def nodes_in(self, table: Table, column: str) -> Array:
        """The node number of each id in a table's column. An unknown id is an error."""
        return self._ids.in_column(table, column)

    def fail(self, problem: str, node: int | None = None) -> NoReturn:
        """Raise a `ValueError` that names the node table, and the node's row in it."""
        raise file_error(self.path, problem, None if node is None else self.rows[node])


def read_graph(
    nodes: str | Path,
    edges: str | Path,
    reading: Reading,
    *,
    need_labels: bool = True,
    classes: Sequence[str] | None = None,
    recipe: Recipe | None = None,
) -> UserGraph:
    """Read a graph from a table of nodes and a table of edges.

    Args:
        nodes: The table of ids, labels, splits, features and a model's outputs.
        edges: The table of sources, targets and weights.
        reading: The user's options.
        need_labels: If false, and there are no `classes`, labels and outputs are not read.
        classes: Those of a saved model, or empty if it names none. Labels are then optional.
        recipe: That of a saved model. Given `classes` but no recipe, every numeric column is
            taken as it is, since the model was fitted on them all.

    Example:
        >>> from gcso.files import EXAMPLE
        >>> read_graph(EXAMPLE / "nodes.csv", EXAMPLE / "edges.csv", Reading()).x.shape
        (900, 16)
    """
    table = open_table(nodes, Wanted([reading.column("id")], limits.NODES, reading.encoding))
    id_name = id_column(table, reading)
    ids = read_ids(table, id_name)
    others = _other_columns(table, id_name, reading)
    modelled = output_columns(table, others)
    others = without(others, [output.column for output in modelled])

    if need_labels or classes is not None:
        labels = read_labels(table, reading, [output.label for output in modelled], classes)
        outputs, kind = read_outputs(table, modelled, labels.classes)
    else:
        labels, outputs, kind = Labels.none(len(ids)), None, "logits"
    for output in modelled:
        del table.columns[output.column]
    links = read_edges(edges, ids, reading)

    file = None if reading.features is None else read_feature_file(reading.features, ids, reading)
    if recipe is None:
        sample = Sample(labels, links.pairs) if classes is None else None
        features = learn_features(table, others, file, reading, sample)
    else:
        features = repeat_features(table, others, file, recipe)
    feature_names = features.names
    notes = [
        *_describe(table, id_name, feature_names),
        *(file.notes if file else []),
        *features.notes,
        *links.notes,
    ]
    graph = UserGraph(
        ids=ids.text,
        names=features.texts,
        **vars(labels),
        x=features.matrix(table),
        feature_names=feature_names,
        outputs=outputs,
        input=kind,
        edge_index=links.pairs,
        edge_weight=links.weight,
        recipe=features.recipe,
        notes=notes,
        path=table.path,
        rows=table.rows,
    )
    del table, file, features
    pa.default_memory_pool().release_unused()  # or Arrow would hold it throughout the fit
    return graph


def read_pairs(path: str | Path, graph: UserGraph, reading: Reading) -> tuple[Table, Array]:
    """Read pairs of nodes as a table of edges is read, but keep every row in its place.

    Args:
        path: The table of pairs.
        graph: The graph whose nodes they are.
        reading: The user's options; those for the edges' columns and the encoding apply.

    Returns:
        The table, for its other columns, and the node numbers, of shape (2, rows).

    Example:
        >>> from gcso.files import EXAMPLE
        >>> graph = read_graph(EXAMPLE / "nodes.csv", EXAMPLE / "edges.csv", Reading())
        >>> read_pairs(EXAMPLE / "edges.csv", graph, Reading())[1][:, 0]
        array([  0, 464])
    """
    pairs = read_pair_table(path, Ids(graph.ids, graph.path), reading)
    return pairs.table, pairs.nodes


def _other_columns(table: Table, id_name: str, reading: Reading) -> list[str]:
    """Those that have no role and are not ignored. An option that names no column is an error."""
    roles = {id_name: "id", reading.column("label"): "label", reading.column("split"): "split"}
    for option in ("text", "categorical"):
        for name in roles.keys() & set(reading.named(option)):
            table.fail(f"column {name!r} is the {roles[name]}, so --{option} cannot take it.")
        table.require_for_option(option, reading.named(option))
    return without(table.names, [*roles, *table.indexes, *reading.named("ignore")])


def _describe(table: Table, id_name: str, feature_names: list[str]) -> list[str]:
    features = counted(len(feature_names), "feature") if feature_names else "no features"
    some = f": {listed(feature_names)}" if feature_names else ""
    notes = [f"{table.path.name} has {counted(len(table), 'node')}, with {features}{some}."]
    if id_name in table.indexes:
        notes.append("It has no id column, so its unnamed index gives the ids.")
    elif table.indexes:
        notes.append("Its unnamed index was left out, because it is only an identifier.")
    return notes
