"""What the papers claim, and the verdict that the records give on each graph."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from gcso.experiments.profiles import (
    ANCHORED,
    GRAPHS,
    LINK_CALIBRATORS,
    MAIN,
    OPEN,
    PUBLISHED_GRAPHS,
)
from gcso.experiments.registry import METHODS
from gcso.experiments.settings import SETTINGS, STRESS
from gcso.report.markup import Group, Note, Styled, Table
from gcso.report.study import Source, Study, title
from gcso.report.tables import NAMES, PERCENT, Row, number, per_seed, published

HOLDS, FAILS, CLOSE, TOO_FEW = "holds", "does not hold", "too close to call", "no verdict"
_STYLES = {HOLDS: "holds", FAILS: "fails", CLOSE: "faint", TOO_FEW: "faint"}
_SHORT = {HOLDS: "holds", FAILS: "does not", CLOSE: "too close"}


class Comparison(NamedTuple):
    """That `metric` of `first`, minus that of `second`, lies on one side of `bound`."""

    metric: str
    first: Row
    second: Row | None
    above: bool
    bound: float = 0.0

    def __str__(self) -> str:
        (setting, method), second = self.first, self.second
        names = [METHODS[method].title, *([METHODS[second[1]].title] if second else [])]
        if second and second[0] != setting:
            names = [f"{names[0]} with OOD nodes", "without"]
        bound = f"{100 * self.bound:g}".replace("-", "−")
        return f"{NAMES[self.metric]}: {' − '.join(names)} {'>' if self.above else '<'} {bound}"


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


def _lower(first: str, second: str, metric: str = "ece", setting: str = "paper") -> Comparison:
    return Comparison(metric, (setting, first), (setting, second), above=False)


def _higher(
    first: str, second: str, metric: str, bound: float = 0, setting: str = "paper"
) -> Comparison:
    return Comparison(metric, (setting, first), (setting, second), True, bound)


def _beats(first: str, second: str) -> list[Comparison]:
    return [_lower(first, second), _higher(first, second, "accuracy", -0.01)]


def _ood_raises(metric: str, without: str, *methods: str) -> list[Comparison]:
    return [Comparison(metric, ("paper", m), (without, m), above=True) for m in methods]


def _slides(setting: str, head: str) -> dict[str, list[Comparison]]:
    def vanilla(variant: str) -> str:  # the one with the same head
        return "vanilla-linear" if (setting, variant) == ("paper", "eduq-v1") else "vanilla"

    return {
        f"Every variant lowers ECE ({head})": [
            _lower(v, vanilla(v), "ece", setting) for v in ANCHORED
        ],
        f"Every variant has comparable AUPR ({head})": [
            _higher(v, vanilla(v), "aupr", -0.01, setting) for v in ANCHORED
        ],
        f"v3 is the best calibrated ({head})": [
            _lower("eduq-v3", v, "ece", setting) for v in ANCHORED[:2]
        ],
    }


_READINGS = {"all-known": "against all classes known", "ood-deleted": "against deleting them"}
CLAIMS = {
    "The GCSO paper": {
        **{
            f"OOD nodes raise ECE ({r})": _ood_raises("ece", s, "gcn") for s, r in _READINGS.items()
        },
        **{
            f"They mix over- and under-confidence ({r})": _ood_raises("ece_mixed", s, "gcn")
            for s, r in _READINGS.items()
        },
        **{
            f"They weaken CaGCN and GATS ({r})": _ood_raises("ece", s, "cagcn", "gats")
            for s, r in _READINGS.items()
        },
        "Lowering OOD edges' weights lowers ECE": _beats("oracle", "gcn"),
        "GCSO beats GCN at comparable accuracy": _beats("gcso", "gcn"),
        "GCSO beats GERDQ at comparable accuracy": _beats("gcso", "gerdq"),
        "GCSO beats DCGC at comparable accuracy": _beats("gcso", "dcgc"),
        "GCSO improves CaGCN": [_lower("gcso+cagcn", "cagcn")],
        "GCSO improves GATS": [_lower("gcso+gats", "gats")],
        "The reward's entropy term matters": [_lower("gcso", "gcso-no-entropy")],
        "The reward's indicator term matters": [
            _lower("gcso", "gcso-no-indicator"),
            _higher("gcso", "gcso-no-indicator", "accuracy"),
        ],
        "GCSO weights OOD edges lower": [
            Comparison("weight_auroc", ("paper", "gcso"), None, True, 0.5)
        ],
        "Its weights lower GKDE's ECE": _beats("gcso+gkde", "gkde"),
        "Its weights improve GKDE's OOD detection": [_higher("gcso+gkde", "gkde", "ood_auroc")],
    },
    "Our checks of GCSO": {
        "GCSO beats the three controls": [
            _lower("gcso", control) for control in ("uniform", "shuffled", "gcso-untrained")
        ],
        "GCSO beats temperature scaling": [_lower("gcso", "gcn+ts")],
    },
    "The E-ΔUQ slides": _slides("paper", "dot product") | _slides("mlp", "MLP head"),
    "Our link calibrator": {
        "It has a lower Brier score than Platt scaling": [
            _lower("link-calibrator", "platt", "brier")
        ],
    },
    "Our open-world calibrator": {
        "It beats temperature scaling on all test nodes": [
            _lower("open-world", "gcn+ts", "open_ece")
        ],
        "It does so with labels chosen per class": [
            _lower("open-world", "gcn+ts", "open_ece", "per-class")
        ],
        "It costs under 0.5 points of accuracy": [_higher("open-world", "gcn", "accuracy", -0.005)],
        **{
            f"It costs under 1 point of ECE ({SETTINGS[s].title.replace('No', 'no')})": [
                _lower("open-world", "gcn+ts", "open_ece", s)._replace(bound=0.01)
            ]
            for s in STRESS[1:]
        },
    },
}


def _graphs(study: Study) -> list[str]:
    return [
        g for g in study.graphs(PUBLISHED_GRAPHS) if any(g in s.datasets for s in study.sources)
    ]


def reached(source: Source, comparisons: Sequence[Comparison]) -> dict[str, str]:
    """The verdict on each graph that has one."""
    found = {graph: verdict(source, graph, comparisons) for graph in source.datasets}
    return {graph: v for graph, v in found.items() if v and v != TOO_FEW}


def verdicts(study: Study) -> Table:
    """Claims by graphs. This run gets its own rows wherever it has enough seeds for a verdict."""
    found = {
        (topic, source.label, claim): reached(source, c)
        for topic in CLAIMS
        for source in study.sources
        for claim, c in CLAIMS[topic].items()
    }
    graphs = [graph for graph in _graphs(study) if any(graph in row for row in found.values())]
    groups: dict[str, Group] = {}
    for (topic, label, claim), row in found.items():
        if row:
            name = f"{topic} · {label}" if study.plan else topic
            cells = [Styled(_SHORT[v], _STYLES[v]) if (v := row.get(g)) else "" for g in graphs]
            groups.setdefault(name, Group(name)).rows.append([claim, *cells])
    caption = "Verdicts from the 95% paired t interval. A blank has no 10-seed run."
    return Table(caption, ["Claim", *map(title, graphs)], list(groups.values()))


def evidence(study: Study, *starts: str) -> Table:
    """The paired differences behind the verdicts; of all claims, or of those that start so."""
    claims = {claim: c for topic in CLAIMS.values() for claim, c in topic.items()}
    claims = {claim: c for claim, c in claims.items() if claim.startswith(starts or "")}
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
    scale, digits = (100, 2) if metric in PERCENT else (1, 3)
    margin = "" if math.isnan(finding.margin) else f" ± {scale * finding.margin:.{digits}f}"
    text = f"{scale * finding.mean:.{digits}f}{margin}".replace("-", "−")
    return Styled(text, _STYLES[finding.verdict])


def _agreement(source: Source) -> list[str]:
    """How near the means of Tables 3 and 4 are to the published ones."""
    gaps = [
        abs(np.mean(ours) - mean)
        for (table, graph, method, metric), (mean, _) in published().items()
        if table in ("gcso-3", "gcso-4")
        and (ours := per_seed(source, ("paper", method), [graph], metric))
    ]
    sentence = (
        f"Of {len(gaps)} published accuracies and ECEs in GCSO's Tables 3 and 4 ({source.label}), "
        f"we are within 1 point of {sum(gap <= 0.01 for gap in gaps)}, and within 3 of "
        f"{sum(gap <= 0.03 for gap in gaps)}."
    )
    return [sentence] if gaps else []


def summary(study: Study) -> Note:
    """The claims about the papers' methods, sorted by the verdict that most graphs give."""
    said = []
    for source in study.sources:
        said += _agreement(source)
        by_majority: dict[str, list[str]] = {HOLDS: [], FAILS: [], CLOSE: []}
        for topic, prefix in zip(list(CLAIMS)[:3], ("", "", "E-ΔUQ: "), strict=True):
            for claim, comparisons in CLAIMS[topic].items():
                if found := list(reached(source, comparisons).values()):
                    most = next(
                        (v for v in (HOLDS, FAILS) if found.count(v) > len(found) / 2), CLOSE
                    )
                    by_majority[most].append(
                        f"{prefix}{claim}, on {found.count(most)} of {len(found)} graphs"
                    )
        if any(by_majority.values()):
            holds, fails, rest = map(len, by_majority.values())
            said.append(
                f"Of {holds + fails + rest} claims, {holds} hold on most graphs, {fails} do not, "
                f"and {rest} are mixed or too close to call ({source.label})."
            )
            said += [
                f"{v.capitalize()}: {text}." for v in (HOLDS, FAILS) for text in by_majority[v]
            ]
    return Note(*said)


def advice(study: Study) -> Note:
    """For each need, the method with the best mean score over the committed run's graphs."""
    needs = [
        ("Some nodes may be of unknown classes", "open_ece", (*MAIN, *OPEN), "gcn+ts"),
        ("Only known classes matter", "nll", (*MAIN, *OPEN), "gcn+ts"),
        ("You predict links", "brier", ("vanilla", *ANCHORED, *LINK_CALIBRATORS), "platt"),
    ]
    source, said = study.committed, []
    for need, metric, methods, simplest in needs:
        graphs = [
            graph for graph in GRAPHS if all(source.records("paper", graph, m) for m in methods)
        ]
        found = {m: per_seed(source, ("paper", m), graphs, metric) for m in methods}
        if means := {method: float(np.mean(values)) for method, values in found.items() if values}:
            best, unit = min(means, key=means.__getitem__), "%" * (metric in PERCENT)
            said.append(
                f"{need}: of {len(means)} methods, {METHODS[best].title} has the lowest "
                f"{NAMES[metric]}, {number(metric, means[best])}{unit} against "
                f"{number(metric, means[simplest])}{unit} for {METHODS[simplest].title} "
                f"(committed means over {len(graphs)} graphs)."
            )
    return Note(*said)
