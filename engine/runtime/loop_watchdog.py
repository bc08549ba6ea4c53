"""Enforces timeouts on an event loop, where cancelling a job's worker may not be enough.

The job may have started a child task or a greenlet that spins, so that the loop never gets to the
cancellation. Or the job may catch the cancellation and go on.
"""

import contextlib
import threading
import time
from collections.abc import Callable

from engine.protocols import WorkerContext
from engine.runtime.interrupting import CLEAN_UP_SECONDS, Overrun, stop_on_loop, stop_tracing
from model.job import Job
from scheduler.job_queue import POLL
from support.periodic import every


class LoopWatchdog:
    """Pings a loop, and interrupts the code that keeps it from answering for too long.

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
        """Tell a worker to stop again whenever it has had time to clean up, until it ends."""
        self._stopping[has_ended] = time.monotonic() + CLEAN_UP_SECONDS, stop

    def check(self) -> None:
        """Call this every POLL seconds, from any thread but the loop's."""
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


class LoopTimeouts:
    """Enforces the jobs' timeouts for a pool of coroutines or greenlets, until it is closed."""

    def __init__(
        self,
        thread: threading.Thread | None,
        call_on_loop: Callable[[Callable[[], None]], object],
        context: WorkerContext,
    ) -> None:
        self._call_on_loop = call_on_loop
        self._context = context
        self._last_job: Job | None = None
        self._watchdog = LoopWatchdog(thread, call_on_loop, self._is_overdue)
        self._checking = contextlib.ExitStack()
        self._checking.enter_context(every(POLL, self._watchdog.check, "loop-watchdog"))

    def remember(self, job: Job) -> None:
        """Note a job that starts. Its time limit also holds for any code that it leaves behind."""
        self._last_job = job

    def interrupter(
        self,
        stop: Callable[[], object],
        is_running: Callable[[], bool],
        has_ended: Callable[[], bool],
    ) -> Callable[[], None]:
        """Return the function that stops one worker from another thread. Call this on the loop."""
        thread = threading.current_thread()

        def interrupt() -> None:
            stop_on_loop(thread, self._call_on_loop, stop, is_running)
            self._watchdog.keep_stopping(stop, has_ended)

        return interrupt

    def close(self) -> None:
        self._checking.close()

    def _is_overdue(self, seconds: float) -> bool:
        if self._last_job is None or self._context.running:
            return False  # the code that blocks the loop may belong to a job that still has time
        return self._context.handler.overdue(self._last_job, seconds) is not None
