"""The crawl's cookies: one set for all workers, kept in the store so that a login survives.

The rules are those of the standard library's jar. That jar searches every domain for every
request, so each site gets its own.
"""

import contextlib
import math
import os
import threading
import time
from collections.abc import Iterable, Mapping
from email.message import Message
from http.cookiejar import Cookie, CookieJar, DefaultCookiePolicy
from typing import Any
from urllib.request import Request

import msgspec
from requests.cookies import MockResponse, create_cookie

from fetcher.guard import bare_name
from model.errors import UsageError
from model.urls import host_of

NOTE = "cookie "
MAX_COOKIE = 8192
MAX_COOKIES_A_SITE = 1000
_REGISTRIES = frozenset(["ac", "co", "com", "edu", "go", "gov", "ne", "net", "or", "org"])


class _Jar(CookieJar):
    """One site's cookies. It reports each change, and remembers the headers it worked out."""

    def __init__(self, changes: dict[str, Cookie | None]) -> None:
        # As in a browser, a cookie set without a Domain is not sent to subdomains.
        super().__init__(
            DefaultCookiePolicy(strict_ns_domain=DefaultCookiePolicy.DomainStrictNonDomain)
        )
        self._changes = changes
        self._headers: dict[tuple[str, ...], str] = {}
        self._paths: list[str] = []
        self._valid_until = 0.0

    def set_cookie(self, cookie: Cookie) -> None:
        name = _note_name(cookie.domain, cookie.path, cookie.name)
        if len(self) < MAX_COOKIES_A_SITE or any(c.name == cookie.name for c in self):
            super().set_cookie(cookie)
            self._changes[name], self._valid_until = cookie, 0.0

    def clear(self, domain: Any = None, path: Any = None, name: Any = None) -> None:
        super().clear(domain, path, name)
        self._changes[_note_name(domain, path, name)], self._valid_until = None, 0.0

    def header(self, url: str) -> str:
        if time.time() >= self._valid_until:
            self.clear_expired_cookies()
            self._headers.clear()
            self._paths = sorted({cookie.path for cookie in self} - {"/"})
            self._valid_until = min((c.expires or math.inf for c in self), default=math.inf)
        scheme, _, host, rest = url.split("/", 3)
        if any(f"/{rest}".startswith(path) for path in self._paths) or "%" in "".join(self._paths):
            return self._work_out(url)
        if (scheme, host) not in self._headers:
            self._headers[scheme, host] = self._work_out(url)
        return self._headers[scheme, host]

    def _work_out(self, url: str) -> str:
        request = Request(url)
        self.add_cookie_header(request)
        return request.get_header("Cookie", "")


class Cookies:
    def __init__(self) -> None:
        self._jars: dict[str, _Jar] = {}
        self._changes: dict[str, Cookie | None] = {}
        self._lock = threading.Lock()
        self._writer = os.urandom(4).hex()

    def header(self, url: str) -> str:
        if not self._jars or (jar := self._jars.get(_site(bare_name(host_of(url))))) is None:
            return ""
        with self._lock:
            return jar.header(url)

    def receive(self, url: str, set_cookies: Iterable[str]) -> None:
        message = Message()
        for line in set_cookies:
            if len(line) <= MAX_COOKIE and "\r" not in line and "\n" not in line:
                message["Set-Cookie"] = line
        with self._lock:
            response: Any = MockResponse(message)
            self._jar(bare_name(host_of(url))).extract_cookies(response, Request(url))

    def add(self, domain: str, path: str, name: str, value: str | None, **more: Any) -> None:
        """Set a cookie described as a browser stores it: a leading dot takes in subdomains."""
        # The standard jar files a host without dots under this name.
        domain = domain.lower() if "." in domain else f"{domain.lower()}.local"
        cookie: Cookie = create_cookie(name, "", domain=domain, path=path, **more)
        cookie.value = value
        cookie.domain_specified = domain.startswith(".")
        with self._lock:
            self._jar(domain).set_cookie(cookie)

    def of_site(self, url: str) -> list[tuple[str, str, str, str, bool]]:
        """Domain, path, name, value and whether it is secure, for each cookie of the URL's site."""
        with self._lock:
            host = bare_name(host_of(url))
            return [
                (
                    host if c.domain == f"{host}.local" else c.domain,
                    c.path,
                    c.name,
                    c.value or "",
                    c.secure,
                )
                for c in self._jar(host)
            ]

    def _jar(self, domain: str) -> _Jar:
        if (site := _site(domain)) not in self._jars:
            self._jars[site] = _Jar(self._changes)
        return self._jars[site]

    def take_changes(self) -> dict[str, str]:
        """What changed since the last call, as notes for the store."""
        with self._lock:
            changes = dict(self._changes)
            self._changes.clear()
        return {
            name: msgspec.json.encode([self._writer, c and [c.value, c.secure, c.expires]]).decode()
            for name, c in changes.items()
        }

    def restore(self, notes: Mapping[str, str]) -> None:
        """Apply what an earlier process, or another node, stored."""
        for note, stored in notes.items():
            if not note.startswith(NOTE) or note in self._changes:
                continue
            writer, state = msgspec.json.decode(stored)
            domain, path, name = msgspec.json.decode(note.removeprefix(NOTE))
            if writer == self._writer:
                continue
            if state:
                self.add(domain, path, name, state[0], secure=state[1], expires=state[2])
            else:
                with self._lock, contextlib.suppress(KeyError):
                    self._jar(domain).clear(domain, path, name)
            with self._lock:
                self._changes.pop(note, None)

    def load(self, file: str) -> None:
        """Read a browser's exported cookies.txt."""
        from model.textfile import read_lines

        found = False
        for number, line in enumerate(read_lines(file), 1):
            text = line.strip().removeprefix("#HttpOnly_")
            if not text or text.startswith("#"):
                continue
            columns = text.split("\t") if "\t" in text else text.split(None, 6)
            try:
                domain, wide, path, secure, expiry, name, value = [*columns, ""][:7]
                expires = int(float(expiry or 0)) or None  # 0 marks a session cookie
            except (ValueError, OverflowError):
                raise UsageError(
                    f"{file}, line {number}: expected the seven tab-separated columns of a "
                    "Netscape cookies.txt"
                ) from None
            name, value = (
                part.encode().decode("latin-1") for part in (name, value)
            )  # as on the wire
            domain = "." * (wide.upper() == "TRUE") + domain.lstrip(".")
            self.add(domain, path, name, value, secure=secure.upper() == "TRUE", expires=expires)
            found = True
        if not found:
            raise UsageError(f"{file} holds no cookies")


def merge_cookies(*headers: str) -> str:
    """Join Cookie headers. A name in a later header replaces that name in earlier ones."""
    pairs: list[str] = []
    for header in filter(None, headers):
        newer = [pair.strip() for pair in header.split(";") if pair.strip()]
        names = {pair.partition("=")[0] for pair in newer}
        pairs = [pair for pair in pairs if pair.partition("=")[0] not in names] + newer
    return "; ".join(pairs)


def _site(domain: str) -> str:
    labels = domain.removesuffix(".local").strip(".[]").split(".")
    under_registry = len(labels) > 2 and labels[-2] in _REGISTRIES and len(labels[-1]) == 2
    return ".".join(labels[-3 if under_registry else -2 :])


def _note_name(domain: str, path: str, name: str) -> str:
    return NOTE + msgspec.json.encode([domain, path, name]).decode()
