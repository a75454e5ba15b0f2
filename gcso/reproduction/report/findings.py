"""Sentences that state results. They are generated from the records, so they cannot go stale."""

from collections.abc import Sequence

import numpy as np

from gcso.display.markup import Note, Prose
from gcso.reproduction.experiments.profiles import GRAPHS, MAIN, Block
from gcso.reproduction.experiments.registry import METHODS
from gcso.reproduction.report import claims, verdicts
from gcso.reproduction.report.claims import Claim, Comparison
from gcso.reproduction.report.measures import NAMES, PERCENT, signed
from gcso.reproduction.report.paired import Finding, Verdict
from gcso.reproduction.report.published import published
from gcso.reproduction.report.study import Source, Study, listing, title
from gcso.reproduction.report.tables import per_seed
from gcso.reproduction.report.verdicts import Findings

NEAR, FAIRLY_NEAR = 0.01, 0.03  # from a published value
_AGAINST = {Verdict.FAILS, Verdict.NEGLIGIBLE, Verdict.SMALLER}
_IN_WORDS = {
    Verdict.HOLDS: "it holds",
    Verdict.FAILS: "it does not hold",
    Verdict.NEGLIGIBLE: "the effect is negligible",
    Verdict.SMALLER: "any effect is smaller than published",
    Verdict.UNDECIDED: "it is undecided",
}
_WHOSE = {
    claims.GCSO_PAPER: "The paper's claim",
    claims.SLIDES: "The slides' claim",
    claims.OUR_CHECKS: "Our own check",
    claims.OUR_METHODS: "Our claim",
}


def answer(study: Study, section: str) -> Prose:
    """The answer to a page's question, from the verdicts on its central claims."""
    return answer_from(study, [claim for claim in claims.of_section(section) if claim.central])


def answer_from(study: Study, asked: Sequence[Claim]) -> Prose:
    """The answer to a question, from the verdicts on these claims."""
    return _told(study, asked, ("Yes", "In part", "No", "Not on this evidence", "Not settled"))


def reproduced(study: Study, main: Sequence[Claim]) -> Prose:
    """Whether a paper's main claim reproduced."""
    words = "Reproduced", "Reproduced in part", "Not reproduced", "Not reproduced", "Not settled"
    return _told(study, main, words)


def _told(study: Study, asked: Sequence[Claim], headlines: Sequence[str]) -> Prose:
    """A headline, then a paragraph on each claim; for each run that has seeds enough."""
    said = []
    for source in study.sources:
        found = [(claim, f) for claim in asked if (f := verdicts.on_claim(source, claim))]
        if not found:
            continue
        run = "the committed run" if source is study.committed else source.label
        said.append(
            f"**{_headline(source, found, headlines)}.**" + f" By {run}:" * bool(study.plan)
        )
        said += [_paragraph(source, claim, findings) for claim, findings in found]
        used = [method for claim, _ in found for c in claim.comparisons for method in c.methods]
        if source.mark(used):
            earlier = dict.fromkeys(f"`{m}`" for m in used if m in source.earlier)
            said.append(f"† The results of {listing(earlier)} come from an earlier version.")
    return Prose(*said or ["**Not settled.** No graph has enough seeds for a verdict."])


def _headline(source: Source, found: list[tuple[Claim, Findings]], words: Sequence[str]) -> str:
    """`words` are for: all claims hold; some do; none does; none is shown to; all are open."""
    yes, partly, no, not_shown, still_open = words
    overall = [findings.overall.verdict for _, findings in found]
    if set(overall) == {Verdict.HOLDS}:
        everywhere = all(
            f.verdict == Verdict.HOLDS for _, fs in found for f in fs.by_graph.values()
        )
        smaller = any(_falls_short(source, c) for claim, _ in found for c in claim.comparisons)
        return yes + " on average" * (not everywhere) + ", but smaller than published" * smaller
    if Verdict.HOLDS in overall:
        return partly
    if set(overall) <= _AGAINST:
        return no
    return not_shown if set(overall) & _AGAINST else still_open


