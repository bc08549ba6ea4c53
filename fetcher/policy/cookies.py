"""The crawl's cookies: one set for all workers, kept in the store so that a login survives.

The rules are RFC 6265's, which are a browser's. The standard library's jar drops cookies that
browsers keep, knows no public suffixes, and searches every cookie for every request.
"""

import functools
import os
import re
import threading
import time
from collections.abc import Iterable, Mapping
from dataclasses import astuple, dataclass, replace
from datetime import UTC, datetime
from typing import Any

import msgspec

from fetcher.policy.addresses import bare_name
from support.urls import host_of, path_and_query

METADATA_PREFIX = "cookie "
MAX_COOKIE = 8192
MAX_COOKIES_A_DOMAIN = 200
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_DATE_WORD = re.compile(r"[^\t -/;-@\[-`{-~]+")
_DATE_PARTS = {
    "time": re.compile("[0-9]{1,2}:[0-9]{1,2}:[0-9]{1,2}(?![0-9])"),
    "day": re.compile("[0-9]{1,2}(?![0-9])"),
    "month": re.compile("|".join(_MONTHS)),
    "year": re.compile("[0-9]{2,4}(?![0-9])"),
}


@dataclass(frozen=True, slots=True)
class Cookie:
    """One cookie, and where and until when it is sent."""

    domain: str  # with a leading dot, it takes in subdomains
    path: str
    name: str
    value: str
    secure: bool = False
    expires: float | None = None
    http_only: bool = False  # a page's scripts must not see it

    def is_live(self, now: float) -> bool:
        """Say whether it has not expired yet."""
        return self.expires is None or self.expires > now


class Cookies:
    """The cookie jar. Threads may share it."""

    def __init__(self, cookies: Iterable[Cookie] = ()) -> None:
        self.in_use = False  # until the first cookie arrives, requests need not ask for a header
        self._domains: dict[str, dict[tuple[str, str], Cookie]] = {}
        self._changes: dict[str, Cookie] = {}  # not yet stored, by the name of their metadata
        self._lock = threading.Lock()
        self._writer = os.urandom(4).hex()  # tells our own stored changes from those of others
        for cookie in cookies:
            self.add(cookie)

    def header(self, url: str) -> str:
        """Return the Cookie header for the URL, with the longest paths first."""
        path = _path_of(url)
        is_secure = url.startswith("https:")
        found = [
            c for c in self.of_host(url) if _covers(c.path, path) and (is_secure or not c.secure)
        ]
        found.sort(key=lambda cookie: -len(cookie.path))
        return "; ".join([f"{c.name}={c.value}" if c.name else c.value for c in found])

    def of_host(self, url: str) -> list[Cookie]:
        """Return the live cookies of the URL's host, whatever their paths."""
        now = time.time()
        with self._lock:
            jars = filter(None, map(self._domains.get, domains_of(host_of(url))))
            return [cookie for jar in jars for cookie in jar.values() if cookie.is_live(now)]

    def receive(self, url: str, set_cookies: Iterable[str]) -> None:
        """Keep the cookies that a response from this URL has set."""
        for line in set_cookies:
            if cookie := _parse(line, url):
                self.add(cookie)

    def add(self, cookie: Cookie, *, is_new: bool = True) -> None:
        """Keep a cookie. One that has expired deletes the cookie in its place."""
        with self._lock:
            self.in_use = True
            jar = self._domains.setdefault(cookie.domain, {})
            place = cookie.path, cookie.name
            if is_new and jar.get(place) != cookie:
                name = msgspec.json.encode([cookie.domain, *place]).decode()
                self._changes[METADATA_PREFIX + name] = cookie
            jar[place] = cookie
            if not cookie.is_live(time.time()):
                del jar[place]
            elif len(jar) > MAX_COOKIES_A_DOMAIN:
                # The cookie with the deepest path is dropped, as a session's path is short.
                del jar[max(jar, key=lambda place: place[0].count("/"))]

    def add_from_script(self, cookie: Cookie) -> None:
        """Keep a cookie that a page's script has set, unless an HttpOnly one has its place."""
        current = self._domains.get(cookie.domain, {}).get((cookie.path, cookie.name))
        if not (current and current.http_only):
            self.add(cookie)

    def forget(self, names: set[str]) -> None:
        """Delete the cookies with these names, on every domain."""
        with self._lock:
            found = [c for jar in self._domains.values() for c in jar.values() if c.name in names]
        for cookie in found:
            self.add(replace(cookie, expires=0.0))

    def take_changes(self) -> dict[str, str]:
        """Return what has changed since the last call, as metadata for the store."""
        with self._lock:
            changes = self._changes
            self._changes = {}
        return {
            k: msgspec.json.encode([self._writer, *astuple(c)]).decode() for k, c in changes.items()
        }

    def restore(self, metadata: Mapping[str, str]) -> None:
        """Apply what an earlier process, or another node, stored."""
        for name, stored in metadata.items():
            if name.startswith(METADATA_PREFIX) and name not in self._changes:
                writer, *fields = msgspec.json.decode(stored)
                if writer != self._writer:
                    self.add(Cookie(*fields), is_new=False)


