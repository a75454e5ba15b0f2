"""From a table of nodes and a table of edges to a graph, refusing whatever is ambiguous."""

import itertools
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gcso.methods.checks import as_tensor, probability_rows, require_choice
from gcso.methods.metrics import Array
from gcso.own_graph.reading.table import Table, key

MAX_NODES, MAX_EDGES, MAX_CLASSES, MAX_PROBABILITIES = 5_000_000, 50_000_000, 1_000, 100_000_000
ROLES = ("id", "label", "split", "source", "target", "weight")
_SPLITS = {"": "", "train": "train", "val": "val", "test": "test"}
_SPLITS |= {"training": "train", "valid": "val", "validation": "val", "testing": "test"}
_MAYBE_BLANK = {"na", "n/a", "#n/a", "nan", "null", "none", "<na>", "?", "-", "-1"}
_OUTPUT = re.compile(r"(logit|prob)[_ ]\s*(.+)", re.IGNORECASE | re.DOTALL)


def column_names(renamed: Mapping[str, str] | None) -> dict[str, str]:
    for role in renamed or {}:
        require_choice(role, ROLES, "column role")
    names = {role: key((renamed or {}).get(role, role)) for role in ROLES}
    for table in (ROLES[:3], ROLES[3:]):
        for one, other in itertools.combinations(table, 2):
            if names[one] == names[other]:
                raise ValueError(
                    f"The column {names[one]!r} cannot be both the {one} and the {other}. Check "
                    f"--{one}-column and --{other}-column."
                )
    return names


def _first(mask: Array) -> int | None:
    return int(mask.argmax()) if mask.any() else None


def _encode(text: pa.Array) -> tuple[list[str], Array]:
    """The distinct values in order of appearance, and each row's position among them."""
    coded = text.dictionary_encode()
    return coded.dictionary.to_pylist(), coded.indices.to_numpy()


def class_name(text: str) -> str:
    """A table with blanks turns the label 3 into 3.0."""
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", unicodedata.normalize("NFC", text))


