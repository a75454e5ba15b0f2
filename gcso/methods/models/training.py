"""The one training loop, with the optimiser, dropout and initialisation that go with it."""

import math
from collections.abc import Callable, Iterable

import torch
from torch import Tensor
from torch.optim.adam import adam as adam_step

from gcso.methods.checks import require_at_least
from gcso.methods.runtime import Captured

BYTE_VALUES = 256  # dropout draws one random byte per entry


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

    Args:
        step: One epoch, which changes `state` in place.
        validate: Gives the validation loss. If None, all epochs run and the last state stays.
        state: The tensors to keep and restore, such as a model's parameters and buffers.
        epochs: The most epochs to run.
        patience: Training stops this many epochs after the lowest loss.
        every: The number of epochs between two checks of the loss.
        capture: On a GPU, replay the epochs between two checks as one CUDA graph. Turn it off if
            `step` or `validate` reads values back to the host, or has shapes that change.

    Returns:
        The lowest validation loss, or infinity if there is no `validate`.

    Example:
        >>> train(lambda: descend(optimiser, loss()), val_loss, model.parameters(), epochs=200)
    """
    require_at_least(1, epochs=epochs)
    tensors = [tensor.detach() for tensor in state]
    loss = tensors[0].new_zeros(())  # a CUDA graph can give a result only by writing it in place

    def advance(count: int = every) -> None:
        for _ in range(count):
            step()
        if validate:
            with torch.no_grad():
                loss.copy_(validate())

    advance_to_next_check = Captured(advance, loss.device, "training") if capture else advance
    best, best_loss, best_epoch = [tensor.clone() for tensor in tensors], math.inf, 0
    for done in range(0, epochs, every):
        if done + every <= epochs:
            advance_to_next_check()
        else:
            advance(epochs - done)
        if not validate:
            continue
        if (value := float(loss)) < best_loss:
            best_loss, best_epoch = value, done
            _copy(tensors, into=best)
        elif done - best_epoch >= patience:
            break
    if validate:
        if best_loss == math.inf:
            raise ValueError("Training diverged: the validation loss was never finite.")
        _copy(best, into=tensors)
    return best_loss


def _copy(tensors: list[Tensor], into: list[Tensor]) -> None:
    for tensor, destination in zip(tensors, into, strict=True):
        destination.copy_(tensor)


class Adam:
    """torch's fused Adam with its default settings, in a form that a CUDA graph can capture.

    It calls the function behind `torch.optim.Adam`, and so gives the same numbers. The class
    itself imports torch's compiler, which takes about as long as importing torch.
    """

    def __init__(self, params: Iterable[Tensor], lr: float, weight_decay: float = 0.0) -> None:
        self.params, self.lr, self.weight_decay = list(params), lr, weight_decay
        self.means = [torch.zeros_like(param) for param in self.params]
        self.squares = [torch.zeros_like(param) for param in self.params]
        self.steps = [param.new_zeros((), dtype=torch.float32) for param in self.params]

    def zero_grad(self) -> None:
        for param in self.params:
            param.grad = None

    @torch.no_grad()
    def step(self) -> None:
        """Move each parameter that has a gradient."""
        rows = zip(self.params, self.means, self.squares, self.steps, strict=True)
        moving = [(param, param.grad, *state) for param, *state in rows if param.grad is not None]
        params, grads, means, squares, steps = map(list, zip(*moving, strict=True))
        amsgrad_maxima: list[Tensor] = []  # required, though AMSGrad is off
        adam_step(
            params, grads, means, squares, amsgrad_maxima, steps,
            lr=self.lr, weight_decay=self.weight_decay, beta1=0.9, beta2=0.999, eps=1e-8,
            amsgrad=False, maximize=False, fused=True, capturable=params[0].is_cuda,
        )  # fmt: skip


def descend(optimiser: Adam, loss: Tensor) -> None:
    """One step on `loss`. Only the optimiser's own parameters get a gradient."""
    optimiser.zero_grad()
    loss.backward(inputs=optimiser.params)
    optimiser.step()


def survivors(like: Tensor, rate: float) -> tuple[Tensor, float]:
    """A 0/1 dropout mask of the shape of `like`, and the scale that restores the mean.

    On a CPU, the random draws are most of the cost of `F.dropout`. Here one 64-bit draw serves
    eight entries, a byte each, so the rate is rounded to a multiple of 1/256.
    """
    dropped_values = min(round(BYTE_VALUES * rate), BYTE_VALUES - 1)
    words = torch.empty(math.ceil(like.numel() / 8), dtype=torch.int64, device=like.device)
    words.random_(-(2**63), None)  # all 64 bits
    random_bytes = words.view(torch.uint8)[: like.numel()].view(like.shape)
    mask = random_bytes.float().ge_(dropped_values)
    return mask, BYTE_VALUES / (BYTE_VALUES - dropped_values)


def dropout(x: Tensor, rate: float) -> Tensor:
    """`F.dropout(x, rate)`, with the cheaper mask of `survivors`."""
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
    """Draws from U(±√(6 / (inputs + outputs))), which are the last two dimensions."""
    return uniform((shape[-2] + shape[-1]) / 6, *shape)
