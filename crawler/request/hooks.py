"""Calls a site's hooks: `before_request`, `after_response` and the functions of its `pipeline`."""

import inspect
from collections.abc import Callable, MutableMapping
from dataclasses import dataclass, is_dataclass

from msgspec.structs import replace

from crawler.user_errors import BAD_VALUE_ERRORS, BadResultError
from engine.runtime.event_loop import EventLoop
from fetcher.fetcher import Fetcher
from fetcher.policy.proxy_list import proxy_url
from model.control import Skip
from model.http import HttpRequest
from model.settings import Settings, read_headers
from page.page import Page
from support.urls import origin_of, resolve, split_credentials


@dataclass(slots=True)
class OutgoingRequest:
    """What `before_request` is given. It may change `url`, `headers` and `proxy`."""

    url: str
    method: str
    headers: MutableMapping[str, str]
    body: bytes
    proxy: str | None  # None is a direct connection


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
        # A worker waits for an `async def` hook, which it cannot do on the event loop itself.
        self.must_block = any(map(_is_async, (self._before, self._after, *self._pipeline)))

    def before_request(self, request: HttpRequest) -> HttpRequest:
        """Return a prepared request as the hook leaves it."""
        if self._before is None:
            return request
        from requests.structures import CaseInsensitiveDict

        headers = CaseInsensitiveDict(request.headers)
        proxy = request.proxy or None
        outgoing = OutgoingRequest(request.url, request.method, headers, request.body, proxy)
        returned = self._call(self._before, outgoing)
        try:
            if returned is not None and returned is not outgoing:
                raise TypeError(
                    "it must change the request that it is given, and not return another"
                )
            return self._changed(request, outgoing)
        except (*BAD_VALUE_ERRORS, AttributeError) as error:
            raise BadResultError(self._before, "before_request", error) from None

    def before_own_request(self, request: HttpRequest) -> HttpRequest:
        """Do the same for robots.txt or a probe, which the crawler needs and so cannot skip."""
        try:
            return self.before_request(request)
        except Skip:
            return request

    def after_response(self, page: Page) -> None:
        """Show the hook a response."""
        if self._after:
            self._call(self._after, page)

    def run_pipeline(self, item: object) -> object:
        """Return the item as the pipeline leaves it, or None if it was dropped."""
        for step in self._pipeline:
            try:
                item = self._call(step, item)
            except Skip:
                return None
            if item is None:
                return None
            if not (isinstance(item, dict) or is_dataclass(item)):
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
        proxy = request.proxy if is_same_origin else None
        if (outgoing.proxy or "") != request.proxy:
            proxy = proxy_url(outgoing.proxy, "its proxy") if outgoing.proxy else ""
        # Preparing it again applies the address rule to the new URL and the new proxy.
        assert self._fetcher is not None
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

    def _call(self, hook: Callable[..., object], argument: object) -> object:
        result = hook(argument)
        return self._loop.run(result) if inspect.isawaitable(result) else result


def _is_async(hook: object) -> bool:
    return any(map(inspect.iscoroutinefunction, (hook, type(hook).__call__)))
