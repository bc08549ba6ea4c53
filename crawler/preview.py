"""One parser on one page, for `try`, `shell` and `check`. Nothing is kept."""

import contextlib
import copy
import inspect
import logging
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from crawler.lifecycle.login import log_in
from crawler.lifecycle.side_crawl import side_crawl
from crawler.parsing.hints import Hints
from crawler.parsing.results import checked, start
from crawler.plan import Plan
from crawler.report import read_failures
from crawler.request.hooks import Hooks
from crawler.request.links import Links
from crawler.request.parser_names import ParserNames
from crawler.scope.scope import Scope
from crawler.site_args import MissingArgError, keywords_for
from crawler.user_errors import BadResultError
from crawler.wiring import Parts, wire
from engine.protocols import Crawler
from engine.runtime.event_loop import EventLoop
from model.control import Control
from model.errors import SkitterError, UsageError
from model.http import PAGE_TYPES, media_type
from model.job import Job, Outcome, State
from model.request import ParseResult, Request
from model.site import Site
from model.stored_request import StoredRequest, decode_request
from page.generic import needs_scripts, parse_page
from page.page import Page, file_item
from persist.analysis.health import Health
from persist.items import StoredPage, store_item
from persist.stores.sqlite.store import SqliteStore
from support.loader import is_url, shadowed
from support.text import blame
from support.urls import dedupe_key, route_of, typed_url

log = logging.getLogger("skitter")


class PageKeeper:
    """A crawler that keeps the pages that it fetches, and parses none."""

    def __init__(self, crawler: Crawler) -> None:
        self.fetch = crawler.fetch
        self.to_outcome = crawler.to_outcome
        self.pages: dict[str, Page] = {}  # by the URL that was asked for

    def parse(self, job: Job, page: Page) -> Outcome:
        self.pages[dedupe_key(decode_request(job.payload).url)] = page
        return Outcome(job, State.DONE)


