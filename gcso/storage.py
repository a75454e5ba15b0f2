"""Saving fitted objects as safetensors files, with a JSON header and no pickle."""

import hashlib
import json
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import safetensors.torch
from torch import Tensor

import gcso
from gcso.files import write_atomically
from gcso.graph import fingerprint

FORMAT = 1


@dataclass(eq=False)
class Estimator:
    """Settings are the dataclass fields. What `fit` learns has a name that ends in "_".

    A learned attribute is a tensor, a dict of tensors, or anything that JSON can hold.
    """

    unsaved: ClassVar[tuple[str, ...]] = ("device",)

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
        tensors, values = {}, {}
        for name, value in self._learned().items():
            if isinstance(value, Tensor):
                tensors[name] = value
            elif isinstance(value, dict) and any(isinstance(v, Tensor) for v in value.values()):
                tensors |= {f"{name}/{key}": part for key, part in value.items()}
            else:
                values[name] = value
        tensors = {name: t.detach().cpu().contiguous().clone() for name, t in tensors.items()}
        names = [field.name for field in fields(self) if field.name not in self.unsaved]
        settings = {name: getattr(self, name) for name in names}
        header = json.dumps(
            {"class": kind, "settings": settings, "values": values}, default=np.generic.item
        )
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
    for name, tensor in tensors.items():
        group, _, key = name.rpartition("/")
        (state.setdefault(group, {}) if group else state)[key] = tensor
    return estimator


def _checksum(header: str, tensors: dict[str, Tensor]) -> str:
    parts = [f"{name} {t.dtype} {fingerprint(t)}" for name, t in sorted(tensors.items())]
    return hashlib.sha256("\n".join([header, *parts]).encode()).hexdigest()
