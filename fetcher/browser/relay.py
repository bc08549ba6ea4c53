"""Answers a page's requests through the crawler's fetcher.

So cookies, credentials, proxies, hooks, recordings and the address rule hold for each of them.
"""

import asyncio
import base64
import concurrent.futures
import contextlib
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol

import msgspec
from msgspec.structs import replace

from fetcher.browser.calls import Call, Kind, is_side_url
from fetcher.browser.clock import Clock
from fetcher.browser.static_files import StaticFiles
from fetcher.browser.tab import Paused, Tab
from fetcher.errors import FetchError, TransientError
from fetcher.policy.cookies import site_of
from model.http import SECRET_HEADER, HttpRequest, HttpResponse, is_transient, media_type
from model.rendering import DataCall
from support.charset import encoding_of
from support.urls import WEB_SCHEMES, origin_of, split_credentials

MAX_CALLS = 10_000  # of one page
AT_ONCE = 6  # requests of one page to one origin, as in a browser
LONG_IN_COMING = 0.5  # seconds of a wait for a turn
# A page reacts to an image that fails, often by changing its source. So each one gets this.
_PIXEL = base64.b64decode("R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7")
_PIXEL_HEADERS = {
    "content-type": "image/gif",
    "cache-control": "max-age=86400",
    "access-control-allow-origin": "*",
}
# The fetcher sets these itself, and the cache of static files asks its own conditions.
_NOT_PASSED_ON = (
    "sec-ch-ua",
    "sec-ch-ua-mobile",
    "sec-ch-ua-platform",
    "cookie",
    "user-agent",
    "accept-encoding",
    "host",
    "content-length",
    "connection",
    "if-none-match",
    "if-modified-since",
)
_SET_BY_BROWSERS = ("Referer", "Origin", "Accept-Language", "Sec-", "Upgrade-")
_ALREADY_APPLIED = (
    "content-encoding",
    "content-length",
    "transfer-encoding",
    "set-cookie",
    "refresh",
    "content-disposition",
)


class Network(Protocol):
    """The crawl's rules for the requests that its frontier never sees."""

    def spawn(self, work: Callable[[], None]) -> None:
        """Start work that calls the two methods below, which block. Nobody waits for its end."""

    def wait_for_turn(
        self, request: HttpRequest, is_wanted: Callable[[], bool], *, is_paced: bool
    ) -> None:
        """Raise FetchError if robots.txt forbids the request, and wait for a tick of the rate."""

    def send(self, request: HttpRequest) -> HttpResponse:
        """Prepare the request, show it to the site's hook, and send it."""


