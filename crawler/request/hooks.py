"""Calls a site's hooks: `before_request`, `after_response` and the functions of its `pipeline`."""

import inspect
import threading
import time
from collections.abc import Callable, MutableMapping, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from crawler.user_errors import BAD_VALUE_ERRORS, BadResultError
from engine.runtime.event_loop import EventLoop
from fetcher.fetcher import Fetcher
from fetcher.policy.proxy_list import proxy_url
from model.control import Skip, Stop
from model.http import HttpRequest
from model.item_classes import is_item
from model.settings import Settings, read_headers
from page.page import Page
from scheduler.job_queue import MAX_HOSTS
from scheduler.ticker import Ticker
from support.urls import host_key, origin_of, resolve, split_credentials
from support.validation import validation_problem


@dataclass(slots=True)
class OutgoingRequest:
    """What `before_request` is given. It may change `url`, `headers` and `proxy`."""

    url: str
    method: str
    headers: MutableMapping[str, str]
    body: bytes
    proxy: str | None  # None is a direct connection


@dataclass(frozen=True, slots=True)
class Passed:
    """What came out of the pipeline."""

    items: list[object]
    invalid: Sequence[str] = ()  # what is wrong with each item that failed validation
    stop: Stop | None = None


class Hooks:
    """A site's hooks. Each may be a plain function or an `async def`."""

    def __init__(self, settings: Settings, fetcher: Fetcher | None, loop: EventLoop) -> None:
        # A recording is filed under the URLs as they were before the hook.
        self._before = None if settings.replay else settings.before_request
        self._after = settings.after_response
        self._pipeline = settings.pipeline
        self._fetcher = fetcher
        self._loop = loop
        self.has_before = self._before is not None
        self.has_after = self._after is not None
        self._settings = settings
        self._tickers: dict[str, Ticker] = {}  # by host
        self._lock = threading.Lock()

    def before_request(self, request: HttpRequest, crawl_delay: float = 0.0) -> HttpRequest:
        """Return a prepared request as the hook leaves it, when it is time to send it."""
        if self._before is None:
            return request
        from requests.structures import CaseInsensitiveDict

        headers = CaseInsensitiveDict(request.headers)
        proxy = request.proxy or None
        outgoing = OutgoingRequest(request.url, request.method, headers, request.body, proxy)
        started = time.monotonic()
        returned = self._call(self._before, outgoing)
        try:
            if returned is not None and returned is not outgoing:
                raise TypeError("it must change the request in place, and not return another")
            changed = self._changed(request, outgoing)
        except (*BAD_VALUE_ERRORS, AttributeError) as error:
            raise BadResultError(self._before, "before_request", error) from None
        self._keep_apart(host_key(request.url), crawl_delay)
        if not request.deadline:
            return changed
        return replace(changed, deadline=request.deadline + time.monotonic() - started)

    def before_own_request(self, request: HttpRequest) -> HttpRequest:
        """Do the same for robots.txt or a probe, which the crawler needs and so cannot skip."""
        try:
            return self.before_request(request)
        except Skip:
            return request

    def after_response(self, page: Page) -> None:
        """Show the hook a response."""
        returned = self._call(self._after, page) if self._after else None
        if self._after and returned is not None and returned is not page:
            problem = "it must return nothing. To reject a page, raise Retry, Skip or Blocked."
            raise BadResultError(self._after, "after_response", problem)

    def run_pipeline(self, items: list[object]) -> Passed:
        """Pass each item through. An invalid one costs only itself, and a Stop costs the rest."""
        kept: list[object] = []
        invalid: list[str] = []
        for item in items:
            try:
                item = self._pass_through(item)
            except Stop as stop:
                return Passed(kept, invalid, stop)
            except Exception as error:
                if not (problem := validation_problem(error)):
                    raise
                invalid.append(problem)
                continue
            if item is not None:
                kept.append(item)
        return Passed(kept, invalid)

    def _pass_through(self, item: object) -> object:
        for step in self._pipeline:
            try:
                item = self._call(step, item)
            except Skip:
                return None
            if item is None:
                return None
            if not (type(item) is dict or is_item(item)):
                problem = f"it must return the item or None, not a {type(item).__name__}"
                raise BadResultError(step, "the pipeline", problem)
        return item

    def _changed(self, request: HttpRequest, outgoing: OutgoingRequest) -> HttpRequest:
        if (outgoing.method, outgoing.body) != (request.method, request.body):
            raise ValueError("it may change only url, headers and proxy")
        url = request.url
        if outgoing.url != url:
            url = resolve(url, outgoing.url) or ""
            if not url or split_credentials(url)[1]:
                raise ValueError("the url must be an http or https URL with no password in it")
        is_same_origin = origin_of(url) == origin_of(request.url)
        assert self._fetcher is not None
        proxy = request.proxy
        if not is_same_origin and self._fetcher.proxies.is_for_origin(proxy, request.url):
            proxy = None
        if (outgoing.proxy or "") != request.proxy:
            proxy = proxy_url(outgoing.proxy, "its proxy") if outgoing.proxy else ""
        # Preparing it again applies the address rule to the new URL and the new proxy.
        prepared = self._fetcher.prepare(replace(request, url=url, proxy=proxy, headers={}))
        headers = read_headers(outgoing.headers)
        if not is_same_origin:  # the first origin's cookies and credentials must stay behind
            own = {
                k: v
                for k, v in headers.items()
                if v != request.headers.get(k) or k == "Content-Type"
            }
            headers = prepared.headers | own
        return replace(prepared, headers=headers, original_url=request.url)

    def _keep_apart(self, host: str, crawl_delay: float) -> None:
        """Space out requests that a slow hook has held up, such as while it renewed a token.

        Each took its tick before the hook ran, so they would otherwise be sent in one burst.
        """
        rate = self._settings.rate
        interval = 0.95 * max(1 / rate if rate else 0.0, crawl_delay)  # the rest is for jitter
        while interval:
            with self._lock:
                if len(self._tickers) > MAX_HOSTS:
                    del self._tickers[next(iter(self._tickers))]
                ticker = self._tickers.setdefault(host, Ticker())
                granted, wait = ticker.tick(time.monotonic(), interval)
            if granted:
                return
            time.sleep(wait)

    def _call(self, hook: Callable[..., object], argument: object) -> object:
        result = hook(argument)
        if not inspect.isawaitable(result):
            return result
        if self._settings.engine == "asyncio":  # this may be the loop's thread, which cannot wait
            raise BadResultError(hook, "a hook", "it returned a coroutine, so make it `async def`")
        return self._loop.run(result)
