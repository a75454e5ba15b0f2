"""The verdict that the records give on each claim and graph, and the evidence for it."""

import math
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from gcso.display.markup import Group, Styled, Table
from gcso.reproduction.experiments.profiles import BY_YEAR, REPORTED_GRAPHS
from gcso.reproduction.report import claims
from gcso.reproduction.report.claims import CHANCE, Claim, Comparison
from gcso.reproduction.report.measures import number, signed
from gcso.reproduction.report.paired import (
    FEWEST_SEEDS,
    MOST_SEEDS,
    Effect,
    Finding,
    Verdict,
    judge,
    weightiest,
)
from gcso.reproduction.report.published import COMPARABLE_SETTINGS, published_effect
from gcso.reproduction.report.study import Source, Study, title

_STYLES = {Verdict.HOLDS: "holds", Verdict.FAILS: "fails"}
_POOLED = "Pooled"


class Findings(NamedTuple):
    """On each graph that has the records, and pooled over two or more that have a verdict."""

    by_graph: dict[str, Finding]
    pooled: Finding | None

    @property
    def overall(self) -> Finding:
        """Pooled, or else on the only graph."""
        return self.pooled or next(iter(self.by_graph.values()))


def effect(source: Source, graph: str, c: Comparison) -> Effect | None:
    """The paired difference on one graph, if any seed has both sides."""
    (setting, method), published = c.first, None
    first = source.values(setting, graph, method, c.metric)
    second = dict.fromkeys(first, CHANCE)
    if c.second:
        second = source.values(c.second[0], graph, c.second[1], c.metric)
        if setting == c.second[0] and setting in COMPARABLE_SETTINGS:
            published = published_effect(graph, method, c.second[1], c.metric)
    differences = [value - second[seed] for seed, value in first.items() if seed in second]
    return Effect.of(differences, published) if differences else None


def on_comparison(source: Source, c: Comparison) -> Findings:
    """The findings on one comparison, with those that have too few seeds."""
    # PubMed by year is PubMed again, under another protocol, so no claim counts it.
    graphs = [graph for graph in source.datasets if graph != BY_YEAR]
    effects = {graph: found for graph in graphs if (found := effect(source, graph, c))}
    enough = [found for found in effects.values() if found.seeds >= FEWEST_SEEDS]
    return Findings(
        {graph: judge(found, c.above, c.bound) for graph, found in effects.items()},
        judge(Effect.pooled(enough), c.above, c.bound) if len(enough) > 1 else None,
    )


def on_claim(source: Source, claim: Claim) -> Findings | None:
    """The findings that decide a claim; None unless some graph has a verdict."""
    parts = [on_comparison(source, comparison) for comparison in claim.comparisons]
    graphs = [g for g in parts[0].by_graph if all(g in part.by_graph for part in parts)]
    decisive = {graph: weightiest([part.by_graph[graph] for part in parts]) for graph in graphs}
    by_graph = {g: found for g, found in decisive.items() if found.verdict != Verdict.TOO_FEW}
    pooled = [part.pooled for part in parts if part.pooled]
    if not by_graph:
        return None
    return Findings(by_graph, weightiest(pooled) if len(by_graph) > 1 else None)


def seeds_needed(finding: Finding) -> str:
    """For an undecided finding, such as "about 35 seeds"."""
    if finding.seeds_needed == math.inf:
        return f"over {MOST_SEEDS:,} seeds"
    return f"about {finding.seeds_needed:,} seeds"


def table(study: Study, section: str | None = None) -> Table:
    """Claims by graphs. This run gets its own rows wherever it has enough seeds for a verdict."""
    found = [
        (source, claim, findings)
        for source in study.sources
        for claim in claims.of_section(section)
        if (findings := on_claim(source, claim))
    ]
    graphs = _graphs(findings for _, _, findings in found)
    groups: dict[str, Group] = {}
    for source, claim, findings in found:
        name = f"{claim.author} · {source.label}" if study.plan else claim.author
        label = claim.text + source.mark(m for c in claim.comparisons for m in c.methods)
        cells = [_verdict_cell(f) if f else "" for f in _across(findings, graphs)]
        groups.setdefault(name, Group(name)).rows.append([label, *cells])
    caption = (
        "Verdicts from the 95% paired t interval. Under an undecided one is about how many seeds "
        f"would settle it. A blank was not tested on {FEWEST_SEEDS} seeds."
    )
    header = ["Claim", _POOLED, *map(title, graphs)]
    return Table(caption, header, list(groups.values()), _name("verdicts", section))


def evidence(study: Study, section: str | None = None) -> Table:
    """The effect, its interval and the published effect behind each verdict."""
    found = [
        (claim, c, source, findings)
        for claim in claims.of_section(section)
        for c in claim.comparisons
        for source in study.sources
        if (findings := on_comparison(source, c)).by_graph
    ]
    graphs = _graphs(findings for *_, findings in found)
    groups: dict[str, Group] = {}
    for claim, c, source, findings in found:
        label = str(c) + source.mark(c.methods) + (f" ({source.label})" if study.plan else "")
        cells = [_effect_cell(c.metric, f) if f else "" for f in _across(findings, graphs)]
        groups.setdefault(claim.text, Group(claim.text)).rows.append([label, *cells])
    caption = (
        "The mean difference ± half its 95% interval, in points (Brier: as a fraction); then the "
        "published difference, if there is one, and the verdict."
    )
    header = ["What the claim needs", _POOLED, *map(title, graphs)]
    return Table(caption, header, list(groups.values()), _name("evidence", section))


def _name(kind: str, section: str | None) -> str:
    return f"{kind}-{section}" if section else kind


def _graphs(rows: Iterable[Findings]) -> list[str]:
    return in_order({graph: None for findings in rows for graph in findings.by_graph})


def in_order(graphs: Mapping[str, object]) -> list[str]:
    """A run's own graphs, then the papers' in the papers' order."""
    own = [graph for graph in graphs if graph not in REPORTED_GRAPHS]
    return own + [graph for graph in REPORTED_GRAPHS if graph in graphs]


def _across(findings: Findings, graphs: list[str]) -> list[Finding | None]:
    return [findings.pooled, *map(findings.by_graph.get, graphs)]


def _verdict_cell(finding: Finding) -> Styled:
    below = [seeds_needed(finding).removeprefix("about ")] if finding.seeds_needed else []
    fields = {"": finding.verdict.value, "seeds needed": finding.seeds_needed}
    return Styled(finding.verdict, f"words {_STYLES.get(finding.verdict, '')}", below, fields)


def _effect_cell(metric: str, finding: Finding) -> Styled:
    found, (low, high) = finding.effect, finding.effect.interval
    published = [] if found.published is None else [f"publ. {signed(metric, found.published)}"]
    text = signed(metric, found.mean)
    text += "" if found.seeds == 1 else f" ± {number(metric, found.margin)}"
    fields = {
        "": found.mean,
        "low": low,
        "high": high,
        "published": found.published,
        "seeds": found.seeds,
        "verdict": finding.verdict.value,
        "seeds needed": finding.seeds_needed,
    }
    style = f"effect {_STYLES.get(finding.verdict, '')}"
    return Styled(text, style, [*published, finding.verdict], fields)
