"""What the papers claim, and what we claim, as comparisons of scores."""

from typing import NamedTuple

from gcso.reproduction.experiments.profiles import ANCHORED
from gcso.reproduction.experiments.registry import METHODS
from gcso.reproduction.experiments.settings import ALL_KNOWN, SETTINGS, WITH_OOD
from gcso.reproduction.report.tables import NAMES, Row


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
    def vanilla(variant: str) -> str:  # the same model with no anchor
        return "v1-unanchored" if variant == "eduq-v1" else "vanilla"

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
        "Lowering OOD edges' weights lowers ECE at comparable accuracy": _beats("oracle", "gcn"),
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
        "Its weights lower GKDE's ECE at comparable accuracy": _beats("gcso+gkde", "gkde"),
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
        **{
            f"It does so with {SETTINGS[s].title.partition(', ')[2]}": [
                _lower("open-world", "gcn+ts", "open_ece", s)
            ]
            for s in WITH_OOD
        },
        "It costs under 0.5 points of accuracy": [_higher("open-world", "gcn", "accuracy", -0.005)],
        **{
            f"It costs under 1.5 points of ECE ({SETTINGS[s].title.replace('No', 'no')})": [
                _lower("open-world", "gcn+ts", "open_ece", s)._replace(bound=0.015)
            ]
            for s in ALL_KNOWN
        },
    },
}


def starting(*starts: str) -> dict[str, dict[str, list[Comparison]]]:
    """By topic, the claims that start with any of these words; with none, all claims."""
    return {
        topic: {claim: c for claim, c in listed.items() if claim.startswith(starts or "")}
        for topic, listed in CLAIMS.items()
    }
