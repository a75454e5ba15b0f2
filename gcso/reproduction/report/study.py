"""The records behind a page: the committed run's, and this run's if there is one."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from gcso.display.markup import Note
from gcso.files import COMMITTED
from gcso.reproduction.data.benchmarks import BENCHMARKS
from gcso.reproduction.data.sources import DataUnavailable
from gcso.reproduction.experiments import grid, profiles, records
from gcso.reproduction.experiments.records import Record

COMMITTED_RUN, THIS_RUN = "committed", "this run"


class Source:
    """One run's records, by setting, graph and method."""

    def __init__(self, label: str, found: Iterable[Record]) -> None:
        self.label, self.all = label, list(found)
        self._cells: dict[tuple[str, str, str], list[Record]] = defaultdict(list)
        for record in sorted(self.all, key=records.Name.of):
            self._cells[record["setting"], record["dataset"], record["method"]].append(record)
        self.datasets = list(dict.fromkeys(record["dataset"] for record in self.all))

    def records(self, setting: str, dataset: str, method: str) -> list[Record]:
        return self._cells.get((setting, dataset, method), [])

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
        *,
        compute: bool = True,
    ) -> None:
        wanted = profiles.profile(profile, datasets, methods, seeds)
        self.committed = Source(COMMITTED_RUN, records.read_all(COMMITTED))
        self.sources, self.name = [self.committed], profile
        self._blocks = profiles.blocks(section)
        self.plan: Plan | None = None
        self.missing: list[str] = []
        if not folder:
            return
        self.plan = Plan.of(wanted, not_run)
        cells = self.plan.profile.cells(section)
        if compute:
            try:
                grid.complete(cells, Path(folder), jobs=jobs, device=device, scheduler=scheduler)
            except grid.GridError as error:
                print(error)
        found = grid.finished(cells, Path(folder))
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

    def about(self) -> Note:
        said = []
        if self.plan:
            if self.plan.fell_back:
                said.append(
                    "No benchmark could be had, so this run used the embedded graph, digits."
                )
            budget = ", ".join(f"{n} {what}" for what, n in self.plan.profile.budget.items())
            limit = f", with at most {budget}" if budget else ""
            said.append(f"This run ({self.name} profile{limit}): {_describe(self.sources[0])}")
            said += [f"{title(name)} was not run. {why}" for name, why in self.plan.not_run.items()]
            if self.missing:
                said.append(f"{len(self.missing)} runs failed, such as {self.missing[0]}.")
        said.append(f"Committed run: {_describe(self.committed)}")
        lacking = [
            graph
            for graph in profiles.REPORTED_GRAPHS
            if graph not in self.committed.datasets and any(b.covers(graph) for b in self._blocks)
        ]
        if lacking:
            said.append(
                f"Not in it: {', '.join(map(title, lacking))}. To run that: gcso reproduce "
                f"--profile paper --datasets {' '.join(lacking)}"
            )
        return Note(*said)


def title(dataset: str) -> str:
    return BENCHMARKS[dataset].title if dataset in BENCHMARKS else dataset


def _describe(source: Source) -> str:
    by_device: dict[str, set[str]] = defaultdict(set)
    for record in source.all:
        device = "CPU" if record["device"] == "cpu" else record["device"]
        by_device[device].add(title(record["dataset"]))
    places = "; ".join(f"{', '.join(sorted(v))} on {k}" for k, v in sorted(by_device.items()))
    seeds = len({record["seed"] for record in source.all})
    return f"{len(source.all):,} records, {seeds} seeds; {places}." if source.all else "no records."
