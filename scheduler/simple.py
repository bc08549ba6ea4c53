"""The simple scheduler: all workers read from one shared channel. Read this one first."""

from queue import Queue

from model.job import Channel, Job


class SimpleScheduler:
    """Puts each request on one channel, where the workers race for it.

    The course's Go version deadlocks here unless each send has a goroutine of its own, because a
    Go channel blocks its sender. A `Queue` with no limit never does.
    """

    def __init__(self) -> None:
        self._shared: Queue[Job | None] = Queue()

    def submit(self, request: Job | None) -> None:
        """Give the request to whichever worker asks first. None makes that worker leave."""
        self._shared.put(request)

    def worker_channel(self) -> Queue[Job | None]:
        """Return the channel that a new worker reads from, which is the same for all."""
        return self._shared

    def worker_ready(self, channel: Channel) -> None:
        """Do nothing, since an idle worker already waits on the shared channel."""

    def run(self) -> None:
        """Do nothing, since the channel does all the work."""

    def close(self) -> None:
        """Do nothing, since there is no loop to end."""
