"""Bounds the bytes that are being parsed at once. A page's tree takes 25 times its size."""

import contextlib
import functools
import gc
import sys
import tempfile
import threading
import time
from collections.abc import AsyncIterator, Callable, Iterator

from model.http import HttpResponse
from model.settings import MB
from model.stored_request import FetchState

LARGE = MB // 4  # a smaller page is never held up
BUDGET = 8 * MB  # a larger page is parsed alone
HUGE = 2 * MB  # such a page waits on disk, and its memory goes back to the system afterwards
NAP = 0.005  # seconds between two looks. Polling suits threads, greenlets and coroutines alike.
_NO_WAIT = contextlib.nullcontext()


class ParseBudget:
    def __init__(self) -> None:
        self._sizes: dict[int, int] = {}  # of the pages that are being parsed, by id(trip)
        self._lock = threading.Lock()

    def room_for(
        self, reply: HttpResponse, trip: FetchState
    ) -> contextlib.AbstractContextManager[None]:
        """Wait until the reply may be parsed. Its body is let go of when the block ends."""
        return self._wait(reply, trip) if len(reply.body) > LARGE else _NO_WAIT

    def room_for_async(
        self, reply: HttpResponse, trip: FetchState
    ) -> contextlib.AbstractAsyncContextManager[None]:
        return self._wait_async(reply, trip) if len(reply.body) > LARGE else _NO_WAIT

    @contextlib.contextmanager
    def _wait(self, reply: HttpResponse, trip: FetchState) -> Iterator[None]:
        with contextlib.ExitStack() as held:
            for _ in self._queue(reply, trip, held):
                time.sleep(NAP)
            yield

    @contextlib.asynccontextmanager
    async def _wait_async(self, reply: HttpResponse, trip: FetchState) -> AsyncIterator[None]:
        import asyncio

        with contextlib.ExitStack() as held:
            for _ in self._queue(reply, trip, held):
                await asyncio.sleep(NAP)
            yield

    def _queue(
        self, reply: HttpResponse, trip: FetchState, held: contextlib.ExitStack
    ) -> Iterator[None]:
        """Yield for as long as there is no room. `held` gives the room back when it closes."""
        size = len(reply.body)
        with contextlib.ExitStack() as waiting:
            while not self._take(trip, size):
                if len(reply.body) > HUGE:
                    waiting.enter_context(_on_disk(reply, trip))
                trip.queued_until = time.monotonic()  # the wait is not the parser's time
                yield
            held.callback(self.give_back, trip)
            held.callback(_free, reply)

    def give_back(self, trip: FetchState) -> None:
        with self._lock:
            self._sizes.pop(id(trip), None)

    def _take(self, trip: FetchState, size: int) -> bool:
        with self._lock:
            has_room = not self._sizes or sum(self._sizes.values()) + size <= BUDGET
            if has_room:
                self._sizes[id(trip)] = size
        return has_room


def _free(reply: HttpResponse) -> None:
    size = len(reply.take_body())
    if size > HUGE:
        gc.collect(1)  # a parser's exception leaves its frames, and so the tree, in a cycle
        _trim()(0)


@contextlib.contextmanager
def _on_disk(reply: HttpResponse, trip: FetchState) -> Iterator[None]:
    with tempfile.TemporaryFile() as file:
        file.write(reply.take_body())
        if trip.cached:
            trip.cached.body = b""
        _trim()(0)
        yield
        file.seek(0)
        reply.body = file.read()


@functools.cache
def _trim() -> Callable[[int], object]:
    """glibc keeps what a thread has freed for that thread, so each worker would hold a tree."""
    if sys.platform == "linux":
        import ctypes

        return getattr(ctypes.CDLL(None), "malloc_trim", int)
    return int
