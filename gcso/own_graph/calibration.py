"""The result of `gcso calibrate`: its predictions, and the report on them."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from torch import Tensor

from gcso.display import markup, plots
from gcso.display.markup import Group, Note, Table
from gcso.methods import metrics
from gcso.methods.calibrators.base import Calibrator
from gcso.methods.calibrators.open_world import OpenWorldCalibrator
from gcso.methods.metrics import Array
from gcso.own_graph.reading import UserGraph


@dataclass(repr=False)
class Calibration:
    """`before` and `after` are P(class | known) on the `checked` rows."""

    nodes: UserGraph
    calibrator: Calibrator
    probs: Tensor
    checked: Array
    before: Tensor
    after: Tensor

    def __post_init__(self) -> None:
        classes = len(self.nodes.classes)
        self.known = self.probs[:, :classes].float().numpy()
        self.prediction, self.confidence = (
            self.probs[:, :classes].argmax(1).numpy(),
            self.known.max(1),
        )
        self.p_unknown = (
            self.probs[:, -1].float().numpy() if self.probs.shape[1] > classes else None
        )

    def __repr__(self) -> str:
        return "\n".join([*self.inputs().sentences, *self.unknowns().sentences])

    def predictions(self) -> pa.Table:
        """One row per node, in the input's order. `p_unknown` is null if the method has none."""
        classes, rows = self.nodes.classes, len(self.known)
        columns = {
            "id": self.nodes.ids,
            "prediction": pa.array(classes).take(self.prediction),
            "confidence": self.confidence,
            "p_unknown": pa.nulls(rows, pa.float32()) if self.p_unknown is None else self.p_unknown,
        }
        return pa.table(
            columns | {f"prob_{name}": self.known[:, k] for k, name in enumerate(classes)}
        )

    def write_predictions(self, path: Path) -> None:
        """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
        table = self.predictions()
        for index, name in enumerate(table.column_names[:2]):
            text = table[name].cast(pa.string())
            risky, quoted = (
                pc.match_substring_regex(text, markup.FORMULA),
                pc.utf8_replace_slice(text, 0, 0, "'"),
            )
            table = table.set_column(index, name, pc.if_else(risky, quoted, text))
        pyarrow.csv.write_csv(table, path)

    def inputs(self) -> Note:
        nodes = self.nodes
        labelled, split = nodes.y >= 0, nodes.train | nodes.val | nodes.test
        said = [
            *nodes.notes,
            f"Classes: {_listed(nodes.classes)}.",
            f"Labels: {nodes.train.sum():,} train, {nodes.val.sum():,} validation, "
            f"{(nodes.test & labelled).sum():,} test, and {(labelled & ~split).sum():,} with no "
            f"split, which are not used. {(~labelled).sum():,} nodes have no known label.",
            f"Model: {'a GCN trained here' if nodes.outputs is None else f'your {nodes.input}'}. "
            f"Calibrator: {type(self.calibrator).__name__}.",
        ]
        return Note(*said)

    def unknowns(self) -> Note:
        calibrator, nodes = self.calibrator, self.nodes
        if self.p_unknown is None:
            return Note(
                "This method takes every node to be of a known class, so p_unknown is blank."
            )
        if getattr(calibrator, "closed_world_", False):
            return Note(
                "There are too few unlabelled or labelled nodes to judge whether any is of an "
                "unknown class. They were calibrated as in a closed world, and p_unknown is 0."
            )
        interval = getattr(calibrator, "ood_share_interval_", None)
        said = [
            f"An estimated {vars(calibrator)['ood_share_']:.0%} of the nodes outside train and "
            "val are of no known class"
            + (f" (90% interval: {interval[0]:.0%} to {interval[1]:.0%})." if interval else "."),
            *(_about_bias(calibrator) if isinstance(calibrator, OpenWorldCalibrator) else []),
            "Labelled nodes are all of known classes, so p_unknown cannot be checked from them.",
        ]
        rows = self.checked | nodes.unknown
        if (
            area := metrics.auroc(self.p_unknown[rows], nodes.unknown[rows]) if rows.any() else None
        ) is not None:
            said.append(
                f"Against the {nodes.unknown.sum():,} nodes marked as unknown, p_unknown has an "
                f"AUROC of {area:.1%}."
            )
        if (nodes.unknown & nodes.test).any():
            rows = nodes.test & ((nodes.y >= 0) | nodes.unknown)
            top = metrics.open_top_label(
                self.known[rows], nodes.y[rows], nodes.unknown[rows], len(nodes.classes)
            )
            said.append(
                f"Over all {rows.sum():,} test rows, with every prediction on an unknown node "
                f"wrong, the ECE is {metrics.reliability(*top).error:.1%} (noise floor "
                f"{metrics.noise_floor(top[0]):.1%})."
            )
        return Note(*said)

    def scores(self) -> Table | Note:
        if not self.checked.any():
            return Note("There are no labelled test rows, so reliability could not be checked.")
        rows, y = [], self.nodes.y[self.checked]
        for name, probs in (("Before", self.before), ("After", self.after)):
            s = metrics.summary(probs, y)
            percent = [f"{s[metric]:.1%}" for metric in ("accuracy", "ece", "ece_floor")]
            rows.append([name, *percent, f"{s['nll']:.3f}", f"{s['brier']:.3f}"])
        which = (
            "test rows" if self.nodes.test[self.checked].any() else "validation rows, cross-fitted"
        )
        caption = (
            f"On {len(y):,} {which}, over the known classes, renormalised. ECE is the gap between "
            "confidence and accuracy; the noise floor is what perfect calibration would show on "
            "so many rows."
        )
        return Table(
            caption, ["", "Accuracy", "ECE", "Noise floor", "NLL", "Brier"], [Group("", rows)]
        )

    def diagrams(self) -> plots.Picture | None:
        if not self.checked.any():
            return None
        y, pairs = self.nodes.y[self.checked], (("Before", self.before), ("After", self.after))
        return plots.reliability_diagrams(
            {name: metrics.reliability(*metrics.top_label(p, y)) for name, p in pairs}
        )

    def worth_a_look(self, count: int = 10) -> Table:
        y, classes = self.nodes.y, self.nodes.classes
        unknown = np.zeros(len(y)) if self.p_unknown is None else self.p_unknown
        lists = {
            "Unlabelled, and most likely of no known class": ((y < 0) & (unknown > 0.5), -unknown),
            "Unlabelled, and least certain among the known classes": (
                (y < 0) & (unknown <= 0.5),
                self.confidence,
            ),
            "Labelled, but confidently predicted otherwise": (
                (y >= 0) & (self.prediction != y),
                -self.confidence,
            ),
        }
        groups = []
        for name, (eligible, order) in lists.items():
            chosen = np.flatnonzero(eligible)
            rows = [
                [
                    self.nodes.ids[i].as_py(),
                    classes[y[i]] if y[i] >= 0 else "",
                    classes[self.prediction[i]],
                    f"{self.confidence[i]:.1%}",
                    "" if self.p_unknown is None else f"{unknown[i]:.1%}",
                ]
                for i in chosen[np.argsort(order[chosen], kind="stable")[:count]]
            ]
            groups += [Group(name, rows)] if rows else []
        header = ["Id", "Label", "Prediction", "Confidence", "P(unknown)"]
        return Table(f"Up to {count} of each kind. predictions.csv has every node.", header, groups)

    def page(self) -> str:
        diagrams = self.diagrams()
        sections = {
            "What was read": self.inputs()._repr_html_(),
            "Reliability, before and after": self.scores()._repr_html_()
            + (diagrams.html() if diagrams else ""),
            "Nodes of no known class": self.unknowns()._repr_html_(),
            "Nodes most worth a look": self.worth_a_look()._repr_html_(),
        }
        body = "".join(f"<h2>{heading}</h2>{html}" for heading, html in sections.items())
        return markup.page("Calibration report", f"<h1>Calibration report</h1>{body}")


def _about_bias(calibrator: OpenWorldCalibrator) -> list[str]:
    """If the labels look biased: that they do, and what was done about it."""
    if not calibrator.labels_look_biased_:
        return []
    finding = (
        "The labels look biased: they are not a random sample of each class. They may come from "
        "the busiest nodes, or from one region or period."
    )
    if calibrator.labels == "random":
        return [
            finding,
            "Nothing was done about that, because they were declared random, so the share above "
            "may be far too high. Run again without --labels random.",
        ]
    return [
        finding,
        f"About {calibrator.unfamiliar_share_:.0%} of the unlabelled nodes are unlike any labelled "
        "one, and that alone was not taken for unknown. The interval allows for the bias, and "
        "confidence was adjusted away from the labels. Labelling a random sample would settle it.",
    ]


def _listed(names: list[str], most: int = 12) -> str:
    return f"{len(names):,} ({', '.join(names[:most])}{', …' * (len(names) > most)})"