@dataclass
class Relay:
    """The requests of one page, from its own document on."""

    tab: Tab
    network: Network
    files: StaticFiles
    clock: Clock
    document: HttpResponse
    proxy: str | None
    max_size: int
    calls: list[Call] = field(default_factory=list)
    json: list[DataCall] = field(default_factory=list)
    frames: set[str] = field(default_factory=set)  # their origins
    leaves_for: str = ""  # where a script has tried to go
    error: BaseException | None = None  # such as a hook has raised. It ends the page.
    may_navigate: bool = False  # user code is driving the tab
    may_reload: bool = False  # once
    loads_images: bool = False
    images: int = 0  # how many have been answered with a blank one
    after_action: bool = False
    is_over: bool = False
    _has_begun: bool = False
    _first_urls: dict[str, str] = field(default_factory=dict)  # by the id of a redirected request
    _slots: dict[str, asyncio.Semaphore] = field(default_factory=dict)
    _json_size: int = 0

    async def on_request(self, paused: Paused) -> None:
        """Answer one request of the tab, or make it fail."""
        request = paused["request"]
        is_top = paused["resourceType"] == "Document" and paused["frameId"] == self.tab.frame
        if is_top and not self._has_begun:
            self._has_begun = True
            await self._answer(paused, self.document)
        elif paused["resourceType"] == "Image" and not self.loads_images:
            self.images += 1
            await self.tab.answer(paused, 200, _PIXEL_HEADERS, _PIXEL)
        elif is_top and self.may_reload and request["url"] == self.document.url.partition("#")[0]:
            self.may_reload = False
            await self._relay(paused, is_top=True)
        elif is_top and request["method"] == "GET" and not self.may_navigate:
            self.leaves_for = request["url"] + request.get("urlFragment", "")
            await self.tab.refuse(paused)
        elif self._has_begun and self._is_needed(paused):
            await self._relay(paused, is_top=is_top)
        else:
            await self.tab.refuse(paused)

    def on_error(self) -> None:
        """Blame an error that the page did not catch on the calls that have just failed."""
        for call in self.calls:
            if call.error and self.clock.now() < (call.ended_at or 0.0) + 1.0:
                call.is_fatal = True

    def _is_needed(self, paused: Paused) -> bool:
        request = paused["request"]
        if len(self.calls) >= MAX_CALLS:
            self.error = FetchError(f"the page makes more than {MAX_CALLS:,} requests")
        wanted = request["headers"].get("Accept", "")
        is_icon = paused["resourceType"] == "Other" and wanted.startswith("image/")
        is_stream = wanted == "text/event-stream" and paused["resourceType"] != "Fetch"
        return request["url"].startswith(WEB_SCHEMES) and not (is_icon or is_stream or self.error)

    async def _relay(self, paused: Paused, *, is_top: bool) -> None:
        call, sent = self._note(paused, is_top=is_top), paused["request"]["headers"]
        headers = {k.title(): v for k, v in sent.items() if k.lower() not in _NOT_PASSED_ON}
        request = HttpRequest(call.url, call.method, call.body, headers, proxy=self.proxy)
        if call.kind is Kind.SIDE or (call.kind is Kind.FILE and not call.is_own):
            request = replace(request, timeout=self.clock.patience)  # it must not hold the page up
        if self.tab.cookies.has_news(sent.get("Cookie", "")):
            await self.tab.cookies.from_browser()
        try:
            if paused["resourceType"] in ("XHR", "Fetch", "Document") or call.method != "GET":
                response = await self._send(call, request, is_paced=not _is_preflight(request))
            else:
                response = await self.files.get(
                    request, lambda each, is_first: self._send(call, each, is_paced=not is_first)
                )
        except FetchError as error:
            call.error, call.ended_at = error, self.clock.now()
            await self.tab.refuse(paused)
            return
        except Exception as error:
            self.error = self.error or error
            return
        if self.is_over:
            return
        if "set-cookie" in response.headers:
            await self.tab.cookies.to_browser(response.url if is_top else self.document.url)
        self._note_response(call, request, response)
        await self._answer(paused, response)

    def _note(self, paused: Paused, *, is_top: bool) -> Call:
        request, kind = paused["request"], Kind.FILE
        url = split_credentials(request["url"])[0]
        if paused["resourceType"] == "Document" and not is_top:
            self.frames.add(origin_of(url))
        is_picture = paused["resourceType"] in ("Image", "Font")
        if paused["frameId"] != self.tab.frame or is_picture or is_side_url(url):
            kind = Kind.SIDE
        elif paused["resourceType"] in ("XHR", "Fetch", "Document"):
            kind = Kind.DATA
        asked = self._first_urls.pop(paused.get("redirectedRequestId", ""), url)
        self._first_urls[paused["requestId"]] = asked
        parts = [base64.b64decode(p.get("bytes", "")) for p in request.get("postDataEntries", ())]
        is_own = site_of(url) == site_of(self.document.url)
        details = kind, asked, is_own, self.after_action, self.clock.now()
        self.calls.append(Call(url, request["method"], b"".join(parts), *details))
        return self.calls[-1]

    def _note_response(self, call: Call, request: HttpRequest, response: HttpResponse) -> None:
        call.status, call.ended_at = response.status, self.clock.now()
        if response.status >= 400:
            kind = TransientError if is_transient(response.status) else FetchError
            call.error = kind(f"HTTP {response.status}")
        elif response.status < 300 and _is_json(response):
            self._json_size += len(response.body)
            if self._json_size > 4 * self.max_size:
                self.error = FetchError(f"the page loads over {4 * self.max_size:,} bytes of JSON")
            own = {k: v for k, v in request.headers.items() if not k.startswith(_SET_BY_BROWSERS)}
            given = {k: v for k, v in response.headers.items() if not SECRET_HEADER.search(k)}
            own = {k: "" if SECRET_HEADER.search(k) else v for k, v in own.items()}
            answer = response.status, given, response.body
            self.json.append(DataCall(call.url, call.method, own, call.body, *answer))

    async def _send(self, call: Call, request: HttpRequest, *, is_paced: bool) -> HttpResponse:
        future: concurrent.futures.Future[HttpResponse] = concurrent.futures.Future()

        asked_at = time.monotonic()

        def send() -> None:
            with contextlib.suppress(concurrent.futures.InvalidStateError):  # it was cancelled
                try:
                    self.network.wait_for_turn(request, lambda: not self.is_over, is_paced=is_paced)
                    call.was_delayed = time.monotonic() > asked_at + LONG_IN_COMING
                    call.sent_at = self.clock.now()
                    future.set_result(self.network.send(request))
                except Exception as error:
                    future.set_exception(error)

        async with self._slots.setdefault(origin_of(call.url), asyncio.Semaphore(AT_ONCE)):
            self.network.spawn(send)
            return await asyncio.wrap_future(future)

    async def _answer(self, paused: Paused, response: HttpResponse) -> None:
        headers = {k: v for k, v in response.headers.items() if k not in _ALREADY_APPLIED}
        if response.location:
            headers["location"] = response.location
        # Where a page declares no encoding, Chromium never tries UTF-8.
        if paused["resourceType"] == "Document" and _is_undeclared_utf8(response):
            headers["content-type"] = f"{media_type(response.headers) or 'text/html'};charset=utf-8"
        await self.tab.answer(paused, response.status, headers, response.body)


def _is_undeclared_utf8(response: HttpResponse) -> bool:
    kind = response.headers.get("content-type", "")
    return "charset" not in kind.lower() and encoding_of(response.body, kind) == "utf-8"


def _is_preflight(request: HttpRequest) -> bool:
    return request.method == "OPTIONS" and "Access-Control-Request-Method" in request.headers


def _is_json(response: HttpResponse) -> bool:
    """Many APIs send their JSON under another type."""
    if "json" in media_type(response.headers):
        return bool(response.body)
    if response.body.lstrip()[:1] not in (b"{", b"["):
        return False
    try:
        msgspec.json.decode(response.body, type=msgspec.Raw)
    except msgspec.DecodeError:
        return False
    return True
