"""The concurrent engine: it wires the scheduler to the workers, and stores what comes out."""

import threading
from collections.abc import Callable
from contextlib import closing
from functools import partial

from engine.pools.threads import ThreadWorkers
from engine.runtime.heartbeat import heartbeat
from engine.runtime.signals import receive
from engine.runtime.watchdog import foreman
from engine.worker import Work, Workers
from scheduler.queued import QueuedScheduler


class ConcurrentEngine:
    def __init__(
        self,
        scheduler: QueuedScheduler,
        work: Work,
        make_workers: Callable[[QueuedScheduler, Work], Workers] = ThreadWorkers,
    ) -> None:
        self.scheduler = scheduler
        self.work = work
        self.make_workers = make_workers

    def stop(self, grace: float = 0.0) -> None:
        """Safe to call from any thread, and from a signal handler."""
        self.scheduler.stop(grace)

    def run(self, *, until_empty: bool = True) -> None:
        scheduler, work, job_queue = self.scheduler, self.work, self.scheduler.requests.job_queue
        job_queue.listen(scheduler.submit)
        with (
            heartbeat(scheduler.requests, scheduler.out.put),
            closing(self.make_workers(scheduler, work)) as workers,
            foreman(scheduler, work, workers),
        ):
            schedule = partial(scheduler.run, workers.hire, until_empty)
            thread = threading.Thread(target=schedule, name="skitter-scheduler", daemon=True)
            thread.start()
            try:
                while (batch := receive(scheduler.out)) is not None:
                    if isinstance(batch, BaseException):
                        raise batch
                    kept = job_queue.commit(batch, work.notes())
                    # Only now may the scheduler count these as over: their links are queued.
                    scheduler.submit(len(batch))
                    work.stored(kept)
            finally:
                scheduler.stop(grace=0.0)
                thread.join(2.0)
