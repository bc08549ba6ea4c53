"""Keeps the scripts and style sheets that pages load, by the caching rules of RFC 9111."""

import asyncio
import re
import time
import weakref
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass

from msgspec.structs import replace
from requests.utils import parse_dict_header

from model.http import Headers, HttpRequest, HttpResponse
from model.settings import MB
from support.http_date import seconds_until

MAX_SIZE = 128 * MB
MAX_SEEN = 100_000
HEURISTIC = 86400.0  # seconds for which a file that says nothing of caching stays fresh
_FILE_ENDING = re.compile(r"\.(m?js|css|wasm|png|jpe?g|gif|svg|webp|avif|woff2?|ttf)$")
_SAME_EACH_TIME = {"", "accept-encoding", "user-agent", "accept", "origin"}  # as named by Vary

# Sends a request. It is told whether this is the crawl's first for what looks like a static file.
Fetch = Callable[[HttpRequest, bool], Awaitable[HttpResponse]]


@dataclass
class _Copy:
    """A file in the cache."""

    response: HttpResponse
    stale_at: float


class StaticFiles:
    """A cache in memory for all tabs. Those that want one file at once share its download."""

    def __init__(self, *, revalidates: bool) -> None:
        self._revalidates = revalidates
        self._copies: dict[str, _Copy] = {}  # the one used longest ago comes first
        self._size = 0
        self._seen: set[str] = set()
        self._locks = weakref.WeakValueDictionary[str, asyncio.Lock]()

    async def get(self, request: HttpRequest, fetch: Fetch) -> HttpResponse:
        """Return the file, with a header that lets the tab keep it for as long as we would."""
        key = " ".join([request.url, *(request.headers.get(n, "") for n in ("Origin", "Accept"))])
        async with self._locks.setdefault(key, asyncio.Lock()):
            copy = self._copies.get(key)
            if copy is None or copy.stale_at <= time.monotonic():
                response = await self._download(key, request, copy, fetch)
                lifetime = _lifetime(response)
                if lifetime is None:
                    self._forget(key)
                    return response
                copy = _Copy(response, time.monotonic() + lifetime)
            self._keep(key, copy)
        headers = Headers(copy.response.headers)
        headers["cache-control"] = f"max-age={max(copy.stale_at - time.monotonic(), 0):.0f}"
        for name in ("age", "date", "expires", "pragma", "vary"):
            headers.pop(name, None)
        return replace(copy.response, headers=headers)

    async def _download(
        self, key: str, request: HttpRequest, copy: _Copy | None, fetch: Fetch
    ) -> HttpResponse:
        if copy and self._revalidates:
            request = replace(request, headers=request.headers | _validators(copy.response.headers))
        is_first = key not in self._seen and _looks_static(request.url)
        response = await fetch(request, is_first)
        if len(self._seen) > MAX_SEEN:
            self._seen.clear()
        self._seen.add(key)
        if copy and response.status == 304:
            news = {k: v for k, v in response.headers.items() if not k.startswith("content-")}
            return replace(copy.response, headers=Headers(copy.response.headers | news))
        return response

    def _keep(self, key: str, copy: _Copy) -> None:
        self._forget(key)
        self._copies[key] = copy
        self._size += len(copy.response.body) + 1000
        while self._size > MAX_SIZE:
            self._forget(next(iter(self._copies)))

    def _forget(self, key: str) -> None:
        if copy := self._copies.pop(key, None):
            self._size -= len(copy.response.body) + 1000


def _looks_static(url: str) -> bool:
    return _FILE_ENDING.search(url.partition("?")[0]) is not None


def _lifetime(response: HttpResponse) -> float | None:
    """Return the seconds for which the response is fresh, or None if it must not be kept."""
    headers = response.headers
    rules = parse_dict_header(headers.get("cache-control", headers.get("pragma", "")).lower())
    varies_by = {name.strip() for name in headers.get("vary", "").lower().split(",")}
    if response.status not in (200, 301, 302, 307, 308) or "no-store" in rules:
        return None
    if not varies_by <= _SAME_EACH_TIME:
        return None
    if "no-cache" in rules:
        return 0.0
    if "max-age" in rules:
        return _number(rules["max-age"]) - _number(headers.get("age"))
    if "expires" in headers:
        return seconds_until(headers["expires"], headers)
    is_a_file = _looks_static(response.url) or "last-modified" in headers
    return HEURISTIC if is_a_file and response.status in (200, 301, 308) else None


def _validators(headers: Mapping[str, str]) -> dict[str, str]:
    names = {"etag": "If-None-Match", "last-modified": "If-Modified-Since"}
    return {asks: headers[name] for name, asks in names.items() if name in headers}


def _number(text: str | None) -> int:
    return int(text) if text and text.isdecimal() and len(text) < 20 else 0
