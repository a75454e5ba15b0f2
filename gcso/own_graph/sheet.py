"""review.csv: random nodes for a person to label in a spreadsheet, and reading them back."""

import csv
import difflib
import hashlib
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from gcso.methods.metrics import Array
from gcso.methods.review.review import Review
from gcso.methods.review.sample import NO_ANSWER, drawing_seed
from gcso.own_graph.outputs import as_spreadsheet_text
from gcso.own_graph.reading import Reading, Table, UserGraph, class_name, read_table
from gcso.own_graph.wording import counted, listed

SHEET = "review.csv"
ROWS = 200  # enough to certify an error of 5% to 10% on most graphs, and an hour or two of work
# Answers that name no class, unless a known class has that name.
NO_KNOWN_CLASS = {"unknown", "other", "none", "no known class"}
PASSED_OVER = {"", "?", "??", "???", "-", "na", "n/a", "nan", "skip", "skipped", "unsure"}
# A rare new name that is this like a known one is more probably a slip than a new class. A common
# one could be either, since a spreadsheet offers a slip again in each later row.
MISSPELLING_LIKENESS, MOST_MISSPELLINGS = 0.8, 2


def drawing_order(ids: pa.Array, labelled: Array, seed: int) -> Array:
    """The nodes in a random order that follows from the seed, their ids and which are labelled.

    So the sample does not depend on the order of the rows, and most of it stays if the graph grows.
    """
    ids = ids.cast(pa.large_binary())
    prefix = b"%d " % drawing_seed(seed, b"\n".join(sorted(ids.filter(labelled).to_pylist())))
    names = ids.to_pylist()
    tickets = b"".join([hashlib.blake2s(prefix + name, digest_size=8).digest() for name in names])
    return np.frombuffer(tickets, "<u8").argsort(kind="stable")


@dataclass(frozen=True, eq=False)
class FilledSheet:
    """A reviewer's answers.

    Attributes:
        name: Of the file.
        written: The label as it was written, by node, for every row of an unlabelled node.
        labels: The same as a class number, K or -1, for the rows that are not blank.
        notes: Sentences on whatever was not taken as it stood.
    """

    name: str
    written: dict[int, str]
    labels: dict[int, int]
    notes: list[str]


def read_sheet(path: str | Path, graph: UserGraph, reading: Reading) -> FilledSheet:
    """Read a sheet that is wholly or partly filled, in any order, and perhaps with added rows."""
    table = read_table(path, ["id", "label"], encoding=reading.encoding)
    table.require("id")
    table.require("label")
    ids, texts = table.text("id"), [class_name(text) for text in table.text("label").to_pylist()]
    nodes, labelled = graph.find(ids).tolist(), graph.train | graph.val

    written: dict[int, str] = {}
    absent: list[str] = []
    already: list[str] = []
    for row, (node, text) in enumerate(zip(nodes, texts, strict=True)):
        if node < 0 or labelled[node]:
            (absent if node < 0 else already).append(ids[row].as_py())
            continue
        earlier = written.get(node, "")
        if earlier and text and earlier.casefold() != text.casefold():
            table.fail(f"{ids[row].as_py()!r} has the label {earlier!r} in another row.", row)
        written[node] = text or earlier

    meanings, notes = _meanings(Counter(written.values()), graph.classes, reading, table)
    name = Path(path).name
    if absent:
        notes.append(f"{name} has {counted(absent, 'id')} that no node has: {listed(absent)}.")
    if already:
        notes.append(
            f"{name} has {counted(already, 'node')} from the train and val rows, whose labels "
            f"there were used instead: {listed(already)}."
        )
    return FilledSheet(
        name, written, {n: meanings[text] for n, text in written.items() if text}, notes
    )


