"""Keeps busy threads on one core, for as long as that makes them faster. Linux only.

The GIL lets one thread run at a time, yet the kernel wakes each on whichever core is idle. When
jobs are short, dragging the interpreter's memory from cache to cache costs more than the jobs.
A polite crawl, or one whose parsers are slow, never gets near the rate at which this starts.
"""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator

from engine.runtime.pinning import Pinning
from scheduler.job_queue import POLL
from support.periodic import every

BUSY = 500  # jobs a second
MAX_BACKOFF = 30.0


@contextlib.contextmanager
def on_one_core_while_busy(count_finished: Callable[[], int]) -> Iterator[None]:
    """Pin and unpin the engine's threads as the rate of jobs changes, until the block ends."""
    one_core = OneCore(time.monotonic())
    try:
        with every(POLL, lambda: one_core.review(count_finished(), time.monotonic()), "pinning"):
            yield
    finally:
        one_core.unpin()


class OneCore:
    """Pins the threads when they get busy, and unpins them if that makes them slower."""

    def __init__(self, now: float) -> None:
        self._pinning: Pinning | None = None
        self._free_rate: float | None = None  # the rate before pinning; None while not pinned
        self._last = 0, now, time.process_time()
        self._was_busy = False
        self._changed_at, self._backoff = now, 0.0

    def review(self, jobs: int, now: float) -> None:
        """Decide whether to pin or unpin. `jobs` is how many have finished in all."""
        jobs_then, then, cpu_then = self._last
        cpu = time.process_time()
        self._last = jobs, now, cpu
        rate = (jobs - jobs_then) / (now - then)
        is_busy = rate > BUSY and cpu - cpu_then > 0.6 * (now - then)
        if self._free_rate is not None and (not is_busy or rate < 0.8 * self._free_rate):
            # The core is shared, or the work does use several. If that showed at once, wait longer.
            at_once = now - self._changed_at < 0.5
            self._backoff = min(2 * self._backoff + 0.05, MAX_BACKOFF) if at_once else 0.0
            self._free_rate, self._changed_at = None, now
            self.unpin()
        elif (
            self._free_rate is None
            and is_busy
            and self._was_busy
            and now - self._changed_at >= self._backoff
        ):
            self._free_rate, self._changed_at = rate, now
            self._pin()
        elif self._pinning:
            self._pinning.refresh()
        self._was_busy = self._was_busy or rate > BUSY  # the slow first moments are no measure

    def _pin(self) -> None:
        if sys.platform == "linux":
            with contextlib.suppress(OSError):
                self._pinning = Pinning()
                self._pinning.pin()

    def unpin(self) -> None:
        """Give the threads all their cores back."""
        pinning, self._pinning = self._pinning, None
        if pinning:
            pinning.unpin()
