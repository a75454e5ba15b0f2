"""Saving fitted objects as safetensors files, with a JSON header and no pickle."""

import hashlib
import json
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import safetensors.torch
from torch import Tensor

import gcso
from gcso.files import write_atomically
from gcso.methods.checks import require_choice
from gcso.methods.graph import fingerprint

FORMAT = 2  # version 2 added parts


@dataclass(eq=False)
class Part:
    """A piece of a fitted estimator. It holds tensors, parts, JSON values, or dicts of those."""

    kinds: ClassVar[dict[str, type["Part"]]] = {}

    def __init_subclass__(cls) -> None:
        Part.kinds[cls.__name__] = cls


@dataclass(eq=False)
class Estimator:
    """Settings are the dataclass fields. What `fit` learns has a name that ends in "_".

    A learned attribute is a tensor, a dict of tensors, a `Part`, or anything that JSON can hold.
    """

    unsaved: ClassVar[tuple[str, ...]] = ("device",)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The settings by name, as in scikit-learn, whose `clone` relies on them."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def set_params(self, **settings: Any) -> Self:
        """Change settings by name, and return the estimator."""
        for name in settings:
            require_choice(name, self.get_params(), "setting")
        for name, value in settings.items():
            setattr(self, name, value)
        return self

    def _migrate(self, version: int) -> None:
        """Bring the state that was read from a file of that format version up to date."""

    def _learned(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name.endswith("_")}

    def _require_fitted(self) -> None:
        if not self._learned():
            raise ValueError(f"This {type(self).__name__} is not fitted yet. Call fit first.")

    def save(self, path: str | Path) -> None:
        """Write this fitted object to `path`, for `gcso.load`."""
        self._require_fitted()
        kind = type(self).__name__
        if kind not in gcso.__all__ or getattr(gcso, kind) is not type(self):
            raise ValueError(f"gcso.load cannot rebuild a {kind}, which is not one of its classes.")
        tensors: dict[str, Tensor] = {}
        values, parts = {}, {}
        for name, value in self._learned().items():
            if isinstance(value, Tensor):
                tensors[name] = value
            elif isinstance(value, Part):
                parts[name] = _pack(value, name, tensors)
            elif isinstance(value, dict) and any(isinstance(v, Tensor) for v in value.values()):
                tensors |= {f"{name}/{key}": part for key, part in value.items()}
            else:
                values[name] = value
        tensors = {name: t.detach().cpu().contiguous().clone() for name, t in tensors.items()}
        settings = {k: v for k, v in self.get_params().items() if k not in self.unsaved}
        contents = {"class": kind, "settings": settings, "values": values, "parts": parts}
        header = json.dumps(contents, default=np.generic.item)
        metadata = {"gcso": str(FORMAT), "header": header, "sha256": _checksum(header, tensors)}
        write_atomically(path, safetensors.torch.save(tensors, metadata))


def load(path: str | Path) -> Any:
    """Read a calibrator, edge weights or link model that `save` wrote. No code in it is run."""
    if not Path(path).is_file():
        raise FileNotFoundError(f"There is no file {path}.")
    try:
        with safetensors.safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
            tensors = {name: file.get_tensor(name).clone() for name in file.offset_keys()}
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
    header = json.loads(metadata["header"])
    kind = getattr(gcso, header["class"], None)
    if not (isinstance(kind, type) and issubclass(kind, Estimator)):
        raise ValueError(f"{path} holds a {header['class']}, unknown to this gcso. Upgrade gcso.")
    estimator = kind(**header["settings"])
    state = vars(estimator)
    state |= header["values"]
    state |= {name: _unpack(part, tensors) for name, part in header.get("parts", {}).items()}
    for name, tensor in tensors.items():
        group, _, key = name.rpartition("/")
        (state.setdefault(group, {}) if group else state)[key] = tensor
    estimator._migrate(version)
    return estimator


def _pack(value: Any, path: str, tensors: dict[str, Tensor]) -> dict[str, Any]:
    """Describe a part or one of its fields in JSON, and add its tensors to `tensors`."""
    if isinstance(value, Tensor):
        tensors[path] = value
        return {"tensor": path}
    if isinstance(value, Part):
        return {"part": type(value).__name__, "fields": _pack(vars(value), path, tensors)}
    if isinstance(value, dict):
        return {"dict": {k: _pack(v, f"{path}.{k}", tensors) for k, v in value.items()}}
    return {"value": value}


def _unpack(packed: dict[str, Any], tensors: dict[str, Tensor]) -> Any:
    """Undo `_pack`, taking the part's tensors out of `tensors`."""
    if "tensor" in packed:
        return tensors.pop(packed["tensor"])
    if "part" in packed:
        return Part.kinds[packed["part"]](**_unpack(packed["fields"], tensors))
    if "dict" in packed:
        return {name: _unpack(item, tensors) for name, item in packed["dict"].items()}
    return packed["value"]


def _checksum(header: str, tensors: dict[str, Tensor]) -> str:
    parts = [f"{name} {t.dtype} {fingerprint(t)}" for name, t in sorted(tensors.items())]
    return hashlib.sha256("\n".join([header, *parts]).encode()).hexdigest()
