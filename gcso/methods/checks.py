"""Turning what users pass into tensors, with errors that name the cause."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import scipy.sparse
import torch
from torch import Tensor

ABOVE_ONE = 1e-6  # how far float32 arithmetic can carry a probability past 1
SUM_SLACK = 0.02  # how far from 1 a row's sum can be, if it was computed in half precision
ROUNDED_DECIMALS = (2, 3, 4)  # of probabilities that were rounded for a file
# How far from 0 the logsumexp of log-probabilities can be, in bfloat16 or with one decimal.
LOG_SUM_SLACK = 0.1
WHOLE_LOG_SUM_SLACK = 0.5  # the same, if they were rounded to whole numbers


def as_tensor(value: Any) -> Tensor:
    """A tensor, cut off from autograd, from a tensor, a list, or a NumPy or SciPy array."""
    if hasattr(value, "as_tensor"):  # PyG's EdgeIndex
        return value.as_tensor()
    if isinstance(value, Tensor):
        return value.clone() if value.is_inference() else value.detach()
    if scipy.sparse.issparse(value):
        coo = value.tocoo()
        index = torch.from_numpy(np.stack(coo.coords)).long()
        with torch.sparse.check_sparse_tensor_invariants(False):
            return torch.sparse_coo_tensor(index, coo.data.copy(), coo.shape, device="cpu")
    array = np.require(value, requirements=["C_CONTIGUOUS", "WRITEABLE", "ENSUREARRAY"])
    if array.dtype.kind not in "biuf":
        raise ValueError(
            f"Expected a tensor or an array of numbers, not a {type(value).__name__} of dtype "
            f"{array.dtype}. Pass a model's outputs, not the model; and number any named classes."
        )
    return torch.from_numpy(array)


def as_whole(value: Any, name: str) -> Tensor:
    """An int64 tensor, from numbers of any type that have no fractions."""
    tensor = as_tensor(value)
    if tensor.is_floating_point() and not (tensor.isfinite() & (tensor == tensor.round())).all():
        raise ValueError(f"{name} must hold whole numbers, but has fractions, NaN or infinity.")
    return tensor.long()


def require_finite(tensor: Tensor, name: str) -> None:
    if tensor.numel() and not all(end.isfinite() for end in tensor.aminmax()):
        raise ValueError(f"{name} holds NaN or infinity. Replace or remove those values.")


def probability_rows(p: Tensor) -> Tensor:
    """Which rows are distributions, allowing for rounding; or, in one column, chances."""
    low, high = p.aminmax(dim=1)
    in_range = (low >= 0) & (high <= 1 + ABOVE_ONE)
    if p.shape[1] == 1:
        return in_range
    sums_to_one = (p.sum(1) - 1).abs() < SUM_SLACK
    doubtful = in_range & ~sums_to_one & (high > 0)
    sums_to_one[doubtful] = _sum_to_one_before_rounding(p[doubtful].double())
    return in_range & sums_to_one


def _sum_to_one_before_rounding(p: Tensor) -> Tensor:
    """Rounding moves each entry by up to half a step, which adds up over many classes."""
    excess = p.sum(1) - 1
    # Any entry may have been rounded down, but an entry of 0 cannot have been rounded up.
    movable = torch.where(excess > 0, p.count_nonzero(1), p.shape[1])
    explained = torch.zeros_like(excess, dtype=torch.bool)
    for decimals in ROUNDED_DECIMALS:
        rounded = torch.isclose(p, p.round(decimals=decimals)).all(1)
        explained |= rounded & (excess.abs() <= movable * 10**-decimals / 2 + ABOVE_ONE)
    return explained


def are_probabilities(p: Tensor) -> bool:
    """Whether every row is one of `probability_rows`."""
    return bool(probability_rows(p).all())


def are_log_probabilities(z: Tensor) -> bool:
    """Whether every row is the logarithm of a distribution, allowing for rounding."""
    if z.shape[1] == 1 or z.max() > LOG_SUM_SLACK:
        return False
    slack = WHOLE_LOG_SUM_SLACK if torch.equal(z, z.round()) else LOG_SUM_SLACK
    return bool(z.logsumexp(1).abs().max() <= slack)


def require_no_softmax(outputs: Tensor, model: str) -> None:
    if outputs.dim() == 2 and are_probabilities(outputs):
        raise ValueError(f"{model} returns probabilities, not logits. Remove its softmax.")


def require_choice(value: Any, valid: Iterable[Any], kind: str) -> None:
    valid = list(valid)
    if value not in valid:
        raise ValueError(f"Unknown {kind} {value!r}. Choose from: {', '.join(map(str, valid))}.")


def require_new_name(name: str, taken: Iterable[str]) -> None:
    """Names of methods and data sets become file names."""
    if name in taken:
        raise ValueError(f"The name {name!r} belongs to the kit. Choose another.")
    if not re.fullmatch(r"[a-z0-9][a-z0-9_+.-]*", name):
        raise ValueError(f"The name {name!r} may hold only a-z, 0-9 and _ + . -")


def require_at_least(minimum: int, **settings: int) -> None:
    for name, value in settings.items():
        if not isinstance(value, int | np.integer) or value < minimum:
            raise ValueError(f"{name} must be a whole number of at least {minimum}, not {value!r}.")


def as_pairs(value: Any, num_nodes: int, name: str) -> Tensor:
    """Pairs of nodes, of shape (2, pairs)."""
    pairs = as_whole(value, name)
    if pairs.dim() != 2 or len(pairs) != 2:
        raise ValueError(f"{name} must have shape (2, pairs), not {tuple(pairs.shape)}.")
    _require_nodes(pairs, num_nodes, name)
    return pairs


def as_nodes(mask: Any, num_nodes: int, name: str) -> Tensor:
    """Sorted node numbers, from a boolean mask or from a list of nodes."""
    mask = as_tensor(mask)
    if mask.dim() != 1 or (mask.dtype == torch.bool and len(mask) != num_nodes):
        raise ValueError(
            f"{name} has shape {tuple(mask.shape)}. Pass one boolean for each of the {num_nodes} "
            "nodes, or a list of nodes; of several splits, pass one column."
        )
    if mask.dtype == torch.bool:
        return mask.nonzero()[:, 0]
    nodes = as_whole(mask, name).unique()
    if len(nodes) < len(mask):
        raise ValueError(f"{name} lists a node twice. If it is a 0/1 mask, make it boolean.")
    _require_nodes(nodes, num_nodes, name)
    return nodes


def _require_nodes(nodes: Tensor, num_nodes: int, name: str) -> None:
    outside = nodes[(nodes < 0) | (nodes >= num_nodes)]
    if len(outside):
        raise ValueError(
            f"{name} names node {int(outside[0])}, but the nodes are 0 to {num_nodes - 1}."
        )
