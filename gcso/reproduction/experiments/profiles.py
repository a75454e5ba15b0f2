"""Which cells each part of the reproduction needs, and how many of them a profile runs."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from gcso.methods.checks import require_at_least, require_choice
from gcso.methods.models.backbones import BACKBONES
from gcso.reproduction.data.benchmarks import BENCHMARKS, benchmark
from gcso.reproduction.experiments.cells import Cell
from gcso.reproduction.experiments.registry import DETECTORS, METHODS, method
from gcso.reproduction.experiments.settings import STRESS

TABLE_3, TABLE_4 = (
    ("cora", "citeseer", "pubmed", "chameleon"),
    ("cs", "physics", "computers", "arxiv"),
)
GRAPHS = TABLE_3 + TABLE_4
PUBLISHED_GRAPHS = (*GRAPHS, "photo")
BY_YEAR = "pubmed-years"
REPORTED_GRAPHS = (*PUBLISHED_GRAPHS, BY_YEAR)
LINK_GRAPHS = ("cora", "citeseer", "pubmed")

MAIN = (
    *("gcn", "gcl", "oodgat", "hyperu-gcn", "cagcn", "gats", "gerdq", "dcgc"),
    *("gcso", "gcso+cagcn", "gcso+gats", "gcn+ts", "uniform", "shuffled", "gcso-untrained"),
)
PLAIN = ("gcn", "gcn+ts")
OPEN = ("gets", "gnnsafe", "open-world", "open-world-random")
STRESSED = ("gcn+ts", "open-world", "open-world-random")
FAIR = ("gcn-all-labels", "open-world-keep", "open-world-evidence-only")
OPEN_PARTS = tuple(name for name in METHODS if name.startswith("open-world-no-"))
ON_BACKBONES = tuple(
    name
    for kind in BACKBONES
    for name in (
        f"{kind}+ts",
        *(f"{kind}+{detector}" for detector in DETECTORS),
        "open-world" if kind == "gcn" else f"{kind}+open-world",
    )
)
ANCHORED = ("eduq-v1", "eduq-v2", "eduq-v3")
LINK_CALIBRATORS = ("platt", "evidence-only", "link-calibrator")


class Block(NamedTuple):
    """Methods in one setting, on these of the papers' graphs and on any other graph."""

    setting: str
    methods: Sequence[str]
    graphs: Sequence[str] = GRAPHS

    def covers(self, dataset: str) -> bool:
        return dataset in self.graphs or dataset not in REPORTED_GRAPHS


_SECTIONS = {
    "empirical": [
        Block("paper", (*PLAIN, "cagcn", "gats", "oracle")),
        *(Block(name, (*PLAIN, "cagcn", "gats")) for name in ("all-known", "ood-deleted")),
    ],
    "main": [
        Block("paper", MAIN),
        Block("release-classes", (*PLAIN, "gcso"), ("citeseer", "cs")),
        Block("release-classes", ("oodgat", "hyperu-gcn"), ("citeseer",)),
    ],
    "ablation": [
        Block(
            "paper",
            (*PLAIN, "gcso", "gcso-no-entropy", "gcso-no-indicator"),
            ("cora", "pubmed", "cs", "computers"),
        ),
    ],
    "case-study": [Block("paper", (*PLAIN, "gkde", "gcso+gkde"), ("citeseer", "pubmed", "photo"))],
    "links": [
        Block("paper", ("vanilla", "v1-unanchored", *ANCHORED, *LINK_CALIBRATORS), LINK_GRAPHS),
        Block("mlp", ("vanilla", "v1-unanchored", *ANCHORED, "platt"), LINK_GRAPHS),
        Block("concat", ("vanilla", "eduq-v1", "platt"), LINK_GRAPHS),
    ],
    "open-world": [
        Block("paper", (*MAIN, *OPEN, *FAIR, *OPEN_PARTS, *ON_BACKBONES)),
        *(Block(name, STRESSED) for name in STRESS),
        *(Block(name, STRESSED, [BY_YEAR]) for name in ("paper", "all-known")),
    ],
}


def added_methods() -> list[str]:
    """Registered methods that no table names. They join the main one."""
    named = {name for blocks in _SECTIONS.values() for block in blocks for name in block.methods}
    return [name for name in METHODS if name not in named]


def blocks(section: str | None = None) -> list[Block]:
    """The blocks of one section, or of all."""
    sections = _SECTIONS | {"main": [*_SECTIONS["main"], Block("paper", added_methods())]}
    if section is None:
        return [block for listed in sections.values() for block in listed]
    require_choice(section, sections, "section")
    return sections[section]


@dataclass(frozen=True)
class Profile:
    datasets: Sequence[str]
    seeds: int
    budget: Mapping[str, int] = field(default_factory=dict)
    methods: Sequence[str] | None = None

    def cells(self, section: str | None = None) -> list[Cell]:
        wanted = dict.fromkeys(
            (name, dataset, seed, block.setting)
            for seed in range(self.seeds)
            for dataset in self.datasets
            for block in blocks(section)
            for name in block.methods
            if block.covers(dataset) and (self.methods is None or name in self.methods)
            if block.setting != "release-classes" or BENCHMARKS[dataset].release_classes
        )
        return [Cell(*cell, budget=self.budget) for cell in wanted]


PROFILES = {
    "smoke": Profile(["digits"], 2, {"epochs": 20, "episodes": 3}),
    "quick": Profile(["cora", "citeseer"], 3),
    "paper": Profile([name for name in REPORTED_GRAPHS if name != "arxiv"], 10),
}


def profile(
    name: str,
    datasets: Iterable[str] | None = None,
    methods: Iterable[str] | None = None,
    seeds: int | None = None,
) -> Profile:
    """A named profile, with its graphs, methods or number of seeds replaced."""
    require_choice(name, PROFILES, "profile")
    chosen = PROFILES[name]
    if datasets:
        chosen = replace(chosen, datasets=[d.lower() for d in datasets if benchmark(d)])
    if methods:
        chosen = replace(chosen, methods=[m for m in methods if method(m)])
    if seeds is not None:
        require_at_least(1, seeds=seeds)
        chosen = replace(chosen, seeds=seeds)
    return chosen
