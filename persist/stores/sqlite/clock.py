"""The clock of an SQLite store. It follows the system's clock, but never goes back with it.

Due times, leases and pauses outlive the process, so they cannot be kept by time.monotonic().
"""

import threading
import time

STEP = 0.25  # seconds. A smaller difference between the two system clocks is only drift.
SLACK = 2.0  # seconds by which another process's reading may be ahead of this one's


class Clock:
    """Wall-clock time, plus every step that the system's clock has taken back."""

    def __init__(self) -> None:
        self._offset = 0.0  # the sum of the steps that the system's clock has taken back
        self._lead = time.time() - time.monotonic()  # it shrinks when the clock is set back
        self._lock = threading.Lock()

    def now(self) -> float:
        """Return the time, in seconds since the epoch."""
        with self._lock:
            wall = time.time()
            lead = wall - time.monotonic()
            # A thread switch between the two readings looks like a step, so it reads them again.
            if lead < self._lead - STEP and time.time() - time.monotonic() < self._lead - STEP:
                self._offset += self._lead - lead
                self._lead = lead
            self._lead = max(self._lead, lead)
            return wall + self._offset

    def reading(self) -> str:
        """Return the state of this clock, for the store to keep."""
        return f"{self.now()} {self._offset}"

    def catch_up(self, reading: str | None) -> None:
        """Take in a stored reading, since the clock may have been set back before this process."""
        latest, offset = map(float, (reading or "0 0").split())
        now = self.now()
        with self._lock:
            behind = max(offset - self._offset, 0.0)
            if latest > now + behind + SLACK:
                behind = latest - now
            self._offset += behind
