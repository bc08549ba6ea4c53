"""Keeps busy threads on one core, for as long as that makes them faster. Linux only.

The GIL lets one thread run at a time, yet the kernel wakes each on whichever core is idle. When
jobs are short, dragging the interpreter's memory from cache to cache costs more than the jobs.
A polite crawl, or one whose parsers are slow, never gets near the rate at which this starts.
"""

import contextlib
import os
import sys
import threading
import time
from pathlib import Path

BUSY = 500  # jobs a second
MAX_BACKOFF = 30.0
SCHEDULER = "skitter-scheduler"


class OneCore:
    def __init__(self, now: float) -> None:
        self._cores = os.sched_getaffinity(0) if sys.platform == "linux" else set()
        self._free_rate = 0.0  # the rate before the threads were gathered; 0 while they roam
        self._last = 0, now, time.process_time()
        self._was_busy = False
        self._changed_at, self._backoff = now, 0.0

    def review(self, jobs: int, now: float) -> None:
        """`jobs` is how many have finished in all."""
        (jobs_then, then, cpu_then), cpu = self._last, time.process_time()
        self._last, rate = (jobs, now, cpu), (jobs - jobs_then) / (now - then)
        is_busy = rate > BUSY and cpu - cpu_then > 0.6 * (now - then)
        if self._free_rate and (not is_busy or rate < 0.8 * self._free_rate):
            # The core is shared, or the work does use several. If that showed at once, wait longer.
            at_once = now - self._changed_at < 0.5
            self._backoff = min(2 * self._backoff + 0.05, MAX_BACKOFF) if at_once else 0.0
            self._free_rate, self._changed_at = 0.0, now
            self._move(gather=False)
        elif (
            not self._free_rate
            and is_busy
            and self._was_busy
            and now - self._changed_at >= self._backoff
        ):
            self._free_rate, self._changed_at = rate, now
            self._move(gather=True)
        self._was_busy = self._was_busy or rate > BUSY  # the first moments are slow, and no measure

    def _move(self, *, gather: bool) -> None:
        if sys.platform != "linux":
            return
        # Only the engine's own threads move. One of them may end meanwhile, hence the OSErrors.
        cores, threads = self._cores, threading.enumerate()
        with contextlib.suppress(OSError, StopIteration):
            cores = {_core_of(next(t for t in threads if t.name == SCHEDULER))} if gather else cores
        for thread in threads:
            if thread.name in (SCHEDULER, "skitter-worker") and thread.native_id:
                with contextlib.suppress(OSError):
                    os.sched_setaffinity(thread.native_id, cores)
                    # A batch thread that wakes waits its turn, instead of cutting in on another.
                    policy = os.SCHED_BATCH if gather else os.SCHED_OTHER
                    os.sched_setscheduler(thread.native_id, policy, os.sched_param(0))


def _core_of(thread: threading.Thread) -> int:
    stat = Path(f"/proc/self/task/{thread.native_id}/stat").read_text()
    return int(stat.rpartition(")")[2].split()[36])
