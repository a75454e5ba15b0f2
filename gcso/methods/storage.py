"""Saving fitted objects as safetensors files, with a JSON header and no pickle.

The header describes the object as a tree. Its leaves are JSON values and the names of tensors.
"""

import hashlib
import json
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self, TypeVar

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

import gcso
from gcso.files import write_atomically
from gcso.methods.checks import require_choice
from gcso.methods.graph import fingerprint

FORMAT = 2  # version 1 had a flat list of attributes in place of the tree

Tree = dict[str, Any]


@dataclass(eq=False)
class Part:
    """A piece of a fitted object. It holds tensors, parts, JSON values, and dicts or lists."""

    kinds: ClassVar[dict[str, type["Part"]]] = {}

    def __init_subclass__(cls) -> None:
        taken = Part.kinds.setdefault(cls.__name__, cls)
        if taken.__module__ != cls.__module__:  # a file names a part's class by this name alone
            raise TypeError(f"{taken.__module__} has a part named {cls.__name__} already.")
        Part.kinds[cls.__name__] = cls


AnyPart = TypeVar("AnyPart", bound=Part)


def on_device(part: AnyPart, device: torch.device) -> AnyPart:
    """A copy of a part whose tensors, and those of the parts within it, are on that device."""
    moved: dict[str, Any] = {}
    for field in fields(part):
        value = getattr(part, field.name)
        if isinstance(value, Tensor | Part):
            moved[field.name] = (
                value.to(device) if isinstance(value, Tensor) else on_device(value, device)
            )
    return replace(part, **moved)


class Saveable:
    """What `gcso.load` can bring back: some settings, and attributes whose names end in "_".

    Such an attribute holds what a `Part` may hold, or another saveable object.
    """

    def save(self, path: str | Path) -> None:
        """Write this object to one file, for `gcso.load`.

        Args:
            path: The file. It is replaced only once the new one is whole.
        """
        save(self, path)

    def _saved_settings(self) -> dict[str, Any]:
        return {}

    @classmethod
    def _from_settings(cls, settings: dict[str, Any]) -> Self:
        """An object with nothing learned, for `load` to fill."""
        return cls.__new__(cls)

    def _migrate(self, version: int) -> None:
        """Bring the state that was read from a file of that format version up to date."""

    def _learned(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name.endswith("_")}

    def _require_fitted(self) -> None:
        if not self._learned():
            raise ValueError(f"This {type(self).__name__} is not fitted yet. Call fit first.")