class Nodes:
    """`y` is -1 for no label, and `unknown` marks the rows that carry `unknown_label`.

    `classes` are those of a saved calibrator, which needs no labels; empty if it names none.
    """

    def __init__(
        self,
        path: str | Path,
        renamed: Mapping[str, str] | None = None,
        unknown_label: str | None = None,
        blank_label: str | None = None,
        ignore: Sequence[str] = (),
        classes: Sequence[str] | None = None,
    ) -> None:
        names = column_names(renamed)
        self.table = table = Table(path, [names["id"]], MAX_NODES)
        needed = {"id", *(renamed or ()), *(["label"] if classes is None else [])}
        for role in filter(needed.__contains__, ROLES[:3]):
            table.require(names[role], role)
        if not len(table):
            table.fail("it has a header but no rows. List one node per row.")
        for name in ignore:
            require_choice(key(name), table.names, "column")
        taken = {names["id"], names["label"], names["split"], *map(key, ignore)}
        rest = [name for name in table.names if name not in taken]
        outputs = {name: found for name in rest if (found := _OUTPUT.fullmatch(table.names[name]))}

        self._read_ids(names["id"])
        modelled = {class_name(match[2]): name for name, match in outputs.items()}
        self._read_labels(names["label"], list(modelled), classes, unknown_label, blank_label)
        self._read_split(names["split"], need_labels=classes is None)
        self._read_outputs({key(match[1]) for match in outputs.values()}, modelled)
        self.features = [table.names[name] for name in rest if name not in outputs]
        remedy = "Put a number there, or leave the column out with --ignore."
        self.x = table.numbers(list(map(key, self.features)), remedy) if self.features else None
        table.columns.clear()

    def _read_ids(self, column: str) -> None:
        self.ids = self.table.text(column)
        if (row := _first(pc.equal(self.ids, "").to_numpy(False))) is not None:
            self.table.fail("the id is blank. Give every node an id, or delete the row.", row)
        if key(last := self.ids[-1].as_py()) in ("total", "totals", "grand total"):
            problem = (
                f"{last!r} looks like a row of totals. Delete it or, if it is a node, move it up."
            )
            self.table.fail(problem, len(self.ids) - 1)
        first = pc.index_in(self.ids, self.ids).to_numpy()
        if (row := _first(first != np.arange(len(first)))) is not None:
            self.table.fail(
                f"the id {self.ids[row].as_py()!r} is a duplicate of row "
                f"{self.table.rows[first[row]]}. Keep one row per node.",
                row,
            )

    def _read_labels(
        self,
        column: str,
        modelled: list[str],
        saved: Sequence[str] | None,
        unknown_label: str | None,
        blank_label: str | None,
    ) -> None:
        values, codes = _encode(self.table.text(column))
        values = list(map(class_name, values))
        unknown, blank = (
            text and class_name(text.strip()) for text in (unknown_label, blank_label)
        )
        if unknown and unknown not in values:
            self.table.fail(f"no node has the label {unknown!r}. Check --unknown-label.")
        given = [value for value in dict.fromkeys(values) if value not in ("", unknown, blank)]
        fixed = list(saved or modelled)
        spelling: dict[str, str] = {}
        for label in given:
            problem = None
            if spelling.setdefault(key(label), label) != label:
                problem = f"differs from {spelling[key(label)]!r} only in case. Use one spelling."
            elif fixed and key(label) not in map(key, fixed):
                problem = (
                    f"is none of the model's classes ({', '.join(fixed[:20])}). Add its column, or "
                    "name it with --unknown-label or --blank-label. A feature must not be named "
                    "logit_* or prob_*: rename it, or leave it out with --ignore."
                )
            elif (
                not fixed
                and blank is None
                and key(label) in _MAYBE_BLANK
                and {*given} != {"-1", "1"}
            ):
                problem = (
                    f"may be a class, or may mean no label. Pass --blank-label={label} if it means "
                    "no label, or --blank-label= if it is a class."
                )
            elif len(spelling) > MAX_CLASSES:
                problem = f"is over the limit of {MAX_CLASSES:,} classes. Check the label column."
            if problem:
                self.table.fail(
                    f"the label {label!r} {problem}", _first(codes == values.index(label))
                )
        ordered = sorted(
            given, key=lambda s: (0, int(s), s) if re.fullmatch(r"-?\d+", s) else (1, 0, s)
        )
        self.classes = [spelling.get(key(name), name) for name in fixed] or ordered
        if len(self.classes) > MAX_CLASSES or len(self.classes) * len(codes) > MAX_PROBABILITIES:
            self.table.fail(
                f"it is over the limit of {MAX_CLASSES:,} classes and {MAX_PROBABILITIES:,} nodes "
                "× classes. Merge classes, or use a subgraph."
            )
        number = {name: index for index, name in enumerate(self.classes) if name in given}
        self.y = np.array([number.get(value, -1) for value in values])[codes]
        self.unknown = np.array([bool(unknown) and value == unknown for value in values])[codes]

    def _read_split(self, column: str, need_labels: bool) -> None:
        self.has_split = column in self.table.names
        values, codes = _encode(self.table.text(column))
        for index, value in enumerate(values):
            if key(value) not in _SPLITS:
                problem = f"the split is {value!r}. Use train, val or test, or leave it blank."
                self.table.fail(problem, _first(codes == index))
        split = np.array([_SPLITS[key(value)] for value in values])[codes]
        self.train, self.val, self.test = (split == name for name in ("train", "val", "test"))
        row = _first((self.train | self.val) & (self.y < 0) & ~self.unknown)
        if need_labels and row is not None:
            self.table.fail(
                f"this {split[row]} row has no label. Label it, or clear its split.", row
            )
        self.train, self.val = self.train & ~self.unknown, self.val & ~self.unknown

    def _read_outputs(self, kinds: set[str], modelled: dict[str, str]) -> None:
        self.input, self.outputs = "probs" if "prob" in kinds else "logits", None
        if not kinds:
            return
        by_class = {key(name): column for name, column in modelled.items()}
        if len(kinds) > 1 or len(by_class) < 2 or by_class.keys() != set(map(key, self.classes)):
            self.table.fail(
                "the model's outputs must be one logit_<class> column per class, or one "
                f"prob_<class> column per class, for the classes {', '.join(self.classes[:20])}. "
                "Leave out others with --ignore."
            )
        columns = [by_class[key(name)] for name in self.classes]
        self.outputs = self.table.numbers(columns, "Give the model's output for every node.")
        like_probs = probability_rows(as_tensor(self.outputs)).numpy()
        if self.input == "logits" and like_probs.all():
            self.table.fail("the logit_ columns hold probabilities. Rename them to prob_<class>.")
        if self.input == "probs" and (row := _first(~like_probs)) is not None:
            self.table.fail(
                "the prob_ columns are not probabilities that sum to 1. If they are logits, rename "
                "them to logit_<class>.",
                row,
            )


