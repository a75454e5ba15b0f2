"""What stands in for the version of a user's own stage, so that an edit reruns its records.

The rule has two halves, and a change to either is a new version.

- **Your files:** the whole text of the file that defines the stage, and of every file of yours that
  it imports. Installed libraries are not yours.
- **Its values:** what `pickle` makes of the stage and of the variables that it names. Functions and
  classes of yours count by their code and their own variables, which covers a notebook too.

Nothing else counts. In particular, a file that the stage opens as it runs does not.
"""

import hashlib
import inspect
import io
import pickle
import sys
import sysconfig
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

from torch import Tensor

import gcso
from gcso.methods.graph import fingerprint

_NOT_THE_USERS = (Path(sysconfig.get_path("stdlib")), Path(gcso.__file__).parent)


def source_hash(call: Callable[..., Any]) -> str:
    """A hash of the stage's files and values. It is the same in every process."""
    pickled = io.BytesIO()
    values = _Values(pickled, home=getattr(call, "__module__", ""))
    values.add(call)
    texts = sorted(path.read_bytes() for path in _files(values.modules))
    return hashlib.sha256(b"".join([*texts, pickled.getvalue()])).hexdigest()[:32]


def _is_users(module: str) -> bool:
    """Whether a module is a script, a notebook or any other code that is not installed."""
    if module == "__main__" or module not in sys.modules:
        return True
    path = _file(module)
    if path is None or {"site-packages", "dist-packages"} & set(path.parts):
        return False
    return not any(path.is_relative_to(folder) for folder in _NOT_THE_USERS)


def _file(module: str) -> Path | None:
    name = getattr(sys.modules.get(module), "__file__", None)
    return Path(name) if name and Path(name).is_file() else None


def _files(modules: set[str]) -> set[Path]:
    """The files of these modules, and of the user's modules that they import."""
    found, pending = set(), list(modules)
    while pending:
        module = pending.pop()
        if (path := _file(module)) and path not in found:
            found.add(path)
            imported = vars(sys.modules[module]).values()
            homes = {_home(value) for value in imported if isinstance(value, _Named)}
            pending += filter(_is_users, homes)
    return found


_Named = ModuleType | FunctionType | type


def _home(named: Any) -> str:
    return named.__name__ if isinstance(named, ModuleType) else named.__module__


class _Values(pickle.Pickler):
    """Pickles values for their hash alone, leaving out what differs between processes."""

    def __init__(self, file: io.BytesIO, home: str) -> None:
        super().__init__(file, protocol=5)
        self.home = home  # counts as the user's, even if it is installed
        self.modules: set[str] = set()
        self._pending: list[tuple[str, Any]] = []
        self._seen: set[int] = set()

    def add(self, call: Callable[..., Any]) -> None:
        self._pending.append(("the stage", call))
        while self._pending:
            name, value = self._pending.pop(0)
            try:
                self.dump(value)
            except (TypeError, AttributeError, RuntimeError, pickle.PicklingError):
                warnings.warn(
                    f"Your method uses `{name}`, which cannot be pickled, so a change to it will "
                    "not rerun the method's records. After such a change, pass force=True.",
                    stacklevel=2,
                )

    def persistent_id(self, value: Any) -> Any:
        """What is pickled in place of `value`; None to pickle it as usual."""
        if isinstance(value, Tensor):
            return _tensor_hash(value)
        if isinstance(value, set | frozenset):
            return sorted(value, key=repr)
        if isinstance(value, io.IOBase):
            return "a stream"
        if isinstance(value, CodeType):
            return value.co_code, value.co_consts, value.co_names
        if isinstance(value, _Named):
            return self._by_name(value)
        if callable(value) and "__wrapped__" in getattr(value, "__dict__", {}):
            return [value.__wrapped__]  # such as a cached function, which pickles by name
        return None

    def _by_name(self, named: Any) -> str:
        home = _home(named)
        if (home == self.home or _is_users(home)) and id(named) not in self._seen:
            self._seen.add(id(named))
            self.modules.add(home)
            self._pending += _contents(named)
        return named.__name__


def _contents(named: Any) -> Iterator[tuple[str, Any]]:
    """A function's code and the variables that it names; a class's bases and members."""
    if isinstance(named, FunctionType):
        yield named.__name__, (named.__code__, named.__defaults__, named.__kwdefaults__)
        for name, cell in zip(named.__code__.co_freevars, named.__closure__ or (), strict=True):
            yield name, cell.cell_contents
        for name in sorted(_names(named.__code__) & named.__globals__.keys()):
            yield name, named.__globals__[name]
    elif isinstance(named, type):
        yield named.__name__, named.__bases__
        for name, member in vars(named).items():
            member = member.fget if isinstance(member, property) else member
            member = getattr(member, "__func__", None) or getattr(member, "func", member)
            if isinstance(member, FunctionType) or not name.startswith("_"):
                yield name, member


def _names(code: CodeType) -> set[str]:
    """Comprehensions and inner functions have code, and names, of their own."""
    inner = (_names(constant) for constant in code.co_consts if inspect.iscode(constant))
    return set(code.co_names).union(*inner)


def _tensor_hash(tensor: Tensor) -> str:
    tensor = tensor.detach().cpu()
    if tensor.is_sparse or tensor.is_sparse_csr:
        entries = tensor.to_sparse_coo().coalesce()
        return fingerprint(entries.indices(), entries.values().double())
    return fingerprint(tensor.to_dense().double())
