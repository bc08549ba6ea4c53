"""Runs a page's scripts in Chromium.

The browser has no network of its own. Every request that it makes is answered by our fetcher, so
cookies, proxies, robots.txt, the rate and the address rule hold for it as for any other.
"""

import asyncio
import contextlib
import os
import shutil
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field
from typing import Any

from playwright.async_api import Browser, BrowserContext, Page, Playwright, Route, async_playwright
from playwright.async_api import Error as BrowserError

from fetcher.errors import FetchError, TransientError
from fetcher.fetcher import Fetcher
from fetcher.policy.addresses import bare_name
from fetcher.policy.cookies import Cookie
from model.errors import SkitterError
from model.http import REFUSED_STATUSES, Headers, HttpRequest, HttpResponse
from support.urls import WEB_SCHEMES, host_key, host_of, origin_of, resolve, split_credentials

PAGES_AT_ONCE = 4
QUIET = 0.5  # a page is complete when it has asked for nothing for this many seconds
CHECKS = 5  # the page must answer this many times within those seconds
FLAGS = [
    # Closes the ways round the routing, such as WebSockets.
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--no-proxy-server",
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--disable-quic",
    "--disable-gpu",
]
_NOT_NEEDED = ("image", "media", "font", "eventsource", "ping", "manifest")
# The fetcher and its transport set these, so the browser's values are not passed on.
_FETCHERS_OWN = (
    "sec-ch-ua",
    "sec-ch-ua-mobile",
    "sec-ch-ua-platform",
    "cookie",
    "user-agent",
    "accept-encoding",
    "host",
    "content-length",
    "connection",
)
_ALREADY_APPLIED = (
    "content-encoding",
    "content-length",
    "transfer-encoding",
    "set-cookie",
    "refresh",
)


@dataclass
class Tab:
    """The state of one page while it is being rendered."""

    document: HttpResponse
    context: BrowserContext
    proxy: str | None  # the request's own
    served: bool = False
    leaves_for: str | None = None
    error: Exception | None = None
    pending: int = 0
    refused_calls: int = 0
    changed: asyncio.Event = field(default_factory=asyncio.Event)
    cookies: dict[tuple[str, str, str], str] = field(default_factory=dict)  # as last exchanged


