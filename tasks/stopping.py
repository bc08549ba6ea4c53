"""Decides which `start()` a `stop()` is meant for, when that `start()` has not begun yet.

`Thread(target=job.start).start(); job.stop()` must end the run, whichever thread is faster. But a
`stop()` that repeats an earlier one, or that comes just after a run has ended, must not cancel
the next run. In both cases the task is idle, so they are told apart by the threads that exist.
"""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field


@dataclass
class EarlyStops:
    """The calls of `stop()` that are waiting for their `start()`."""

    old_threads: set[threading.Thread] | None = None  # as the last run ended; None before any
    stopped_threads: set[threading.Thread] = field(default_factory=set)
    is_first_run_stopped: bool = False

    def record(self, start: Callable[..., object], *, has_stopped_a_run: bool) -> None:
        """Record a `stop()`, for the calls of `start` that are on their way."""
        others = set(threading.enumerate()) - {threading.current_thread()}
        self.stopped_threads &= others  # the rest have ended, or will call `start` knowingly
        # These threads exist only to call `start`, so the stop is surely meant for them.
        self.stopped_threads |= {t for t in others if getattr(t, "_target", None) == start}
        if has_stopped_a_run:
            self.old_threads = set(threading.enumerate())
        elif self.old_threads is None:
            self.is_first_run_stopped = True
        else:
            self.stopped_threads |= others - self.old_threads

    def end_run(self) -> None:
        """Remember the threads that exist as a run ends. A later `stop()` is not for them."""
        self.old_threads = set(threading.enumerate())
        self.stopped_threads.discard(threading.current_thread())

    def take(self) -> bool:
        """Say whether the `start()` that now begins on this thread was stopped in advance."""
        thread = threading.current_thread()
        is_stopped = self.is_first_run_stopped or thread in self.stopped_threads
        self.is_first_run_stopped = False
        self.stopped_threads.discard(thread)
        return is_stopped