def _parse(line: str, url: str) -> Cookie | None:
    """An attribute that makes no sense is ignored. A Domain that is not the sender's is refused."""
    pair, *rest = line.split(";")
    name, equals, value = (part.strip(" \t") for part in pair.partition("="))
    if len(line) > MAX_COOKIE or _CONTROL.search(line) or not (name or value):
        return None
    given = {k.strip().lower(): v.strip() for k, _, v in (part.partition("=") for part in rest)}
    host = bare_name(host_of(url))
    domain = given.get("domain", "").removeprefix(".").lower()
    is_wide = bool(domain) and f".{domain}" in domains_of(host_of(url)) and _can_be_owned(domain)
    if domain and not is_wide and domain != host:
        return None
    if not equals:  # a browser takes a lone word for a value with no name
        name, value = "", name
    path = given.get("path", "")
    if not path.startswith("/"):
        path = _path_of(url).rpartition("/")[0] or "/"
    expires = _date(given.get("expires", ""))
    if re.fullmatch(r"-?[0-9]{1,15}", given.get("max-age", "")):
        expires = time.time() + int(given["max-age"])
    domain = f".{domain}" if is_wide else host
    return Cookie(domain, path, name, value, "secure" in given, expires, "httponly" in given)


def _date(text: str) -> float | None:
    """Read a date by section 5.1.1: each word is the first missing part that it can be."""
    parts: dict[str, str] = {}
    for word in _DATE_WORD.findall(text.lower()):
        for name, pattern in _DATE_PARTS.items():
            if name not in parts and (found := pattern.match(word)):
                parts[name] = found[0]
                break
    if len(parts) < len(_DATE_PARTS):
        return None
    year, month, day = int(parts["year"]), _MONTHS.index(parts["month"]) + 1, int(parts["day"])
    if year < 100:
        year += 1900 if year >= 70 else 2000
    hour, minute, second = map(int, parts["time"].split(":"))
    try:
        moment = datetime(year, month, day, hour, minute, second, tzinfo=UTC)
    except ValueError:
        return None
    return moment.timestamp() if year > 1600 else None


@functools.lru_cache(maxsize=4096)
def domains_of(host: str) -> tuple[str, ...]:
    """Return the domains under which the cookies that go to this host are filed."""
    labels = (name := bare_name(host)).split(".")
    is_address = ":" in name or labels[-1].isdigit()
    return (name, *(f".{'.'.join(labels[n:])}" for n in range(1 if is_address else len(labels))))


@functools.lru_cache(maxsize=4096)
def _site_of_host(host: str) -> str:
    name = bare_name(host)
    is_address = ":" in name or name.rpartition(".")[2].isdigit()
    return host if is_address or "." not in name else _public_suffixes().privatesuffix(name) or name


def site_of(url: str) -> str:
    """Return what a host shares with its owner's others: "shop.example" for api.shop.example."""
    return _site_of_host(host_of(url))


def _can_be_owned(domain: str) -> bool:
    """No site may set a cookie for all of co.uk or github.io."""
    return bool(_public_suffixes().privatesuffix(domain))


@functools.cache
def _public_suffixes() -> Any:
    from publicsuffixlist import PublicSuffixList

    return PublicSuffixList()


def _path_of(url: str) -> str:
    return path_and_query(url).partition("?")[0]


def _covers(prefix: str, path: str) -> bool:
    return path.startswith(prefix) and (
        prefix.endswith("/") or path[len(prefix) :][:1] in ("", "/")
    )


def merge_cookies(given: str, newer: str) -> str:
    """Join two Cookie headers. A name in the newer one replaces that name in the other."""
    if not given:
        return newer
    pairs = [pair.strip() for pair in newer.split(";") if pair.strip()]
    names = {pair.partition("=")[0] for pair in pairs}
    kept = [p.strip() for p in given.split(";") if p.strip().partition("=")[0] not in {*names, ""}]
    return "; ".join(kept + pairs)
