"""python -m benchmarks.threads: each call's CPU time with all threads allowed, over that with one.

Run it while other work keeps the machine busy, since that is when waiting threads cost the most.
"""

import os
import time
from collections.abc import Callable, Iterator

import torch
from threadpoolctl import threadpool_limits

import gcso
from gcso.methods.matrices import Pattern, Sparse, matmul
from gcso.methods.runtime import predicting

ROUNDS = 3
DATASET = "cora"


def _large_products() -> Callable[[], object]:
    """One step of a GCN on a graph that is just large enough to get a second thread."""
    nodes, degree, width = 150_000, 15, 128
    ptr = torch.arange(nodes + 1) * degree
    pattern = Pattern(ptr, torch.randint(nodes, (nodes * degree,)), nodes)
    a = Sparse(pattern, torch.ones(nodes * degree))
    x, w = torch.ones(nodes, width), torch.eye(width)
    return predicting()(lambda: matmul(a @ x, w))


def _calls() -> dict[str, Callable[[], object]]:
    data = gcso.load_dataset(DATASET, sparse=True)
    logits = gcso.train_gcn(data, device="cpu")
    train, val, test = gcso.split_links(data)
    open_world = gcso.OpenWorldCalibrator().fit(logits, data)
    link_model = gcso.EdgeDeltaUQ(epochs=10, device="cpu").fit(train, val)
    link_logits = link_model.decision_function(val)
    return {
        "train_gcn": lambda: gcso.train_gcn(data, device="cpu"),
        "TemperatureScaling.fit": lambda: gcso.TemperatureScaling().fit(logits, data),
        "CaGCN.fit": lambda: gcso.CaGCN(epochs=100, device="cpu").fit(logits, data),
        "GATS.fit": lambda: gcso.GATS(epochs=100, device="cpu").fit(logits, data),
        "GETS.fit": lambda: gcso.GETS(epochs=20, device="cpu").fit(logits, data),
        "OpenWorldCalibrator.fit": lambda: gcso.OpenWorldCalibrator().fit(logits, data),
        "OpenWorldCalibrator.predict_proba": lambda: open_world.predict_proba(logits, data),
        "GCSO.fit": lambda: gcso.GCSO(episodes=2, epochs=50, device="cpu").fit(data),
        "split_links": lambda: gcso.split_links(data),
        "EdgeDeltaUQ.fit": lambda: gcso.EdgeDeltaUQ(epochs=10, device="cpu").fit(train, val),
        "EdgeDeltaUQ.predict": lambda: link_model.predict(test),
        "LinkCalibrator.fit": lambda: gcso.LinkCalibrator().fit(link_logits, val),
        "Â X W, on 150,000 nodes": _large_products(),
    }


def _seconds(call: Callable[[], object], threads: int) -> float:
    torch.set_num_threads(threads)
    with threadpool_limits(threads):
        start = time.process_time()
        call()
        seconds = time.process_time() - start
        if torch.get_num_threads() != threads:
            raise RuntimeError("The call changed the caller's number of threads.")
    return seconds


def ratios() -> Iterator[list[str]]:
    """A row for each call. The two settings take turns, and all rounds are added up."""
    cores = os.cpu_count() or 1
    yield ["Call", "One thread, ms", f"{cores} threads ÷ one"]
    for name, call in _calls().items():
        call()  # the first call imports what it needs
        pairs = [(_seconds(call, 1), _seconds(call, cores)) for _ in range(ROUNDS)]
        one, many = map(sum, zip(*pairs, strict=True))
        yield [f"`{name}`", f"{1000 * one / ROUNDS:.0f}", f"{many / one:.2f}"]


if __name__ == "__main__":
    for row in ratios():
        print("|", " | ".join(row), "|", flush=True)
