"""Enforces timeouts on an event loop, where cancelling a job's worker may not be enough.

The job may have started a child task or a greenlet that spins, so that the loop never gets to the
cancellation. Or the job may catch the cancellation and go on.
"""

import threading
import time
from collections.abc import Callable

from engine.runtime.interrupting import CLEAN_UP_SECONDS, Overrun, stop_tracing


class LoopWatchdog:
    """Call `check` every POLL seconds, from any thread but the loop's.

    `is_overdue` says whether code that has blocked the loop for so many seconds is out of time.
    `thread` is None for the caller's own loop, which runs other code that must not be interrupted.
    """

    def __init__(
        self,
        thread: threading.Thread | None,
        call_on_loop: Callable[[Callable[[], None]], object],
        is_overdue: Callable[[float], bool],
    ) -> None:
        self._thread = thread
        self._call_on_loop = call_on_loop
        self._is_overdue = is_overdue
        self._pinged_at: float | None = None  # None once the loop has answered
        self._overrun: Overrun | None = None
        self._stopping: dict[Callable[[], bool], tuple[float, Callable[[], object]]] = {}

    def keep_stopping(self, stop: Callable[[], object], has_ended: Callable[[], bool]) -> None:
        """A worker was told to stop. Tell it again whenever it has had time to clean up."""
        self._stopping[has_ended] = time.monotonic() + CLEAN_UP_SECONDS, stop

    def check(self) -> None:
        if self._pinged_at is None:
            self._overrun = Overrun(self._thread, self._is_blocked) if self._thread else None
            self._pinged_at = time.monotonic()
            self._call_on_loop(self._answer)
        elif self._overrun and self._is_blocked():
            self._overrun.check()

    def _is_blocked(self) -> bool:
        since = self._pinged_at
        return since is not None and self._is_overdue(time.monotonic() - since)

    def _answer(self) -> None:
        """This runs on the loop."""
        self._pinged_at = None
        stop_tracing()
        for has_ended, (due, stop) in self._stopping.copy().items():
            if has_ended():
                del self._stopping[has_ended]
            elif time.monotonic() >= due:
                self.keep_stopping(stop, has_ended)
                stop()
