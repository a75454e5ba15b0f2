"""A method is a few stages. Each stage knows its settings and what identifies its output."""

import functools
import inspect
import marshal
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import joblib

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
            "version": self.version or joblib.hash(_source(self.call, set())),
            "settings": self.settings,
        }

    def __call__(self, *inputs: Any, **offered: Any) -> Any:
        """Call it, passing on those of `offered` (a seed, a device) that it asks for."""
        wanted = {name: value for name, value in offered.items() if name in self.parameters}
        return self.call(*inputs, **self.settings, **wanted)


def _source(thing: Any, seen: set[int]) -> Any:
    """A user's code, with the constants and the helpers from its own module that it refers to."""
    if isinstance(thing, functools.partial):
        return _source(thing.func, seen), thing.args, thing.keywords
    if not (inspect.isfunction(thing) or inspect.isclass(thing)):
        return thing
    if id(thing) in seen:
        return thing.__name__
    seen.add(id(thing))
    if inspect.isclass(thing):
        own = [vars(base) for base in thing.__mro__ if base.__module__ == thing.__module__]
        used = [
            member for members in own for k, member in members.items() if k != "__firstlineno__"
        ]
        code: Any = thing.__qualname__
    else:
        names = inspect.getclosurevars(thing)
        used = [value for _, value in sorted({**names.globals, **names.nonlocals}.items())]
        try:
            code = inspect.getsource(thing)
        except OSError:  # typed at a prompt
            code = marshal.dumps(thing.__code__, 2)
    plain = int | float | str | tuple | list
    return code, [
        _source(value, seen)
        for value in used
        if isinstance(value, plain) or (callable(value) and value.__module__ == thing.__module__)
    ]


@dataclass(frozen=True)
class Method:
    """Edge weights, then a model trained on them, then a calibrator fitted on its logits."""

    title: str
    model: Stage | None
    calibrator: Stage | None = None
    structure: tuple[Stage, ...] = ()
    task: str = "node"
