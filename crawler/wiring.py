"""The wiring: one function makes every part of a crawl, and gives each the others that it needs."""

import contextlib
import functools
import gc
import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from crawler.crawler import PageCrawler
from crawler.lineage import open_baseline
from crawler.parsing.hints import Hints
from crawler.parsing.item_kinds import ItemKinds
from crawler.parsing.request_log import log_outcomes
from crawler.parsing.results import Parsers
from crawler.plan import Plan
from crawler.request.blocks import Blocks
from crawler.request.cache import Caching
from crawler.request.downloader import Downloader
from crawler.request.errors import ErrorHandler
from crawler.request.hooks import Hooks
from crawler.request.links import Links
from crawler.request.memory import ParseBudget
from crawler.request.missing_parsers import MissingParsers
from crawler.request.parser_names import ParserNames
from crawler.request.probe import Prober
from crawler.request.rendering.browser import Browser
from crawler.request.rendering.subresources import Subresources
from crawler.request.robots import RobotsPolicy
from crawler.request.sitemaps import Sitemaps
from crawler.scope.private_start import starts_in_private
from crawler.scope.scope import Scope
from crawler.selection.trap_warning import TrapWarning
from crawler.shared_state import SharedState
from engine.concurrent import ConcurrentEngine
from engine.pools.registry import pool_maker, prepare_process
from engine.protocols import AsyncCrawler, CommitHooks, Engine, Handler, Scheduler
from engine.runtime.event_loop import EventLoop
from engine.runtime.trace import Trace, TracedCrawler, TracedScheduler
from engine.simple import SimpleEngine
from engine.worker import fetch_and_parse
from fetcher.fetcher import Fetcher
from fetcher.policy.credentials import Credentials
from model.job import Job, Outcome
from model.settings import MB, Settings
from page.generic import parse_page
from persist.folder import CrawlFolder
from persist.history import History
from persist.page_cache import PageCache
from persist.stores.store import Store
from scheduler.frontier import Frontier, Prepare
from scheduler.host_queue import HostLimits
from scheduler.queued import QueuedScheduler
from scheduler.shared_frontier import SharedFrontier
from scheduler.simple import SimpleScheduler
from support import open_files

MEMORY_CACHE = 64 * MB  # for a crawl whose queue is in memory
log = logging.getLogger("skitter")


@dataclass(frozen=True)
class Parts:
    """The parts of a crawl in one process, for the steps before and after its engine runs."""

    plan: Plan
    store: Store
    baseline: Store | None  # the last good run
    fetcher: Fetcher
    page_cache: PageCache
    links: Links
    state: SharedState
    crawler: PageCrawler
    limits: HostLimits
    # Makes an engine, which calls the given function after each commit.
    new_engine: Callable[[Callable[[], None]], Engine]