def _meanings(
    uses: Counter[str], classes: list[str], reading: Reading, table: Table
) -> tuple[dict[str, int], list[str]]:
    """The label that each text stands for, and notes on new names and on misspellings."""
    known = {name.casefold(): number for number, name in enumerate(classes)}
    unknown = NO_KNOWN_CLASS | {(reading.unknown_label or "unknown").casefold()}
    blank = PASSED_OVER | {(reading.blank_label or "").casefold()}
    meanings, new, notes = {}, [], []
    for text, count in uses.most_common():
        folded = text.casefold()
        folded = folded if folded in known else folded.removeprefix("'")  # as we write formulas
        if folded in known:
            meanings[text] = known[folded]
        elif folded in unknown:
            meanings[text] = len(classes)
        elif folded in blank:
            meanings[text] = NO_ANSWER
        elif meant := _misspelt(folded, list(known)):
            doubt = f"label {text!r} looks like a misspelling of {classes[known[meant]]!r}"
            remedy = 'Correct it or, if it is a new class, write "unknown" or a less similar name.'
            if count > MOST_MISSPELLINGS:
                table.fail(f"the {doubt}, and {count:,} rows have it. {remedy}")
            meanings[text] = NO_ANSWER
            notes.append(f"The {doubt}, so it was not used. {remedy}")
        else:
            meanings[text] = len(classes)
            new.append(f"{text} ({count:,})")
    if new:
        notes.append(f"These labels were taken for new classes: {listed(new)}.")
    return meanings, notes


def _misspelt(text: str, names: list[str]) -> str | None:
    """The name that was probably meant. "type 7" and "type d" are no slips for "type 1"."""

    def marks(name: str) -> list[str]:
        return re.findall(r"\d+|(?<![^\W_])[^\W\d_](?![^\W_])", name)  # numbers and lone letters

    alike = [name for name in names if marks(name) == marks(text)]
    return next(iter(difflib.get_close_matches(text, alike, 1, MISSPELLING_LIKENESS)), None)


def tell(review: Review, sheet: FilledSheet, size: int) -> list[str]:
    """Give the review these answers, and say how they count.

    The draw is taken to have had `size` nodes, or as many as the sheet lists without a gap.
    """
    has_row = np.isin(review.order_.numpy(), list(sheet.written))
    review.ask(max(size, int(np.logical_and.accumulate(has_row).sum())))
    review.tell(list(sheet.labels), list(sheet.labels.values()))
    sample, skipped = review.sample_, review.skipped_.tolist()
    answers = int((review.answers_ != NO_ANSWER).sum())
    picked = answers - (len(sample) - len(skipped))
    notes = [f"{sheet.name} has {counted(answers, 'answer')}.", *sheet.notes]
    if answers and not len(sample):
        notes.append(
            "They are not this graph's random sample from its first row on, so they improve the "
            "probabilities but give no bound. The sheet may be stale: drawn for other nodes, for "
            "other train and val rows, or with another seed. Or its first rows were skipped or "
            "deleted."
        )
    elif picked:
        notes.append(
            f"Of those, {picked:,} are outside the random sample, or come after a long run of "
            "blanks. They improve the probabilities, but count toward no interval or bound."
        )
    if missing := [node for node in skipped if node not in sheet.written]:
        notes.append(
            f"It lacks {counted(missing, 'node')} of this graph's sample. The sheet is stale, as "
            "when the graph has grown, or rows were deleted. Each missing node counts as an error."
        )
    if blank := len(skipped) - len(missing):
        notes.append(
            f"It skips {counted(blank, 'row')} of the sample. A skipped node may be a hard "
            "one, so each counts as an error. Fill them in to accept more."
        )
    return notes


def write_sheet(
    path: Path, graph: UserGraph, nodes: Array, earlier: FilledSheet | None, encoding: str
) -> None:
    """Write these nodes, with their names and any earlier answers.

    The predictions are left out, since a reviewer who sees them tends to agree with them.
    """
    answers = [earlier.written.get(node, "") if earlier else "" for node in nodes.tolist()]
    columns = [graph.ids.take(nodes), *(text.take(nodes) for text in graph.names.values())]
    columns.append(pa.array(answers, pa.string()))
    header = as_spreadsheet_text(pa.array(["id", *graph.names, "label"])).to_pylist()
    cells = [as_spreadsheet_text(column).to_pylist() for column in columns]
    rows = [header, *zip(*cells, strict=True)]
    if encoding == "utf-8" and not all(cell.isascii() for row in rows for cell in row):
        encoding = "utf-8-sig"  # without a byte order mark, Excel garbles accents
    with path.open("w", encoding=encoding, errors="replace", newline="") as file:
        csv.writer(file).writerows(rows)
