"""A progress bar for a job of a few long steps."""

import threading
from typing import Self

from tqdm import tqdm

PATIENCE = 3.0  # seconds; a job that ends sooner shows nothing
TICK = 1.0  # seconds between redraws, so that the clock runs during a step


class Steps:
    """Shows which step is running on standard error, once the job has taken a few seconds."""

    def __init__(self, *names: str) -> None:
        self.names, self.done = names, threading.Event()
        self.bar = tqdm(
            desc=names[0],
            total=len(names),
            delay=PATIENCE,
            miniters=0,
            leave=False,
            bar_format="{desc} ({n} of {total} steps done, {elapsed})",
        )
        self.clock = threading.Thread(target=self._tick, daemon=True)

    def __enter__(self) -> Self:
        self.clock.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.done.set()
        self.clock.join()
        self.bar.close()

    def next(self) -> None:
        self.bar.set_description_str(self.names[self.bar.n + 1], refresh=False)
        self.bar.update()

    def _tick(self) -> None:
        while not self.done.wait(TICK):
            self.bar.update(0)
