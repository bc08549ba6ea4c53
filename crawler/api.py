"""`crawl` and `crawl_async`: a crawl as a function call."""

import functools
from collections.abc import Callable
from typing import Any

from crawler.plan import Plan
from crawler.report import INTERRUPTED, Report
from crawler.run import Crawl
from engine.runtime.event_loop import EventLoop
from model.site import Site
from page.generic import parse_page

OnItem = Callable[[dict[str, Any]], Any]


def crawl(site: Site | str, on_item: OnItem | None = None, **settings: Any) -> Report:
    """Crawl a site, or a bare URL. Keywords override the site's settings.

    `on_item` is called on this thread with each item, once that is stored.
    """
    report = Crawl(_planner(site, settings), on_item).run()
    if report.status == INTERRUPTED:
        raise KeyboardInterrupt
    return report


async def crawl_async(site: Site | str, on_item: OnItem | None = None, **settings: Any) -> Report:
    """Crawl without blocking the running loop, on which `async def` parsers and callbacks run.

    If it is cancelled, it stores what it has, and the next call resumes.
    """
    import asyncio
    from concurrent.futures import ThreadPoolExecutor

    loop = asyncio.get_running_loop()
    crawling = Crawl(_planner(site, settings), on_item, EventLoop(loop))
    with ThreadPoolExecutor(1, "skitter-engine") as thread:
        running = loop.run_in_executor(thread, crawling.run)
        try:
            return await asyncio.shield(running)
        finally:
            crawling.stop()
            while not running.done():  # the crawl needs this loop in order to wind down
                try:
                    await asyncio.wait([running])
                except asyncio.CancelledError:
                    continue


def _planner(site: Site | str, settings: dict[str, Any]) -> Callable[[], Plan]:
    return functools.partial(
        Plan, Site(site, parse_page) if isinstance(site, str) else site, settings
    )
