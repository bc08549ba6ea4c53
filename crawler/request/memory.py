"""Bounds the bytes that are being parsed at once. A page's tree takes 25 times its size."""

import contextlib
import functools
import gc
import math
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator

from msgspec.structs import replace

from model.http import HttpResponse
from model.job import Job
from model.settings import MB
from page.page import Page

LARGE = MB // 4  # a smaller page is never held up
BUDGET = 8 * MB  # a larger page is parsed alone
HUGE = 2 * MB  # such a page waits on disk, and its memory goes back to the system afterwards
POLL = 0.005  # seconds. Polling suits threads, greenlets and coroutines alike.


class ParseBudget:
    """Makes large pages wait until there is room for them."""

    def __init__(self) -> None:
        self.is_in_use = False  # some page has needed it
        self._sizes: dict[int, int] = {}  # of the pages that are being parsed, by id(job)
        self._waited_at: dict[int, float] = {}  # by id(job)
        self._abandoned: dict[int, Job] = {}  # each is kept, so that no other job gets its id
        self._lock = threading.Lock()

    def reserve(self, job: Job, response: HttpResponse) -> HttpResponse:
        """Wait until the response may be parsed, and return it. `release` must follow."""
        size = len(response.body)
        if self._take(job, size):
            return response
        with _set_aside(response) as restore:
            while not self._take(job, size):
                time.sleep(POLL)
            return restore()

    async def reserve_async(self, job: Job, response: HttpResponse) -> HttpResponse:
        """Do what `reserve` does, with its wait awaited."""
        import asyncio

        size = len(response.body)
        if self._take(job, size):
            return response
        with _set_aside(response) as restore:
            while not self._take(job, size):
                await asyncio.sleep(POLL)
            return restore()

    def release(self, job: Job, page: Page | None = None) -> None:
        """Free the page's tree, and then give its room back, if it had any."""
        size = self._sizes.get(id(job), 0)
        if page and size:
            page.release()
        if size > HUGE:
            gc.collect(1)  # a parser's exception leaves its frames, and so the tree, in a cycle
            _malloc_trim()(0)
        with self._lock:
            self._sizes.pop(id(job), None)
            self._waited_at.pop(id(job), None)

    def abandon(self, job: Job) -> None:
        """Take back the room of a job whose worker may never release it, and give it no more."""
        self._abandoned[id(job)] = job
        self.release(job)

    def seconds_since_wait(self, job: Job) -> float:
        """Return how long ago the job last waited here, since that is not its parser's time."""
        return time.monotonic() - self._waited_at.get(id(job), -math.inf)

    def _take(self, job: Job, size: int) -> bool:
        with self._lock:
            self.is_in_use = True
            if id(job) in self._abandoned:
                return True
            if self._sizes and sum(self._sizes.values()) + size > BUDGET:
                self._waited_at[id(job)] = time.monotonic()
                return False
            self._sizes[id(job)] = size
            return True


@contextlib.contextmanager
def _set_aside(response: HttpResponse) -> Iterator[Callable[[], HttpResponse]]:
    """Move a huge body to disk, and give the function that returns the whole response again."""
    if len(response.body) <= HUGE:
        yield lambda: response
        return
    with tempfile.TemporaryFile() as file:
        file.write(response.take_body())
        file.seek(0)
        _malloc_trim()(0)
        yield lambda: replace(response, body=file.read())


@functools.cache
def _malloc_trim() -> Callable[[int], object]:
    """glibc keeps what a thread has freed for that thread, so each worker would hold a tree."""
    if sys.platform == "linux":
        import ctypes

        return getattr(ctypes.CDLL(None), "malloc_trim", lambda pad: None)
    return lambda pad: None
