"""The ticker: it spaces a host's requests evenly, and never saves up ticks for a burst."""

from dataclasses import dataclass


@dataclass(slots=True)
class Ticker:
    """Go's `time.Tick` as a question: it says whether a tick is due, and never waits for one."""

    last: float = 0.0  # when the last tick was due
    paused_until: float = 0.0

    def tick(self, now: float, spacing: float, pause: float = 0.0) -> tuple[bool, float]:
        """Take a tick if one is due. Return whether it was, and the wait for the next."""
        if pause:
            self.paused_until = max(self.paused_until, now + pause)
        self.last = min(self.last, now)  # a clock that was set back must not stop the host
        due = max(self.last + spacing, self.paused_until)
        if now < due:
            return False, due - now
        self.last = max(due, now - slack(spacing))
        return True, self.last + spacing - now


def slack(spacing: float) -> float:
    """Return how late a tick may be taken without delaying the next one.

    Threads wake a little late, so without this the rate would always be just below its limit.
    """
    return min(spacing / 2, 0.002)
