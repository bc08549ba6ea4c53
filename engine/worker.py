"""The worker: it takes a request from its channel, fetches it, parses it, and sends the outcome."""

import time
from collections.abc import Callable

from engine.protocols import Crawler, Running, WorkerChannel, WorkerContext
from model.job import Job, Outcome
from model.request import ParseResult


def fetch_and_parse(crawler: Crawler, job: Job) -> Outcome:
    """Crawl one page. This is a crawl's `Handler.run`, and a task queue has its own."""
    page = crawler.fetch(job)
    if isinstance(page, Outcome):
        return page  # there is nothing to parse, as after a redirect or a 404
    result = crawler.parse(job, page)
    if not isinstance(result, ParseResult):
        return result  # the parser raised
    return crawler.to_outcome(job, page, result)


def worker_loop(
    channel: WorkerChannel, context: WorkerContext, interrupt: Callable[[], None]
) -> None:
    """Run jobs until None arrives. The watchdog calls `interrupt` if one takes too long."""
    while True:
        context.scheduler.worker_ready(channel)
        job = channel.get()
        if job is None:
            return
        running = Running(job, time.monotonic(), interrupt)
        context.running[id(running)] = running  # the watchdog looks there
        outcome = context.handler.run(job)
        if context.running.pop(id(running), None) is None:
            return  # the watchdog has reported the job as overdue, and replaced this worker
        context.send_outcome(outcome)
