"""Calls the user's parser, and turns its ParseResult into an outcome that can be committed."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass, field

import msgspec
from msgspec.structs import replace

from crawler.parsing.item_kinds import ItemKinds
from crawler.parsing.parser_lock import ParserLock
from crawler.plan import Plan
from crawler.request.challenges import likeness, offers_to_log_out
from crawler.request.hooks import Hooks
from crawler.request.links import Links
from crawler.scope.unsafe_links import unsafe_reasons
from crawler.user_errors import BAD_VALUE_ERRORS, BadResultError
from engine.runtime.event_loop import EventLoop
from model.control import Stop
from model.http import PAGE_TYPES, media_type
from model.job import Job, Outcome, Record, State
from model.request import Parser, ParseResult
from model.stored_request import CrawlJob
from page.page import Page
from persist.items import Item, StoredPage, store_item
from support.identity import headers_digest, page_key, with_repeat_keys


@dataclass(frozen=True)
class Parsers:
    """Runs a site's parsers, and checks what they return."""

    plan: Plan
    links: Links
    kinds: ItemKinds
    hooks: Hooks
    loop: EventLoop
    on_stop: Callable[[Job, Stop], str]
    lock: ParserLock = field(default_factory=ParserLock)

    def parse(self, job: CrawlJob, page: Page) -> ParseResult:
        """Call the job's parser. An `async def` one runs on the event loop."""
        parser = self._parser_of(job)
        call = functools.partial(parser, page, **(job.request.args or {}))
        result = self.lock.call(job.request.parser, call)
        if type(result) is not ParseResult and inspect.isawaitable(result):
            result = self.loop.run(result)
        return checked(result, parser, job.request.parser)

    async def parse_async(self, job: CrawlJob, page: Page) -> ParseResult:
        """Do what `parse` does, on the event loop."""
        parser = self._parser_of(job)
        result = parser(page, **(job.request.args or {}))
        if inspect.isawaitable(result):
            result = await result
        return checked(result, parser, job.request.parser)

    def to_outcome(self, job: CrawlJob, page: Page, result: ParseResult) -> Outcome:
        """Pass the items through the pipeline, and make jobs of the requests."""
        items, stop = result.items, None
        if self.plan.settings.pipeline:
            items, stop = self.hooks.run_pipeline(result.items)
        # A page that is done and yet has a reason was stored only in part.
        reason = self.on_stop(job, stop) if stop else page.warning
        try:
            record = self._record(job, page, items, len(result.items) - len(items), stop)
            jobs = self._jobs(job, page, result) if result.requests else []
        except BAD_VALUE_ERRORS as error:
            raise BadResultError(self._parser_of(job), job.request.parser, error) from None
        return Outcome(
            job,
            State.DONE,
            reason,
            is_gap=bool(page.warning),
            is_page=job.request.kind == "page",
            jobs=jobs,
            record=record,
        )

    def _parser_of(self, job: CrawlJob) -> Parser:
        parser = self.links.names.find(job.request.parser)
        assert parser is not None  # a job whose parser is missing never reaches a worker
        return parser

    def _record(
        self, job: CrawlJob, page: Page, items: list[object], filtered: int, stop: Stop | None
    ) -> Record:
        """Put the items in their stored form, with what later runs compare about their page."""
        request, key = job.request, page_key(job.request, job.url)
        kind_of = functools.partial(self.kinds.number, request.parser)
        stored: list[Item] = [store_item(item, self.plan.settings.key, kind_of) for item in items]
        is_data = not page.path and media_type(page.headers) not in PAGE_TYPES
        checksum = 0 if is_data else likeness(job.url, page.body)
        own_headers = headers_digest(request.headers)
        body = StoredPage(
            job.url,
            request.url if request.url != job.url else "",
            request.parent,
            request.parser,
            key,
            stored,
            instance=own_headers + request.link,
            size=page.path.stat().st_size if page.path and page.path.exists() else len(page.body),
            file=str(page.path or ""),
            is_data=is_data,
            refused_calls=page.refused_calls,
            likeness=checksum,
            has_form=bool(checksum) and b"<form" in page.body,
            is_logged_in=self.plan.has_credentials and offers_to_log_out(page.body),
            filtered=filtered,
            is_cut_short=stop is not None,
        )
        variant = own_headers + request.repeat_key
        return Record(
            f"{key} {variant}" if variant else key,
            msgspec.json.encode(body).decode(),
            [item.identity for item in stored],
        )

    def _jobs(self, job: CrawlJob, page: Page, result: ParseResult) -> list[Job]:
        source, base, encoding = job.request, page.base_url, page.encoding
        requests = [self.links.describe(each, base, encoding) for each in result.requests]
        requests = with_repeat_keys(requests, source, self.plan.site.args)
        skips: list[Job] = []
        if self.plan.has_credentials:
            reasons = unsafe_reasons(result.requests, [each.url for each in requests], page)
            requests, skips = self.links.set_aside(requests, reasons, job.url)
        if source.kind != "login":
            return self.links.admit(requests, job.url, source.depth + 1) + skips
        # What the login form's page asks for is still part of the login. Once the form has been
        # posted, only a further POST is, and plain links belong to the crawl.
        for index, each in enumerate(requests):
            if source.method == "GET" or each.method != "GET":
                requests[index] = replace(each, kind="login")
        return self.links.admit(requests, job.url, 0) + skips


def checked(result: object, parser: Parser, name: str) -> ParseResult:
    """Return what a parser gave as a ParseResult of two lists, or raise BadResultError."""
    if not isinstance(result, ParseResult):
        got = "None" if result is None else f"a {type(result).__name__}"
        problem = f"a parser must return a ParseResult(requests, items), not {got}"
        raise BadResultError(parser, name, problem)
    if type(result.requests) is list and type(result.items) is list:
        return result
    are_iterable = hasattr(result.requests, "__iter__") and hasattr(result.items, "__iter__")
    if not are_iterable or isinstance(result.items, dict | str):
        raise BadResultError(parser, name, "ParseResult's requests and items must be lists")
    return ParseResult(list(result.requests), list(result.items))
