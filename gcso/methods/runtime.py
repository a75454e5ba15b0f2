"""Devices, seeds and threads, set for a block of code and then put back."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

import torch

Device = str | torch.device


def resolve_device(device: Device = "auto") -> torch.device:
    """Turn "auto", "cpu", "cuda" or "cuda:1" into a device that exists."""
    name = str(device)
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if name == "cpu":
        return torch.device("cpu")
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    if name == "cuda" and gpus:
        name = f"cuda:{torch.cuda.current_device()}"
    if name not in gpus:
        valid = ", ".join(["auto", "cpu", *(["cuda", *gpus] if gpus else [])])
        raise ValueError(f"Device {str(device)!r} is not available here. Choose from: {valid}.")
    return torch.device(name)


def device_name(device: torch.device) -> str:
    return torch.cuda.get_device_name(device) if device.type == "cuda" else "cpu"


@contextmanager
def float32_by_default() -> Iterator[None]:
    before = torch.get_default_dtype()
    torch.set_default_dtype(torch.float32)
    try:
        yield
    finally:
        torch.set_default_dtype(before)


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Give the block its own random stream, gradients and float32, whatever the caller set."""
    gpus = [device.index] if device.type == "cuda" else []
    with (
        torch.random.fork_rng(gpus, device_type="cuda"),
        torch.cuda.device(device.index if gpus else -1),
        torch.inference_mode(False),
        torch.enable_grad(),
        float32_by_default(),
    ):
        torch.default_generator.manual_seed(int(seed))
        if gpus:
            torch.cuda.manual_seed(int(seed))
        yield


@contextmanager
def one_thread() -> Iterator[None]:
    """Sums depend on how they are split over threads, so recorded runs use exactly one."""
    from threadpoolctl import threadpool_limits

    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with threadpool_limits(1):
            yield
    finally:
        torch.set_num_threads(before)


class Captured:
    """A function that is called many times; on a GPU, later calls replay it as a CUDA graph.

    Small graphs are bound by kernel launches, which a replay saves. The function must work in
    place on tensors that outlive it, with fixed shapes, and read nothing back to the host.
    Graphs that are alive together need different `lane`s, since a lane has one cuBLAS workspace.
    """

    def __init__(self, function: Callable[[], None], device: torch.device, lane: str) -> None:
        self.function = function
        self.stream = _side_stream(device, lane) if device.type == "cuda" else None
        self.graph: torch.cuda.CUDAGraph | None = None
        self.warm = False

    def __call__(self) -> None:
        if self.stream is None:
            return self.function()
        if self.graph is None:
            self.stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self.stream):
                self._warm_up_or_record()
            torch.cuda.current_stream().wait_stream(self.stream)
        return self.graph.replay() if self.graph else None

    def _warm_up_or_record(self) -> None:
        if not self.warm:  # the first call builds caches and optimiser state
            self.warm = True
            self.function()
            return
        if torch.cuda.memory_reserved() > 2 * torch.cuda.memory_allocated() + 2**31:
            torch.cuda.empty_cache()  # the pools of dead graphs are freed only on request
        self.graph = torch.cuda.CUDAGraph()
        self.graph.capture_begin()
        try:
            self.function()
        finally:
            self.graph.capture_end()


@cache
def _side_stream(device: torch.device, lane: str) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)
