"""How far to trust a graph neural network.

Each public name is imported on first use, so `import gcso` does not wait for torch. The names are
listed once, in `__init__.pyi`, where editors and type checkers read them too.
"""

import lazy_loader

__version__ = "0.2.0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
