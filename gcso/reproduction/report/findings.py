"""Sentences that state results. They are generated from the records, so they cannot go stale."""

from collections import Counter

import numpy as np

from gcso.display.markup import Note
from gcso.reproduction.experiments.profiles import ANCHORED, GRAPHS, LINK_CALIBRATORS, MAIN, OPEN
from gcso.reproduction.experiments.registry import METHODS
from gcso.reproduction.report.claims import CLAIMS
from gcso.reproduction.report.study import Source, Study, title
from gcso.reproduction.report.tables import NAMES, PERCENT, number, per_seed, published
from gcso.reproduction.report.verdicts import CLOSE, FAILS, HOLDS, reached

_PAPERS = {"The GCSO paper": "", "Our checks of GCSO": "", "The E-ΔUQ slides": "E-ΔUQ: "}
_CENTRAL = (
    "GCSO beats GCN at comparable accuracy",
    "GCSO beats temperature scaling",
    "E-ΔUQ: Every variant lowers ECE (dot product)",
)


def _gaps(source: Source, setting: str) -> dict[tuple[str, str, str], float]:
    """(graph, method, metric) → how far our mean is from the one in GCSO's Tables 3 and 4."""
    return {
        (graph, method, metric): abs(float(np.mean(ours)) - mean)
        for (table, graph, method, metric), (mean, _) in published().items()
        if table in ("gcso-3", "gcso-4")
        and (ours := per_seed(source, (setting, method), [graph], metric))
    }


def summary(study: Study) -> Note:
    """How near we are to the published figures, and how the claims about their methods fare."""
    said = []
    for source in study.sources:
        label = f" ({source.label})" if study.plan else ""
        if gaps := _gaps(source, "paper").values():
            said.append(
                f"Of {len(gaps)} published accuracies and ECEs in GCSO's Tables 3 and 4, ours are "
                f"within 1 point of {sum(gap <= 0.01 for gap in gaps)}, and within 3 of "
                f"{sum(gap <= 0.03 for gap in gaps)}{label}."
            )
        said += _claims(source, label)
    return Note(*said)


def _claims(source: Source, label: str) -> list[str]:
    """The central claims, a count of all, then the others on which most graphs agree."""
    tallies = {
        prefix + claim: Counter(found.values())
        for topic, prefix in _PAPERS.items()
        for claim, comparisons in CLAIMS[topic].items()
        if (found := reached(source, comparisons))
    }
    if not tallies:
        return []
    holds, fails = (
        [claim for claim, tally in tallies.items() if tally[verdict] > tally.total() / 2]
        for verdict in (HOLDS, FAILS)
    )

    def sentence(claim: str) -> str:
        tally = tallies[claim]
        counts = [f"{v} on {tally[v]}" for v in (HOLDS, FAILS, CLOSE) if tally[v]]
        return f"“{claim}”: {', '.join(counts)} of {tally.total()} graphs."

    return [
        *(sentence(claim) for claim in _CENTRAL if claim in tallies),
        f"Of all {len(tallies)} claims, {len(holds)} hold on most graphs, {len(fails)} do not, and "
        f"{len(tallies) - len(holds) - len(fails)} are mixed or too close to call{label}.",
        *(sentence(claim) for claim in holds + fails if claim not in _CENTRAL),
    ]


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


def advice(study: Study) -> Note:
    """For each need, the method with the best mean score over the committed run's graphs."""
    # Declaring the labels random wins on these splits, and is bad advice for labels that are not.
    for_nodes = [method for method in (*MAIN, *OPEN) if method != "open-world-random"]
    needs = [
        ("Some nodes may be of unknown classes", "open_ece", for_nodes, "gcn+ts"),
        ("Only known classes matter", "nll", for_nodes, "gcn+ts"),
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
