"""Looks over the workers ten times a second, so that the scheduler has only to pair them with jobs.

It gives up those that hang, and dismisses those that have not been needed for a while.
"""

import contextlib
import time
from collections.abc import Iterator
from queue import Empty

from engine.pools.threads import ThreadWorkers
from engine.runtime.one_core import OneCore
from engine.worker import Work, Workers
from scheduler.job_queue import POLL
from scheduler.queued import QueuedScheduler
from support.periodic import every

IDLE_SECONDS = 5.0


@contextlib.contextmanager
def foreman(scheduler: QueuedScheduler, work: Work, workers: Workers) -> Iterator[None]:
    spare, since = 0, time.monotonic()  # the fewest that were idle at any look since then
    one_core = OneCore(since)

    def look() -> None:
        nonlocal spare, since
        now = time.monotonic()
        for job, started, _ in workers.busy.copy().values():
            outcome = work.overdue(job, now - started)
            if outcome and (turn := workers.busy.pop(id(job), None)):
                *_, worker = turn
                try:
                    workers.abandon(worker)
                finally:  # nobody else will report this job, and the run cannot end without it
                    scheduler.worker_ready(None, outcome)
        spare = min(spare, scheduler.idle.qsize())
        if now - since > IDLE_SECONDS:
            with contextlib.suppress(Empty):
                for _ in range(spare):
                    scheduler.idle.get_nowait().put(None)
            spare, since = scheduler.idle.qsize(), now
        if isinstance(workers, ThreadWorkers):
            one_core.review(scheduler.finished, now)

    try:
        with every(POLL, look, "foreman", on_failure=scheduler.out.put):
            yield
    finally:
        one_core.unpin()
