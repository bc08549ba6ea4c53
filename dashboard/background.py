"""Runs slow work on threads and keeps its results, so that a large crawl's pages load at once."""

import threading
import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any

WAIT = 0.12  # seconds. A small job's result is then ready before its page is sent.
MAX_KEPT = 200


@dataclass
class Computation:
    """One piece of work, with its last result and the version of the data that gave it."""

    identity: Hashable
    thread: threading.Thread = field(default_factory=threading.Thread)
    version: Hashable = None
    result: Any = None
    error: Exception | None = None
    ended_at: float = 0.0
    seconds: float = 0.0

    def run(self, version: Hashable, compute: Callable[[Any], Any]) -> None:
        """Compute a new result from the last one."""
        started = time.monotonic()
        try:
            self.result = compute(self.result)
            self.version, self.error = version, None
        except Exception as error:
            self.error = error
        self.ended_at = time.monotonic()
        self.seconds = self.ended_at - started


class Background:
    """The computations by key. At most one thread works on each."""

    def __init__(self) -> None:
        self._computations: dict[Hashable, Computation] = {}
        self._lock = threading.Lock()

    def get(
        self, key: Hashable, identity: Hashable, version: Hashable, compute: Callable[[Any], Any]
    ) -> Any:
        """Return the latest result, or None until there is one. `compute` gets the last.

        A result of another `identity`, such as another run's, is never returned or built upon.
        With a `version` of None, a result is renewed as often as that is cheap.
        """
        with self._lock:
            work = self._computations.pop(key, None)
            if work is None or work.identity != identity:
                work = Computation(identity)
            self._computations[key] = work
            if len(self._computations) > MAX_KEPT:
                del self._computations[next(iter(self._computations))]
            is_old = version is None and time.monotonic() > work.ended_at + 10 * work.seconds
            is_due = work.version != version or is_old or work.error is not None
            is_started = is_due and not work.thread.is_alive()
            if is_started:
                work.thread = threading.Thread(
                    target=work.run, args=[version, compute], daemon=True
                )
                work.thread.start()
        if is_started:
            work.thread.join(WAIT)
        if work.error:
            raise work.error.with_traceback(None)
        return work.result
