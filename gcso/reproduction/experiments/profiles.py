"""Which cells each part of the reproduction needs, and how many of them a profile runs."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from gcso.methods.checks import require_at_least, require_choice
from gcso.reproduction.data.benchmarks import BENCHMARKS, benchmark
from gcso.reproduction.experiments import registry as r
from gcso.reproduction.experiments.cells import Cell
from gcso.reproduction.experiments.registry import METHODS, method
from gcso.reproduction.experiments.settings import SETTINGS, STRESS

TABLE_3 = ("cora", "citeseer", "pubmed", "chameleon")
TABLE_4 = ("cs", "physics", "computers", "arxiv")
GRAPHS = TABLE_3 + TABLE_4
PUBLISHED_GRAPHS = (*GRAPHS, "photo")
BY_YEAR = "pubmed-years"
REPORTED_GRAPHS = (*PUBLISHED_GRAPHS, BY_YEAR)
LINK_GRAPHS = ("cora", "citeseer", "pubmed")

MAIN = (*r.PUBLISHED, *r.BASELINE, *r.CONTROLS)
PLAIN = ("gcn", *r.BASELINE)
CONTROLLED = (*PLAIN, "gcso", *r.CONTROLS)  # GCSO, and all that shows whether its learning helps
STRESSED = (*r.BASELINE, *r.OPEN)  # run under every way of choosing labels

Row = tuple[str, str]  # a setting and a method


class Block(NamedTuple):
    """Methods in one setting, on these of the papers' graphs and on any other graph."""

    setting: str
    methods: Sequence[str]
    graphs: Sequence[str] = GRAPHS

    def covers(self, dataset: str) -> bool:
        """Whether it runs on that graph. A user's own masks are never drawn anew."""
        if dataset in REPORTED_GRAPHS:
            return dataset in self.graphs
        setting = SETTINGS[self.setting]
        redraws = setting.labelling is not None and BENCHMARKS[dataset].has_own_masks
        return not redraws and setting.classes != "release"

    @property
    def rows(self) -> list[Row]:
        return [(self.setting, name) for name in self.methods]


# Each of these is also the rows of a table.
ORACLE = Block("paper", (*PLAIN, *r.ORACLE))
WITH_AND_WITHOUT = [
    Block(setting, (*PLAIN, "cagcn", "gats")) for setting in ("paper", "all-known", "ood-deleted")
]
RELEASED = [
    Block("release-classes", (*PLAIN, "gcso"), ("citeseer", "cs")),
    Block("release-classes", ("oodgat", "hyperu-gcn"), ("citeseer",)),
]
ABLATION = Block("paper", ("gcso", *r.ABLATED, *PLAIN), ("cora", "pubmed", "cs", "computers"))
BEST_CASE = Block("paper", ("gcso-untrained", "gcso", *r.BEST_CASE, *PLAIN), ("cora", "citeseer"))
CASE_STUDY = Block("paper", (*r.CASE_STUDY, *PLAIN), ("pubmed", "citeseer", "photo"))
LINKS = Block("paper", (*r.UNANCHORED, *r.ANCHORED, *r.LINK_CALIBRATORS), LINK_GRAPHS)
LINK_HEADS = [
    Block("mlp", (*r.UNANCHORED, *r.ANCHORED, "platt"), LINK_GRAPHS),
    Block("concat", ("vanilla", "eduq-v1", "platt"), LINK_GRAPHS),
]
YEARS = [Block(setting, STRESSED, [BY_YEAR]) for setting in ("paper", "all-known")]

_SECTIONS = {
    "empirical": [*WITH_AND_WITHOUT, ORACLE],
    "main": [Block("paper", MAIN), *RELEASED, BEST_CASE],
    "ablation": [ABLATION],
    "case-study": [CASE_STUDY],
    "links": [LINKS, *LINK_HEADS],
    "open-world": [
        Block("paper", (*MAIN, *r.RIVALS, *r.OPEN, *r.FAIR, *r.OPEN_PARTS, *r.ON_BACKBONES)),
        *(Block(setting, STRESSED) for setting in STRESS),
        *YEARS,
    ],
}
SECTIONS = tuple(_SECTIONS)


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


def _each(methods: Iterable[str], **seeds: int) -> dict[tuple[str, str], int]:
    return {(name, graph): count for name in methods for graph, count in seeds.items()}


# By method and graph, under the paper's protocol. GCSO's effects are small beside the spread over
# seeds, so its claims get as many as a few hours allow. These were fixed before the run.
MORE_SEEDS = (
    _each(CONTROLLED, cora=100, citeseer=100, pubmed=100, chameleon=100, computers=60)
    | _each(r.ABLATED, cora=100, pubmed=100)
    | _each(r.BEST_CASE, cora=20, citeseer=20)
)


@dataclass(frozen=True)
class Profile:
    """Which graphs and how many seeds to run.

    Args:
        budget: Caps the settings that it names.
        methods: Only these. By default all run, except those in `skips`.
        more_seeds: In place of `seeds`, by method and graph, under the paper's protocol.
    """

    datasets: Sequence[str]
    seeds: int
    budget: Mapping[str, int] = field(default_factory=dict)
    methods: Sequence[str] | None = None
    skips: Sequence[str] = ()
    more_seeds: Mapping[tuple[str, str], int] = field(default_factory=dict)

    def cells(self, section: str | None = None) -> list[Cell]:
        """The cells of one section, or of all, seed by seed."""
        seeds = {
            (name, dataset, block.setting): self._seeds_of(name, dataset, block.setting)
            for dataset in self.datasets
            for block in blocks(section)
            for name in block.methods
            if block.covers(dataset) and self._runs(name)
        }
        return [
            Cell(name, dataset, seed, setting, self.budget)
            for seed in range(max(seeds.values(), default=0))
            for (name, dataset, setting), count in seeds.items()
            if seed < count
        ]

    def _runs(self, name: str) -> bool:
        return name not in self.skips if self.methods is None else name in self.methods

    def _seeds_of(self, name: str, dataset: str, setting: str) -> int:
        return (
            self.more_seeds.get((name, dataset), self.seeds) if setting == "paper" else self.seeds
        )


PROFILES = {
    "smoke": Profile(["digits"], 2, {"epochs": 20, "episodes": 3}),
    "quick": Profile(["cora", "citeseer"], 3, skips=tuple(r.BEST_CASE)),
    "paper": Profile([g for g in REPORTED_GRAPHS if g != "arxiv"], 10, more_seeds=MORE_SEEDS),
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
        chosen = replace(chosen, seeds=seeds, more_seeds={})
    return chosen
