"""A method is a few stages. Each stage knows its settings and what identifies its output."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum
from typing import Any

from gcso.reproduction.experiments.source import source_hash

Settings = dict[str, Any]


class Role(Enum):
    """What a stage does, in the order in which stages run."""

    STRUCTURE = "structure"
    MODEL = "model"
    CALIBRATOR = "calibrator"
    DETECTOR = "detector"


@dataclass(frozen=True)
class Stage:
    """A function or an estimator class, with the settings that differ from its defaults.

    Args:
        call: The function or class.
        version: Raise it when a change can move the stage's numbers, and its records will rerun.
            A user's own stage has none; `source_hash` stands in for it.
        settings: Keyword arguments for `call`.
        per_dataset: More of them, by graph.
        told_ood: Whether it is handed the OOD mask. Only the oracle is.
        committed_version: The earlier version that the committed run still shows, if any.
    """

    call: Callable[..., Any]
    version: int | None = None
    settings: Settings = field(default_factory=dict)
    per_dataset: Mapping[str, Settings] = field(default_factory=dict)
    told_ood: bool = False
    committed_version: int | None = None

    def but(self, **settings: Any) -> "Stage":
        """The same stage with other settings."""
        return replace(self, settings=self.settings | settings)

    @property
    def is_users(self) -> bool:
        return self.version is None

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
        """What a record says of this stage, and its key covers."""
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

    @property
    def stages(self) -> list[tuple[Role, Stage]]:
        """In the order in which they run."""
        listed = [
            *((Role.STRUCTURE, stage) for stage in self.structure),
            (Role.MODEL, self.model),
            (Role.CALIBRATOR, self.calibrator),
            (Role.DETECTOR, self.detector),
        ]
        return [(role, stage) for role, stage in listed if stage]
