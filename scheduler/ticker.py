"""The ticker: it spaces a lane's jobs evenly, and never saves up ticks for a burst."""

from dataclasses import dataclass


@dataclass(slots=True)
class Ticker:
    last: float = 0.0  # when the last tick was due
    paused_until: float = 0.0

    def tick(self, now: float, spacing: float, pause: float = 0.0) -> tuple[bool, float]:
        """Take a tick if one is due. Return whether it was, and the wait for the next."""
        if pause:
            self.paused_until = max(self.paused_until, now + pause)
        self.last = min(self.last, now)  # a clock that was set back must not stop the lane
        due = max(self.last + spacing, self.paused_until)
        if now < due:
            return False, due - now
        self.last = max(due, now - slack(spacing))
        return True, self.last + spacing - now


def slack(spacing: float) -> float:
    """Threads wake a little late. Forgiving this much keeps the rate exact, not just below."""
    return min(spacing / 2, 0.002)
