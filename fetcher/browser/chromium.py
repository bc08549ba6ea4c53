"""The Chromium process, and its tabs. A tab is kept, with its compiled scripts, for reuse."""

import asyncio
import contextlib
import os
import shutil
from collections.abc import AsyncIterator

from playwright.async_api import Browser, Playwright, async_playwright
from playwright.async_api import Error as BrowserError

from fetcher.browser.tab import Storage, Tab
from fetcher.errors import NoBrowserError
from fetcher.fetcher import Fetcher

# The headless shell takes half the time of the whole browser.
PROGRAMS = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")
PAGES_A_TAB = 200  # a new tab then takes its place, which keeps the memory flat
_FEATURES_OFF = (
    "HttpsUpgrades",
    "HttpsFirstBalancedModeAutoEnable",
    "AvoidCorsURLLoaderRestartOnRedirect",
    "AvoidUnnecessaryBeforeUnloadCheckSync",
    "DestroyProfileOnBrowserClose",
    "MediaRouter",
    "OptimizationHints",
    "PaintHolding",
    "RenderDocument",
    "Translate",
    "WebUIOmniboxAimPopup",
    "WebUIOmniboxPopup",
)
FLAGS = [
    # The browser has no network of its own, so whatever relay.py does not answer fails.
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--no-proxy-server",
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--disable-quic",
    "--disable-gpu",
    f"--disable-features={','.join(_FEATURES_OFF)}",  # it replaces Playwright's own list
]


class Chromium:
    """Lends out a few tabs at a time. It starts the browser, and starts it anew after a crash."""

    def __init__(self, fetcher: Fetcher, tabs: int) -> None:
        self._fetcher = fetcher
        self._playwright: Playwright | None = None
        self._browser: Browser | None = None
        self._starting = asyncio.Lock()
        self._room = asyncio.Semaphore(tabs)
        self._idle: list[Tab] = []

    @contextlib.asynccontextmanager
    async def tab(self, storage: Storage, *, is_own: bool) -> AsyncIterator[Tab]:
        """Lend a tab. One that `is_own` serves this page alone, as user code may change it."""
        async with self._room:
            tab = None if is_own else await self._take_idle(storage)
            if tab is None:
                tab = await Tab.open(await self._running(), self._fetcher, storage, is_own=is_own)
            try:
                yield tab
            finally:
                if tab.is_clean and not is_own and tab.pages < PAGES_A_TAB:
                    self._idle.append(tab)
                else:
                    await tab.close()

    async def _take_idle(self, storage: Storage) -> Tab | None:
        while self._idle:
            tab = self._idle.pop()
            if not tab.has_crashed and tab.storage == storage:
                return tab
            await tab.close()
        return None

    async def _running(self) -> Browser:
        async with self._starting:
            if self._browser is None or not self._browser.is_connected():
                await self.close()  # Playwright's own process may be what has died
                self._playwright = await async_playwright().start()
                self._browser = await _launch(self._playwright)
            return self._browser

    async def close(self) -> None:
        browser, playwright = self._browser, self._playwright
        self._browser = self._playwright = None
        with contextlib.suppress(Exception):  # Ctrl-C may have ended Playwright before us
            if browser:
                await asyncio.wait_for(browser.close(), 10)
        with contextlib.suppress(Exception):
            if playwright:
                await asyncio.wait_for(playwright.stop(), 10)


async def _launch(playwright: Playwright) -> Browser:
    names = [named] if (named := os.environ.get("SKITTER_CHROMIUM")) else PROGRAMS
    try:
        return await playwright.chromium.launch(
            executable_path=next(filter(None, map(shutil.which, names)), named or None),
            args=FLAGS,
            handle_sigint=False,
            chromium_sandbox=_can_sandbox(),
        )
    except BrowserError as error:
        raise NoBrowserError(
            f"cannot start Chromium: {error.message.splitlines()[0]}. Install the "
            "chromium-headless-shell package, or run: playwright install chromium"
        ) from None


def _can_sandbox() -> bool:
    """Chromium refuses to start its sandbox as root, and some containers forbid it."""
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    return not is_root and not os.environ.get("SKITTER_NO_SANDBOX")
