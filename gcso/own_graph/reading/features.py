"""From the node table's other columns and the feature file to x, by a new or a saved recipe."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from gcso.methods.metrics import Array
from gcso.own_graph.reading import node_columns
from gcso.own_graph.reading.blocks import FILE, Block, Column, joined
from gcso.own_graph.reading.columns import key, without
from gcso.own_graph.reading.feature_files.file import FeatureFile
from gcso.own_graph.reading.messages import FileProblem, listed
from gcso.own_graph.reading.options import Reading
from gcso.own_graph.reading.recipe import Recipe
from gcso.own_graph.reading.screening.sample import Sample
from gcso.own_graph.reading.selection import Selection
from gcso.own_graph.reading.table import Table
from gcso.own_graph.wording import counted


@dataclass(eq=False)
class Features:
    """The features that were taken, the text that was not, and what to tell the user."""

    recipe: Recipe
    columns: list[Column] = field(default_factory=list)
    blocks: list[Block] = field(default_factory=list)
    texts: dict[str, pa.Array] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @property
    def names(self) -> list[str]:
        sparse = [name for block in self.blocks for name in block.names]
        return [column.name for column in self.columns] + sparse

    def matrix(self, table: Table) -> Array | sp.csr_array | None:
        pa.default_memory_pool().release_unused()  # the tables' memory, before x takes its own
        try:
            return joined(self.columns, self.blocks)
        except FileProblem as error:
            table.fail(f"with all its features, {error.problem}")


def learn_features(
    table: Table,
    names: Sequence[str],
    file: FeatureFile | None,
    reading: Reading,
    sample: Sample | None,
) -> Features:
    """Write a recipe while following it. With no `sample`, numbers are taken as they are."""
    features = Features(Recipe())
    as_words, as_categories = reading.named("text"), reading.named("categorical")
    declared = {*as_words, *as_categories}
    numeric = [n for n in names if n not in declared and node_columns.is_numeric(table, n)]
    _take_texts(features, table, without(names, numeric), declared)

    selection = Selection(reading, sample)
    for column in _dense_columns(table, numeric, file):
        selection.add_column(column)
    if file and file.block:
        selection.add_block(file.block)
    for name in as_categories:
        selection.add_block(node_columns.categories(table, name))
    for name in as_words:
        selection.add_block(node_columns.bag_of_words(table, name))
    # These two options may also name a feature that is no column here, or the edges' weight.
    elsewhere = {*selection.offered, reading.column("weight")}
    elsewhere.update(map(key, file.unused if file else ()))
    for option in ("ignore", "keep"):
        table.require_for_option(option, without(reading.named(option), elsewhere))
    features.notes += selection.leave_out_harmful()

    features.columns, features.blocks = selection.columns, selection.blocks
    features.recipe = selection.recipe(len(file.columns) if file else 0)
    features.notes += _filled_in(features)
    return features


def repeat_features(
    table: Table, names: Sequence[str], file: FeatureFile | None, recipe: Recipe
) -> Features:
    """The features that a saved model was fitted on, whatever else the files now hold."""
    features = Features(recipe)
    used = [*recipe.columns, *recipe.categories, *recipe.vocabulary]
    if lacking := without(used, names):
        table.fail(f"the saved model needs {listed(lacking)}, which this table lacks or ignores.")
    if recipe.needs_file and not file:
        table.fail("the saved model was fitted with a feature file. Pass one with --features.")
    rest = without(names, recipe.columns)
    unused = [n for n in rest if n not in used and node_columns.is_numeric(table, n)]
    _take_texts(features, table, without(rest, unused), set(rest))

    if file and recipe.needs_file:
        _require_same_form(file, recipe)
    settled = {
        column.key: column.settled(recipe.offsets.get(column.key, 0), recipe.fills[column.key])
        for column in _dense_columns(table, recipe.columns, file)
        if column.key in recipe.fills
    }
    if lacking := without(recipe.fills, settled):
        table.fail(f"the saved model needs the features {listed(lacking)}, which are not there.")
    features.columns = [settled[name] for name in recipe.fills]

    if file and file.block and recipe.file_keys:
        file.block.subtract(recipe.file_offsets)
        _add_known_keys(features, file.block, recipe.file_keys)
    for name, values in recipe.categories.items():
        _add_known_keys(features, node_columns.categories(table, name), values)
    for name, vocabulary in recipe.vocabulary.items():
        features.blocks.append(node_columns.bag_of_words(table, name, vocabulary))
    shown = [table.names[name] for name in unused]
    if file and not recipe.needs_file:
        shown.append(file.path.name)
    if shown:
        features.notes.append(f"The saved model does not use {listed(shown)}.")
    features.notes += _filled_in(features)
    return features


def _dense_columns(table: Table, names: list[str], file: FeatureFile | None) -> Iterable[Column]:
    """A matrix's columns are copied out one at a time, since scanning them in place is slow."""
    for column in chain(node_columns.take_numbers(table, names), file.columns if file else ()):
        yield replace(column, values=np.ascontiguousarray(column.values))


def _take_texts(features: Features, table: Table, names: list[str], declared: set[str]) -> None:
    texts = {name: node_columns.as_name(table, name) for name in names}
    features.texts = {table.names[n]: text for n, text in texts.items() if text is not None}
    if shown := [table.names[n] for n in names if n not in declared and texts[n] is not None]:
        features.notes.append(
            f"The text in {listed(shown)} is shown beside the ids, and is not a feature. "
            "--text or --categorical would make it one."
        )
    if neither := [table.names[name] for name in names if texts[name] is None]:
        features.notes.append(f"There is neither text nor a number in {listed(neither)}.")


def _require_same_form(file: FeatureFile, recipe: Recipe) -> None:
    """Unnamed columns of another number cannot be the same ones."""
    unnamed = any(name.endswith("]") for name in recipe.fills if name.startswith(FILE))
    if bool(recipe.file_keys) != bool(file.block) or (
        unnamed and len(file.columns) != recipe.file_width
    ):
        now = f"{len(file.columns):,} dense" if file.columns else "sparse"
        then = f"{recipe.file_width:,} dense" if recipe.file_width else "sparse"
        raise ValueError(
            f"{file.path}: it has {now} features, but the saved model had {then} ones."
        )


def _add_known_keys(features: Features, block: Block, keys: list[str]) -> None:
    known = block.with_keys(keys)
    if new := block.matrix.nnz - known.matrix.nnz:
        features.notes.append(
            f"In {block.name!r}, {new:,} of {counted(block.matrix.nnz, 'value')} belong to no "
            "feature of the saved model, and are not used."
        )
    features.blocks.append(known)


def _filled_in(features: Features) -> list[str]:
    blanks = {c.name: int(c.blank.sum()) for c in features.columns if c.blank is not None}
    if not blanks:
        return []
    total = counted(sum(blanks.values()), "missing value")
    return [f"The feature's median was filled in for {total}, in {listed(list(blanks))}."]