@dataclass
class Edges:
    index: Array  # (2, edges), in both directions unless the graph is directed
    weight: Array | None
    distinct: int
    repeated: int
    ignored: list[str]  # columns


def read_edges(
    path: str | Path, nodes: Nodes, renamed: Mapping[str, str] | None = None, directed: bool = False
) -> Edges:
    names = column_names(renamed)
    ends = [names["source"], names["target"]]
    table = Table(path, ends, MAX_EDGES)
    for role in {"source", "target", "weight"} & {*(renamed or ())}:
        table.require(names[role], role)
    others = [name for name in table.names if name not in (*ends, names["weight"])]
    guessed = not {*ends} <= table.names.keys()
    ends = [name if name in table.names or not others else others.pop(0) for name in ends]
    for name, role in zip(ends, ("source", "target"), strict=True):
        table.require(name, role)
    header = pa.array([table.names[name] for name in ends], pa.large_string())
    if table.header_row and "source" not in ends and pc.all(pc.is_in(header, nodes.ids)).as_py():
        table.fail("its first row is an edge, not a header. Add the header source,target above it.")

    for name in others if guessed else ():
        if pa.types.is_nested(table.columns[name].type):
            continue
        if pc.all(pc.is_in(table.text(name), nodes.ids)).as_py():
            table.fail(
                f"column {table.names[name]!r} holds node ids too, so the edges' ends are not "
                "clear. Name them with --source-column and --target-column."
            )

    texts = [table.text(name) for name in ends]
    found = pc.index_in(pa.chunked_array(texts), nodes.ids).fill_null(-1)
    index = found.to_numpy().astype(np.int64).reshape(2, -1)
    if (row := _first((index < 0).any(0))) is not None:
        end = int(index[0, row] >= 0)
        table.fail(
            f"{table.names[ends[end]]} {texts[end][row].as_py()!r} is an unknown id: it is not in "
            f"{nodes.table.path}. Add that node, or delete the edge.",
            row,
        )
    index = index if directed else np.sort(index, 0)
    _, first, group = np.unique(index[1] * len(nodes.ids) + index[0], True, True)
    weight = (
        _read_weights(table, names["weight"], first[group])
        if names["weight"] in table.names
        else None
    )
    index, keep = index[:, first], first
    if not directed:
        mirrored = index[0] != index[1]
        index, keep = np.hstack([index, index[::-1, mirrored]]), np.append(first, first[mirrored])
    ignored = [table.names[name] for name in others]
    return Edges(
        index,
        None if weight is None else weight[keep],
        len(first),
        len(table) - len(first),
        ignored,
    )


def _read_weights(table: Table, column: str, earliest: Array) -> Array:
    """`earliest` is, for each row, the first row that lists the same edge."""
    weight = table.numbers([column], "Give every edge a weight.")[:, 0]
    if (row := _first(weight < 0)) is not None:
        table.fail(
            f"the weight {weight[row]:g} is negative. Use 0 or more, or delete the edge.", row
        )
    if (row := _first(weight != weight[earliest])) is not None:
        table.fail(
            f"the weight {weight[row]:g} conflicts with {weight[earliest[row]]:g} for the same "
            f"edge in row {table.rows[earliest[row]]}. Keep one, or pass --directed if direction "
            "matters.",
            row,
        )
    return weight