@dataclass(eq=False)
class Estimator(Saveable):
    """As in scikit-learn: the dataclass fields are settings, and what `fit` learns ends in "_"."""

    unsaved: ClassVar[tuple[str, ...]] = ("device",)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The settings by name, as in scikit-learn, whose `clone` relies on them.

        Args:
            deep: Also list the settings of an estimator that is a setting, as `outer__inner`.
        """
        settings = {field.name: getattr(self, field.name) for field in fields(self)}
        for name, value in list(settings.items()):
            if deep and isinstance(value, Estimator):
                settings |= {f"{name}__{inner}": v for inner, v in value.get_params().items()}
        return settings

    def set_params(self, **settings: Any) -> Self:
        """Change settings, and return the estimator.

        Args:
            **settings: New values, by the names that `get_params` gives.
        """
        for name in sorted(settings):  # so that `outer` is set before `outer__inner`
            require_choice(name, self.get_params(), "setting")
            outer, _, inner = name.partition("__")
            if inner:
                getattr(self, outer).set_params(**{inner: settings[name]})
            else:
                setattr(self, name, settings[name])
        return self

    def _saved_settings(self) -> dict[str, Any]:
        return {k: v for k, v in self.get_params(deep=False).items() if k not in self.unsaved}

    @classmethod
    def _from_settings(cls, settings: dict[str, Any]) -> Self:
        return cls(**settings)


def save(saved: Saveable, path: str | Path, attachment: Part | None = None) -> None:
    """Write an object. An attachment, such as the names of its nodes, is for `load_attached`."""
    saved._require_fitted()
    tensors: dict[str, Tensor] = {}
    trees = {
        "object": _pack(saved, "object", tensors),
        "attachment": _pack(attachment, "attachment", tensors),
    }
    header = json.dumps(trees, default=np.generic.item)
    metadata = {"gcso": str(FORMAT), "header": header, "sha256": _checksum(header, tensors)}
    write_atomically(path, safetensors.torch.save(tensors, metadata))


def load(path: str | Path) -> Any:
    """Read an object that `save` wrote, in this or an earlier release. No code in the file is run.

    Args:
        path: The file. A damaged one, or one from a later release, raises `ValueError`.

    Example:
        >>> calibrator.save("calibrator.safetensors")
        >>> probs = gcso.load("calibrator.safetensors").predict_proba(logits, data)
    """
    return _object_in(_read(path))


def load_attached(path: str | Path) -> tuple[Any, Part | None]:
    """A saved object and its attachment, whose classes must have been imported."""
    file = _read(path)
    tree = file.header.get("attachment")
    return _object_in(file), _unpack(tree, file) if tree else None


class _File(NamedTuple):
    version: int
    header: Tree
    tensors: dict[str, Tensor]


def _read(path: str | Path) -> _File:
    path = Path(path).expanduser()
    if not path.is_file():
        raise FileNotFoundError(f"There is no file {path}.")
    try:
        with safetensors.safe_open(path, "pt") as file:
            metadata, names = file.metadata() or {}, file.keys()
            tensors = {name: file.get_tensor(name).clone() for name in names}
        version = int(metadata["gcso"])
    except (safetensors.SafetensorError, KeyError, ValueError) as error:
        raise ValueError(f"{path} is damaged, or was not saved by gcso.") from error
    if version > FORMAT:
        raise ValueError(
            f"{path} has format version {version}, newer than the {FORMAT} that this gcso reads. "
            "Upgrade gcso."
        )
    if metadata.get("sha256") != _checksum(metadata.get("header", ""), tensors):
        raise ValueError(f"{path} is damaged: its contents do not match its checksum.")
    return _File(version, json.loads(metadata["header"]), tensors)


def _checksum(header: str, tensors: dict[str, Tensor]) -> str:
    parts = [f"{name} {t.dtype} {fingerprint(t)}" for name, t in sorted(tensors.items())]
    return hashlib.sha256("\n".join([header, *parts]).encode()).hexdigest()


def _object_in(file: _File) -> Saveable:
    if file.version > 1:
        return _unpack(file.header["object"], file)
    learned = file.header["values"]
    for name, tensor in file.tensors.items():  # "group/key" was an entry of a dict
        group, _, key = name.rpartition("/")
        (learned.setdefault(group, {}) if group else learned)[key] = tensor
    kind = _public_class(file.header["class"])
    return _rebuild(kind, file.header["settings"], learned, file.version)


def _public_class(name: str) -> type[Saveable]:
    kind = getattr(gcso, name, None)
    if not (isinstance(kind, type) and issubclass(kind, Saveable)):
        raise ValueError(f"The file holds a {name}, unknown to this gcso. Upgrade gcso.")
    return kind


def _rebuild(kind: type[Saveable], settings: Tree, learned: Tree, version: int) -> Saveable:
    rebuilt = kind._from_settings(settings)
    for name, value in learned.items():
        setattr(rebuilt, name, value)
    rebuilt._migrate(version)
    return rebuilt


def _pack(value: Any, path: str, tensors: dict[str, Tensor]) -> Tree:
    """Describe a value as a tree, and add its tensors to `tensors`."""
    if isinstance(value, Tensor):
        tensors[path] = value.detach().cpu().contiguous().clone()
        return {"tensor": path}
    if isinstance(value, Saveable):
        kind = type(value).__name__
        if getattr(gcso, kind, None) is not type(value):
            raise ValueError(f"gcso.load cannot rebuild a {kind}, which is not one of its classes.")
        return {
            "class": kind,
            "settings": _pack(value._saved_settings(), f"{path}.settings", tensors),
            "learned": _pack(value._learned(), path, tensors),
        }
    if isinstance(value, Part):
        held = {field.name: getattr(value, field.name) for field in fields(value)}
        return {"part": type(value).__name__, "fields": _pack(held, path, tensors)}
    if isinstance(value, dict):
        return {"dict": {k: _pack(v, f"{path}.{k}", tensors) for k, v in value.items()}}
    if isinstance(value, list | tuple) and any(isinstance(v, Tensor | Part) for v in value):
        return {"list": [_pack(v, f"{path}.{i}", tensors) for i, v in enumerate(value)]}
    return {"value": value}


def _unpack(tree: Tree, file: _File) -> Any:
    """Undo `_pack`."""
    if "tensor" in tree:
        return file.tensors[tree["tensor"]]
    if "class" in tree:
        kind = _public_class(tree["class"])  # first, since it imports the classes of its parts
        settings, learned = _unpack(tree["settings"], file), _unpack(tree["learned"], file)
        return _rebuild(kind, settings, learned, file.version)
    if "part" in tree:
        return Part.kinds[tree["part"]](**_unpack(tree["fields"], file))
    if "dict" in tree:
        return {name: _unpack(item, file) for name, item in tree["dict"].items()}
    if "list" in tree:
        return [_unpack(item, file) for item in tree["list"]]
    return tree["value"]