class Chromium:
    """One browser process, which renders a few pages at a time, each in a context of its own."""

    def __init__(self, fetcher: Fetcher, fetch: Callable[[HttpRequest], HttpResponse]) -> None:
        self._fetcher = fetcher
        self._fetch = fetch
        self._threads = ThreadPoolExecutor(4 * PAGES_AT_ONCE, "skitter-browser")
        self._playwright: Playwright | None = None
        self._browser: Browser | None = None
        self._starting = asyncio.Lock()
        self._tabs = asyncio.Semaphore(PAGES_AT_ONCE)

    async def render(
        self, url: str, response: HttpResponse, seconds: float, proxy: str | None, wait_for: str
    ) -> HttpResponse:
        """Return the page once its scripts have run, or a redirect if they leave it."""
        async with self._tabs:
            browser = await self._running()
            tab = None
            try:
                async with asyncio.timeout(seconds):
                    agent = self._fetcher.credentials.public["User-Agent"]
                    context = await browser.new_context(
                        user_agent=agent, service_workers="block", accept_downloads=False
                    )
                    tab = Tab(response, context, proxy)
                    return await self._load(url, tab, wait_for)
            except TimeoutError:
                goal = f", waiting for {wait_for!r}" if wait_for else ""
                raise TransientError(f"rendering timed out after {seconds:.0f} s{goal}") from None
            except BrowserError as error:
                raise TransientError(
                    f"the browser failed: {error.message.splitlines()[0]}"
                ) from None
            finally:
                with contextlib.suppress(BrowserError, TimeoutError):
                    if tab:
                        await asyncio.wait_for(tab.context.close(), 5)

    async def _load(self, url: str, tab: Tab, wait_for: str) -> HttpResponse:
        await self._share_cookies(tab)
        await tab.context.route("**/*", lambda route: self._route(route, tab))
        page = await tab.context.new_page()
        try:
            await page.goto(url, wait_until="commit", timeout=0)
        except BrowserError:
            if not tab.leaves_for:
                raise
        await _wait_for_quiet(page, tab)
        while wait_for and not (tab.leaves_for or tab.error):
            is_there = await page.locator(f"css={wait_for}").count()
            await _wait_for_quiet(page, tab)  # what has just appeared may still be loading
            if is_there:
                break
        if tab.error:
            raise tab.error
        await self._share_cookies(tab)
        response = tab.document
        if tab.leaves_for:
            return HttpResponse(response.url, 303, response.headers, b"", tab.leaves_for)
        await page.wait_for_load_state("domcontentloaded", timeout=0)
        body = (await page.content()).encode(errors="replace")
        if len(body) > (limit := self._fetcher.settings.max_size):
            raise FetchError(f"larger than the size limit of {limit:,} bytes once rendered")
        headers = Headers(response.headers | {"content-type": "text/html; charset=utf-8"})
        return HttpResponse(
            response.url, response.status, headers, body, refused_calls=tab.refused_calls
        )

    async def _route(self, route: Route, tab: Tab) -> None:
        request = route.request
        tab.pending += 1
        try:
            is_top = request.is_navigation_request() and request.frame.parent_frame is None
            if is_top and not tab.served:
                tab.served = True
                await _answer(route, tab.document)
            elif is_top and request.method == "GET" and len(tab.context.pages) == 1:
                tab.leaves_for = request.url
                await route.abort("aborted")
            elif request.resource_type in _NOT_NEEDED or not request.url.startswith(WEB_SCHEMES):
                await route.abort()
            else:
                await self._relay(route, tab)
        except BrowserError:
            pass  # the tab has closed
        finally:
            tab.pending -= 1
            tab.changed.set()

    async def _relay(self, route: Route, tab: Tab) -> None:
        request = route.request
        headers = {k.title(): v for k, v in request.headers.items() if k not in _FETCHERS_OWN}
        await self._share_cookies(tab)
        exchange = request.url, request.method, request.post_data_buffer or b"", headers, tab.proxy
        is_own = host_key(request.url) == host_key(tab.document.url)
        try:
            response = await asyncio.get_running_loop().run_in_executor(
                self._threads, self._follow, *exchange
            )
            if response.status == 429 or response.status >= 500:
                raise TransientError(f"HTTP {response.status}")
        except FetchError as error:
            # The page's own data is missing, so what it shows now would be a wrong result.
            if is_own and isinstance(error, TransientError):
                tab.error = TransientError(f"{request.url[:200]}, which the page loads: {error}")
            await route.abort()
        except Exception as error:  # such as one that a hook has raised, which `render` passes on
            tab.error = error
        else:
            if is_own and response.status in REFUSED_STATUSES:
                tab.refused_calls += 1
            await self._share_cookies(tab)
            await _answer(route, response)

    def _follow(
        self, url: str, method: str, body: bytes, headers: dict[str, str], proxy: str | None
    ) -> HttpResponse:
        """The browser would follow a redirect by itself, past the routing."""
        for _ in range(20):
            url = split_credentials(url)[0]
            request = HttpRequest(url, method, body, headers, proxy=proxy)
            response = self._fetch(self._fetcher.prepare(request))
            if not response.location or not (target := resolve(url, response.location)):
                return response
            if response.status not in (307, 308):
                method, body = "GET", b""
            if origin_of(target) != origin_of(url):
                headers = {}
            url = target
        raise FetchError("a redirect loop")

    async def _share_cookies(self, tab: Tab) -> None:
        """Scripts read and write cookies too, so the browser's jar and ours are kept alike."""
        url = tab.document.url
        fetcher = self._fetcher
        for theirs in await tab.context.cookies():
            place = theirs["domain"], theirs["path"], theirs["name"]
            if tab.cookies.get(place) != theirs["value"] and theirs["value"].isascii():
                tab.cookies[place] = theirs["value"]
                expires = theirs["expires"] if theirs["expires"] > 0 else None
                fetcher.cookies.add(Cookie(*place, theirs["value"], theirs["secure"], expires))
        credentials = fetcher.credentials
        given = credentials.private.get("Cookie", "") if credentials.is_for(url) else ""
        pairs = [pair.strip().partition("=") for pair in given.split(";") if pair]
        typed = [Cookie(bare_name(host_of(url)), "/", name, value) for name, _, value in pairs]
        ours = {(c.domain, c.path, c.name): c for c in typed + fetcher.cookies.of_host(url)}
        for place, cookie in ours.items():
            if tab.cookies.get(place) != cookie.value:
                tab.cookies[place] = cookie.value
                described: Any = asdict(cookie) | {"expires": -1}
                with contextlib.suppress(BrowserError):  # one that Chromium would not have taken
                    await tab.context.add_cookies([described])

    async def _running(self) -> Browser:
        """The browser, started anew if it has crashed."""
        async with self._starting:
            if self._browser is None or not self._browser.is_connected():
                self._playwright = self._playwright or await async_playwright().start()
                names = (
                    os.environ.get("SKITTER_CHROMIUM", ""),
                    "chromium",
                    "chromium-browser",
                    "google-chrome",
                )
                try:
                    self._browser = await self._playwright.chromium.launch(
                        executable_path=next(filter(None, map(shutil.which, names)), None),
                        args=FLAGS,
                        handle_sigint=False,
                        chromium_sandbox=_can_sandbox(),
                    )
                except BrowserError as error:
                    raise SkitterError(
                        f"cannot start Chromium: {error.message.splitlines()[0]}. Install the "
                        "chromium package, or run: playwright install chromium"
                    ) from None
            return self._browser

    async def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        with contextlib.suppress(Exception):  # Ctrl-C may have ended the driver before us
            if self._browser:
                await self._browser.close()
            if self._playwright:
                await self._playwright.stop()


async def _wait_for_quiet(page: Page, tab: Tab) -> None:
    """A page that is busy, or has been denied the CPU, asks for nothing either, but is not done."""
    checks = 0
    while checks < CHECKS and not (tab.leaves_for or tab.error):
        tab.changed.clear()
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(tab.changed.wait(), QUIET / CHECKS)
        if not (tab.pending or tab.changed.is_set()):
            with contextlib.suppress(BrowserError):  # it is between two documents
                await page.evaluate("0")
        checks = 0 if tab.pending or tab.changed.is_set() else checks + 1


def _can_sandbox() -> bool:
    """Chromium refuses to start its sandbox as root, and some containers forbid it."""
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    return not is_root and not os.environ.get("SKITTER_NO_SANDBOX")


async def _answer(route: Route, response: HttpResponse) -> None:
    headers = {k: v for k, v in response.headers.items() if k.lower() not in _ALREADY_APPLIED}
    await route.fulfill(status=response.status, headers=headers, body=response.body)
