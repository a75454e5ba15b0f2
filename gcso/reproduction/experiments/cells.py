"""One cell of a table: a method in a setting, on a graph, with a seed."""

import hashlib
import importlib.metadata
import json
import time
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from functools import cache, cached_property
from typing import Any

import torch

import gcso
from gcso.methods.checks import require_at_least, require_choice
from gcso.methods.runtime import Device, device_name, one_thread, resolve_device, seeded
from gcso.reproduction.data.benchmarks import benchmark
from gcso.reproduction.experiments import records, registry
from gcso.reproduction.experiments.problems import PROBLEMS, Outputs
from gcso.reproduction.experiments.settings import SETTINGS
from gcso.reproduction.experiments.stages import Stage

# Raise these when a change to loading and splitting, or to scoring, can move a number.
PROTOCOL_VERSION = 1
SCORING_VERSION = 1


@dataclass
class Cell:
    method: str
    dataset: str
    seed: int
    setting: str = "paper"
    budget: Mapping[str, int] = field(default_factory=dict)

    def __post_init__(self) -> None:
        """Names are looked up here, so that a worker process needs no registry of its own."""
        require_choice(self.setting, SETTINGS, "setting")
        self.spec, self.protocol = benchmark(self.dataset), SETTINGS[self.setting]
        require_at_least(100 if self.protocol.dev else 0, seed=self.seed)
        self.dataset, self.seed = self.dataset.lower(), int(self.seed)
        self.parts = registry.method(self.method)
        self.task = self.parts.task
        if self.protocol.decoder if self.task == "node" else not self._suits_links():
            raise ValueError(f"Setting {self.setting!r} is not for {self.task} methods.")

    def _suits_links(self) -> bool:
        return self.setting in ("paper", "dev") or bool(self.protocol.decoder)

    def __str__(self) -> str:
        return f"{self.method} on {self.dataset}, seed {self.seed} ({self.setting})"

    @property
    def name(self) -> records.Name:
        return records.Name(self.task, self.setting, self.dataset, self.method, self.seed)

    @cached_property
    def stages(self) -> list[tuple[str, Stage]]:
        parts, decoder = self.parts, self.protocol.decoder
        listed = [("structure", stage) for stage in parts.structure]
        for kind in ("model", "calibrator", "detector"):
            listed += [(kind, stage)] if (stage := getattr(parts, kind)) else []
        changes = {"decoder": decoder} if decoder else {}
        return [(kind, s.resolve(self.dataset, changes, self.budget)) for kind, s in listed]

    @cached_property
    def _described(self) -> dict[str, Any]:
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
        described = self._described
        return _digest([self.task, described["data"], seed, described["stages"][:count]])

    @cached_property
    def stage_keys(self) -> list[str]:
        """Each covers the data, the seed, its stage and all earlier stages."""
        return [self._stage_key(n + 1, self.seed) for n in range(len(self.stages))]

    def key_at(self, seed: int) -> str:
        return _digest([self._stage_key(len(self.stages), seed), SCORING_VERSION])

    @property
    def key(self) -> str:
        return self.key_at(self.seed)

    def compute(
        self, device: Device, cached: Mapping[str, Outputs]
    ) -> tuple[records.Record, dict[str, Outputs]]:
        """The record, and the outputs of the stages that were not in `cached`, by key."""
        device = resolve_device(device)
        so_far: Outputs = {}
        fresh, seconds = {}, 0.0
        with one_thread():
            problem = PROBLEMS[self.task](self.spec, self.protocol, self.seed, device)
            for key, (kind, stage) in zip(self.stage_keys, self.stages, strict=True):
                if (out := cached.get(key)) is None:
                    start = time.perf_counter()
                    with seeded(self.seed, device):
                        out = getattr(problem, kind)(stage, so_far)
                    out["seconds"] = torch.tensor(time.perf_counter() - start)
                    if kind in ("structure", "model"):  # nothing builds on the others
                        fresh[key] = out
                seconds += float(out["seconds"])
                so_far |= {name: value for name, value in out.items() if name != "seconds"}
            scores, figures = problem.score(so_far)  # type: ignore[attr-defined]
        return records.make(
            self.name,
            key=self.key,
            settings=self._described,
            scores=scores,
            figures=figures,
            seconds=round(seconds, 3),
            device=device_name(device),
            versions=_versions(),
        ), fresh


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:24]


@cache
def _versions() -> dict[str, str]:
    libraries = ["torch", "torch-geometric", "numpy", "scipy", "scikit-learn"]
    return {"gcso": gcso.__version__} | {
        name: importlib.metadata.version(name) for name in libraries
    }
