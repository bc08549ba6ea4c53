"""The watchdog: it gives up on jobs that run for too long, so that the work can still end."""

import contextlib
import time
from collections.abc import Callable

from engine.protocols import WorkerContext
from model.job import Outcome
from scheduler.job_queue import POLL
from support.periodic import every


def watchdog(
    context: WorkerContext, on_lost: Callable[[Outcome], None]
) -> contextlib.AbstractContextManager[None]:
    """While the block runs, stop each overdue job's worker and pass its failure to `on_lost`."""

    def check() -> None:
        now = time.monotonic()
        for running in context.running.copy().values():
            outcome = context.handler.overdue(running.job, now - running.started)
            if outcome and context.running.pop(id(running), None):
                try:
                    running.interrupt()
                finally:  # nobody else will report this job, and the work cannot end without it
                    on_lost(outcome)

    return every(POLL, check, "watchdog", on_failure=context.send_error)
