"""A method is a few stages. Each stage knows its settings and what identifies its output."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from gcso.reproduction.experiments.source import source_hash

Settings = dict[str, Any]


@dataclass(frozen=True)
class Stage:
    """A function or an estimator class, with the settings that differ from its defaults.

    Raise `version` when a change can move the stage's numbers, and its records will rerun. With
    no version, as for a user's own stage, the source code stands in for it.
    """

    call: Callable[..., Any]
    version: int | None = None
    settings: Settings = field(default_factory=dict)
    per_dataset: Mapping[str, Settings] = field(default_factory=dict)
    told_ood: bool = False  # only the oracle is

    def but(self, **settings: Any) -> "Stage":
        return replace(self, settings=self.settings | settings)

    @property
    def parameters(self) -> Mapping[str, inspect.Parameter]:
        return inspect.signature(self.call).parameters

    def resolve(self, dataset: str, changes: Settings, budget: Mapping[str, int]) -> "Stage":
        """This stage with every setting spelled out. `budget` caps the settings that it names."""
        defaults: Settings = {
            name: parameter.default
            for name, parameter in self.parameters.items()
            if isinstance(parameter.default, int | float | str | tuple | None)
            and name not in ("seed", "device")
        }
        settings = defaults | self.settings | dict(self.per_dataset.get(dataset, {}))
        settings |= {name: value for name, value in changes.items() if name in defaults}
        settings |= {
            name: min(settings[name], most) for name, most in budget.items() if name in defaults
        }
        return replace(self, settings=settings, per_dataset={})

    def describe(self) -> Settings:
        return {
            "stage": getattr(self.call, "__name__", "custom"),
            "version": self.version or source_hash(self.call),
            "settings": self.settings,
        }

    def __call__(self, *inputs: Any, **offered: Any) -> Any:
        """Call it, passing on those of `offered` (a seed, a device) that it asks for."""
        wanted = {name: value for name, value in offered.items() if name in self.parameters}
        return self.call(*inputs, **self.settings, **wanted)


@dataclass(frozen=True)
class Method:
    """Edge weights, a model trained on them, then a calibrator or a detector on its outputs."""

    title: str
    model: Stage | None
    calibrator: Stage | None = None
    structure: tuple[Stage, ...] = ()
    task: str = "node"
    detector: Stage | None = None
