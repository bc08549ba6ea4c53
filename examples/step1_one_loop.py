"""Step 1: the whole crawler as one loop. Skitter's version is engine/simple.py."""

from collections import deque

from people import Request, fetch_and_parse, start_request


def crawl(seed: Request) -> None:
    """Print every item that the seed leads to."""
    waiting = deque([seed])
    seen = {seed.url}
    while waiting:  # an empty queue is the end, since nobody else can add to it
        result = fetch_and_parse(waiting.popleft())
        for item in result.items:
            print(item)
        for request in result.requests:
            if request.url not in seen:
                seen.add(request.url)
                waiting.append(request)


if __name__ == "__main__":
    crawl(start_request())
