"""The result of `gcso links`: its predictions, and the report on them."""

import textwrap
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import torch
from markupsafe import Markup
from scipy.stats import norm, poisson

from gcso.display import markup
from gcso.display.markup import Group, Note, Table
from gcso.methods.links.rehearsal import BANDS
from gcso.own_graph.links.inputs import Pairs
from gcso.own_graph.links.scoring import Scores
from gcso.own_graph.links.words import percent
from gcso.own_graph.reading import UserGraph
from gcso.own_graph.wording import counted

SHOWN = 15  # pairs in the report
NAME_LENGTH = 48  # characters of the text that is shown beside an id
TOP = 100  # the summary says how many links to expect among so many pairs
FEW_LINKS = 50  # with fewer to calibrate on, a rate is uncertain by over a quarter of itself
SIGNIFICANCE = 1e-3  # of the tests that a band differs from its forecast, and an AUROC from 0.5
TOLERATED_RATIO = 1.25  # a smaller difference raises no alarm, however sure it is
BETTER_THAN_CHANCE = 0.6  # the least AUROC that counts as having learned something
# Ids and names wrap, so that a long one does not push the probability off a phone's screen.
CSS = """
.hint { display: none; }
.pairs tr > :nth-child(-n + 2) { white-space: normal; overflow-wrap: anywhere; min-width: 4.5rem; }
.pairs :is(td, th):nth-child(2) { text-align: left; }
.alarm .note { border-color: #d55e00; background: #fdf1e8; }
"""


