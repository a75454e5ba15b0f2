"""The records behind a page: the committed run's, and this run's if there is one."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from gcso.display.markup import Prose
from gcso.files import COMMITTED
from gcso.reproduction.data.benchmarks import BENCHMARKS
from gcso.reproduction.data.sources import DataUnavailable
from gcso.reproduction.experiments import grid, profiles, records
from gcso.reproduction.experiments.plugins import load_plugin
from gcso.reproduction.experiments.records import Record
from gcso.reproduction.report import versions
from gcso.reproduction.report.paired import FEWEST_SEEDS

COMMITTED_RUN, THIS_RUN = "committed", "this run"
FELL_BACK = "No benchmark could be had, so this run used the embedded graph, digits."


class Source:
    """One run's records, by setting, graph and method.

    `earlier` lists the methods whose records come from an earlier version of their code.
    """

    def __init__(self, label: str, found: Iterable[Record], earlier: Sequence[str] = ()) -> None:
        self.label, self.all, self.earlier = label, list(found), earlier
        self._cells: dict[tuple[str, str, str], list[Record]] = defaultdict(list)
        for record in sorted(self.all, key=records.Name.of):
            self._cells[record["setting"], record["dataset"], record["method"]].append(record)
        self.datasets = list(dict.fromkeys(record["dataset"] for record in self.all))

    def mark(self, methods: Iterable[str]) -> str:
        """A dagger, if any of these methods' results is of an earlier version."""
        return " †" if any(method in self.earlier for method in methods) else ""

    def records(self, setting: str, dataset: str, method: str) -> list[Record]:
        """By rising seed."""
        return self._cells.get((setting, dataset, method), [])

    def on_shared_seeds(self, rows: Iterable[profiles.Row], graphs: Sequence[str]) -> "Source":
        """These graphs' records, for only the seeds that every row has on all of them.

        A seed also draws the split, so means over different seeds cannot be compared. A row that
        was not run limits no other.
        """
        cells = [self.records(setting, g, method) for setting, method in rows for g in graphs]
        seeds = [{record["seed"] for record in cell} for cell in cells if cell]
        shared = set.intersection(*seeds) if seeds else set()
        kept = (r for r in self.all if r["dataset"] in graphs and r["seed"] in shared)
        return Source(self.label, kept, self.earlier)

    def values(self, setting: str, dataset: str, method: str, metric: str) -> dict[int, float]:
        """By seed, leaving out the seeds for which the score is undefined."""
        if metric == "nll_ratio":
            ours, base = (self.values(setting, dataset, m, "nll") for m in (method, "gcn+ts"))
            seeds = sorted(ours.keys() & base.keys())
            return {s: ours[s] / float(np.mean([base[t] for t in seeds])) for s in seeds}
        found = {r["seed"]: _score(r, metric) for r in self.records(setting, dataset, method)}
        return {seed: value for seed, value in found.items() if value is not None}


def _score(record: Record, metric: str) -> Any:
    """A recorded score, or one that follows from them."""
    test = record["scores"]["test"]
    low, high = test.get("ood_share_low"), test.get("ood_share_high")
    match metric:
        case "seconds":
            return record["seconds"]
        case "val_aupr":
            return record["scores"]["val"]["aupr"]
        case "ece_mixed":
            return min(test["ece_over"], test["ece_under"])
        case "share_covered" if low is not None:
            return float(low <= test["true_ood_share"] <= high)
        case "share_error" if test.get("ood_share") is not None:
            return abs(test["ood_share"] - test["true_ood_share"])
        case "share_width" if low is not None:
            return high - low
    return test.get(metric)


@dataclass
class Plan:
    """A profile, cut down to the graphs that can be had."""

    profile: profiles.Profile
    not_run: dict[str, str]  # graph → reason
    fell_back: bool

    @staticmethod
    def of(profile: profiles.Profile, not_run: dict[str, str] | None = None) -> "Plan":
        not_run = dict(not_run or {})
        for name in set(profile.datasets) - set(not_run):
            try:
                BENCHMARKS[name].fetch()
            except DataUnavailable as error:
                not_run[name] = str(error)
        at_hand = [name for name in profile.datasets if name not in not_run]
        return Plan(replace(profile, datasets=at_hand or ["digits"]), not_run, not at_hand)


