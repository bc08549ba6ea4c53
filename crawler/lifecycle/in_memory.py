"""A few requests made outside the crawl, as for a login. Their queue is in memory."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import replace

from crawler.crawler import Crawler
from crawler.wiring import rules_of
from engine.simple import SimpleEngine
from model.job import Job, Outcome
from persist.stores.sqlite.store import SqliteStore
from persist.stores.store import Store
from scheduler.frontier import Frontier


class Errand:
    """The crawler as work for the engine, with another function taking its turns."""

    def __init__(self, crawler: Crawler, run: Callable[[Job], Outcome]) -> None:
        self.run = run
        self.notes, self.stored = crawler.notes, crawler.stored


@contextlib.contextmanager
def run_errand(crawler: Crawler, jobs: list[Job], run: Callable[[Job], Outcome]) -> Iterator[Store]:
    """Work until no job is left, and give the store that holds what came of them."""
    rules = replace(rules_of(crawler.settings), max_pages=None, outage_timeout=0.0)
    with contextlib.closing(SqliteStore(None, shared=False)) as store:
        store.add(jobs)
        SimpleEngine(Frontier(store, rules, crawler.screen), Errand(crawler, run)).run()
        yield store
