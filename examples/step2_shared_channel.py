"""Step 2: many workers on one channel. Skitter's version is scheduler/simple.py.

The loop of step 1 spends its time waiting for the network. Here threads wait side by side.
"""

from queue import Queue
from threading import Thread

from people import ParseResult, Request, fetch_and_parse, start_request

WORKERS = 10


def worker(channel: Queue[Request], out: Queue[ParseResult]) -> None:
    """Take requests from the channel that all workers share, and send their results."""
    while True:
        request = channel.get()
        out.put(fetch_and_parse(request))


def crawl(seed: Request) -> None:
    """Print every item that the seed leads to."""
    channel: Queue[Request] = Queue()
    out: Queue[ParseResult] = Queue()
    for _ in range(WORKERS):
        Thread(target=worker, args=[channel, out], daemon=True).start()

    # Only this thread touches `seen` and `pending`, so they need no lock.
    seen = {seed.url}
    channel.put(seed)
    # An empty channel no longer means the end, as a worker may be about to find more links.
    # So the engine counts the requests whose results it has not dealt with yet.
    pending = 1
    while pending:
        result = out.get()
        for item in result.items:
            print(item)
        for request in result.requests:
            if request.url not in seen:
                seen.add(request.url)
                channel.put(request)
                pending += 1
        pending -= 1


if __name__ == "__main__":
    crawl(start_request())