class Study:
    """With no `folder`, the committed records. With one, the section's missing runs are computed.

    The other arguments are those of `gcso reproduce`. `not_run` gives the reason for each graph
    that is already known to be unavailable.
    """

    def __init__(
        self,
        section: str | None,
        folder: str | Path | None = None,
        profile: str = "quick",
        datasets: Sequence[str] | None = None,
        methods: Sequence[str] | None = None,
        seeds: int | None = None,
        jobs: int | None = None,
        device: str = "auto",
        scheduler: str | None = None,
        not_run: dict[str, str] | None = None,
        plugin: str | Path | None = None,
        *,
        compute: bool = True,
    ) -> None:
        if plugin:
            load_plugin(plugin)
        wanted = profiles.profile(profile, datasets, methods, seeds)
        committed = records.read_all(COMMITTED)
        self.committed = Source(COMMITTED_RUN, committed, versions.earlier_methods(committed))
        self.sources, self.name = [self.committed], profile
        self._blocks = profiles.blocks(section)
        self.plan: Plan | None = None
        self.missing: list[str] = []
        if not folder:
            return
        self.plan = Plan.of(wanted, not_run)
        cells, folder = self.plan.profile.cells(section), Path(folder).expanduser()
        if compute:
            try:
                grid.complete(cells, folder, jobs=jobs, device=device, scheduler=scheduler)
            except grid.GridError as error:
                print(error)
        found = grid.finished(cells, folder)
        done = set(map(records.Name.of, found))
        self.missing = [str(cell) for cell in cells if cell.name not in done]
        self.sources.insert(0, Source(THIS_RUN, found))

    def graphs(self, listed: Iterable[str]) -> list[str]:
        """The listed graphs, after any of the run's own that the papers do not have."""
        own = [d for s in self.sources for d in s.datasets if d not in profiles.REPORTED_GRAPHS]
        return list(dict.fromkeys([*own, *listed]))

    def freshest(self, dataset: str, cells: Iterable[tuple[str, str]]) -> Source | None:
        """The first source with the most of these (setting, method) cells on a graph, if any."""
        cells = list(cells)
        counts = [sum(bool(s.records(c[0], dataset, c[1])) for c in cells) for s in self.sources]
        return self.sources[counts.index(max(counts))] if max(counts) else None

    def __repr__(self) -> str:
        return repr(self.about())

    def _repr_html_(self) -> str:
        return self.about()._repr_html_()

    def about(self) -> Prose:
        """Where the numbers come from, and what is missing or out of date."""
        said = self._about_this_run(self.plan) if self.plan else []
        said.append(f"The committed run, which comes with the kit, has {_describe(self.committed)}")
        shown = {method for block in self._blocks for method in block.methods}
        if earlier := [method for method in self.committed.earlier if method in shown]:
            said.append(
                "† **The committed results of some methods come from an earlier version,** so the "
                "present code gives other numbers. This command names them and reruns them: "
                f"`{versions.rerun_command(earlier)}`"
            )
        lacking = [
            graph
            for graph in profiles.REPORTED_GRAPHS
            if graph not in self.committed.datasets and any(b.covers(graph) for b in self._blocks)
        ]
        if lacking:
            said.append(
                f"The committed run lacks {listing(map(title, lacking))}. To run that: "
                f"`gcso reproduce --profile paper --datasets {' '.join(lacking)}`"
            )
        return Prose(*said)

    def _about_this_run(self, plan: Plan) -> list[str]:
        budget = " and ".join(f"{n} {what}" for what, n in plan.profile.budget.items())
        limit = f", with at most {budget}" if budget else ""
        said = [FELL_BACK] if plan.fell_back else []
        said.append(f"This run (the {self.name} profile{limit}) has {_describe(self.sources[0])}")
        if plan.profile.seeds < FEWEST_SEEDS:
            said[-1] += f" A verdict takes {FEWEST_SEEDS} seeds, so this run gives none."
        said += [f"{title(name)} was not run. {why}" for name, why in plan.not_run.items()]
        if self.missing:
            said.append(f"{len(self.missing)} runs failed, such as {self.missing[0]}.")
        return said


def title(dataset: str) -> str:
    """A graph's name as pages show it."""
    return BENCHMARKS[dataset].title if dataset in BENCHMARKS else dataset


def listing(names: Iterable[str]) -> str:
    """Such as "Cora, CS and Photo"."""
    *first, last = names
    return f"{', '.join(first)} and {last}" if first else last


def _describe(source: Source) -> str:
    if not source.all:
        return "no records."
    by_device: dict[str, set[str]] = defaultdict(set)
    for record in source.all:
        device = "a CPU" if record["device"] == "cpu" else record["device"]
        by_device[device].add(title(record["dataset"]))
    places = "; ".join(f"{listing(sorted(v))}, on {k}" for k, v in sorted(by_device.items()))
    seeds = Counter(records.Name.of(record)._replace(seed=0) for record in source.all).values()
    span = " to ".join(map(str, sorted({min(seeds), max(seeds)})))
    return f"{len(source.all):,} records, from {span} seed{'s' * (span != '1')}: {places}."