class Preview:
    """Shows what a site's parser makes of one page."""

    def __init__(self, site: Site, settings: dict[str, Any], url: str | None = None) -> None:
        """With a `url`, a site that lacks its -a options starts there instead."""
        self._site = site
        self._settings = settings | {
            "seeds": None,
            "sitemap": False,
            "record": False,
            "replay": False,
        }
        try:
            self._plan = Plan(site, self._settings)
        except MissingArgError:
            if url is None:
                raise
            start = url if is_url(url) and not Path(url[:250]).is_file() else "http://localhost/"
            stand_in = copy.copy(site)
            stand_in.start = [Request(start, file_item)]
            self._plan = Plan(stand_in, self._settings | {"start": ()})
        self._names = ParserNames(site.parser)

    @property
    def plan(self) -> Plan:
        """The plan that pages are fetched by."""
        return self._plan

    def start_args(self, name: str | None) -> dict[str, Any]:
        """Return what -a gives to the named parser, if that is the site's first."""
        if name and self._names.find(name) is not self._site.parser:
            return {}
        return keywords_for(self._site.parser, self._plan.settings.args)

    def choose_parser(self, name: str | None, args: dict[str, Any]) -> str:
        """Return the parser's stored name, and check that it takes these arguments."""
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
        """Read a saved file, or fetch a URL as the crawl would, with its login and headers."""
        if where and Path(where[:250]).is_file():
            return Page(
                typed_url(base) if base else self._plan.own_urls[0], Path(where).read_bytes()
            )
        if where and "/" not in where and where.endswith((".html", ".htm", ".json", ".xml")):
            raise UsageError(f"there is no file {where}")
        start = self._plan.request(where) if where else self._plan.start[0]
        with self._logged_in([start.url]) as node:
            [page] = self._fetch(node, [start])
            if isinstance(page, Page) and self._needs_the_browser(start, page):
                start = copy.copy(start)
                start.render = True
                [page] = self._fetch(node, [start])
        if isinstance(page, str):
            raise SkitterError(f"cannot fetch {start.url}: {page}")
        return page

    def _needs_the_browser(self, start: Request, page: Page) -> bool:
        """A bare URL's shell is rendered with no option, as in a crawl."""
        is_plain = not page.rendering and media_type(page.headers) in PAGE_TYPES
        if self._site.parser is not parse_page or not is_plain:
            return False
        return bool(route_of(start.url)) or needs_scripts(page, None)

    @contextlib.contextmanager
    def fetching(self) -> Iterator[Callable[[list[str]], dict[str, Page | str]]]:
        """Give a function that fetches URLs politely, each to its page or to why it failed."""
        with self._logged_in([]) as node:

            def fetch(urls: list[str]) -> dict[str, Page | str]:
                requests = [Request(url, file_item) for url in urls]
                return dict(zip(urls, self._fetch(node, requests), strict=True))

            yield fetch

    @contextlib.contextmanager
    def _logged_in(self, typed_urls: list[str]) -> Iterator[Parts]:
        with (
            contextlib.closing(SqliteStore(None, shared=False)) as store,
            contextlib.closing(EventLoop()) as loop,
            wire(self._plan, store, loop) as node,
        ):
            for url in typed_urls:
                node.links.scope.allow_named_host(url)
            if self._plan.login:
                log_in(node, self._plan.login)
            yield node

    def _fetch(self, node: Parts, given: list[Request]) -> list[Page | str]:
        described = [node.links.describe(each, each.url) for each in given]
        # A site whose start has a proxy of its own must not be contacted without it.
        proxy = next((each.proxy for each in self._plan.start if each.proxy), None)
        requests = [
            replace(each, parser="", on_error="", proxy=each.proxy or proxy) for each in described
        ]
        keeper = PageKeeper(node.crawler)
        with side_crawl(node, keeper, node.links.admit(requests, "", 0)) as outcomes:
            failures = {each.url: each.reason for each in read_failures(outcomes)}
        found = [keeper.pages.get(dedupe_key(each.url)) for each in requests]
        return [
            page or failures.get(each.url, "") for page, each in zip(found, requests, strict=True)
        ]

    def parse(self, name: str, page: Page, args: dict[str, Any]) -> dict[str, list[Any]]:
        """Return the parser's result as plain data, as a crawl would store it."""
        if (parser := self._names.find(name)) is None:
            raise SkitterError(f"the site no longer has a parser {name}")
        settings = self._plan.settings
        with contextlib.closing(SqliteStore(None, shared=False)) as store:
            links = Links(settings, Scope(settings, [], store), self._names)
        try:
            with contextlib.closing(EventLoop()) as loop:
                returned = start(parser, name, page, args)
                if inspect.isawaitable(returned):
                    returned = loop.run(returned)
                result = checked(returned, parser, name)
                passed = Hooks(settings, None, loop).run_pipeline(result.items)
            base = page.base_url
            requests = [links.checked(each, base, page.encoding) for each in result.requests]
            items = [msgspec.json.decode(store_item(each).json) for each in passed.items]
        except BadResultError as error:
            raise SkitterError(str(error)) from None
        except Control as control:
            raise SkitterError(blame(control)[0]) from None
        except Exception as error:
            raise SkitterError("\n".join(blame(error))) from None
        for problem in passed.invalid:
            log.warning("An item failed validation: %s", problem)
        if dropped := len(result.items) - len(items) - len(passed.invalid):
            log.warning(
                "The pipeline dropped %s of the parser's %s items.", dropped, len(result.items)
            )
        return {"items": items, "requests": [_one_line(request) for request in requests]}

    def hints(self, name: str, page: Page, result: dict[str, list[Any]] | None) -> list[str]:
        """Say why the selectors of a watched page found nothing, as a crawl's summary would."""
        items = result["items"] if result else []
        given = ParseResult(result["requests"], items) if result else None  # None: it has raised
        hints = Hints(is_bare_url=False)
        hints.add(name, page, given)
        stored = StoredPage(page.url, "", "", name, "", [store_item(item) for item in items])
        return hints.remarks(Health().add([stored]).parsers)


def _one_line(request: StoredRequest) -> str:
    """Leave out the body and the headers, which may hold a password."""
    method = "" if request.method == "GET" else f"{request.method} "
    args = f" {msgspec.json.encode(request.args).decode()}" if request.args else ""
    return f"{method}{request.url} -> {request.parser}{args}"
