"""Assembles one node of a crawl: a crawler, its frontier and an engine, around one store."""

import contextlib
import gc
from collections.abc import Callable, Iterator

from crawler.crawler import Crawler
from crawler.plan import Plan
from crawler.seeding import starts_in_private
from engine.assembly import Engine, assemble, prepare
from engine.event_loop import EventLoop
from model.settings import Settings
from persist.folder import History
from scheduler.backlog import Store
from scheduler.frontier import Frontier
from scheduler.lane import Rules
from scheduler.sharing import SharedFrontier


def rules_of(settings: Settings) -> Rules:
    return Rules(
        settings.rate,
        settings.per_host,
        settings.retries,
        settings.max_pages,
        not settings.ignore_robots,
    )


@contextlib.contextmanager
def open_crawler(plan: Plan, history: History, store: Store, loop: EventLoop) -> Iterator[Crawler]:
    settings = plan.settings
    with contextlib.ExitStack() as stack:
        previous = None
        # A recording must hold every body, so it asks for no 304s.
        if history.previous and not (settings.fresh or settings.record):
            previous = stack.enter_context(contextlib.closing(plan.folder.open(history.previous)))
        crawler = stack.enter_context(contextlib.closing(Crawler(plan, store, previous, loop)))
        if settings.record or settings.replay:
            from fetcher.warc import attach

            stack.enter_context(attach(crawler.fetcher, plan.folder.path / "warc", history.current))
        crawler.scope.guarded = not starts_in_private(crawler)
        yield crawler


def build_engine(crawler: Crawler, loop: EventLoop) -> Engine:
    settings = crawler.settings
    kind = SharedFrontier if crawler.store.shared else Frontier
    frontier = kind(crawler.store, rules_of(settings), crawler.screen)
    watch = None
    if settings.trace:
        from engine.trace import Trace

        trace = Trace()
        trace.watch_crawler(crawler.fetcher, crawler.parsing)
        watch = trace.watch_scheduler
    return assemble(
        frontier, crawler, loop, settings.engine, settings.workers, settings.scheduler, watch
    )


@contextlib.contextmanager
def child_node(make_plan: Callable[[], Plan], history: History, node: str) -> Iterator[Engine]:
    """What each process of `--processes` runs."""
    plan = make_plan()
    prepare(plan.settings.engine)
    with (
        contextlib.closing(EventLoop()) as loop,
        contextlib.closing(plan.folder.open(history.current, shared=True, node=node)) as store,
        open_crawler(plan, history, store, loop) as crawler,
    ):
        gc.freeze()  # as in the parent
        yield build_engine(crawler, loop)