def _falls_short(source: Source, c: Comparison) -> bool:
    """Whether the published effect lies beyond our interval, on the claim's side."""
    effect = verdicts.on_comparison(source, c).overall.effect
    if effect.published is None or c.bound:
        return False
    low, high = effect.interval
    return effect.published > high if c.above else effect.published < low


def _paragraph(source: Source, claim: Claim, findings: Findings) -> str:
    mark = source.mark(method for c in claim.comparisons for method in c.methods)
    said = [f"{_WHOSE[claim.author]}: **{claim.text}**{mark}."]
    if findings.pooled:
        words = _IN_WORDS[findings.pooled.verdict]
        said.append(f"Pooled over {len(findings.by_graph)} graphs, {words}.")
    said += [_size(c, verdicts.on_comparison(source, c).overall) for c in claim.comparisons]
    by_graph = {graph: findings.by_graph[graph] for graph in verdicts.in_order(findings.by_graph)}
    for verdict, words in _IN_WORDS.items():
        if graphs := [title(graph) for graph, f in by_graph.items() if f.verdict == verdict]:
            said.append(f"{words[0].upper()}{words[1:]} on {listing(graphs)}.")
    if undecided := [finding for finding in by_graph.values() if finding.seeds_needed]:
        hardest = max(undecided, key=lambda finding: finding.seeds_needed or 0)
        which = "it there" if len(undecided) == 1 else "the hardest of those"
        said.append(f"To settle {which} would take {verdicts.seeds_needed(hardest)}.")
    return " ".join(said)


def _size(c: Comparison, finding: Finding) -> str:
    """The effect, its interval and the published effect, as a sentence."""
    effect, unit = finding.effect, " points" if c.metric in PERCENT else ""
    span = " to ".join(signed(c.metric, end) for end in effect.interval)
    score = "accuracy" if c.metric == "accuracy" else NAMES[c.metric]
    if c.bound == claims.COMPARABLE and finding.verdict == Verdict.HOLDS:
        return f"Its {score} is comparable ({span})."
    (first, second), change = c.sides, signed(c.metric, effect.mean)
    size = f"“{first}” differs from “{second}” in {score} by {change}{unit} ({span})"
    if effect.published is None:
        return f"{size}."
    return f"{size}, against a published {signed(c.metric, effect.published)}."


def _gaps(source: Source, setting: str) -> dict[tuple[str, str, str], float]:
    """(graph, method, metric) → how far our mean is from the one in GCSO's Tables 3 and 4."""
    rows = Block(setting, MAIN).rows
    shown = {graph: source.on_shared_seeds(rows, [graph]) for graph in GRAPHS}
    return {
        (graph, method, metric): abs(float(np.mean(ours)) - value.mean)
        for (table, graph, method, metric), value in published().items()
        if table in ("gcso-3", "gcso-4")
        and (ours := per_seed(shown[graph], (setting, method), [graph], metric))
    }


def agreement(study: Study) -> Note:
    """How near our values are to the published ones."""
    said = []
    for source in study.sources:
        if gaps := _gaps(source, "paper").values():
            run = f" ({source.label})" if study.plan else ""
            said.append(
                f"We reran {len(gaps)} accuracies and ECEs from the paper's Tables 3 and 4{run}. "
                f"In {sum(gap <= NEAR for gap in gaps)} cases, our value is within 1 point of the "
                f"published one. In {sum(gap > FAIRLY_NEAR for gap in gaps)}, it is more than 3 "
                "points away."
            )
    return Note(*said)


def class_sets(study: Study) -> Note:
    """Whether the paper's ID classes or its code's bring us nearer the published values."""
    listed, coded = (_gaps(study.committed, setting) for setting in ("paper", "release-classes"))
    said = ["Points from the published value, with the paper's classes → with the code's."]
    for graph, metric in dict.fromkeys((graph, metric) for graph, _, metric in coded):
        gaps = [
            f"{METHODS[method].title} {100 * listed[cell]:.1f} → {100 * coded[cell]:.1f}"
            for method in MAIN
            if (cell := (graph, method, metric)) in coded
        ]
        said.append(f"{title(graph)}, {NAMES[metric]}: {'; '.join(gaps)}.")
    return Note(*said)
