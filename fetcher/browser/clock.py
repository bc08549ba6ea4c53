"""A page's own time, which stands still while the crawl's rate keeps its calls waiting."""

import time

PATIENCE = 10.0  # seconds that a page which looks finished gets for a call, or to stop growing
MAX_STRETCH = 10  # a step ends after this many timeouts, however much of that was spent waiting


class Clock:
    """Times the steps of one page: its loading, its script, and each click or scroll."""

    def __init__(self, timeout: float, spent: float) -> None:
        self.timeout = timeout
        self.patience = min(PATIENCE, timeout / 2)
        self._now = 0.0
        self._read_at = self._step_began_at = time.monotonic()
        self._is_stopped = False
        self.step_start = -spent

    def now(self) -> float:
        """Return the seconds that count so far."""
        return self._now if self._is_stopped else self._now + time.monotonic() - self._read_at

    def set_stopped(self, is_stopped: bool) -> None:
        """Stop the clock, or let it run."""
        self._now, self._read_at, self._is_stopped = self.now(), time.monotonic(), is_stopped

    def begin_step(self) -> None:
        """Give the page its whole timeout again."""
        self.step_start, self._step_began_at = self.now(), time.monotonic()

    @property
    def step_seconds(self) -> float:
        """How long the current step has taken."""
        return self.now() - self.step_start

    @property
    def is_up(self) -> bool:
        """Whether the current step has run out of time."""
        in_all = time.monotonic() - self._step_began_at
        return self.step_seconds > self.timeout or in_all > MAX_STRETCH * max(self.timeout, 30)
