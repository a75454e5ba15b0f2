"""Devices, seeds and threads, set for a block of code and then put back.

Every public fit runs inside `seeded`, and every prediction inside `predicting`. So no result
depends on the caller's autocast, default device or type, and none of those is left changed.
"""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from functools import cache, lru_cache

import torch
from threadpoolctl import ThreadpoolController

Device = str | torch.device
CPU = torch.device("cpu")

# The memory pools of dead CUDA graphs are freed only on request. That is slow, so it waits until
# the reserve exceeds twice the memory in use by this many bytes.
SPARE_GPU_BYTES = 2**31

# The random generator, the default type and the size of the BLAS pools belong to the whole
# process. So the blocks that set them take turns.
_TURN = threading.RLock()
# The most threads that `threads_for` may use: the caller's own setting. It is 0 outside any block.
_THREAD_ALLOWANCE = ContextVar("thread_allowance", default=0)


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
    """The GPU's product name, or "cpu"."""
    return torch.cuda.get_device_name(device) if device.type == "cuda" else "cpu"


@contextmanager
def isolated() -> Iterator[None]:
    """Run the block under torch's own defaults and on one thread, whatever the caller set.

    New tensors are float32 and on the CPU, autocast is off, and autograd is on. Blocks in
    different threads run one at a time. Like the others here, it also serves as a decorator.
    """
    with (
        _TURN,
        _single_threaded(allowance=_THREAD_ALLOWANCE.get() or torch.get_num_threads()),
        # A device context slows every torch call, so it is entered only where it has work to do.
        nullcontext() if torch.get_default_device().type == "cpu" else torch.device("cpu"),
        torch.autocast("cpu", enabled=False),
        torch.autocast("cuda", enabled=False),
        torch.inference_mode(False),
        torch.enable_grad(),
        _float32_by_default(),
    ):
        yield


@contextmanager
def predicting() -> Iterator[None]:
    """`isolated`, with no gradients."""
    with isolated(), torch.no_grad():
        yield


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """`isolated`, with a random stream of its own. The caller's stream is put back afterwards."""
    gpus = [device.index] if device.type == "cuda" else []
    with (
        isolated(),
        torch.random.fork_rng(gpus, device_type="cuda"),
        torch.cuda.device(device.index if gpus else -1),  # -1 selects nothing
    ):
        torch.default_generator.manual_seed(int(seed))
        if gpus:
            torch.cuda.manual_seed(int(seed))
        yield


@contextmanager
def one_thread() -> Iterator[None]:
    """Exactly one thread, even for large steps, since sums depend on how they are split."""
    with _TURN, _single_threaded(allowance=1):
        yield


def threads_for(shares: float) -> AbstractContextManager[None]:
    """Inside `isolated`, give a large step one of the caller's threads for each share of work.

    After each operation, a thread spins for some 5 ms while it waits for the others. On a busy
    machine that makes short operations many times dearer. So a share is about 20 ms of work in
    each operation of the block. The count depends on the size alone, never on the machine's load,
    so that results repeat.
    """
    count = min(int(shares), _THREAD_ALLOWANCE.get())
    return _torch_threads(count) if count > 1 else nullcontext()


@contextmanager
def _float32_by_default() -> Iterator[None]:
    before = torch.get_default_dtype()
    torch.set_default_dtype(torch.float32)
    try:
        yield
    finally:
        torch.set_default_dtype(before)


@contextmanager
def _single_threaded(allowance: int) -> Iterator[None]:
    before = _THREAD_ALLOWANCE.set(allowance)
    try:
        with _torch_threads(1), _native_pools(len(sys.modules)).limit(limits=1):
            yield
    finally:
        _THREAD_ALLOWANCE.reset(before)


@contextmanager
def _torch_threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    if count == before:  # setting it would empty oneDNN's cache of kernels
        yield
        return
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@lru_cache(maxsize=1)
def _native_pools(imported_modules: int) -> ThreadpoolController:
    """The BLAS and OpenMP pools.

    The search takes milliseconds, and only an import can add a pool. So the number of imported
    modules is the cache's key, and has no other use.
    """
    return ThreadpoolController()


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
            self.function()
            return
        if self.graph is None:
            self.stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self.stream):
                self._warm_up_or_record()
            torch.cuda.current_stream().wait_stream(self.stream)
        if self.graph is not None:  # recording runs nothing, so a new graph is replayed too
            self.graph.replay()

    def _warm_up_or_record(self) -> None:
        if not self.warm:  # the first call builds caches and optimiser state
            self.warm = True
            self.function()
            return
        if torch.cuda.memory_reserved() > 2 * torch.cuda.memory_allocated() + SPARE_GPU_BYTES:
            torch.cuda.empty_cache()
        self.graph = torch.cuda.CUDAGraph()
        # In the default mode, any use of CUDA by another thread would spoil the capture.
        self.graph.capture_begin(capture_error_mode="thread_local")
        try:
            self.function()
        finally:
            self.graph.capture_end()


@cache
def _side_stream(device: torch.device, lane: str) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)
