"""The one training loop, with the optimiser, dropout and initialisation that go with it."""

import math
from collections.abc import Callable, Iterable

import torch
from torch import Tensor

from gcso.methods.checks import require_at_least
from gcso.methods.runtime import Captured

Params = dict[str, Tensor]


def train(
    step: Callable[[], None],
    validate: Callable[[], Tensor] | None,
    state: Iterable[Tensor],
    *,
    epochs: int,
    patience: float = math.inf,
    every: int = 1,
    capture: bool = True,
) -> float:
    """Call `step` once per epoch, and leave `state` as it was at the lowest validation loss.

    The loss is checked every `every` epochs, and training stops `patience` epochs after its
    lowest value, which is returned. With no `validate`, the last state stays. On a GPU, the
    epochs between two checks run as one CUDA graph, unless `capture` is off.
    """
    require_at_least(1, epochs=epochs)
    tensors = [tensor.detach() for tensor in state]
    loss = tensors[0].new_zeros(())

    def advance(count: int = every) -> None:
        for _ in range(count):
            step()
        if validate:
            with torch.no_grad():
                loss.copy_(validate())

    block = Captured(advance, loss.device, "training") if capture else advance
    best, best_loss, best_epoch = [tensor.clone() for tensor in tensors], math.inf, 0
    for done in range(0, epochs, every):
        if done + every <= epochs:
            block()
        else:
            advance(epochs - done)
        if not validate:
            continue
        if (value := float(loss)) < best_loss:
            best_loss, best_epoch = value, done
            torch._foreach_copy_(best, tensors)
        elif done - best_epoch >= patience:
            break
    if validate:
        if best_loss == math.inf:
            raise ValueError("Training diverged: the validation loss was never finite.")
        torch._foreach_copy_(tensors, best)
    return best_loss


def adam(params: Iterable[Tensor], lr: float, weight_decay: float = 0.0) -> torch.optim.Adam:
    """Adam with its coupled L2 term, in one kernel."""
    params = list(params)
    return torch.optim.Adam(
        params, lr, weight_decay=weight_decay, fused=True, capturable=params[0].is_cuda
    )


def descend(optimiser: torch.optim.Optimizer, loss: Tensor) -> None:
    """One step on `loss`, which touches the optimiser's parameters and no others."""
    params = optimiser.param_groups[0]["params"]
    for param, grad in zip(
        params, torch.autograd.grad(loss, params, allow_unused=True), strict=True
    ):
        param.grad = grad if grad is None else grad.contiguous()
    optimiser.step()


def survivors(like: Tensor, rate: float) -> tuple[Tensor, float]:
    """A 0/1 dropout mask, and the scale that restores the mean.

    Each entry costs one random byte, some twenty times less than `F.dropout` spends on a CPU.
    The rate is thereby rounded to a multiple of 1/256.
    """
    threshold = min(round(256 * rate), 255)
    words = torch.empty(-(-like.numel() // 8), dtype=torch.int64, device=like.device)
    random_bytes = words.random_(-(2**63), None).view(torch.uint8)[: like.numel()]
    return random_bytes.view(like.shape).float().ge_(threshold), 256 / (256 - threshold)


def dropout(x: Tensor, rate: float) -> Tensor:
    if not rate:
        return x
    mask, scale = survivors(x, rate)
    return x * mask.mul_(scale)


def entropy(logits: Tensor) -> Tensor:
    """Of each row's softmax, in nats."""
    log_p = logits.log_softmax(-1)
    return -(log_p.exp() * log_p).sum(-1)


def uniform(fan: float, *shape: int) -> Tensor:
    """Draws from U(±1/√fan)."""
    return torch.empty(shape).uniform_(-(fan**-0.5), fan**-0.5)


def glorot(*shape: int) -> Tensor:
    return uniform((shape[-2] + shape[-1]) / 6, *shape)


def learnable(device: torch.device, **params: Tensor) -> Params:
    """Parameters are drawn on the CPU, so that a seed starts the same on every device."""
    return {name: value.to(device).requires_grad_() for name, value in params.items()}


def frozen(params: Params, device: torch.device | str = "cpu") -> Params:
    return {name: value.detach().to(device) for name, value in params.items()}
