"""Rendering, as the crawler sees it. Playwright is loaded only when a page asks for it."""

import threading
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any, Protocol

from fetcher.fetcher import Fetcher
from model.errors import require
from model.http import HttpRequest, HttpResponse

if TYPE_CHECKING:
    from fetcher.browser.chromium import Chromium


class Loop(Protocol):
    """The event loop on which the browser is driven."""

    def run(self, awaitable: Awaitable[Any]) -> Any:
        """Run it on the loop, and wait for its result."""


class Browser:
    """Renders pages for any worker. `fetch` makes the requests of their scripts."""

    def __init__(
        self, fetcher: Fetcher, loop: Loop, fetch: Callable[[HttpRequest], HttpResponse]
    ) -> None:
        self._fetcher = fetcher
        self._loop = loop
        self._fetch = fetch
        self._chromium: Chromium | None = None
        self._lock = threading.Lock()

    def render(
        self,
        url: str,
        response: HttpResponse,
        seconds: float,
        proxy: str | None = None,
        wait_for: str = "",
    ) -> HttpResponse:
        """The page as it stands once its scripts have run, or a redirect if they leave it."""
        with self._lock:
            if self._chromium is None:
                require("playwright", "render", "Rendering")
                from fetcher.browser.chromium import Chromium

                self._chromium = Chromium(self._fetcher, self._fetch)
        rendered: HttpResponse = self._loop.run(
            self._chromium.render(url, response, seconds, proxy, wait_for)
        )
        return rendered

    def close(self) -> None:
        if self._chromium:
            self._loop.run(self._chromium.close())
