"""Runs slow work on threads and keeps its results, so that a large crawl's pages load at once."""

import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any


@dataclass
class Computation:
    """One piece of work, with its last result and the version of the data that gave it."""

    thread: threading.Thread | None = None
    version: Hashable = None
    result: Any = None
    error: Exception | None = None


class Background:
    """The computations by key. At most one thread works on each."""

    def __init__(self) -> None:
        self._computations: dict[Hashable, Computation] = {}
        self._lock = threading.Lock()

    def get(
        self, key: Hashable, version: Hashable, compute: Callable[[Any], Any]
    ) -> tuple[Any, bool]:
        """Return the latest result, and whether it is up to date. `compute` gets the last one."""

        def run() -> None:
            try:
                computation.result = compute(computation.result)
                computation.version = version
            except Exception as error:
                computation.error = error

        with self._lock:
            computation = self._computations.setdefault(key, Computation())
            is_running = computation.thread is not None and computation.thread.is_alive()
            if computation.version != version and not is_running:
                computation.thread = threading.Thread(target=run, daemon=True)
                computation.thread.start()
        if computation.thread:
            computation.thread.join(0.3)  # a small crawl's result is ready before the page is sent
        if error := computation.error:
            computation.error = None
            raise error
        return computation.result, computation.version == version
