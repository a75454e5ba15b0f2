"""Choosing among the features on offer, and saying why any is left out."""

import numpy as np

from gcso.own_graph.reading.blocks import FILE, Block, Column, offset_of
from gcso.own_graph.reading.columns import key
from gcso.own_graph.reading.messages import listed
from gcso.own_graph.reading.options import Reading
from gcso.own_graph.reading.recipe import Recipe
from gcso.own_graph.reading.screening import Reason, screen
from gcso.own_graph.reading.screening.identifiers import is_identifier
from gcso.own_graph.reading.screening.sample import Sample


class Selection:
    """The features taken so far. With no `sample` to judge on, all are taken as they are."""

    def __init__(self, reading: Reading, sample: Sample | None) -> None:
        self.reading, self.sample = reading, sample
        self.keep, self.ignore = set(reading.named("keep")), set(reading.named("ignore"))
        self.offered: set[str] = set()  # every feature's name, taken or not
        self.columns: list[Column] = []
        self.blocks: list[Block] = []
        self.left_out: dict[Reason, list[str]] = {}
        self.offsets: dict[str, float] = {}
        self.fills: dict[str, float] = {}
        self.file_offsets: dict[str, float] = {}

    def add_column(self, column: Column) -> None:
        """Identifiers are judged here, since float32 would round long ones together."""
        self.offered.add(key(column.name))
        if key(column.name) in self.ignore:
            return
        if (found := column.offset_and_fill()) is None:
            self._leave_out(column.name, column.source, Reason.EMPTY)
        elif not self._is_left_out_as_identifier(column):
            offset, fill = found if self.sample else (0.0, found[1])
            self.offsets[column.key], self.fills[column.key] = offset, fill
            self.columns.append(column.settled(offset, fill))

    def add_block(self, block: Block) -> None:
        """A word or category of one node alone cannot carry over to any other."""
        names = list(map(key, block.names))
        self.offered.update([key(block.name), *names])
        if key(block.name) in self.ignore:
            return
        block = block.with_keys(
            [k for k, n in zip(block.keys, names, strict=True) if n not in self.ignore]
        )
        shared = block.nodes_per_key > 1
        if not block.matrix.nnz:
            self._leave_out(block.name, block.source, Reason.EMPTY)
        elif shared.any() or not self._leave_out(block.name, block.source, Reason.IDENTIFIER):
            if block.source == FILE:
                block = self._with_measurements_settled(block)
            elif shared.any():
                block = block.with_keys([block.keys[j] for j in np.flatnonzero(shared)])
            self.blocks.append(block)

    def _with_measurements_settled(self, block: Block) -> Block:
        """A sparse file may hold some dense columns, which have a dense column's faults."""
        full, identifiers = block.nearly_full(), set()
        by_column = block.matrix[:, full].tocsc()
        for position, name in enumerate(block.keys[j] for j in full):
            stored = by_column[:, [position]]
            if self._is_left_out_as_identifier(Column(name, FILE, stored.toarray()[:, 0])):
                identifiers.add(name)
            elif offset := offset_of(stored.data):
                self.file_offsets[name] = offset
        block.subtract(self.file_offsets)
        return block.with_keys([name for name in block.keys if name not in identifiers])

    def _is_left_out_as_identifier(self, column: Column) -> bool:
        is_one = self.sample is not None and is_identifier(column.name, column.values, self.sample)
        return is_one and self._leave_out(column.name, column.source, Reason.IDENTIFIER)

    def _leave_out(self, name: str, source: str, reason: Reason) -> bool:
        """False if the user said to keep it."""
        if reason != Reason.EMPTY and self.keep & {key(name), source}:
            return False
        self.left_out.setdefault(reason, []).append(name)
        return True

    def leave_out_harmful(self) -> list[str]:
        """Returns notes on all that was left out, and on close calls."""
        if self.sample is None:
            return self._notes()
        found = screen(self.columns, self.blocks, self.sample, self.reading.column("label"))

        def stays(feature: Column | Block | tuple[Block, str], name: str, source: str) -> bool:
            reason = found.harmful.get(feature)
            return reason is None or not self._leave_out(name, source, reason)

        self.columns = [c for c in self.columns if stays(c, c.name, c.source)]
        blocks = [
            block.with_keys(
                [k for k in block.keys if stays((block, k), block.prefix + k, block.source)]
            )
            for block in self.blocks
            if stays(block, block.name, block.source)
        ]
        self.blocks = [block for block in blocks if block.matrix.nnz]
        notes = self._notes()
        if not self.blocks and self.columns and not any(np.ptp(c.values) for c in self.columns):
            constant, self.columns = [column.name for column in self.columns], []
            notes.append(f"Every node has the same value of {listed(constant)}, so none is used.")
        if found.strong:
            notes.append(
                f"Most labels can be told from {listed(found.strong)} alone. That was taken for "
                "honest strength. If it was made from the labels, leave it out with --ignore."
            )
        if found.covariates:
            notes.append(
                f"The labelled rows can nearly be told from the rest by {listed(found.covariates)}"
                ". That was taken for a real covariate, since it goes with the classes or the "
                "graph too. If it is not one, leave it out with --ignore."
            )
        return notes

    def _notes(self) -> list[str]:
        notes = [
            f"{listed(names)} {'was' if len(names) == 1 else 'were'} left out, because "
            f"{'it' if len(names) == 1 else 'each'} {reason.value}."
            for reason, names in self.left_out.items()
        ]
        if self.left_out.keys() - {Reason.EMPTY}:
            notes.append("To keep such a feature all the same, name it with --keep.")
        return notes

    def recipe(self, file_width: int) -> Recipe:
        sources = dict.fromkeys(column.source for column in self.columns)
        keys = [column.key for column in self.columns]
        recipe = Recipe(
            columns=[source for source in sources if source != FILE],
            fills={name: self.fills[name] for name in keys},
            offsets={name: self.offsets[name] for name in keys if self.offsets[name]},
            file_offsets=self.file_offsets,
            file_width=file_width if FILE in sources else 0,
        )
        for block in self.blocks:
            if block.source == FILE:
                recipe.file_keys = block.keys
            elif block.codes is not None:
                recipe.categories[block.source] = block.keys
            else:
                recipe.vocabulary[block.source] = block.keys
        return recipe
