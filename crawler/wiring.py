"""Assembles one node of a crawl: a crawler, its frontier and an engine, around one store."""

import contextlib
import gc
import logging
from collections.abc import Callable, Iterator

from crawler.crawler import Crawler
from crawler.lifecycle.seeding import starts_in_private
from crawler.lineage import open_baseline
from crawler.plan import Plan
from engine.factory import Engine, assemble, prepare
from engine.runtime.event_loop import EventLoop
from model.settings import MB, Settings
from persist.folder import CrawlFolder
from persist.history import History
from persist.page_cache import PageCache
from persist.stores.store import Store
from scheduler.frontier import Frontier
from scheduler.host_queue import HostLimits
from scheduler.shared_frontier import SharedFrontier
from support import open_files

MEMORY_CACHE = 64 * MB  # for a crawl whose queue is in memory
log = logging.getLogger("skitter")


def rules_of(settings: Settings) -> HostLimits:
    return HostLimits(
        settings.rate,
        settings.per_host,
        settings.retries,
        settings.max_pages,
        not settings.ignore_robots,
        settings.outage_timeout,
    )


@contextlib.contextmanager
def open_crawler(
    plan: Plan, store: Store, loop: EventLoop, history: History | None = None
) -> Iterator[Crawler]:
    """Without a history, as for `try`, the crawler neither reads nor writes the job's folder."""
    settings, run = plan.settings, history.current if history else 0
    with contextlib.ExitStack() as stack:
        baseline = stack.enter_context(open_baseline(plan, history)) if history else None
        path, limit = plan.folder.page_cache, settings.cache_size if history else 0
        limit = limit if path else min(limit, MEMORY_CACHE)
        cache = PageCache(path if history else None, limit, run, store.get_metadata("run") or "")
        stack.enter_context(contextlib.closing(cache))
        crawler = Crawler(plan, store, baseline, cache, loop, run)
        stack.enter_context(contextlib.closing(crawler))
        crawler.scope.guarded = not starts_in_private(crawler)
        yield crawler


def build_engine(crawler: Crawler, loop: EventLoop) -> Engine:
    settings = crawler.settings
    kind = SharedFrontier if crawler.store.shared else Frontier
    frontier = kind(crawler.store, rules_of(settings), crawler.screen)
    watch = None
    if settings.trace:
        from engine.runtime.trace import Trace

        trace = Trace()
        trace.watch_crawler(crawler.fetcher, crawler.parsing)
        watch = trace.watch_scheduler
    workers = _workers_that_fit(crawler)
    return assemble(frontier, crawler, loop, settings.engine, workers, settings.scheduler, watch)


def _workers_that_fit(crawler: Crawler) -> int:
    """Each worker holds a connection, so the limit on open files bounds them."""
    wanted = 1 if crawler.settings.engine == "simple" else crawler.settings.workers
    workers = min(wanted, crawler.fetcher.budget.workers)
    if workers < wanted:
        log.warning(
            f"This process may open {open_files.limit():,} files, so it runs {workers:,} workers "
            f"instead of {wanted:,}. Raise the limit with `ulimit -n`."
        )
    return workers


@contextlib.contextmanager
def child_node(
    make_plan: Callable[[], Plan], folder: CrawlFolder, history: History, node: str
) -> Iterator[Engine]:
    """What each process of `--processes` runs."""
    plan = make_plan()
    plan.folder = folder
    prepare(plan.settings.engine)
    with (
        contextlib.closing(EventLoop()) as loop,
        contextlib.closing(plan.folder.open(history.current, shared=True, node=node)) as store,
        open_crawler(plan, store, loop, history) as crawler,
    ):
        gc.freeze()  # as in the parent
        yield build_engine(crawler, loop)
