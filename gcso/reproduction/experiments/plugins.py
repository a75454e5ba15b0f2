"""A user's file of methods and graphs, for `gcso reproduce --plugin FILE`."""

import importlib.util
import sys
from pathlib import Path

import cloudpickle
import torch

from gcso.methods.runtime import seeded

MODULE = "gcso_plugin"


def load_plugin(file: str | Path) -> Path:
    """Run a file that calls `register_method` or `register_dataset`, and return its full path.

    It may import modules from its own folder. Each notebook's kernel runs it again, so torch's
    generator is seeded alike each time. Workers are sent its code, and need no copy of the file.
    """
    path = Path(file).expanduser().resolve()
    spec = importlib.util.spec_from_file_location(MODULE, path)
    if not path.is_file() or spec is None or spec.loader is None:
        raise ValueError(f"The plugin {path} is not a Python file.")
    module = sys.modules[MODULE] = importlib.util.module_from_spec(spec)
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    with seeded(0, torch.device("cpu")):
        # Not through the loader, whose cached bytecode misses an edit within the same second.
        exec(compile(path.read_bytes(), path, "exec"), vars(module))
    for name, loaded in list(sys.modules.items()):
        if name == MODULE or _is_beside(name, loaded, path):
            cloudpickle.register_pickle_by_value(loaded)
    return path


def _is_beside(name: str, module: object, plugin: Path) -> bool:
    """Whether a module or package was imported from the plugin's folder."""
    file = getattr(module, "__dict__", {}).get("__file__")
    beside = plugin.with_name(f"{name}.py"), plugin.parent / name / "__init__.py"
    return name != "gcso" and file in list(map(str, beside))
