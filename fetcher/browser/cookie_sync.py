"""Scripts read and write cookies too, so a tab's cookies and the crawl's jar are kept alike."""

import asyncio
import contextlib
import time
from dataclasses import replace
from typing import Any

from playwright.async_api import BrowserContext
from playwright.async_api import Error as BrowserError

from fetcher.fetcher import Fetcher
from fetcher.policy.addresses import bare_name
from fetcher.policy.cookies import Cookie, domains_of
from support.urls import host_of

Place = tuple[str, str, str]  # a cookie's domain, path and name


class CookieSync:
    """Copies what has changed on either side. An HttpOnly cookie never enters the browser."""

    def __init__(self, context: BrowserContext, fetcher: Fetcher) -> None:
        self._context = context
        self._fetcher = fetcher
        self._offered: dict[Place, Cookie] = {}  # to the browser, which may have refused some
        self._held: dict[Place, Cookie] = {}  # by the browser, when it was last asked
        self._lock = asyncio.Lock()

    async def to_browser(self, url: str) -> None:
        """Give the browser the jar's cookies for this URL's host."""
        async with self._lock:
            ours, offered = self._in_jar(url), self._offered
            changes = {p: c for p, c in ours.items() if p not in offered or offered[p] != c}
            for place in offered.keys() - ours.keys():
                if place[0] in domains_of(host_of(url)):
                    changes[place] = replace(offered.pop(place), expires=1.0)
            if not changes:
                return
            offered.update(ours)
            for cookie in changes.values():
                with contextlib.suppress(BrowserError):  # one that Chromium would not have taken
                    await self._context.add_cookies([_described(cookie)])
            held = await self._in_browser()
            for place in changes:
                self._held.pop(place, None)
            self._held.update({place: held[place] for place in changes if place in held})

    async def from_browser(self) -> None:
        """Put into the jar what scripts have set or deleted."""
        async with self._lock:
            before, self._held = self._held, await self._in_browser()
            for place, cookie in self._held.items():
                is_new = place not in before or before[place].value != cookie.value
                if is_new and cookie.value.isascii():
                    self._fetcher.cookies.add_from_script(cookie)
                    self._offered[place] = cookie
            for place in before.keys() - self._held.keys():
                self._offered.pop(place, None)
                if before[place].is_live(time.time()):
                    self._fetcher.cookies.add_from_script(replace(before[place], expires=0.0))

    def has_news(self, header: str) -> bool:
        """Say whether a request's Cookie header shows that a script has set a cookie."""
        known = {f"{cookie.name}={cookie.value}" for cookie in self._held.values()}
        return bool(header) and not known.issuperset(header.split("; "))

    def _in_jar(self, url: str) -> dict[Place, Cookie]:
        credentials = self._fetcher.credentials
        given = credentials.private.get("Cookie", "") if credentials.is_for(url) else ""
        pairs = [pair.strip().partition("=") for pair in given.split(";") if pair]
        typed = [Cookie(bare_name(host_of(url)), "/", name, value) for name, _, value in pairs]
        cookies = {
            (c.domain, c.path, c.name): c for c in typed + self._fetcher.cookies.of_host(url)
        }
        return {place: cookie for place, cookie in cookies.items() if not cookie.http_only}

    async def _in_browser(self) -> dict[Place, Cookie]:
        cookies = {}
        for each in await self._context.cookies():
            place = each["domain"], each["path"], each["name"]
            expires = each["expires"] if each["expires"] > 0 else None
            cookies[place] = Cookie(*place, each["value"], each["secure"], expires)
        return cookies


def _described(cookie: Cookie) -> Any:
    described = {name: getattr(cookie, name) for name in ("domain", "path", "name", "value")}
    return described | {"secure": cookie.secure, "expires": min(cookie.expires or -1, 2**33)}
