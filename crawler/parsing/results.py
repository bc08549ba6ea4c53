"""Calls the user's parser, and turns its ParseResult into an outcome that can be committed."""

import functools
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from types import AsyncGeneratorType, GeneratorType

import msgspec
from msgspec.structs import replace

from crawler.parsing.item_kinds import ItemKinds
from crawler.parsing.parser_lock import ParserLock
from crawler.parsing.unloaded import without_unloaded
from crawler.parsing.yielding import YieldedResult, gather, gather_async
from crawler.plan import Plan
from crawler.request.challenges import likeness, offers_to_log_out
from crawler.request.hooks import Hooks, Passed
from crawler.request.links import Links
from crawler.request.typed_args import without_tags
from crawler.scope.unsafe_links import unsafe_reasons
from crawler.user_errors import BAD_VALUE_ERRORS, BadResultError
from engine.runtime.event_loop import EventLoop
from model.control import Stop
from model.http import PAGE_TYPES, media_type
from model.job import Job, Outcome, Record, State
from model.request import Parser, ParseResult, Request
from model.stored_request import CrawlJob, StoredRequest
from page.page import Page
from persist.items import Item, StoredPage, store_item
from support.identity import headers_digest, link_checksums, page_key, with_repeat_keys
from support.validation import invalid_reason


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
        name = job.request.parser
        parser, args = self._function(name), self._args_of(job.request)
        call = functools.partial(start, parser, name, page, args)
        result = self.lock.call(name, call)
        if not isinstance(result, ParseResult) and inspect.isawaitable(result):
            result = self.loop.run(result)
        return checked(_none_allowed(job, result), parser, name)

    async def parse_async(self, job: CrawlJob, page: Page) -> ParseResult:
        """Do what `parse` does, on the event loop."""
        name = job.request.parser
        parser = self._function(name)
        result = start(parser, name, page, self._args_of(job.request))
        if inspect.isawaitable(result):
            result = await result
        return checked(_none_allowed(job, result), parser, name)

    def on_error(self, job: CrawlJob, failure: Outcome) -> Outcome:
        """Call the request's `on_error`, and treat what it gives as a parser's result."""
        from crawler.parsing.on_error import accepted_by, describe_failure

        name, args = job.request.on_error, self._args_of(job.request)
        function = self._function(name)
        described = describe_failure(job.request, failure, args)
        returned = start(function, name, described, accepted_by(function, args))
        if inspect.isawaitable(returned):
            returned = self.loop.run(returned)
        result = checked(_none_allowed(job, returned), function, name)
        return self.to_outcome(
            replace(job, url=job.request.url), Page(job.request.url, b""), result
        )

    def to_outcome(self, job: CrawlJob, page: Page, result: ParseResult) -> Outcome:
        """Pass the items through the pipeline, and make jobs of the requests."""
        items = without_unloaded(result.items, page) if page.rendering else result.items
        passed = Passed(items)
        if self.plan.settings.pipeline:
            passed = self.hooks.run_pipeline(items)
        # A page that is done and yet has a reason was stored only in part.
        reason = page.warning
        if isinstance(result, YieldedResult) and result.stop and not passed.stop:
            passed = Passed(passed.items, passed.invalid, result.stop)
        if passed.stop:
            reason = self.on_stop(job, passed.stop)
        if passed.invalid:
            reason = invalid_reason(len(passed.invalid), passed.invalid[0])
        try:
            requests = self._requests(job, page, result) if result.requests else []
            jobs = self._jobs(job, page, result, requests) if requests else []
            record = self._record(job, page, len(items), passed, requests)
        except BAD_VALUE_ERRORS as error:
            name = _name_of(job)
            place = self._place_of_fault(page, result) if isinstance(result, YieldedResult) else ""
            raise BadResultError(self._function(name), name, error, place) from None
        return Outcome(
            job,
            State.DONE,
            reason,
            is_gap=bool(page.warning or passed.invalid),
            is_page=job.request.kind == "page",
            jobs=jobs,
            record=record,
        )

    def _place_of_fault(self, page: Page, result: YieldedResult) -> str:
        """Find the first value that cannot be stored, and return where it was yielded."""
        for value in [*result.requests, *result.items]:
            try:
                if isinstance(value, Request):
                    self.links.checked(value, page.url)
                else:
                    store_item(value)
            except BAD_VALUE_ERRORS:
                return result.place_of(value)
        return ""

    def _function(self, name: str) -> Parser:
        function = self.links.names.find(name)
        if function is None:
            raise TypeError(f"the site no longer has a function {name}")
        return function

    def _args_of(self, request: StoredRequest) -> dict[str, object]:
        if not request.has_tags:
            return request.args or {}
        args: dict[str, object] = without_tags(request.args, self.links.names)
        return args

    def _record(
        self,
        job: CrawlJob,
        page: Page,
        before_pipeline: int,
        passed: Passed,
        requests: list[StoredRequest],
    ) -> Record:
        """Put the items in their stored form, with what later runs compare about their page."""
        if page.rendering and page.rendering.has_moved:
            job = replace(job, url=page.url)
        request, key = job.request, page_key(job.request, job.url)
        name, items = _name_of(job), passed.items
        kind_of = functools.partial(self.kinds.number, name)
        stored: list[Item] = [store_item(item, self.plan.settings.key, kind_of) for item in items]
        is_data = not page.path and media_type(page.headers) not in PAGE_TYPES
        checksum = 0 if is_data else likeness(job.url, page.body)
        own_headers = headers_digest(request.headers)
        body = StoredPage(
            job.url,
            request.url if request.url != job.url else "",
            request.parent,
            name,
            key,
            stored,
            instance=own_headers + request.link,
            size=page.path.stat().st_size if page.path and page.path.exists() else len(page.body),
            file=str(page.path or ""),
            is_data=is_data,
            refused_calls=page.rendering.refused_calls if page.rendering else 0,
            likeness=checksum,
            has_form=bool(checksum) and b"<form" in page.body,
            is_logged_in=self.plan.has_credentials and offers_to_log_out(page.body),
            filtered=before_pipeline - len(items) - len(passed.invalid),
            is_cut_short=passed.stop is not None,
            invalid=len(passed.invalid),
            status=page.status if page.status >= 300 else 0,
            is_failure=job.failure is not None,
            links=link_checksums([each.url for each in requests]) if requests else b"",
        )
        if variant := own_headers + request.repeat_key:
            key = f"{key} {variant}"
        return Record(
            "" if job.failure else key,  # `retry` may yet store the page itself
            msgspec.json.encode(body).decode(),
            [item.identity for item in stored],
        )

    def _requests(self, job: CrawlJob, page: Page, result: ParseResult) -> list[StoredRequest]:
        base, encoding = page.base_url, page.encoding
        requests = [self.links.checked(each, base, encoding) for each in result.requests]
        return with_repeat_keys(requests, job.request, self.plan.site.args)

    def _jobs(
        self, job: CrawlJob, page: Page, result: ParseResult, requests: list[StoredRequest]
    ) -> list[Job]:
        source = job.request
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


