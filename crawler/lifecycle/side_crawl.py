"""Makes a few requests outside the crawl, for a login or for `try`. Their queue is in memory."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace

from crawler.wiring import Parts
from engine.protocols import CommitHooks, Crawler
from engine.simple import SimpleEngine
from model.job import Job
from persist.stores.sqlite.store import SqliteStore
from persist.stores.store import Store
from scheduler.frontier import Frontier


@contextlib.contextmanager
def side_crawl(parts: Parts, crawler: Crawler, jobs: list[Job]) -> Iterator[Store]:
    """Run the jobs and those that they lead to, and give the store that holds their outcomes."""
    limits = replace(parts.limits, max_pages=None, outage_timeout=0.0)
    with contextlib.closing(SqliteStore(None, shared=False)) as store:
        store.add(jobs)
        frontier = Frontier(store, limits, parts.crawler.prepare)
        SimpleEngine(frontier, crawler, CommitHooks(parts.state.take_changes)).run()
        yield store
