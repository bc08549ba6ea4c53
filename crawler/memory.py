"""Bounds the bytes that are being parsed at once. A page's tree takes 25 times its size."""

import contextlib
import functools
import gc
import sys
import threading
import time
from collections.abc import AsyncIterator, Callable, Iterator

from model.settings import MB
from model.visit import Trip

LARGE = MB // 4  # a smaller page is never held up
BUDGET = 8 * MB  # a larger page is parsed alone
HUGE = 2 * MB  # after such a page, the memory goes back to the system
_NO_WAIT = contextlib.nullcontext()


class ParseBudget:
    def __init__(self) -> None:
        self._used = 0
        self._lock = threading.Lock()

    def room_for(self, size: int, trip: Trip) -> contextlib.AbstractContextManager[None]:
        """Wait until a page of this size may be parsed."""
        return self._wait(size, trip) if size > LARGE else _NO_WAIT

    def room_for_async(self, size: int, trip: Trip) -> contextlib.AbstractAsyncContextManager[None]:
        return self._wait_async(size, trip) if size > LARGE else _NO_WAIT

    @contextlib.contextmanager
    def _wait(self, size: int, trip: Trip) -> Iterator[None]:
        while not self._take(size):
            time.sleep(_nap(trip))
        try:
            yield
        finally:
            self._give_back(size)

    @contextlib.asynccontextmanager
    async def _wait_async(self, size: int, trip: Trip) -> AsyncIterator[None]:
        import asyncio

        while not self._take(size):
            await asyncio.sleep(_nap(trip))
        try:
            yield
        finally:
            self._give_back(size)

    def _take(self, size: int) -> bool:
        with self._lock:
            has_room = not self._used or self._used + size <= BUDGET
            if has_room:
                self._used += size
        return has_room

    def _give_back(self, size: int) -> None:
        try:
            if size > HUGE:
                gc.collect(1)  # a parser's exception leaves its frames, and so the tree, in a cycle
                _trim()(0)
        finally:
            with self._lock:
                self._used -= size


def _nap(trip: Trip) -> float:
    """Polling suits threads, greenlets and coroutines alike. The wait is not the parser's time."""
    trip.queued_until = time.monotonic()
    return 0.005


@functools.cache
def _trim() -> Callable[[int], object]:
    """glibc keeps what a thread has freed for that thread, so each worker would hold a tree."""
    if sys.platform == "linux":
        import ctypes

        return getattr(ctypes.CDLL(None), "malloc_trim", int)
    return int
