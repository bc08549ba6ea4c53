"""The queued scheduler: a request queue, a queue of worker channels, and a loop that pairs them.

Go's version uses `select` to wait for a request and for a worker at once. Python has no `select`
for queues, so both arrive in one mailbox. Only the scheduler's own thread touches the two queues.
"""

from queue import Queue, SimpleQueue

from model.job import Channel, Job


class Close:
    """The message that ends the scheduler's loop."""


class QueuedScheduler:
    """Gives each worker a channel of its own, and so decides who gets which request."""

    def __init__(self) -> None:
        self._mailbox: SimpleQueue[Job | Channel | Close | None] = SimpleQueue()

    def submit(self, request: Job | None) -> None:
        """Queue a request for the next idle worker. None makes that worker leave."""
        self._mailbox.put(request)

    def worker_channel(self) -> SimpleQueue[Job | None]:
        """Return the channel that a new worker reads from, which is its alone.

        A SimpleQueue is a Queue with fewer features, and wakes its reader in less time.
        """
        return SimpleQueue()

    def worker_ready(self, channel: Channel) -> None:
        """Say that the worker who reads this channel is idle."""
        self._mailbox.put(channel)

    def close(self) -> None:
        """Make `run` return, once it has dealt with the earlier messages."""
        self._mailbox.put(Close())

    def run(self) -> None:
        """Pair the oldest request with the worker that has been idle longest, until closed."""
        requests: Queue[Job | None] = Queue()
        workers: Queue[Channel] = Queue()
        while True:
            message = self._mailbox.get()
            if isinstance(message, Job) or message is None:
                requests.put(message)
            elif isinstance(message, Close):
                return
            else:
                workers.put(message)
            if not requests.empty() and not workers.empty():
                channel = workers.get()
                channel.put(requests.get())
