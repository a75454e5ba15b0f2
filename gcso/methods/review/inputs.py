"""Checks of what users pass to a review, or to `find_groups`."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from gcso.methods.checks import are_probabilities, as_tensor


def open_probabilities(probs: Any, nodes: int, classes: int) -> Tensor:
    """A copy of shape (nodes, K + 1) on the CPU. Given K columns, the last is 0."""
    probs = as_tensor(probs).cpu()
    if probs.shape not in [(nodes, classes), (nodes, classes + 1)]:
        raise ValueError(
            f"The probabilities have shape {tuple(probs.shape)}, for a graph of {nodes} nodes and "
            f"{classes} known classes. Pass those of every node."
        )
    probs = probs.to(torch.promote_types(probs.dtype, torch.float32), copy=True)
    if not are_probabilities(probs):
        raise ValueError("Expected probabilities: values in [0, 1], in rows that sum to 1.")
    return F.pad(probs, (0, 1)) if probs.shape[1] == classes else probs


def require_error_rate(max_error: float) -> None:
    if not 0 < max_error < 1:
        raise ValueError(
            f"The error rate must be a fraction between 0 and 1, such as 0.05, not {max_error}."
        )
