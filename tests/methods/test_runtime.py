"""Results do not depend on the caller's settings, and those settings come back unchanged."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from threadpoolctl import threadpool_info, threadpool_limits

from gcso.methods.runtime import (
    isolated,
    one_thread,
    predicting,
    resolve_device,
    seeded,
    threads_for,
)

CPU = torch.device("cpu")


@pytest.fixture
def three_threads():
    torch.set_num_threads(3)
    yield
    torch.set_num_threads(1)


@pytest.mark.parametrize("block", [isolated, predicting, lambda: seeded(0, CPU)])
def test_a_block_computes_in_float32_on_the_cpu(block):
    with torch.autocast("cpu"), torch.device("meta"), torch.inference_mode():
        with block():
            product = torch.ones(2, 2, requires_grad=True) @ torch.ones(2, 2)
        assert torch.is_autocast_enabled("cpu") and torch.ones(1).is_meta
    assert (product.dtype, product.tolist()) == (torch.float32, [[2, 2], [2, 2]])
    assert product.requires_grad == (block is not predicting)


def test_a_default_device_that_was_set_for_good_is_put_back():
    torch.set_default_device("meta")
    try:
        with predicting():
            assert torch.ones(1).is_cpu
        assert torch.ones(1).is_meta
    finally:
        torch.set_default_device(None)


def test_seeded_blocks_in_threads_draw_what_they_draw_in_series():
    def draws(seed):
        with seeded(seed, CPU):
            return [torch.rand(20_000).sum().item() for _ in range(50)]

    state = torch.get_rng_state()
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(draws, [7] * 4)) == [draws(7)] * 4
    assert torch.equal(torch.get_rng_state(), state)
    assert draws(8) != draws(7)


def test_only_large_steps_get_the_callers_threads(three_threads):
    def threads_in(shares):
        with threads_for(shares):
            return torch.get_num_threads()

    with seeded(0, CPU), predicting():
        assert [threads_in(shares) for shares in (0, 1.9, 2, 100, 0)] == [1, 1, 2, 3, 1]
    with one_thread(), seeded(0, CPU):
        assert threads_in(100) == 1
    assert threads_in(2) == torch.get_num_threads() == 3


def test_every_pool_is_put_back_after_an_error(three_threads):
    def sizes():
        return [pool["num_threads"] for pool in threadpool_info()]

    with threadpool_limits(2, user_api="blas"):
        before = sizes()
        with pytest.raises(KeyError), predicting():
            assert set(sizes()) == {1}
            raise KeyError
        assert sizes() == before


def test_a_missing_device_is_named():
    with pytest.raises(ValueError, match=r"'cuda:99' is not available.*auto, cpu"):
        resolve_device("cuda:99")
