"""The concurrent engine: it wires the scheduler to the workers, and stores what comes out."""

import threading
import time
from collections.abc import Callable

from engine.heartbeat import heartbeat
from engine.work import Work
from engine.workers import ThreadWorkers, Workers
from scheduler.queued import QueuedScheduler


class ConcurrentEngine:
    def __init__(
        self,
        scheduler: QueuedScheduler,
        work: Work,
        worker_count: int,
        workers: Callable[[QueuedScheduler, Work, int], Workers] = ThreadWorkers,
    ) -> None:
        self.scheduler = scheduler
        self.work = work
        self.workers = workers(scheduler, work, worker_count)

    def stop(self, grace: float = 0.0) -> None:
        """Safe to call from any thread, and from a signal handler."""
        self.scheduler.stop(grace)

    def run(self, *, until_empty: bool = True) -> None:
        scheduler, backlog = self.scheduler, self.scheduler.requests.backlog
        scheduling = threading.Thread(
            target=scheduler.run,
            args=(self.workers, until_empty),
            name="skitter-scheduler",
            daemon=True,
        )
        backlog.listen(scheduler.submit)
        with heartbeat(scheduler.requests), self.workers:
            scheduling.start()
            try:
                while (batch := scheduler.out.get()) is not None:
                    if isinstance(batch, BaseException):
                        raise batch
                    kept = backlog.settle(batch, self.work.notes())
                    # Only now may the scheduler count these as over: their links are queued.
                    scheduler.submit(len(batch))
                    self.work.stored(kept)
            finally:
                scheduler.stop(grace=0.0)
                deadline = time.monotonic() + 2.0
                while scheduling.is_alive() and time.monotonic() < deadline:
                    while not scheduler.out.empty():  # it may be blocked on a full channel
                        scheduler.out.get()
                    scheduling.join(0.01)
