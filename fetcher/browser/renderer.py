"""Renders pages for any worker. Importing this loads Playwright, so only rendering does that."""

import logging

from playwright.async_api import Error as BrowserError

from fetcher.browser.chromium import Chromium
from fetcher.browser.clock import Clock
from fetcher.browser.readiness import LongPolls
from fetcher.browser.relay import Network, Relay
from fetcher.browser.static_files import StaticFiles
from fetcher.browser.visit import Order, Visit
from fetcher.errors import TransientError
from fetcher.fetcher import Fetcher
from model.http import HttpResponse

MIN_TABS, MAX_TABS = 4, 16
log = logging.getLogger("skitter")


class Renderer:
    """What all of a crawl's rendered pages share. Its methods run on the event loop."""

    def __init__(self, fetcher: Fetcher, network: Network) -> None:
        settings = fetcher.settings
        self._network = network
        self._max_size = settings.max_size
        self._chromium = Chromium(fetcher, min(max(settings.per_host, MIN_TABS), MAX_TABS))
        self._files = StaticFiles(revalidates=not settings.record)  # a recording needs the bodies
        self._long_polls = LongPolls()
        self._has_clicked: dict[str, bool] = {}  # by selector

    async def render(self, order: Order) -> HttpResponse:
        """Return the page once its scripts have run, or a redirect if they leave it."""
        is_seen = bool(order.script or order.actions.screenshot or order.is_login)
        is_own = is_seen or order.is_reload  # only such a tab keeps its storage over a reload
        visit = None
        try:
            async with self._chromium.tab(order.storage, is_own=is_own) as tab:
                clock = Clock(order.timeout, order.spent)
                details = order.document, order.proxy, self._max_size
                relay = Relay(tab, self._network, self._files, clock, *details)
                relay.loads_images, relay.may_reload = is_seen, order.is_reload
                visit = Visit(order, relay, self._long_polls)
                response = await visit.run()
        except BrowserError as error:
            if visit and order.script:
                raise
            raise TransientError(f"the browser failed: {error.message.splitlines()[0]}") from None
        if selector := order.actions.click:
            self._has_clicked[selector] = self._has_clicked.get(selector) or visit.actor.has_clicked
        return response

    async def close(self) -> None:
        for selector in (
            each for each, has_clicked in self._has_clicked.items() if not has_clicked
        ):
            log.warning("No page had anything to click that matches %r.", selector)
        await self._chromium.close()
