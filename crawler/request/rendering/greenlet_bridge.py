"""Sends a rendered page's requests from greenlets, since a gevent socket belongs to one thread."""

from collections import deque
from collections.abc import Callable

import gevent

LOOK_EVERY = 0.005  # seconds


class GreenletBridge:
    """The browser's thread hands over its work, and the workers that wait for a page start it."""

    def __init__(self) -> None:
        self._waiting: deque[Callable[[], None]] = deque()

    def spawn(self, work: Callable[[], None]) -> None:
        """Have a greenlet do the work. Any thread may call this."""
        self._waiting.append(work)

    def serve(self) -> None:
        """Start what has been handed over, and let the other greenlets run for a moment."""
        while self._waiting:
            gevent.spawn(self._waiting.popleft())
        gevent.sleep(LOOK_EVERY)
