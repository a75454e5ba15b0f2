"""Which method to use for which need, by the committed run, and what its limits are."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gcso.display.markup import Prose
from gcso.reproduction.experiments.profiles import GRAPHS, LINKS, MAIN
from gcso.reproduction.experiments.registry import RIVALS
from gcso.reproduction.experiments.settings import WITH_OOD
from gcso.reproduction.report.measures import NAMES, PERCENT, number
from gcso.reproduction.report.study import Source, Study
from gcso.reproduction.report.tables import per_seed


class Need(NamedTuple):
    """A user's case, the score that matters there, the candidates and the simplest of them."""

    case: str
    metric: str
    methods: Sequence[str]
    simplest: str


# Declaring the labels random wins on these splits, but is bad advice for labels that are not.
_FOR_NODES = (*MAIN, *RIVALS, "open-world")
NEEDS = (
    Need("If some nodes may be of unknown classes", "open_ece", _FOR_NODES, "gcn+ts"),
    Need("If only the known classes matter", "nll", _FOR_NODES, "gcn+ts"),
    Need("If you predict links", "brier", LINKS.methods, "platt"),
)
IN_CODE = {
    "gcn+ts": "gcso.TemperatureScaling()",
    "open-world": "gcso.OpenWorldCalibrator()",
    "platt": "gcso.PlattScaling()",
    "link-calibrator": "gcso.LinkCalibrator()",
}
LIMITS = {
    "open-world": (
        "It is largely a second classifier, fitted to the train and validation labels, so it can "
        "change your model's predictions; `keep_predictions=True` keeps them. It needs unknown "
        "classes to differ from the known ones in features or neighbours, and where classes "
        "overlap it can miss many. With biased labels, no method can be sure whether an unlabelled "
        "cluster is a new class, so it hedges, and tends to report too few unknown nodes."
    ),
    "link-calibrator": (
        "It adds evidence of its own, so it can change your model's ranking; `gcso.PlattScaling()` "
        "keeps it. Its probabilities assume the share of true links that it was fitted on, unless "
        "you pass `prevalence=`."
    ),
}


def advice(study: Study) -> Prose:
    """For each need, the method with the best mean score over the committed run's graphs."""
    source, said, chosen = study.committed, [], []
    for need in NEEDS:
        graphs = [g for g in GRAPHS if all(source.records("paper", g, m) for m in need.methods)]
        if not graphs:
            continue
        means = {
            method: float(np.mean(per_seed(source, ("paper", method), graphs, need.metric)))
            for method in need.methods
        }
        best, unit = min(means, key=means.__getitem__), "%" * (need.metric in PERCENT)
        chosen.append(best)
        said.append(
            f"**{need.case}**, use `{_call(best)}`{source.mark([best])}. Over {len(graphs)} graphs "
            f"it has the lowest {NAMES[need.metric]} of {len(means)} methods: "
            f"{number(need.metric, means[best])}{unit}, against "
            f"{number(need.metric, means[need.simplest])}{unit} for `{_call(need.simplest)}`."
        )
    for method in dict.fromkeys(method for method in chosen if method in LIMITS):
        said += limits(study, method).sentences
    return Prose(*said)


def limits(study: Study, method: str) -> Prose:
    """What a user should know before trusting one of the methods in `LIMITS`."""
    coverage = _coverage(study.committed, method)
    return Prose(f"**Limits of** `{_call(method)}`. {LIMITS[method]}{coverage}")


def _call(method: str) -> str:
    return IN_CODE.get(method, f'gcso.run("{method}", data)')


def _coverage(source: Source, method: str) -> str:
    """How often the method's interval for the share of unknown nodes held, if it has one."""
    covered = [
        value
        for setting in WITH_OOD
        for graph in GRAPHS
        for value in source.values(setting, graph, method, "share_covered").values()
    ]
    if not covered:
        return ""
    return (
        " Its interval for the share of unknown nodes aims to hold in 90% of runs; where there "
        f"were such nodes, it held in {np.mean(covered):.0%}."
    )
