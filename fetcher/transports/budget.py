"""Shares the process's file descriptors between requests in flight and idle connections."""

import bisect
import errno
import os
from dataclasses import dataclass

from fetcher.errors import FetchError, ForbiddenError, TransientError
from model.settings import Settings
from model.transports import CURL_COST, PYTHON_COST, Cost
from support import open_files

RESERVED = 30  # descriptors left for stores, outputs and the user's parsers
MIN_IDLE, MAX_IDLE = 8, 1024
ASYNCIO_THREADS = min(32, (os.cpu_count() or 1) + 4)  # as many as asyncio.to_thread uses


@dataclass(frozen=True)
class Budget:
    """How many workers and idle connections fit within the limit on open files."""

    workers: int
    idle: int  # connections that each transport may keep for reuse


def make_budget(settings: Settings, cost: Cost) -> Budget:
    """Raise the limit on open files to what the settings need, or else fit within it."""

    def needed(workers: int, idle: int) -> int:
        """Return how many descriptors so many workers and idle connections may hold."""
        if settings.engine != "asyncio":
            return workers * cost.in_flight + idle * cost.idle
        # What aiohttp cannot do goes to the other transport, on a few threads.
        threads = min(workers, ASYNCIO_THREADS)
        in_flight = threads * cost.in_flight + (workers - threads) * PYTHON_COST.in_flight
        return in_flight + idle * (cost.idle + PYTHON_COST.idle)

    wanted = settings.workers
    taken = open_files.in_use() + RESERVED
    open_files.raise_limit(taken + needed(wanted, MAX_IDLE))
    room = open_files.limit() - taken
    # Each search finds the largest count that fits. Workers come before idle connections.
    workers = bisect.bisect(range(1, wanted + 1), room, key=lambda n: needed(n, MIN_IDLE))
    workers = max(workers, 1)
    idle = bisect.bisect(range(1, MAX_IDLE + 1), room, key=lambda n: needed(workers, n))
    return Budget(workers, max(idle, 1))


def shortage_behind(error: Exception) -> FetchError | None:
    """The error to report instead, if the process ran out of descriptors.

    libcurl calls that "Out of memory", and a resolver calls it an unknown host, so we count.
    """
    if isinstance(error, ForbiddenError):
        return None
    is_stated = os.strerror(errno.EMFILE) in str(error)
    if is_stated or open_files.limit() - open_files.in_use() < CURL_COST.in_flight:
        return TransientError(
            f"too many open files: this process may have {open_files.limit():,}. "
            "Raise the limit with `ulimit -n`."
        )
    return None
