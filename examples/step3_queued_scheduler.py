"""Step 3: the queued scheduler, with a ticker. Skitter's version is scheduler/queued.py.

In step 2 the workers race for requests, and nobody can say when the next one starts. Here each
worker has its own channel, and one scheduler hands a request to a worker on each tick.
"""

import time
from queue import Queue
from threading import Thread

from people import ParseResult, Request, fetch_and_parse, start_request

WORKERS = 10
RATE = 100  # requests a second, which makes this the polite step and not the fastest


class QueuedScheduler:
    """Pairs a queue of requests with a queue of the channels of idle workers."""

    def __init__(self) -> None:
        # Go would `select` on two channels. Python cannot, so both kinds of message come here.
        self._mailbox: Queue[Request | Queue[Request]] = Queue()

    def submit(self, request: Request) -> None:
        """Queue a request for the next idle worker."""
        self._mailbox.put(request)

    def worker_ready(self, channel: Queue[Request]) -> None:
        """Say that the worker who reads this channel is idle."""
        self._mailbox.put(channel)

    def run(self) -> None:
        """Hand the oldest request to the worker that has been idle longest, once a tick."""
        requests: Queue[Request] = Queue()
        workers: Queue[Queue[Request]] = Queue()
        next_tick = time.monotonic()
        while True:
            message = self._mailbox.get()
            if isinstance(message, Request):
                requests.put(message)
            else:
                workers.put(message)
            if not requests.empty() and not workers.empty():
                time.sleep(max(next_tick - time.monotonic(), 0))
                next_tick = time.monotonic() + 1 / RATE
                workers.get().put(requests.get())


def worker(scheduler: QueuedScheduler, out: Queue[ParseResult]) -> None:
    """Announce this worker's own channel, wait on it for a request, and send the result."""
    channel: Queue[Request] = Queue()
    while True:
        scheduler.worker_ready(channel)
        request = channel.get()
        out.put(fetch_and_parse(request))


def crawl(seed: Request) -> None:
    """Print every item that the seed leads to."""
    scheduler = QueuedScheduler()
    out: Queue[ParseResult] = Queue()
    Thread(target=scheduler.run, daemon=True).start()
    for _ in range(WORKERS):
        Thread(target=worker, args=[scheduler, out], daemon=True).start()

    seen = {seed.url}
    scheduler.submit(seed)
    pending = 1
    while pending:
        result = out.get()
        for item in result.items:
            print(item)
        for request in result.requests:
            if request.url not in seen:
                seen.add(request.url)
                scheduler.submit(request)
                pending += 1
        pending -= 1


if __name__ == "__main__":
    crawl(start_request())
