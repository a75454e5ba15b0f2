"""What the papers claim, and what we claim, as comparisons of scores."""

from collections.abc import Sequence
from typing import NamedTuple

from gcso.reproduction.experiments.profiles import Row
from gcso.reproduction.experiments.registry import ANCHORED, BEST_CASE, CONTROLS, METHODS
from gcso.reproduction.experiments.settings import ALL_KNOWN, SETTINGS, WITH_OOD
from gcso.reproduction.report.measures import NAMES

COMPARABLE = -0.01  # "comparable" accuracy or AUPR is less than a point lower
CHANCE = 0.5  # an AUROC's

GCSO_PAPER, SLIDES = "Claims of the GCSO paper", "Claims of the E-ΔUQ slides"
OUR_CHECKS, OUR_METHODS = "Our own checks of GCSO", "Our claims for our own calibrators"


class Comparison(NamedTuple):
    """That `metric` of `first`, minus that of `second`, lies on one side of `bound`."""

    metric: str
    first: Row
    second: Row | None  # None stands for chance
    above: bool
    bound: float = 0.0

    @property
    def methods(self) -> list[str]:
        return [row[1] for row in (self.first, self.second) if row]

    @property
    def sides(self) -> tuple[str, str]:
        """The first and the second, in words."""
        first, second = [*(METHODS[name].title for name in self.methods), "chance"][:2]
        if self.second and self.second[0] != self.first[0]:
            return f"{first} with OOD nodes", f"{second} without"
        return first, second

    @property
    def difference(self) -> str:
        """Such as "GCSO − GCN"."""
        return " − ".join(self.sides)

    def __str__(self) -> str:
        bound = f"{100 * self.bound:g}".replace("-", "−")
        return f"{NAMES[self.metric]}: {self.difference} {'>' if self.above else '<'} {bound}"


class Claim(NamedTuple):
    """A sentence that holds if all its comparisons do."""

    text: str
    comparisons: Sequence[Comparison]
    author: str
    central: bool = False  # it answers its page's question


def _lower(first: str, second: str, metric: str = "ece", setting: str = "paper") -> Comparison:
    return Comparison(metric, (setting, first), (setting, second), above=False)


def _higher(
    first: str, second: str, metric: str, bound: float = 0, setting: str = "paper"
) -> Comparison:
    return Comparison(metric, (setting, first), (setting, second), True, bound)


def _beats(first: str, second: str) -> list[Comparison]:
    return [_lower(first, second), _higher(first, second, "accuracy", COMPARABLE)]


def _paper(text: str, comparisons: Sequence[Comparison], central: bool = False) -> Claim:
    return Claim(text, comparisons, GCSO_PAPER, central)


def _ood_nodes(verb: str, metric: str, methods: Sequence[str], central: bool) -> list[Claim]:
    """One claim for each reading of "without OOD nodes"."""
    readings = {"all-known": "against all classes known", "ood-deleted": "against deleting them"}
    return [
        _paper(
            f"OOD nodes {verb} ({reading})",
            [Comparison(metric, ("paper", m), (without, m), above=True) for m in methods],
            central,
        )
        for without, reading in readings.items()
    ]


def _slides(setting: str, head: str) -> list[Claim]:
    """The slides' three observations. Each variant faces the same model with no anchor."""
    pairs = [(name, "v1-unanchored" if name == "eduq-v1" else "vanilla") for name in ANCHORED]
    calibrated = [_lower(*pair, "ece", setting) for pair in pairs]
    ranking = [_higher(*pair, "aupr", COMPARABLE, setting) for pair in pairs]
    best = [_lower("eduq-v3", other, "ece", setting) for other in ("eduq-v1", "eduq-v2")]
    return [
        Claim(f"Every E-ΔUQ variant lowers ECE ({head})", calibrated, SLIDES, central=True),
        Claim(f"Every E-ΔUQ variant has comparable AUPR ({head})", ranking, SLIDES),
        Claim(f"E-ΔUQ v3 is the best calibrated ({head})", best, SLIDES),
    ]


def _weighs_ood_edges_lower(method: str) -> Comparison:
    return Comparison("weight_auroc", ("paper", method), None, above=True)


