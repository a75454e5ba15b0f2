"""PyG's `Data`, imported only when one is made, since that import takes two seconds."""

import warnings
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from torch_geometric.data import Data
else:
    Data = Any


def new_data(**fields: Any) -> Data:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "IProgress not found")  # in notebooks with no widgets
        import torch_geometric.data
    return torch_geometric.data.Data(**fields)
