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
from http.cookiejar import http2time  # type: ignore[attr-defined]
from typing import Any

import msgspec

from fetcher.policy.addresses import bare_name
from support.urls import host_of

NOTE = "cookie "
MAX_COOKIE = 8192
MAX_COOKIES_A_DOMAIN = 200
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")


@dataclass(frozen=True, slots=True)
class Cookie:
    domain: str  # with a leading dot, it takes in subdomains
    path: str
    name: str
    value: str
    secure: bool = False
    expires: float | None = None

    def is_live(self, now: float) -> bool:
        return self.expires is None or self.expires > now


class Cookies:
    def __init__(self) -> None:
        self._domains: dict[str, dict[tuple[str, str], Cookie]] = {}
        self._changes: dict[str, Cookie] = {}  # not yet stored, by the name of their note
        self._lock = threading.Lock()
        self._writer = os.urandom(4).hex()

    def header(self, url: str) -> str:
        if not self._domains:
            return ""
        path, is_secure = _path_of(url), url.startswith("https:")
        found = [
            c for c in self.of_host(url) if _covers(c.path, path) and (is_secure or not c.secure)
        ]
        found.sort(key=lambda cookie: -len(cookie.path))
        return "; ".join([f"{c.name}={c.value}" if c.name else c.value for c in found])

    def of_host(self, url: str) -> list[Cookie]:
        now = time.time()
        with self._lock:
            jars = filter(None, map(self._domains.get, _domains_of(host_of(url))))
            return [cookie for jar in jars for cookie in jar.values() if cookie.is_live(now)]

    def receive(self, url: str, set_cookies: Iterable[str]) -> None:
        for line in set_cookies:
            if cookie := _parse(line, url):
                self.add(cookie)

    def add(self, cookie: Cookie, *, is_news: bool = True) -> None:
        """A cookie that has expired deletes the one in its place."""
        with self._lock:
            jar, place = self._domains.setdefault(cookie.domain, {}), (cookie.path, cookie.name)
            if is_news and jar.get(place) != cookie:
                self._changes[NOTE + msgspec.json.encode([cookie.domain, *place]).decode()] = cookie
            jar[place] = cookie
            if not cookie.is_live(time.time()):
                del jar[place]
            elif len(jar) > MAX_COOKIES_A_DOMAIN:
                # The deepest goes, as a session's path is short.
                del jar[max(jar, key=lambda place: place[0].count("/"))]

    def forget(self, names: set[str]) -> None:
        with self._lock:
            found = [c for jar in self._domains.values() for c in jar.values() if c.name in names]
        for cookie in found:
            self.add(replace(cookie, expires=0.0))

    def take_changes(self) -> dict[str, str]:
        """What changed since the last call, as notes for the store."""
        with self._lock:
            changes, self._changes = self._changes, {}
        return {
            k: msgspec.json.encode([self._writer, *astuple(c)]).decode() for k, c in changes.items()
        }

    def restore(self, notes: Mapping[str, str]) -> None:
        """Apply what an earlier process, or another node, stored."""
        for name, stored in notes.items():
            if name.startswith(NOTE) and name not in self._changes:
                writer, *fields = msgspec.json.decode(stored)
                if writer != self._writer:
                    self.add(Cookie(*fields), is_news=False)


def _parse(line: str, url: str) -> Cookie | None:
    """An attribute that makes no sense is ignored. A Domain that is not the sender's is refused."""
    pair, *rest = line.split(";")
    name, equals, value = (part.strip(" \t") for part in pair.partition("="))
    if len(line) > MAX_COOKIE or _CONTROL.search(line) or not (name or value):
        return None
    given = {k.strip().lower(): v.strip() for k, _, v in (part.partition("=") for part in rest)}
    host, domain = bare_name(host_of(url)), given.get("domain", "").removeprefix(".").lower()
    is_wide = (
        f".{domain}" in _domains_of(host_of(url)) and _can_be_owned(domain) if domain else False
    )
    if domain and not is_wide and domain != host:
        return None
    path = given.get("path", "")
    expires = _date(given.get("expires", ""))
    if re.fullmatch(r"-?[0-9]{1,15}", given.get("max-age", "")):
        expires = time.time() + int(given["max-age"])
    return Cookie(
        f".{domain}" if is_wide else host,
        path if path.startswith("/") else _path_of(url).rpartition("/")[0] or "/",
        *((name, value) if equals else ("", name)),
        secure="secure" in given,
        expires=expires,
    )


def _date(text: str) -> float | None:
    try:
        seconds: float | None = http2time(text) if text else None
    except (ValueError, OverflowError):
        return None
    return 0.0 if seconds is None and re.search(r"\b(19[0-6]\d|1601|0001)\b", text) else seconds


@functools.lru_cache(maxsize=4096)
def _domains_of(host: str) -> tuple[str, ...]:
    """Where the cookies that go to this host are filed."""
    labels = (name := bare_name(host)).split(".")
    is_address = ":" in name or labels[-1].isdigit()
    return (name, *(f".{'.'.join(labels[n:])}" for n in range(1 if is_address else len(labels))))


def _can_be_owned(domain: str) -> bool:
    """No site may set a cookie for all of co.uk or github.io."""
    return bool(_public_suffixes().privatesuffix(domain))


@functools.cache
def _public_suffixes() -> Any:
    from publicsuffixlist import PublicSuffixList

    return PublicSuffixList()


def _path_of(url: str) -> str:
    return url[url.index("/", 8) :].partition("?")[0]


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
