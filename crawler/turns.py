"""Lets one thread parse at a time.

lxml gives up the GIL for every query. With many threads ready to run, each of those moments
becomes a switch between threads, and the switches cost more than the parsing.
"""

import threading
import time
from dataclasses import dataclass, field

PATIENCE = 0.02


@dataclass
class Turns:
    lock: threading.Lock = field(default_factory=threading.Lock)
    since: float = 0.0  # when the current turn began
    blocking: dict[str, float] = field(default_factory=dict)  # parser -> until when it is let off


class Turn:
    """A parser that sleeps or waits for a database must not keep the others out."""

    def __init__(self, turns: Turns, parser: str) -> None:
        self._turns = turns
        self._parser = parser
        self._cpu: float | None = None  # set while this thread has the turn

    def __enter__(self) -> None:
        turns = self._turns
        if turns.blocking and turns.blocking.get(self._parser, 0.0) > time.monotonic():
            return
        while not turns.lock.acquire(timeout=PATIENCE):
            if time.monotonic() - turns.since > PATIENCE:
                return  # this turn has lasted too long, so go in beside it
        turns.since, self._cpu = time.monotonic(), time.thread_time()

    def __exit__(self, *error: object) -> None:
        if self._cpu is None:
            return
        turns = self._turns
        lasted = time.monotonic() - turns.since
        if lasted > 0.002 and lasted > 10 * (time.thread_time() - self._cpu):
            turns.blocking[self._parser] = time.monotonic() + min(20 * lasted, 1.0)
        turns.lock.release()
