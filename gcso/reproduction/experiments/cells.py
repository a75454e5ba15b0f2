"""One cell of a table: a method in a setting, on a graph, with a seed."""

import hashlib
import importlib.metadata
import json
import time
from collections.abc import Mapping
from dataclasses import asdict
from functools import cache, cached_property
from typing import Any, NamedTuple

import gcso
from gcso.methods.checks import require_at_least, require_choice
from gcso.methods.runtime import Device, device_name, isolated, one_thread, resolve_device, seeded
from gcso.reproduction.data.benchmarks import Benchmark, benchmark
from gcso.reproduction.experiments import records, registry
from gcso.reproduction.experiments.outputs import Outputs, StageResult
from gcso.reproduction.experiments.problems import PROBLEMS, Problem
from gcso.reproduction.experiments.settings import SETTINGS
from gcso.reproduction.experiments.stages import Role, Stage

# Raise these when a change to loading and splitting, or to scoring, can move a number.
PROTOCOL_VERSION = 1
SCORING_VERSION = 1
FIRST_DEV_SEED = 100  # lower seeds are kept for reporting
SHARED_ROLES = (Role.STRUCTURE, Role.MODEL)  # nothing builds on the others, so they are not cached


class Solution(NamedTuple):
    """A problem, and a method's outputs on it."""

    problem: Problem
    outputs: Outputs  # of all stages together
    results: list[StageResult]  # of each


class Computed(NamedTuple):
    """A cell's record, and by key the results of the stages that other cells may reuse."""

    record: records.Record
    fresh: dict[str, StageResult]


class Cell:
    """Names are looked up at once, so that a worker process needs no registry of its own.

    Args:
        method: A name in the registry.
        dataset: A benchmark, or its name.
        seed: Draws the split and every fit.
        setting: A name in `SETTINGS`.
        budget: Caps on the stages' settings, such as `{"epochs": 20}`.
    """

    def __init__(
        self,
        method: str,
        dataset: str | Benchmark,
        seed: int,
        setting: str = "paper",
        budget: Mapping[str, int] | None = None,
    ) -> None:
        require_choice(setting, SETTINGS, "setting")
        self.spec, self.protocol = benchmark(dataset), SETTINGS[setting]
        require_at_least(FIRST_DEV_SEED if self.protocol.dev else 0, seed=seed)
        self.parts = registry.method(method)
        self.task, self.setting, self.method = self.parts.task, setting, method
        self.dataset = dataset.lower() if isinstance(dataset, str) else dataset.title
        self.seed, self.budget = int(seed), dict(budget or {})
        only_for_links = self.protocol.decoder is not None
        if setting not in ("paper", "dev") and only_for_links != (self.task == "link"):
            raise ValueError(f"Setting {setting!r} is not for {self.task} methods.")

    def __repr__(self) -> str:
        return f"{self.method} on {self.dataset}, seed {self.seed} ({self.setting})"

    @property
    def name(self) -> records.Name:
        return records.Name(self.task, self.setting, self.dataset, self.method, self.seed)

    @cached_property
    def stages(self) -> list[tuple[Role, Stage]]:
        """The method's stages, with every setting spelled out for this graph."""
        changes = {"decoder": self.protocol.decoder} if self.protocol.decoder else {}
        return [
            (role, stage.resolve(self.dataset, changes, self.budget))
            for role, stage in self.parts.stages
        ]

    @cached_property
    def description(self) -> dict[str, Any]:
        """All that decides the result but the seed: a record's "settings"."""
        spec = self.spec
        data = {
            "protocol": PROTOCOL_VERSION,
            "checksum": _digest(spec.checksum),
            "id_classes": list(map(int, spec.id_classes)),
            "release_classes": list(spec.release_classes or []),
            "split": [spec.labelling, *spec.per_class],
            "preprocessing": [spec.normalise, spec.largest_component],
            "setting": {k: v for k, v in asdict(self.protocol).items() if k != "title"},
        }
        return {"data": data, "stages": [stage.describe() for _, stage in self.stages]}

    def _stage_key(self, count: int, seed: int) -> str:
        data, stages = self.description["data"], self.description["stages"]
        return _digest([self.task, data, seed, stages[:count]])

    @cached_property
    def stage_keys(self) -> list[str]:
        """Each covers the data, the seed, its stage and all earlier stages."""
        return [self._stage_key(n + 1, self.seed) for n in range(len(self.stages))]

    def key_at(self, seed: int) -> str:
        """The key of this cell's current record, had it another seed."""
        return _digest([self._stage_key(len(self.stages), seed), SCORING_VERSION])

    @property
    def key(self) -> str:
        return self.key_at(self.seed)

    def solve(self, device: Device, known: Mapping[int, StageResult]) -> Solution:
        """Run the stages in turn, but for those whose results are `known`, by position."""
        device, results = resolve_device(device), []
        problem = PROBLEMS[self.task](self.spec, self.protocol, self.seed, device)
        outputs = problem.outputs()
        # A record is computed on one thread, whose own time is the same on a busy machine.
        clock = time.thread_time if device.type == "cpu" else time.perf_counter
        for position, (role, stage) in enumerate(self.stages):
            if (result := known.get(position)) is None:
                start = clock()
                with seeded(self.seed, device):
                    added = problem.run(role, stage, outputs)
                result = StageResult(added, clock() - start)
            results.append(result)
            outputs = outputs.then(result.outputs)
        return Solution(problem, outputs, results)

    def compute(self, device: Device, cached: Mapping[str, StageResult]) -> Computed:
        """Solve and score the cell, reusing the `cached` results of its stages, by key."""
        keys = self.stage_keys
        known = {position: cached[key] for position, key in enumerate(keys) if key in cached}
        with one_thread(), isolated():
            problem, outputs, results = self.solve(device, known)
            scores, figures = problem.score(outputs)
        record = records.make(
            self.name,
            key=self.key,
            settings=self.description,
            scores=scores,
            figures=figures,
            seconds=round(sum(result.seconds for result in results), 3),
            device=device_name(resolve_device(device)),
            versions=_versions(),
        )
        fresh = {
            key: result
            for key, result, (role, _) in zip(keys, results, self.stages, strict=True)
            if role in SHARED_ROLES and key not in cached
        }
        return Computed(record, fresh)


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:24]


@cache
def _versions() -> dict[str, str]:
    libraries = ["torch", "torch-geometric", "numpy", "scipy", "scikit-learn"]
    return {"gcso": gcso.__version__} | {
        name: importlib.metadata.version(name) for name in libraries
    }