@contextlib.contextmanager
def wire(
    plan: Plan, store: Store, loop: EventLoop, history: History | None = None
) -> Iterator[Parts]:
    """Make the parts. Without a history, as for `try`, they leave the crawl's folder alone."""
    settings = plan.settings
    with contextlib.ExitStack() as stack:
        baseline = stack.enter_context(open_baseline(plan, history)) if history else None
        page_cache = stack.enter_context(contextlib.closing(_open_cache(plan, store, history)))

        # From a request to a page.
        scope = Scope(settings, plan.start_urls, store, plan.folder_urls)
        credentials = Credentials.of(settings, scope.may_see_credentials, plan.passwords)
        recordings, run = plan.folder.path / "warc", history.current if history else 0
        fetcher = Fetcher(settings, credentials, scope.must_be_public, recordings, run)
        stack.callback(fetcher.close)
        if starts_in_private(plan, store, has_proxy=fetcher.proxies.in_use):
            scope.allow_private_addresses()
        hooks = Hooks(settings, fetcher, loop)
        blocks = Blocks(settings, store, baseline)
        robots = RobotsPolicy(settings, fetcher, hooks, blocks.has_served)
        names = ParserNames(plan.site.parser)
        subresources = Subresources(settings, fetcher, hooks, robots, store)
        browser = Browser(plan, subresources, names, store, loop)
        stack.callback(browser.close)
        is_from_0_1 = store.get_metadata("keys") == "by URL"
        links = Links(settings, scope, names, plan.site.args, is_from_0_1=is_from_0_1)
        sitemaps = Sitemaps(links, plan.start_urls, plan.has_credentials)
        cache = Caching(page_cache, plan, credentials, is_shared=store.shared)
        budget = ParseBudget()
        state = SharedState(store, fetcher.cookies, scope, blocks)
        errors = ErrorHandler(settings.retries, cache, on_stop=state.stop)
        downloader = Downloader(
            plan, scope, fetcher, hooks, robots, cache, sitemaps, browser, budget, errors
        )

        # From a page to an outcome.
        kinds = ItemKinds(store, baseline, settings.key, names.find)
        parsers = Parsers(plan, links, kinds, hooks, loop, on_stop=state.stop)
        prober = Prober(plan, fetcher, hooks, robots, errors)
        missing = MissingParsers(store, is_distributed=plan.folder.backend.is_distributed)
        crawler = PageCrawler(
            settings,
            downloader,
            parsers,
            prober,
            robots,
            blocks,
            cache,
            budget,
            state,
            links,
            missing,
            errors,
            Hints(is_bare_url=plan.site.parser is parse_page),
        )

        # From the store to the workers, and back.
        limits = HostLimits(
            settings.rate,
            settings.per_host,
            settings.retries,
            settings.max_pages,
            not settings.ignore_robots,
            settings.outage_timeout,
        )

        steps: AsyncCrawler = crawler
        prepare: Prepare = crawler.prepare
        if plan.is_selective:
            from crawler.selection.selective import SelectiveCrawler

            steps = selective = SelectiveCrawler(crawler, plan)
            prepare = selective.prepare
        finds_traps = plan.is_selective and not plan.site.args.get("follow")
        trap_warning = None if finds_traps else TrapWarning()
        trace = Trace() if settings.trace else None
        if trace:
            steps = TracedCrawler(steps, trace)

        async def run_async(job: Job) -> Outcome:
            from engine.pools.coroutines import fetch_and_parse_async, fetch_and_parse_on_thread

            run = fetch_and_parse_async if downloader.can_await(job) else fetch_and_parse_on_thread
            return await run(steps, job)

        run_job = functools.partial(fetch_and_parse, steps)
        handler = Handler(run_job, run_async, crawler.overdue, fetcher.close_async)

        def new_engine(after_commit: Callable[[], None]) -> Engine:
            def on_committed(outcomes: list[Outcome]) -> None:
                if trace:
                    trace.committed(outcomes)
                log_outcomes(outcomes)
                links.remember(outcomes)
                cache.on_committed(outcomes)
                if trap_warning:
                    trap_warning.on_committed(outcomes)
                after_commit()

            frontier_class = SharedFrontier if store.shared else Frontier
            frontier = frontier_class(store, limits, prepare)
            commit_hooks = CommitHooks(state.take_changes, on_committed)
            if settings.engine == "simple":
                return SimpleEngine(frontier, steps, commit_hooks)
            scheduler = _scheduler(settings, trace)
            pool = pool_maker(settings.engine, loop)
            workers = _workers_that_fit(settings.workers, fetcher)
            return ConcurrentEngine(frontier, scheduler, handler, commit_hooks, pool, workers)

        yield Parts(
            plan, store, baseline, fetcher, page_cache, links, state, crawler, limits, new_engine
        )


@contextlib.contextmanager
def child_engine(
    make_plan: Callable[[], Plan], folder: CrawlFolder, history: History, name: str
) -> Iterator[Engine]:
    """Open what each process of `--processes` runs."""
    plan = make_plan()
    plan.move_to(folder)
    prepare_process(plan.settings.engine)
    with (
        contextlib.closing(EventLoop()) as loop,
        contextlib.closing(folder.open(history.current, shared=True, node=name)) as store,
        wire(plan, store, loop, history) as parts,
    ):
        gc.freeze()  # the collector need not look at the modules again
        yield parts.new_engine(lambda: None)
        parts.crawler.hints.save(store)


def _open_cache(plan: Plan, store: Store, history: History | None) -> PageCache:
    run_id = store.get_metadata("run") or ""
    if history is None:
        return PageCache(None, 0, 0, run_id)
    path, size = plan.folder.page_cache, plan.settings.cache_size
    return PageCache(path, size if path else min(size, MEMORY_CACHE), history.current, run_id)


def _scheduler(settings: Settings, trace: Trace | None) -> Scheduler:
    scheduler: Scheduler = QueuedScheduler()
    if settings.scheduler == "simple" and settings.engine == "threads":
        scheduler = SimpleScheduler()
    elif settings.scheduler == "simple":
        log.warning(
            "Only threads can share a channel, so %s uses --scheduler queued.", settings.engine
        )
    return TracedScheduler(scheduler, trace) if trace else scheduler


def _workers_that_fit(wanted: int, fetcher: Fetcher) -> int:
    """Each worker holds a connection, so the limit on open files bounds their number."""
    workers = min(wanted, fetcher.budget.workers)
    if workers < wanted:
        log.warning(
            f"This process may open {open_files.limit():,} files, so it runs {workers:,} workers "
            f"instead of {wanted:,}. Raise the limit with `ulimit -n`."
        )
    return workers
