"""The result of `gcso calibrate` as a person reads it: a summary, tables, charts and a page.

`answers` has the four answers that the page opens with, and `summary` says what was read.
"""

from dataclasses import dataclass, field

import pyarrow as pa
from torch import Tensor

from gcso.display import markup
from gcso.display.markup import Note, Table
from gcso.methods.calibrators.base import Calibrator
from gcso.own_graph.report import answers, charts, summary, tables
from gcso.own_graph.report.charts import Row
from gcso.own_graph.result import Findings

CSS = """
h2 + .note > p:first-child { font-size: 1.08rem; font-weight: 600; }
.note { max-width: 50rem; }
.charts { display: flex; flex-wrap: wrap; gap: 0 2.5rem; }
.chart { margin: .8rem 0; max-width: 340px; }
.chart svg { max-width: 100%; }
.chart figcaption { font-weight: 600; overflow-wrap: anywhere; }
.chart p { margin: 0; font-size: .85rem; }
.chart p > span { display: inline-block; margin-right: .6rem; }
.words, .wrapped { white-space: normal; overflow-wrap: anywhere; max-width: 26rem; }
.words { text-align: left; }
tr > :first-child { overflow-wrap: anywhere; min-width: 6rem; max-width: 26rem; }
.scroll table { min-width: min(100%, 40rem); }
.hint { display: none; }
"""


@dataclass(repr=False)
class Calibration:
    """What `gcso.calibrate` returns. Print it for the summary. Its parts show in a notebook.

    Attributes:
        findings: All the numbers.
        sheet_note: A sentence about review.csv, if it was not simply written.
        written: Sentences on the files that were written.
    """

    findings: Findings
    sheet_note: str = ""
    written: list[str] = field(default_factory=list)

    @property
    def calibrator(self) -> Calibrator:
        return self.findings.fit.calibrator

    @property
    def probs(self) -> Tensor:
        """(nodes, K + 1); or (nodes, K), if neither the method nor a review gives P(unknown)."""
        return self.findings.probs if self.findings.has_unknown else self.findings.probs[:, :-1]

    def predictions(self) -> pa.Table:
        """The table in predictions.csv."""
        return self.findings.predictions()

    def inputs(self) -> Note:
        return Note(*summary.what_was_read(self.findings))

    def trust(self) -> Note:
        return Note(*answers.trust(self.findings))

    def unknowns(self) -> Note:
        return Note(*answers.unknowns(self.findings))

    def first_look(self) -> Note:
        return Note(*answers.first_look(self.findings))

    def next_step(self) -> Note:
        return Note(*answers.next_step(self.findings, self.sheet_note))

    def acceptance(self) -> Row:
        return Row([charts.error_by_share_accepted(self.findings), charts.map_of(self.findings)])

    def groups(self) -> Table | Note:
        return tables.groups(self.findings)

    def worth_a_look(self, count: int = 10) -> Table | Note:
        return tables.worth_a_look(self.findings, count)

    def scores(self) -> Table | Note:
        return tables.scores(self.findings.check)

    def diagrams(self) -> Row:
        return charts.reliability(self.findings.check)

    def __repr__(self) -> str:
        parts = {"What was read": self.inputs(), **self._answers()}
        sections = [f"{heading}\n  " + "\n  ".join(p.sentences) for heading, p in parts.items()]
        return "\n".join([*sections, *self.written])

    def page(self) -> str:
        """report.html, which loads nothing and has no script."""
        sections = {question: [note] for question, note in self._answers().items()}
        details: dict[str, list] = {
            "What can be accepted, and where the nodes lie": [self.acceptance()],
            "Groups of unknown nodes": [self.groups()],
            "Nodes most worth a look": [self.worth_a_look()],
            "Results for each class": tables.by_class(self.findings),
            "Reliability, before and after": [self.scores(), self.diagrams()],
            "What was read": [self.inputs()],
        }
        body = "".join(
            f"<h2>{heading}</h2>" + "".join(part._repr_html_() for part in parts)
            for heading, parts in (sections | details).items()
        )
        return markup.page("Calibration report", f"<h1>Calibration report</h1>{body}", css=CSS)

    def _answers(self) -> dict[str, Note]:
        return {
            "Can I trust this model?": self.trust(),
            "How many nodes are of no known class?": self.unknowns(),
            "What do I look at first?": self.first_look(),
            "What do I do next?": self.next_step(),
        }
