"""The simple engine: the whole crawler as one loop, on the calling thread.

Read it first. It also suits a debugger, and the tests hold the other engines to its results.
"""

import time

from engine.protocols import CommitHooks, Crawler
from engine.runtime.heartbeat import Heartbeat
from model.errors import SkitterError
from model.job import Outcome
from model.request import ParseResult
from scheduler.frontier import Frontier
from scheduler.job_queue import POLL


class SimpleEngine:
    """Takes a request, fetches it, parses it and commits the outcome, one page at a time."""

    def __init__(self, frontier: Frontier, crawler: Crawler, hooks: CommitHooks) -> None:
        self._frontier = frontier
        self._crawler = crawler
        self._hooks = hooks
        self._is_stopping = False

    def run(self, *, until_empty: bool = True) -> None:
        """Crawl until no request is left, or until `stop` is called."""
        frontier, crawler, now = self._frontier, self._crawler, time.monotonic
        errors: list[SkitterError] = []
        with Heartbeat(frontier, on_failure=errors.append) as heartbeat:
            while not self._is_stopping and not (until_empty and frontier.is_exhausted(now())):
                if errors:
                    raise errors[0]
                job = None if heartbeat.is_paused else frontier.pop(now())
                if job is not None:
                    page = crawler.fetch(job)
                    if isinstance(page, Outcome):
                        outcome = page  # there is nothing to parse, as after a redirect or a 404
                    elif isinstance(result := crawler.parse(job, page), ParseResult):
                        outcome = crawler.to_outcome(job, page, result)
                    else:
                        outcome = result  # the parser raised
                    frontier.finish(outcome, now())
                frontier.maintain(now())
                if frontier.outcomes:
                    self._commit(frontier.take_outcomes())
                elif job is None:
                    time.sleep(POLL if heartbeat.is_paused else frontier.seconds_until_due(now()))

    def stop(self, grace: float = 0.0) -> None:
        """Make `run` return after the current page."""
        self._is_stopping = True

    def _commit(self, outcomes: list[Outcome]) -> None:
        """Store the items, the new requests and the end of each job, in one transaction."""
        kept = self._frontier.store.commit(outcomes, self._hooks.take_metadata())
        self._frontier.committed(len(outcomes), time.monotonic())
        self._hooks.on_committed(kept)
