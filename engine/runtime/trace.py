"""--trace prints each hand-over. The wiring puts these wrappers round the real parts."""

import sys
import threading
import time

from engine.protocols import AsyncCrawler, Scheduler, WorkerChannel
from model.job import Channel, Job, Outcome
from model.request import ParseResult
from model.stored_request import decode_request
from page.page import Page
from support.text import printable, redact


class Trace:
    """Writes a line for each event, with the time and the thread."""

    def __init__(self) -> None:
        self._started = time.monotonic()
        self._workers: dict[int, str] = {}
        self._lock = threading.Lock()

    def say(self, event: str, job: Job | None = None, detail: str = "") -> None:
        """Write one line."""
        thread = threading.current_thread().name.removeprefix("skitter-")
        if thread == "worker":
            new_name = f"worker-{len(self._workers) + 1}"
            thread = self._workers.setdefault(threading.get_ident(), new_name)
        elif thread == "MainThread":
            thread = "engine"
        url = decode_request(job.payload).url if job else ""
        line = printable(redact(f"{thread:<10} {event:<12} {url} {detail}".rstrip()))
        with self._lock:  # so that the lines are in the order of their times
            sys.stderr.write(f"{time.monotonic() - self._started:7.3f}  {line}\n")

    def committed(self, outcomes: list[Outcome]) -> None:
        """Write a line for each outcome that is now in the store."""
        for outcome in outcomes:
            items = len(outcome.record.identities) if outcome.record else 0
            self.say("committed", outcome.job, f"{outcome.state}, items: {items}")


class TracedScheduler:
    """A scheduler that reports what it is told."""

    def __init__(self, scheduler: Scheduler, trace: Trace) -> None:
        self._scheduler = scheduler
        self._trace = trace

    def submit(self, request: Job | None) -> None:
        self._trace.say("submitted" if request else "dismissed", request)
        self._scheduler.submit(request)

    def worker_ready(self, channel: Channel) -> None:
        self._trace.say("worker ready")
        self._scheduler.worker_ready(channel)

    def worker_channel(self) -> WorkerChannel:
        return self._scheduler.worker_channel()

    def run(self) -> None:
        self._scheduler.run()

    def close(self) -> None:
        self._scheduler.close()


class TracedCrawler:
    """A crawler that reports what each of its steps came to."""

    def __init__(self, crawler: AsyncCrawler, trace: Trace) -> None:
        self._crawler = crawler
        self._trace = trace
        self.to_outcome = crawler.to_outcome

    def fetch(self, job: Job) -> Page | Outcome:
        self._trace.say("received", job)
        return self._fetched(job, self._crawler.fetch(job))

    async def fetch_async(self, job: Job) -> Page | Outcome:
        self._trace.say("received", job)
        return self._fetched(job, await self._crawler.fetch_async(job))

    def parse(self, job: Job, page: Page) -> ParseResult | Outcome:
        return self._parsed(job, self._crawler.parse(job, page))

    async def parse_async(self, job: Job, page: Page) -> ParseResult | Outcome:
        return self._parsed(job, await self._crawler.parse_async(job, page))

    def _fetched(self, job: Job, page: Page | Outcome) -> Page | Outcome:
        self._trace.say("fetched", job, str(page.status) if isinstance(page, Page) else page.reason)
        return page

    def _parsed(self, job: Job, result: ParseResult | Outcome) -> ParseResult | Outcome:
        if isinstance(result, Outcome):
            self._trace.say("parsed", job, result.reason)
        else:
            counts = f"requests: {len(result.requests)}, items: {len(result.items)}"
            self._trace.say("parsed", job, counts)
        return result
