"""Stores a stream of jobs in batches, on a thread of its own.

The caller goes on making jobs while the back end takes the last batch, and a batch that is not
full is stored soon even if the caller's source blocks.
"""

import threading
from collections.abc import Callable, Iterable

from engine.runtime.signals import SLICE, join
from model.job import Job

BATCH = 1000
BATCH_SECONDS = 0.1
BATCH_BYTES = 8 * 1024 * 1024


class Batches:
    """Passes one stream of jobs to `add` in batches. Use it once."""

    def __init__(self, add: Callable[[list[Job]], int]) -> None:
        self._add = add
        self._jobs: list[Job] = []  # the caller appends, and the thread takes from the front
        self._added = 0
        self._error: BaseException | None = None
        self._is_due = self._has_source_ended = self._has_thread_ended = False
        self._changed = threading.Condition()
        self._thread = threading.Thread(target=self._store, name="skitter-publisher", daemon=True)

    def add_all(self, jobs: Iterable[Job], *, may_block: bool) -> int:
        """Return how many were new. If `jobs` raises, those before it have been stored."""
        waiting = self._jobs
        size = 0
        try:
            if may_block:
                self._thread.start()
            for job in jobs:
                waiting.append(job)
                size += len(job.payload)
                if len(waiting) >= BATCH or size > BATCH_BYTES:
                    self._hand_over()
                    size = 0
                if self._error:
                    break
        except KeyboardInterrupt:
            self._finish(timeout=1.0)  # it may be waiting for a server that is down
            raise
        finally:
            if not self._has_source_ended:
                self._finish(timeout=None)
                if self._error:
                    raise self._error
        return self._added

    def _hand_over(self) -> None:
        """Wait until the thread has taken the batch, so that a fast source cannot fill memory."""
        if not self._thread.ident:
            self._thread.start()
        with self._changed:
            self._is_due = True
            self._changed.notify()
            while self._is_due and not self._has_thread_ended:
                self._changed.wait(SLICE)

    def _finish(self, timeout: float | None) -> None:
        with self._changed:
            self._is_due = self._has_source_ended = True
            self._changed.notify()
        if not self._thread.ident:
            self._store()  # a short list is not worth a thread
        elif timeout is None:
            join(self._thread)
        else:
            self._thread.join(timeout)

    def _store(self) -> None:
        try:
            is_last = False
            while not is_last:
                with self._changed:
                    self._changed.wait_for(lambda: self._is_due, BATCH_SECONDS)
                    is_last = self._has_source_ended
                    batch = self._jobs[:]
                    del self._jobs[: len(batch)]
                    self._is_due = False
                    self._changed.notify()
                if batch:
                    self._added += self._add(batch)
        except BaseException as error:
            self._error = error
        with self._changed:
            self._has_thread_ended = True
            self._changed.notify()
