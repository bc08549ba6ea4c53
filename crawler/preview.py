"""One parser on one page, for `try`, `shell` and `check`. Nothing is kept."""

import contextlib
import inspect
import sys
from pathlib import Path
from typing import Any

import msgspec

from crawler.lifecycle.in_memory import run_errand
from crawler.lifecycle.login import log_in
from crawler.parsing.results import check_result
from crawler.plan import Plan
from crawler.request.links import Links
from crawler.request.parser_names import ParserNames
from crawler.request.scope import Scope
from crawler.wiring import open_crawler
from engine.runtime.event_loop import EventLoop
from model.errors import SkitterError, UsageError
from model.job import Job, Outcome, State
from model.site import Site
from model.stored_request import StoredRequest
from page.page import Page
from persist.items import store_item
from persist.stores.sqlite.store import SqliteStore
from support.loader import shadowed
from support.text import blame
from support.urls import typed_url


class Preview:
    def __init__(self, site: Site, settings: dict[str, Any]) -> None:
        self._site = site
        self._settings = settings | {
            "seeds": None,
            "sitemap": False,
            "record": False,
            "replay": False,
        }
        self._plan = Plan(site, self._settings)
        self._names = ParserNames(site.parser)

    def choose_parser(self, name: str | None, args: dict[str, Any]) -> str:
        name = name or self._names.name(self._site.parser)
        home = shadowed.get(self._names.home) or sys.modules[self._names.home]
        if not callable(parser := self._names.find(name)):
            functions = inspect.getmembers(home, inspect.isfunction)
            own = [known for known, function in functions if function.__module__ == home.__name__]
            raise UsageError(f"the site has no parser {name}. It has: {', '.join(own)}")
        try:
            inspect.signature(parser).bind(None, **args)
        except TypeError as error:
            raise UsageError(f"{name}: {error}. Give arguments as --arg name=value.") from None
        return self._names.name(parser)

    def page(self, where: str | None, base: str | None = None) -> Page:
        """A saved file, or a URL fetched as the crawl would, with its login and headers."""
        if where and Path(where[:250]).is_file():
            return Page(
                typed_url(base) if base else self._plan.own_urls[0], Path(where).read_bytes()
            )
        if where and "/" not in where and where.endswith((".html", ".htm", ".json", ".xml")):
            raise UsageError(f"there is no file {where}")
        pages: list[Page] = []

        def keep(job: Job, page: Page) -> Outcome:
            pages.append(page)
            return Outcome(job, State.DONE)

        plan = self._plan
        with (
            contextlib.closing(SqliteStore(None, shared=False)) as store,
            contextlib.closing(EventLoop()) as loop,
            open_crawler(plan, store, loop) as crawler,
        ):
            visit = crawler.links.describe(
                plan.request(where) if where else plan.start[0], plan.own_urls[0]
            )
            visit.parser = ""
            crawler.scope.name(visit.url)
            if plan.login:
                log_in(crawler, plan.login)
            jobs = crawler.links.admit([visit], "", 0)
            with run_errand(crawler, jobs, lambda job: crawler.run(job, keep)) as queue:
                for setback in queue.failures():
                    raise SkitterError(f"cannot fetch {visit.url}: {setback.reason}")
        return pages[0]

    def parse(self, name: str, page: Page, args: dict[str, Any]) -> dict[str, list[Any]]:
        """The result as plain data, as a crawl would store it."""
        if (parser := self._names.find(name)) is None:
            raise SkitterError(f"the site no longer has a parser {name}")
        with contextlib.closing(SqliteStore(None, shared=False)) as store:
            links = Links(self._plan.settings, Scope(self._plan.settings, [], store), self._names)
        try:
            result = parser(page, **args)
            if inspect.isawaitable(result):
                with contextlib.closing(EventLoop()) as loop:
                    result = loop.run(result)
            check_result(result)
            visits = [
                links.describe(request, page.base_url, page.encoding) for request in result.requests
            ]
            items = [msgspec.json.decode(store_item(item).json) for item in result.items]
        except Exception as error:
            raise SkitterError("\n".join(blame(error))) from None
        return {"items": items, "requests": [_one_line(visit) for visit in visits]}


def _one_line(visit: StoredRequest) -> str:
    """Without the body or the headers, which may hold a password."""
    method = "" if visit.method == "GET" else f"{visit.method} "
    args = f" {msgspec.json.encode(visit.args).decode()}" if visit.args else ""
    return f"{method}{visit.url} -> {visit.parser}{args}"
