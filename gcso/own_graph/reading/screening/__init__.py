"""Which features would do harm, and why. The tests are in `label_leaks` and `mask_leaks`."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum
from functools import partial

import numpy as np

from gcso.methods.metrics import Array
from gcso.own_graph.reading.blocks import Block, Column
from gcso.own_graph.reading.columns import words
from gcso.own_graph.reading.screening.label_leaks import label_leaks
from gcso.own_graph.reading.screening.mask_leaks import mask_leaks
from gcso.own_graph.reading.screening.sample import Sample

SURPRISE = 8.0  # nats, beyond the log of the number of features: one chance match in 3,000 files
LABEL_WORDS = {"label", "labels", "class", "target", "truth", "gt", "prediction", "pred"}
MOST_EXPLAINED = 0.5  # a covariate that separates labelled rows and follows classes more is a copy

Feature = Column | Block | tuple[Block, str]  # a whole block, or one of its keys


class Reason(Enum):
    """Each completes the sentence "It was left out, because it …"."""

    LABEL = "reveals the label"
    MASK = "only tells which rows are labelled, or which split they are in"
    BLANK_LABEL = "is blank in a way that reveals the label"
    BLANK_MASK = "is blank in a way that tells which rows are labelled"
    IDENTIFIER = "is only an identifier, with a value of its own for each node"
    EMPTY = "has no values"


@dataclass
class Suspect:
    """Something that a model could see: a feature's values, or where it is blank."""

    feature: Feature
    name: str
    sampled: Array
    values: Callable[[], Array]  # on all rows
    about_blanks: bool = False


@dataclass
class Findings:
    harmful: dict[Feature, Reason] = field(default_factory=dict)
    strong: list[str] = field(default_factory=list)  # kept, though they nearly give the label
    covariates: list[str] = field(default_factory=list)  # kept, though labels follow them


def screen(
    columns: Sequence[Column], blocks: Sequence[Block], sample: Sample, label_column: str
) -> Findings:
    findings = Findings()
    suspects = list(_suspects(columns, blocks, sample))
    if not suspects:
        return findings
    features = len(columns) + sum(len(block.keys) for block in blocks)
    surprise = SURPRISE + np.log(max(features, 1))
    x = np.stack([suspect.sampled for suspect in suspects], dtype=np.float32)
    named = np.array([_is_named_like(suspect, label_column) for suspect in suspects])
    of_label = label_leaks(x[:, sample.of_labelled], sample, named, features, surprise)
    of_mask = mask_leaks(x, sample, surprise)

    for index, suspect in enumerate(suspects):
        if of_label.leaks[index]:
            reason = Reason.BLANK_LABEL if suspect.about_blanks else Reason.LABEL
        elif of_mask.marks[index] or (of_mask.separates[index] and not _is_real(suspect, sample)):
            reason = Reason.BLANK_MASK if suspect.about_blanks else Reason.MASK
        else:
            findings.strong += [suspect.name] if of_label.doubtful[index] else []
            findings.covariates += [suspect.name] if of_mask.separates[index] else []
            continue
        findings.harmful.setdefault(suspect.feature, reason)
    return findings


def _is_named_like(suspect: Suspect, label_column: str) -> bool:
    """As `old_label` and `true_class` are. A word in a text may be "class" too, and is not."""
    name, label = words(suspect.name), words(label_column)
    is_column = not isinstance(suspect.feature, tuple)
    return is_column and bool(name & LABEL_WORDS or (label and label <= name))


def _is_real(suspect: Suspect, sample: Sample) -> bool:
    """Whether it says something besides which rows are labelled, as a year or a degree does."""
    values = suspect.values()
    follows_classes = 0 < sample.follows_the_classes(values) < MOST_EXPLAINED
    return follows_classes or sample.follows_the_graph(values)


def _suspects(
    columns: Sequence[Column], blocks: Sequence[Block], sample: Sample
) -> Iterator[Suspect]:
    def suspect(feature: Feature, name: str, values: Array, about_blanks: bool = False) -> Suspect:
        return Suspect(feature, name, values[sample.rows], lambda: values, about_blanks)

    for column in columns:
        if column.blank is not None:
            yield suspect(column, column.name, column.blank, about_blanks=True)
        if sample.is_common_somewhere(column.values[sample.rows]):
            yield suspect(column, column.name, column.values)
    for block in blocks:
        yield suspect(block, block.name, np.diff(block.matrix.indptr) == 0, about_blanks=True)
        if block.codes is not None:
            yield suspect(block, block.name, block.codes)
        sampled = block.matrix[sample.rows]
        common = sample.common_somewhere(sampled)
        for position, values in zip(common, sampled[:, common].toarray().T, strict=True):
            name = block.keys[position]
            yield Suspect(
                (block, name), block.prefix + name, values, partial(block.column, position)
            )
