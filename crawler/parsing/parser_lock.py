"""Lets one thread parse at a time.

lxml gives up the GIL for every query. With many threads ready to run, each of those moments
becomes a switch between threads, and the switches cost more than the parsing.

A parser that sleeps or waits for a database must not keep the others out. So a turn that lasts
too long loses the lock, and a parser that was found waiting runs without the lock for a while.
The lock only saves time, so no harm is done when a race lets two threads parse at once.
"""

import threading
import time
from dataclasses import dataclass, field

PATIENCE = 0.02  # seconds for which one turn may hold up the others
LONG_WAIT = 0.002  # one wait of this length shows that a parser blocks...
SHORT_WAITS = 8  # ...and so do this many shorter ones in a row
EXEMPTION = 20  # a parser is exempt for this many times as long as it held up the others
MAX_EXEMPTION = 1.0


@dataclass
class Turns:
    lock: threading.Lock = field(default_factory=threading.Lock)
    parser: str = ""  # whose turn it is
    since: float = 0.0  # when that turn began
    exempt_until: dict[str, float] = field(default_factory=dict)  # by parser
    waits_in_a_row: dict[str, int] = field(default_factory=dict)  # by parser

    def exempt(self, parser: str, seconds_held: float) -> None:
        seconds = min(EXEMPTION * seconds_held, MAX_EXEMPTION)
        self.exempt_until[parser] = time.monotonic() + seconds


class Turn:
    """Holds the lock while a parser runs, unless that parser is exempt."""

    def __init__(self, turns: Turns, parser: str) -> None:
        self._turns = turns
        self._parser = parser
        self._lock: threading.Lock | None = None  # the one that this thread has acquired
        self._since = self._cpu = 0.0

    def __enter__(self) -> None:
        turns = self._turns
        while turns.exempt_until.get(self._parser, 0.0) <= time.monotonic():
            lock = turns.lock
            if lock.acquire(timeout=PATIENCE):
                self._lock, self._since, self._cpu = lock, time.monotonic(), time.thread_time()
                turns.parser, turns.since = self._parser, self._since
                return
            if lock is turns.lock and time.monotonic() - turns.since > PATIENCE:
                # The slow turn keeps the old lock, and all the others go on with a new one.
                turns.lock = threading.Lock()
                turns.exempt(turns.parser, PATIENCE)

    def __exit__(self, *error: object) -> None:
        if self._lock is None:
            return
        turns, parser = self._turns, self._parser
        lasted = time.monotonic() - self._since
        cpu = time.thread_time() - self._cpu
        waits = turns.waits_in_a_row.get(parser, 0) + 1 if lasted > 2 * cpu else 0
        turns.waits_in_a_row[parser] = waits
        if waits >= SHORT_WAITS or (lasted > LONG_WAIT and lasted > 10 * cpu):
            turns.exempt(parser, lasted)
        elif self._lock is not turns.lock and not waits:
            turns.exempt_until.pop(parser, None)  # it was slow because it was computing
        self._lock.release()
