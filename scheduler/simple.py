"""The simple scheduler: all workers read from one shared channel."""

from queue import Queue

from model.job import Job
from scheduler.frontier import Frontier
from scheduler.queued import QueuedScheduler


class SimpleScheduler(QueuedScheduler):
    """Workers race for each job, so the scheduler cannot choose which of them gets it.

    Go's version deadlocks unless each send has a goroutine of its own. This one cannot: it sends
    a job only when some worker has said that it is ready.
    """

    def __init__(self, requests: Frontier, worker_count: int) -> None:
        super().__init__(requests, worker_count)
        self._shared: Queue[Job | None] = Queue()

    def worker_channel(self) -> Queue[Job | None]:
        return self._shared
