"""A hash of a user's own stage, so that editing it reruns its records."""

import functools
import inspect
import logging
import marshal
from collections.abc import Callable
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import joblib
import numpy as np
import pandas as pd
from torch import Tensor, nn

_VALUES = int | float | str | set | frozenset | np.ndarray | Path | pd.Series | pd.DataFrame | None


def source_hash(call: Callable[..., Any]) -> str:
    """Covers its code, the values and models that it refers to, and its own module's helpers."""
    return joblib.hash(_source(call, set()))


def _source(thing: Any, seen: set[int], home: str | None = None) -> Any:
    if id(thing) in seen:
        return None
    if inspect.isfunction(thing) or inspect.isclass(thing):
        if home and thing.__module__ != home:
            return thing.__module__, thing.__qualname__
        seen.add(id(thing))
        code, used = _class_parts(thing) if inspect.isclass(thing) else _function_parts(thing)
        return code, _source(used, seen, thing.__module__)
    if isinstance(thing, functools.partial):
        return _source([thing.func, thing.args, thing.keywords], seen, home)
    if isinstance(thing, nn.Module):
        return repr(thing), _source([type(thing), thing.state_dict()], seen, home)
    if isinstance(thing, Tensor):
        return thing.detach().cpu().to_dense().double().numpy()
    if isinstance(thing, dict | list | tuple):
        items = thing.items() if isinstance(thing, dict) else thing
        return [_source(item, seen, home) for item in items]
    if isinstance(thing, _VALUES):
        return thing
    if isinstance(thing, ModuleType | logging.Logger):
        return None
    if inspect.ismethod(thing):
        return _source([thing.__func__, thing.__self__], seen, home)
    if hasattr(thing, "__dict__"):
        seen.add(id(thing))
        return _source([type(thing), vars(thing)], seen, home)
    try:
        return joblib.hash(thing)
    except Exception:  # what cannot be pickled, such as a lock or a file, holds no setting
        return None


def _class_parts(cls: type) -> tuple[Any, list[Any]]:
    members = [
        item
        for base in cls.__mro__
        if base.__module__ == cls.__module__
        for item in vars(base).items()
    ]
    plain = [
        value for name, value in members if inspect.isfunction(value) or not name.startswith("_")
    ]
    return cls.__qualname__, [getattr(value, "__func__", value) for value in plain]


def _function_parts(function: Any) -> tuple[Any, list[Any]]:
    def names(code: CodeType) -> set[str]:  # comprehensions and inner functions have their own
        return set(code.co_names).union(*(names(c) for c in code.co_consts if inspect.iscode(c)))

    used = [function.__globals__.get(name) for name in sorted(names(function.__code__))]
    used += [cell.cell_contents for cell in function.__closure__ or ()]
    used += [function.__defaults__, function.__kwdefaults__]
    try:
        return inspect.getsource(function), used
    except OSError:  # typed at a prompt
        return marshal.dumps(function.__code__, 2), used