def _name_of(job: CrawlJob) -> str:
    return job.request.on_error if job.failure else job.request.parser


def _none_allowed(job: CrawlJob, result: object) -> object:
    """A login's check and an `on_error` often have nothing to give. A parser has forgotten to."""
    may_give_nothing = job.failure or job.request.kind == "login"
    return ParseResult() if result is None and may_give_nothing else result


def start(function: Parser, name: str, argument: object, args: Mapping[str, object]) -> object:
    """Call a parser, and gather what it yields. For an `async def`, return something to await."""
    result = function(argument, **args)
    if isinstance(result, GeneratorType):
        return gather(result, function, name)
    if isinstance(result, AsyncGeneratorType):
        return gather_async(result, function, name)
    return result


def checked(result: object, parser: Parser, name: str) -> ParseResult:
    """Return what a parser gave as a ParseResult of two lists, or raise BadResultError."""
    if not isinstance(result, ParseResult):
        got = "None" if result is None else f"a {type(result).__name__}"
        problem = (
            f"a parser must return a ParseResult(requests, items) or yield them, but gave {got}"
        )
        raise BadResultError(parser, name, problem)
    if type(result.requests) is list and type(result.items) is list:
        return result
    are_iterable = hasattr(result.requests, "__iter__") and hasattr(result.items, "__iter__")
    if not are_iterable or isinstance(result.items, dict | str):
        raise BadResultError(parser, name, "ParseResult's requests and items must be lists")
    return ParseResult(list(result.requests), list(result.items))
