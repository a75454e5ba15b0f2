"""How far to trust a graph neural network. Each public name is imported on first use."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_MODULES = {
    "metrics": ["ece", "open_ece", "binary_ece", "noise_floor"],
    "storage": ["load"],
    "data.benchmarks": ["load_dataset", "register_dataset"],
    "data.links": ["split_links"],
    "models.gcn": ["train_gcn"],
    "structure.gcso": ["GCSO"],
    "calibrators.temperature": ["TemperatureScaling"],
    "calibrators.cagcn": ["CaGCN"],
    "calibrators.gats": ["GATS"],
    "calibrators.gets": ["GETS"],
    "calibrators.gnnsafe": ["GNNSafe"],
    "calibrators.open_world": ["OpenWorldCalibrator"],
    "links.eduq": ["EdgeDeltaUQ"],
    "links.calibrators": ["LinkCalibrator", "PlattScaling"],
    "workflow": ["calibrate"],
    "experiments.registry": ["register_method"],
    "experiments.grid": ["run", "run_grid"],
}
_HOME = {name: module for module, names in _MODULES.items() for name in names}
__all__ = list(_HOME)


def __getattr__(name: str) -> Any:
    if name not in _HOME:
        raise AttributeError(f"module 'gcso' has no attribute {name!r}")
    return getattr(import_module(f"gcso.{_HOME[name]}"), name)


def __dir__() -> list[str]:
    return __all__
