"""One tab, in a browser context of its own. It shows one page after another.

It is driven by the DevTools protocol. Playwright's own routing would turn off the tab's cache.
"""

import asyncio
import base64
import contextlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Protocol

from playwright.async_api import Browser, CDPSession, Page
from playwright.async_api import Error as BrowserError

from fetcher.browser.cookie_sync import CookieSync
from fetcher.fetcher import Fetcher
from page.shells import PLACEHOLDER

Storage = Mapping[str, Mapping[str, str]]  # what localStorage starts with, by origin
Paused = dict[str, Any]  # the protocol's description of a request that waits for our answer
DRIVER = "window[Symbol.for('skitter')]"
# Any other type of request, such as a video's, finds no network and fails at once.
_RELAYED = ("Document", "Script", "Stylesheet", "XHR", "Fetch", "Image", "Other")
_DATABASES = "indexeddb,cache_storage,file_systems,local_storage"
_SCRIPTS = "".join(
    Path(__file__).with_name(name).read_text("utf-8") for name in ("watcher.js", "driver.js")
)


class Listener(Protocol):
    """What serves the page that a tab shows."""

    async def on_request(self, paused: Paused) -> None:
        """Answer a request, or make it fail."""

    def on_error(self) -> None:
        """Note that the page had an error which it did not catch."""


class Tab:
    """Navigates, runs the functions of driver.js, and hands each request to its listener."""

    def __init__(self, page: Page, session: CDPSession, fetcher: Fetcher, storage: Storage) -> None:
        self.page = page
        self.storage = storage
        self.cookies = CookieSync(page.context, fetcher)
        self.listener: Listener | None = None
        self.frame = ""  # the id of the top one
        self.pages = 0
        self.is_clean = False  # its last page ended well, so it may show another
        self.has_crashed = False
        self._session = session
        self._address = ""

    @classmethod
    async def open(
        cls, browser: Browser, fetcher: Fetcher, storage: Storage, *, is_own: bool
    ) -> "Tab":
        """Open a tab. Unless it `is_own`, each document that it shows starts with fresh storage."""
        state: Any = {
            "origins": [
                {"origin": origin, "localStorage": [{"name": k, "value": items[k]} for k in items]}
                for origin, items in storage.items()
            ]
        }
        context = await browser.new_context(
            user_agent=fetcher.credentials.public["User-Agent"],
            service_workers="block",
            accept_downloads=False,
            storage_state=state if is_own and storage else None,
        )
        page = await context.new_page()
        tab = cls(page, await context.new_cdp_session(page), fetcher, storage)
        await tab._watch(is_own=is_own)
        return tab

    async def _watch(self, *, is_own: bool) -> None:
        options = {"placeholder": PLACEHOLDER, "storage": None if is_own else self.storage}
        await self.page.add_init_script(
            f"if (window === top) {DRIVER} = (() => {{ {_SCRIPTS}\n"
            f"return drive(watch({json.dumps(options)})) }})()"
        )
        self.page.on("crash", self._on_crash)
        self.page.on("close", self._on_crash)
        self.page.on("pageerror", lambda _: self.listener.on_error() if self.listener else None)
        self.page.on("popup", _close_popup)
        self._session.on("Fetch.requestPaused", self._on_paused)
        kinds = (*_RELAYED, "Font") if is_own else _RELAYED
        await self._session.send("Fetch.enable", {"patterns": [{"resourceType": k} for k in kinds]})
        self.frame = (await self._session.send("Page.getFrameTree"))["frameTree"]["frame"]["id"]

    def _on_crash(self, page: Page) -> None:
        self.has_crashed = True

    async def _on_paused(self, paused: Paused) -> None:
        with contextlib.suppress(BrowserError):  # the page has gone meanwhile
            await (self.listener.on_request(paused) if self.listener else self.refuse(paused))

    async def answer(
        self, paused: Paused, status: int, headers: Mapping[str, str], body: bytes
    ) -> None:
        """Give a request its response."""
        response = {
            "requestId": paused["requestId"],
            "responseCode": status,
            "responsePhrase": "OK" if status == 200 else f"Status {status}",
            "responseHeaders": [{"name": name, "value": headers[name]} for name in headers],
            "body": base64.b64encode(body).decode(),
        }
        await self._session.send("Fetch.fulfillRequest", response)

    async def refuse(self, paused: Paused) -> None:
        """Make a request fail. If it is for a new document, the tab keeps the one that it has."""
        failure = {"requestId": paused["requestId"], "errorReason": "Aborted"}
        await self._session.send("Fetch.failRequest", failure)

    async def show(self, url: str) -> None:
        """Start loading a page."""
        self.pages += 1
        self.is_clean = False
        if url.partition("#")[0] == self._address:  # it would only move within the last document
            await self._go("about:blank")
        await self._go(url)

    async def _go(self, url: str) -> None:
        if problem := (await self._session.send("Page.navigate", {"url": url})).get("errorText"):
            raise BrowserError(f"it does not show the page ({problem})")

    async def run(self, function: str, *args: object) -> Any:
        """Call a function of driver.js in the page, and return its result."""
        call = f"{DRIVER}.{function}(...{json.dumps(args)})"
        options = {"expression": call, "awaitPromise": True, "returnByValue": True}
        reply = await self._session.send("Runtime.evaluate", options)
        if problem := reply.get("exceptionDetails"):
            raise BrowserError(problem.get("exception", {}).get("description") or problem["text"])
        return reply["result"].get("value")

    async def leave(self, address: str, origins: set[str]) -> None:
        """Make the tab fit for the next page, and delete what these origins have stored."""
        self.listener = None
        self._address = address.partition("#")[0]
        if origins:
            await self._go("about:blank")
        for origin in origins:
            wanted = {"origin": origin, "storageTypes": _DATABASES}
            await self._session.send("Storage.clearDataForOrigin", wanted)
        self.is_clean = True

    async def close(self) -> None:
        self.listener = None
        with contextlib.suppress(BrowserError, TimeoutError):
            await asyncio.wait_for(self.page.context.close(), 5)


async def _close_popup(popup: Page) -> None:
    with contextlib.suppress(BrowserError):
        await popup.close()