def _best_case(method: str) -> list[Claim]:
    """Whether an agent that is given more updates learns something of use."""
    agent = METHODS[method].title.replace("GCSO,", "With")
    return [
        Claim(
            f"{agent}, GCSO beats its untrained self", _beats(method, "gcso-untrained"), OUR_CHECKS
        ),
        Claim(f"{agent}, OOD edges weigh less", [_weighs_ood_edges_lower(method)], OUR_CHECKS),
    ]


def _against_temperature(setting: str) -> Comparison:
    return _lower("open-world", "gcn+ts", "open_ece", setting)


def _labels(setting: str) -> str:
    return SETTINGS[setting].title.partition(", ")[2]


GCSO_MAIN = _paper("GCSO beats the GCN at comparable accuracy", _beats("gcso", "gcn"), True)
_DOT, _MLP = _slides("paper", "dot-product decoder"), _slides("mlp", "MLP decoder")
EDUQ_MAIN = _DOT[0], _MLP[0]
WITH_MORE_UPDATES = [claim for name in BEST_CASE for claim in _best_case(name)]

# By the section of the report that tests them.
CLAIMS = {
    "empirical": [
        *_ood_nodes("raise the GCN's ECE", "ece", ["gcn"], central=True),
        *_ood_nodes("mix over- and under-confidence", "ece_mixed", ["gcn"], central=False),
        *_ood_nodes("weaken CaGCN and GATS", "ece", ["cagcn", "gats"], central=False),
        _paper(
            "Lowering OOD edges' weights lowers ECE at comparable accuracy", _beats("oracle", "gcn")
        ),
    ],
    "main": [
        GCSO_MAIN,
        _paper("GCSO beats GERDQ at comparable accuracy", _beats("gcso", "gerdq"), True),
        _paper("GCSO beats DCGC at comparable accuracy", _beats("gcso", "dcgc"), True),
        _paper("GCSO improves CaGCN", [_lower("gcso+cagcn", "cagcn")]),
        _paper("GCSO improves GATS", [_lower("gcso+gats", "gats")]),
        _paper("GCSO weights OOD edges lower", [_weighs_ood_edges_lower("gcso")]),
        Claim(
            "GCSO beats weights that nothing learned",
            [_lower("gcso", control) for control in CONTROLS],
            OUR_CHECKS,
            central=True,
        ),
        Claim("GCSO beats temperature scaling", [_lower("gcso", "gcn+ts")], OUR_CHECKS, True),
        *WITH_MORE_UPDATES,
    ],
    "ablation": [
        _paper("The reward's entropy term matters", [_lower("gcso", "gcso-no-entropy")], True),
        _paper(
            "The reward's indicator term matters",
            [_lower("gcso", "gcso-no-indicator"), _higher("gcso", "gcso-no-indicator", "accuracy")],
            central=True,
        ),
    ],
    "case-study": [
        _paper(
            "GCSO's weights lower GKDE's ECE at comparable accuracy",
            _beats("gcso+gkde", "gkde"),
            central=True,
        ),
        _paper(
            "GCSO's weights improve GKDE's OOD detection",
            [_higher("gcso+gkde", "gkde", "ood_auroc")],
            central=True,
        ),
    ],
    "links": [
        *_DOT,
        *_MLP,
        Claim(
            "The link calibrator has a lower Brier score than Platt scaling",
            [_lower("link-calibrator", "platt", "brier")],
            OUR_METHODS,
        ),
    ],
    "open-world": [
        Claim(
            "The open-world calibrator beats temperature scaling on all test nodes",
            [_against_temperature("paper")],
            OUR_METHODS,
            central=True,
        ),
        *(
            Claim(f"It does so with {_labels(s)}", [_against_temperature(s)], OUR_METHODS)
            for s in WITH_OOD
        ),
        Claim(
            "The open-world calibrator costs under 0.5 points of accuracy",
            [_higher("open-world", "gcn", "accuracy", -0.005)],
            OUR_METHODS,
            central=True,
        ),
        *(
            Claim(
                f"With no OOD node and {_labels(s)}, it costs under 1.5 points of ECE",
                [_against_temperature(s)._replace(bound=0.015)],
                OUR_METHODS,
            )
            for s in ALL_KNOWN
        ),
    ],
}


def of_section(section: str | None) -> list[Claim]:
    """One section's claims, or all."""
    return CLAIMS[section] if section else [claim for listed in CLAIMS.values() for claim in listed]
