"""The file that `gcso calibrate` saves, and applying it to tomorrow's tables."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from gcso.methods import storage
from gcso.methods.calibrators.base import Calibrator, as_logits
from gcso.methods.classifier import NodeClassifier
from gcso.methods.metrics import Array
from gcso.methods.runtime import Device
from gcso.methods.storage import Part
from gcso.own_graph import version_1
from gcso.own_graph.fitting import Arrays, Fit, with_settings
from gcso.own_graph.reading import Recipe, UserGraph


@dataclass(eq=False)
class FittedTables(Part):
    """What a model must know of the tables that it was fitted on, to read later ones alike."""

    packed_ids: Tensor  # the bytes of an Arrow stream
    classes: list[str]
    recipe: Recipe
    directed: bool
    train: Tensor  # masks over the ids
    val: Tensor

    @staticmethod
    def of(graph: UserGraph, directed: bool) -> "FittedTables":
        stream, table = pa.BufferOutputStream(), pa.table({"id": graph.ids})
        with pa.ipc.new_stream(stream, table.schema) as writer:
            writer.write(table)
        packed = torch.frombuffer(bytearray(stream.getvalue()), dtype=torch.uint8)
        masks = torch.from_numpy(graph.train), torch.from_numpy(graph.val)
        return FittedTables(packed, graph.classes, graph.recipe, directed, *masks)

    def restore_split(self, graph: UserGraph) -> None:
        """Mark the nodes that the model was fitted on, so that no review or test uses them."""
        rows = graph.find(self.ids)
        train, val = np.zeros((2, len(graph.ids)), bool)
        train[rows[self.train.numpy() & (rows >= 0)]] = True
        val[rows[self.val.numpy() & (rows >= 0)]] = True
        graph.train, graph.val = train | (graph.train & ~val), val | (graph.val & ~train)
        graph.test = graph.test & ~(train | val)

    @property
    def ids(self) -> pa.Array:
        table = pa.ipc.open_stream(self.packed_ids.numpy().tobytes()).read_all()
        table.validate(full=True)
        return table["id"].combine_chunks()


@dataclass(frozen=True, eq=False)
class Saved:
    """A loaded file. It has no `tables` if it was saved from Python, or by release 0.1.0."""

    path: str | Path
    model: Calibrator | NodeClassifier
    tables: FittedTables | None

    @staticmethod
    def load(path: str | Path) -> "Saved":
        model, tables = storage.load_attached(path)
        if not isinstance(model, Calibrator | NodeClassifier):
            raise ValueError(f"{path} holds a {type(model).__name__}, not a node calibrator.")
        tables = tables if isinstance(tables, FittedTables) else None
        if isinstance(model, NodeClassifier) and tables is None:
            raise ValueError(
                f"{path} was saved from Python, so it does not know which columns are its features "
                "or what its classes are called. Apply it with gcso.load, or fit it with "
                "gcso calibrate."
            )
        return Saved(path, model, tables)

    @property
    def classes(self) -> list[str]:
        """Their names; none if the file does not say, so that the tables must."""
        return self.tables.classes if self.tables else version_1.class_names(self.model)

    def apply(self, graph: UserGraph, data: Arrays, seed: int, device: Device) -> Fit:
        """Score the graph, with no training."""
        model = with_settings(self.model, device=device)
        if version_1.trained_its_gcn(model) and graph.outputs is None:
            return version_1.retrain_and_apply(model, data, seed, device)
        self._require_same_kind(graph)

        rows, positions = self._numbering(graph)
        data = _renumbered(data, rows, positions)
        if isinstance(model, NodeClassifier):
            logits = model.decision_function(data.view)
            probs = with_settings(model.calibrator_, device=device).predict_proba(logits, data.view)
        else:
            outputs = np.asarray(graph.outputs)[rows]
            probs = model.set_params(input=graph.input).predict_proba(outputs, data.view)
            logits, _ = as_logits(outputs, graph.input)
        if logits.shape[1] != len(graph.classes):
            raise ValueError(
                f"{self.path} has {logits.shape[1]} classes and no names for them, and the node "
                f"table names {len(graph.classes)}. Label at least one node of each class."
            )
        return Fit(model, logits[positions], probs[positions], is_new=False)

    def _require_same_kind(self, graph: UserGraph) -> None:
        given = None if graph.outputs is None else graph.input
        if isinstance(self.model, NodeClassifier):
            fits = given is None
        elif self.tables or self.classes:  # the command saved it, so it knows its kind of column
            fits = given == self.model.input and not version_1.trained_its_gcn(self.model)
        else:
            fits = given is not None
        if not fits:
            raise ValueError(
                f"{self.path} was fitted on another model's outputs. Give it the same kind of "
                "columns as then: logit_ columns, prob_ columns, or neither."
            )

    def _numbering(self, graph: UserGraph) -> tuple[Array | slice, Array | slice]:
        """The table's row for each of the model's nodes, and the model's node for each row.

        The model knows old nodes by number, so they go first and in their old order. One that has
        left the table keeps its number, as a node with no edges and the features of any row.
        """
        if self.tables is None:
            return slice(None), slice(None)
        old, count = graph.find(self.tables.ids), len(graph.ids)
        if np.array_equal(old, np.arange(len(old))):
            return slice(None), slice(None)
        # A node that has left has the row -1, so it borrows the last row's features.
        is_new = np.ones(count, bool)
        is_new[old[old >= 0]] = False
        rows = np.concatenate([old, np.flatnonzero(is_new)])
        positions = np.empty(count, np.int64)
        positions[rows[rows >= 0]] = np.flatnonzero(rows >= 0)
        return rows, positions


def _renumbered(data: Arrays, rows: Array | slice, positions: Array | slice) -> Arrays:
    if isinstance(rows, slice) or isinstance(positions, slice):
        return data
    is_there = rows >= 0
    return Arrays(
        x=None if data.x is None else data.x[rows],
        edge_index=positions[data.edge_index],
        edge_weight=data.edge_weight,
        directed=data.directed,
        y=data.y[rows],
        train_mask=None if data.train_mask is None else data.train_mask[rows] & is_there,
        val_mask=data.val_mask[rows] & is_there,
    )
