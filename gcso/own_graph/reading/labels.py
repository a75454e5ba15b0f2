"""The label and split columns."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gcso.methods.metrics import Array
from gcso.own_graph.reading import limits
from gcso.own_graph.reading.columns import distinct, key
from gcso.own_graph.reading.messages import first
from gcso.own_graph.reading.numbers import MISSING
from gcso.own_graph.reading.options import Reading
from gcso.own_graph.reading.table import Table

_SPLITS = {"": "", "train": "train", "val": "val", "test": "test"}
_SPLITS |= {"training": "train", "valid": "val", "validation": "val", "testing": "test"}
# These may be classes too, so the user is asked. For the words, a train or val row settles it.
_BLANK_CODES = MISSING | {"-1"}
_BLANK_WORDS = re.compile(
    r"[(\[<_]*(un-?(labell?ed|known|assigned|classified|defined|specified|annotated|set)|unk"
    r"|(no|not|to)[ _-]?(label(l?ed)?|class|known|set|do|available)|missing|blank|empty|nil"
    r"|tb[acd]|pending|\?+|-+|-(9+|100))[)\]>_]*"
)


@dataclass(eq=False)
class Labels:
    """The classes, and arrays of shape (nodes,). `y` is -1 for no label."""

    classes: list[str]
    y: Array
    unknown: Array
    train: Array
    val: Array
    test: Array
    has_split: bool

    @staticmethod
    def none(nodes: int) -> "Labels":
        unknown, train, val, test = np.zeros((4, nodes), bool)
        return Labels([], np.full(nodes, -1), unknown, train, val, test, False)

    @property
    def fitted(self) -> Array:
        """The rows whose labels a fit may read."""
        marked = self.train | self.val
        return (self.y >= 0) & (marked if marked.any() else ~self.test)


def class_name(text: str) -> str:
    """A label as the classes spell it: with composed accents, and 3 for the 3.0 of a float.

    Args:
        text: The label, as it is in a file.

    Example:
        >>> class_name("3.0")
        '3'
    """
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", unicodedata.normalize("NFC", text))


def read_labels(
    table: Table, reading: Reading, modelled: Sequence[str], saved: Sequence[str] | None
) -> Labels:
    """The classes are those `saved` with a model, or of its outputs, or else the labels'."""
    for role in ("label", "split"):
        if reading.renames(role) or (role == "label" and saved is None):
            table.require(reading.column(role), role)
    values, codes = distinct(table.text(reading.column("label")))
    values = list(map(class_name, values))
    unknown_label = class_name((reading.unknown_label or "").strip())
    blank_label = class_name((reading.blank_label or "").strip())
    if unknown_label and unknown_label not in values:
        table.fail(f"no node has the label {unknown_label!r}. Check --unknown-label.")
    row_of = _FirstRow(values, codes)
    given = [v for v in dict.fromkeys(values) if v not in ("", unknown_label, blank_label)]
    if len(given) > limits.CLASSES:
        problem = f"it is over the limit of {limits.CLASSES:,} classes. Check the label column."
        table.fail(problem, row_of(given[limits.CLASSES]))
    _require_one_spelling(table, given, row_of)

    split = _read_split(table, reading.column("split"))
    train, val, test = (split == name for name in ("train", "val", "test"))
    if fixed := list(saved or modelled):
        classes = _respell(table, fixed, given, row_of)
    else:
        if reading.blank_label is None:
            marked = {values[code] for code in np.unique(codes[train | val])}
            _refuse_maybe_blank(table, given, marked, row_of)
        classes = sorted(given, key=_numbers_first)
    if len(classes) > limits.CLASSES or len(classes) * len(table) > limits.PROBABILITIES:
        table.fail(
            f"it is over the limit of {limits.CLASSES:,} classes and {limits.PROBABILITIES:,} "
            "nodes × classes. Merge classes, or use a subgraph."
        )

    number = {name: index for index, name in enumerate(classes) if name in given}
    y = np.array([number.get(value, -1) for value in values])[codes]
    unknown = np.array([value == unknown_label != "" for value in values])[codes]
    train, val = train & ~unknown, val & ~unknown
    if saved is None and (row := first((train | val) & (y < 0))) is not None:
        table.fail(f"this {split[row]} row has no label. Label it, or clear its split.", row)
    return Labels(classes, y, unknown, train, val, test, reading.column("split") in table)


@dataclass
class _FirstRow:
    """Finds the first row that holds a value, for an error."""

    values: list[str]
    codes: Array

    def __call__(self, value: str) -> int | None:
        return first(self.codes == self.values.index(value))


def _numbers_first(name: str) -> tuple[int, int, str]:
    return (0, int(name), name) if re.fullmatch(r"-?\d+", name) else (1, 0, name)


def plainest(label: str) -> str:
    """What is left of a label without the slips of typing it."""
    text = unicodedata.normalize("NFKC", label).casefold().replace("’", "'").replace("–", "-")
    return "".join(filter(str.isprintable, " ".join(text.split()))).removesuffix(".")


def _require_one_spelling(table: Table, given: list[str], row_of: _FirstRow) -> None:
    spelling: dict[str, str] = {}
    for label in given:
        if (other := spelling.setdefault(plainest(label), label)) != label:
            how = "case" if key(label) == key(other) else "spaces, punctuation or letter forms"
            problem = f"the label {label!r} differs from {other!r} only in {how}."
            table.fail(f"{problem} Use one spelling.", row_of(label))


def _respell(table: Table, fixed: list[str], given: list[str], row_of: _FirstRow) -> list[str]:
    """A model's classes, in the case that the labels use."""
    known = set(map(key, fixed))
    for label in given:
        if key(label) not in known:
            table.fail(
                f"the label {label!r} is none of the model's classes ({', '.join(fixed[:20])}). "
                "Add its column, or name it with --unknown-label or --blank-label. A feature must "
                "not be named logit_* or prob_*: rename it, or leave it out with --ignore.",
                row_of(label),
            )
    spelling = {key(label): label for label in given}
    return [spelling.get(key(name), name) for name in fixed]


def _refuse_maybe_blank(
    table: Table, given: list[str], marked: set[str], row_of: _FirstRow
) -> None:
    if set(given) == {"-1", "1"}:
        return
    for label in given:
        is_word = _BLANK_WORDS.fullmatch(key(label)) and label not in marked
        if is_word or key(label) in _BLANK_CODES:
            option = label if re.fullmatch(r"[\w/.-]+", label) else f'"{label}"'
            table.fail(
                f"the label {label!r} may be a class, or may mean no label. Pass "
                f"--blank-label={option} if it means no label, or --blank-label= if it is a class.",
                row_of(label),
            )


def _read_split(table: Table, column: str) -> Array:
    """Each row's "train", "val", "test" or ""."""
    values, codes = distinct(table.text(column))
    meanings = []
    for value in values:
        is_blank = key(value) in MISSING or key(value) in ("unlabeled", "unlabelled")
        if not is_blank and key(value) not in _SPLITS:
            problem = f"the split is {value!r}. Use train, val or test, or leave it blank."
            table.fail(problem, _FirstRow(values, codes)(value))
        meanings.append("" if is_blank else _SPLITS[key(value)])
    return np.array(meanings)[codes]