@dataclass(repr=False)
class LinkPredictions:
    """What `predict_links` found. Its `str` is the summary that the command prints.

    Args:
        graph: The graph, as it was read.
        given: The rows of the pairs file; None if the links were proposed.
        scores: The probabilities, with the fitted `predictor` and `calibrator`.
        notes: Sentences on what was read.
        written: Sentences on what was written.

    Example:
        >>> result = gcso.predict_links("nodes.csv", "edges.csv")
        >>> result.predictions().to_pandas()
    """

    graph: UserGraph
    given: Pairs | None
    scores: Scores
    notes: list[str]
    written: list[str] = field(default_factory=list)

    def __repr__(self) -> str:
        parts = self.notes, self._answer(), self.scores.assumptions, self._alarms(), self.written
        return "\n".join(sentence for part in parts for sentence in part)

    def predictions(self) -> pa.Table:
        """Source, target, probability and spread; for given pairs, also whether each is an edge."""
        scores = self.scores
        source, target = (self.graph.ids.take(nodes.numpy()) for nodes in scores.pairs)
        spread = (
            pa.nulls(len(source), pa.float32()) if scores.spread is None else scores.spread.numpy()
        )
        columns = {
            "source": source,
            "target": target,
            "probability": scores.probability.float().numpy(),
            "spread": spread,
        }
        return pa.table(columns | ({"is_edge": self.given.is_edge.numpy()} if self.given else {}))

    def page(self) -> str:
        """The report, as a whole HTML page."""

        def html(part: Note | Table, style: str = "") -> Markup:
            return Markup('<div class="{}">{}</div>').format(style, Markup(part._repr_html_()))

        alarms = [html(Note(*self._alarms()), "alarm")] if self._alarms() else []
        sections = {
            "What was found": [html(Note(*self._answer())), *alarms],
            "What the probabilities assume": [html(Note(*self.scores.assumptions))],
            "The likeliest links": [html(self._likeliest(), "pairs")],
            "Do the probabilities hold?": [html(self._check())],
            "What was read": [html(Note(*self.notes))],
        }
        body = Markup("<h1>Link report</h1>")
        for heading, parts in sections.items():
            body += Markup("<h2>{}</h2>").format(heading) + Markup().join(parts)
        return markup.page("Link report", body, css=CSS)

    def _in_question(self) -> torch.Tensor:
        """The rows whose answer is not known, likeliest first; if all are labelled, those."""
        order = self.scores.probability.argsort(descending=True, stable=True)
        if self.given is None:
            return order
        unknown = self.given.open & ~self.given.labelled
        return order[(unknown if unknown.any() else self.given.open)[order]]

    def _answer(self) -> list[str]:
        scores = self.scores
        chances = scores.probability[self._in_question()]
        if self.given:
            some_labelled = len(chances) < self.given.open.sum()
            subject = counted(chances, "unlabelled pair" if some_labelled else "pair")
            said = [f"Of the {subject} in question, about {chances.sum():,.0f} should be links."]
        else:
            said = [
                f"Of the {counted(chances, 'pair')} proposed, about {chances.sum():,.0f} should be "
                "true links that the edges lack."
            ]
            if without := len(self.graph.ids) - len(scores.pairs.unique()):
                said.append(f"No partner was found for {counted(without, 'node')}.")
        if len(chances) > TOP:
            said.append(
                f"Among the likeliest {TOP}, expect about {chances[:TOP].sum():.0f}. The likeliest "
                f"of all has a probability of {percent(float(chances[0]))}."
            )
        if scores.predictor and not self.given:
            hidden, found = scores.predictor.hidden_links_, int(scores.check.found.sum())
            said.append(
                f"In a rehearsal that hid {counted(hidden, 'edge')}, the short list from which the "
                f"proposals are picked held {percent(found / hidden)} of them."
            )
        return said

    def _alarms(self) -> list[str]:
        scores, check = self.scores, self.scores.check
        said = list(scores.alarms)
        hidden = scores.predictor if scores.calibrator is None else None
        links = hidden.hidden_links_ if hidden else int(check.found.sum())
        if links < FEW_LINKS:
            said.append(
                f"Only {links} links were there to calibrate on, so probabilities are rough."
            )
        if hidden and hidden.auroc_ < _least_auroc(links):
            said.append(
                f"Hidden links scored barely above other pairs (AUROC {hidden.auroc_:.2f}, where "
                f"0.5 is chance and it takes {_least_auroc(links):.2f} to show skill). The edges "
                "and features may say little about which links are missing."
            )
        expected, found = check.expected.numpy(), check.found.numpy()
        too_many = poisson.sf(found - 1, TOLERATED_RATIO * expected) < SIGNIFICANCE
        too_few = poisson.cdf(found, expected / TOLERATED_RATIO) < SIGNIFICANCE
        for band in np.flatnonzero(too_many | too_few).tolist():
            said.append(
                f"The check failed for probabilities {_band_name(band).lower()}: "
                f"{expected[band]:,.1f} links were forecast, and {found[band]:,.0f} found."
                + " Fewer links may be missing than assumed."
                * bool(hidden and too_many[band])
            )
        return said

    def _likeliest(self) -> Table:
        scores, names = self.scores, list(self.graph.names.values())
        name = max(names, key=lambda text: len(text.unique()), default=None)

        def shown(node: int) -> str:
            about = (
                ""
                if name is None
                else textwrap.shorten(name[node].as_py(), NAME_LENGTH, placeholder="…")
            )
            return self.graph.ids[node].as_py() + (f" ({about})" if about else "")

        header, rows = ["Source", "Target", "Probability"], []
        for row in self._in_question()[:SHOWN]:
            ends = map(shown, scores.pairs[:, row].tolist())
            spread = [] if scores.spread is None else [f"{scores.spread[row]:.3f}"]
            rows.append([*ends, percent(float(scores.probability[row])), *spread])
        caption = f"Up to {SHOWN} are shown; predictions.csv has every pair."
        if scores.spread is not None:
            header.append("Spread")
            caption += (
                " The spread is how much the model's own score varies between its random passes. "
                "It marks pairs that the model is unsure of. It is no error bar on the "
                "probability."
            )
        return Table(caption, header, [Group("", rows)])

    def _check(self) -> Table:
        check = self.scores.check
        if self.scores.calibrator:
            caption = (
                "Each labelled pair was forecast by a fit on the others, before any change to the "
                "share of links. The last two columns should be close."
            )
        else:
            caption = (
                "A tenth of the edges were hidden, and the search was run on the rest. Each "
                "short-listed pair was forecast by a fit on other pairs. The last two columns "
                "count hidden links, and should be close. The probabilities here come before any "
                "--prevalence, and this cannot check the share of links that is assumed or stated."
            )
        rows = [
            [
                _band_name(band),
                f"{count:,.0f}",
                f"{check.expected[band]:,.1f}",
                f"{check.found[band]:,.0f}",
            ]
            for band, count in enumerate(check.pairs.tolist())
            if count
        ]
        return Table(
            caption, ["Probability", "Pairs", "Forecast", "Found"], [Group("", rows[::-1])]
        )


def _least_auroc(links: int) -> float:
    """The AUROC that shows skill. By chance, that of so many links has variance 1 / (12 links)."""
    return max(BETTER_THAN_CHANCE, float(norm.isf(SIGNIFICANCE, 0.5, (12 * links) ** -0.5)))


def _band_name(band: int) -> str:
    if band == 0:
        return f"Under {BANDS[0]:.0%}"
    return f"From {BANDS[band - 1]:.0%} to {(*BANDS, 1)[band]:.0%}"
