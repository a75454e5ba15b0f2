"""The verdict that the records give on each claim and graph, and the evidence for it."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from gcso.display.markup import Group, Styled, Table
from gcso.reproduction.experiments.profiles import REPORTED_GRAPHS
from gcso.reproduction.report.claims import Comparison, starting
from gcso.reproduction.report.study import Source, Study, title
from gcso.reproduction.report.tables import number

HOLDS, FAILS, CLOSE, TOO_FEW = "holds", "does not hold", "too close to call", "no verdict"
_STYLES = {HOLDS: "holds", FAILS: "fails", CLOSE: "faint", TOO_FEW: "faint"}
_SHORT = {HOLDS: "holds", FAILS: "does not", CLOSE: "too close"}


class Finding(NamedTuple):
    mean: float
    margin: float  # half the width of the 95% interval
    verdict: str


def judge(differences: Sequence[float], above: bool, bound: float = 0.0) -> Finding:
    """The 95% t interval of paired differences, and which side of `bound` it lies on."""
    n, mean = len(differences), float(np.mean(differences))
    margin = (
        float(stdtrit(n - 1, 0.975) * np.std(differences, ddof=1) / n**0.5) if n > 1 else math.nan
    )
    lead = mean - bound if above else bound - mean
    verdict = HOLDS if lead > margin else FAILS if lead < -margin else CLOSE
    return Finding(mean, margin, verdict if n >= 10 else TOO_FEW)


def compare(source: Source, graph: str, c: Comparison) -> Finding | None:
    first = source.values(c.first[0], graph, c.first[1], c.metric)
    second = dict.fromkeys(first, 0.0)
    if c.second:
        second = source.values(c.second[0], graph, c.second[1], c.metric)
    differences = [value - second[seed] for seed, value in first.items() if seed in second]
    return judge(differences, c.above, c.bound) if differences else None


def verdict(source: Source, graph: str, comparisons: Sequence[Comparison]) -> str | None:
    """A claim holds if all its comparisons do, and does not hold if any does not."""
    findings = [compare(source, graph, comparison) for comparison in comparisons]
    if None in findings:
        return None
    verdicts = {finding.verdict for finding in findings if finding}
    return next(v for v in (TOO_FEW, FAILS, CLOSE, HOLDS) if v in verdicts)


def _graphs(study: Study) -> list[str]:
    return [g for g in study.graphs(REPORTED_GRAPHS) if any(g in s.datasets for s in study.sources)]


def reached(source: Source, comparisons: Sequence[Comparison]) -> dict[str, str]:
    """The verdict on each graph that has one."""
    found = {graph: verdict(source, graph, comparisons) for graph in source.datasets}
    return {graph: v for graph, v in found.items() if v and v != TOO_FEW}


def table(study: Study, *starts: str) -> Table:
    """Claims by graphs; all claims, or those that start so.

    This run gets its own rows wherever it has enough seeds for a verdict.
    """
    found = {
        (topic, source.label, claim): reached(source, c)
        for topic, claims in starting(*starts).items()
        for source in study.sources
        for claim, c in claims.items()
    }
    graphs = [graph for graph in _graphs(study) if any(graph in row for row in found.values())]
    groups: dict[str, Group] = {}
    for (topic, label, claim), row in found.items():
        if row:
            name = f"{topic} · {label}" if study.plan else topic
            cells = [Styled(_SHORT[v], _STYLES[v]) if (v := row.get(g)) else "" for g in graphs]
            groups.setdefault(name, Group(name)).rows.append([claim, *cells])
    caption = "Verdicts from the 95% paired t interval. A blank was not tested on 10 seeds."
    return Table(caption, ["Claim", *map(title, graphs)], list(groups.values()))


def evidence(study: Study, *starts: str) -> Table:
    """The paired differences behind the verdicts; of all claims, or of those that start so."""
    claims = {claim: c for topic in starting(*starts).values() for claim, c in topic.items()}
    asked = [(source, c) for source in study.sources for each in claims.values() for c in each]
    graphs, groups = [g for g in _graphs(study) if any(compare(s, g, c) for s, c in asked)], []
    for claim, comparisons in claims.items():
        rows = []
        for c, source in ((c, source) for c in comparisons for source in study.sources):
            cells = [_interval(c.metric, compare(source, graph, c)) for graph in graphs]
            if any(cells):
                rows.append([str(c) + (f" ({source.label})" if study.plan else ""), *cells])
        groups += [Group(claim, rows)] if rows else []
    caption = (
        "Mean difference ± half the 95% interval, in points (Brier: as a fraction). Blue: the "
        "interval lies wholly on the claim's side. Orange: wholly on the other. Grey: neither, or "
        "fewer than 10 seeds."
    )
    return Table(caption, ["What the claim needs", *map(title, graphs)], groups)


def _interval(metric: str, finding: Finding | None) -> str:
    if finding is None:
        return ""
    margin = None if math.isnan(finding.margin) else finding.margin
    text = number(metric, finding.mean, margin).replace("-", "−")
    return Styled(text, _STYLES[finding.verdict])
