"""Lets one thread parse at a time.

lxml gives up the GIL for every query. With many threads ready to run, each of those moments
becomes a switch between threads, and the switches cost more than the parsing.

A parser that sleeps or waits for a database must not keep the others out. So a call that lasts
too long loses the lock, and a parser that was found waiting runs without the lock for a while.
The lock only saves time, so no harm is done when a race lets two threads parse at once.
"""

import threading
import time
from collections.abc import Callable
from typing import TypeVar

PATIENCE = 0.02  # seconds for which one call may hold up the others
LONG_WAIT = 0.002  # one wait of this length shows that a parser blocks...
SHORT_WAITS = 8  # ...and so do this many shorter ones in a row
EXEMPTION = 20  # a parser is exempt for this many times as long as it held up the others
MAX_EXEMPTION = 1.0

T = TypeVar("T")


class ParserLock:
    """A lock that slow parsers lose, and that waiting ones are exempt from."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holder = ""  # the parser's name
        self._held_since = 0.0
        self._exempt_until: dict[str, float] = {}  # by parser
        self._waits_in_a_row: dict[str, int] = {}  # by parser

    def call(self, parser: str, function: Callable[[], T]) -> T:
        """Call the function, and hold the lock meanwhile unless the named parser is exempt."""
        lock = self._acquire(parser)
        if lock is None:
            return function()
        try:
            started, cpu = time.monotonic(), time.thread_time()
            result = function()
            self._review(parser, time.monotonic() - started, time.thread_time() - cpu, lock)
            return result
        finally:
            lock.release()

    def _acquire(self, parser: str) -> "threading.Lock | None":
        while self._exempt_until.get(parser, 0.0) <= time.monotonic():
            lock = self._lock
            if lock.acquire(timeout=PATIENCE):
                self._holder = parser
                self._held_since = time.monotonic()
                return lock
            if lock is self._lock and time.monotonic() - self._held_since > PATIENCE:
                # The slow call keeps the old lock, and all the others go on with a new one.
                self._lock = threading.Lock()
                self._exempt(self._holder, PATIENCE)
        return None

    def _review(self, parser: str, seconds: float, cpu: float, lock: threading.Lock) -> None:
        """Exempt a parser that spent its time waiting, but not one that was computing."""
        has_waited = seconds > 2 * cpu
        waits = self._waits_in_a_row.get(parser, 0) + 1 if has_waited else 0
        self._waits_in_a_row[parser] = waits
        if waits >= SHORT_WAITS or (seconds > LONG_WAIT and seconds > 10 * cpu):
            self._exempt(parser, seconds)
        elif lock is not self._lock and not has_waited:
            self._exempt_until.pop(parser, None)

    def _exempt(self, parser: str, seconds_held: float) -> None:
        seconds = min(EXEMPTION * seconds_held, MAX_EXEMPTION)
        self._exempt_until[parser] = time.monotonic() + seconds
