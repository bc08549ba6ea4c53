"""Reads the cookies that a browser exports: a Netscape cookies.txt, or JSON."""

import logging
import re
import time
from collections.abc import Iterator
from datetime import datetime

import msgspec

from fetcher.policy.cookies import Cookie
from model.errors import UsageError
from support.text import printable
from support.textfile import is_json, read_json, read_lines

log = logging.getLogger("skitter")


class Exported(msgspec.Struct, rename="camel"):
    """A cookie as browser extensions, Playwright, Puppeteer and Selenium write it."""

    name: str
    value: str
    domain: str
    path: str | None = None
    secure: bool | None = None
    http_only: bool | None = None
    host_only: bool | None = None  # without it, a leading dot takes in subdomains
    expiration_date: float | datetime | None = None  # extensions
    expires: float | datetime | None = None  # Playwright and Puppeteer
    expiry: float | datetime | None = None  # Selenium


def live_cookies(file: str) -> list[Cookie]:
    """Return the file's cookies that have not expired."""
    now = time.time()
    return [cookie for cookie in _read(file) if cookie.is_live(now)]


def check_expiry(file: str) -> None:
    """Warn of expired cookies, or raise if all are, as the crawl would not be logged in."""
    cookies = _read(file)
    now = time.time()
    expired = [cookie.name for cookie in cookies if not cookie.is_live(now)]
    advice = "Log in with the browser, and export them again."
    if len(expired) == len(cookies):
        raise UsageError(f"all the cookies in {file} have expired. {advice}")
    if expired:
        names = printable(", ".join(expired[:5])) + (", ..." if len(expired) > 5 else "")
        log.warning(
            f"{len(expired):,} of the {len(cookies):,} cookies in {file} expired and will not be "
            f"sent ({names}). If the site asks for a login, export them again."
        )


def _read(file: str) -> list[Cookie]:
    cookies = list(_from_json(file) if is_json(file) else _from_netscape(file))
    if not cookies:
        raise UsageError(f"{file} holds no cookies")
    return cookies


def _from_json(file: str) -> Iterator[Cookie]:
    document = read_json(file)
    if isinstance(document, dict):  # Playwright's storage state, or a single cookie
        document = document.get("cookies", document)
    for number, entry in enumerate(document if isinstance(document, list) else [document], 1):
        try:
            given = msgspec.convert(entry, Exported, strict=False)
        except msgspec.ValidationError as error:
            raise UsageError(
                f"{file}, cookie {number}: expected a name, a value and a domain, as a browser "
                f"exports them ({error})"
            ) from None
        if re.search(r"[\x00-\x1f\x7f\ud800-\udfff]", given.name + given.value):
            raise UsageError(f"{file}, cookie {number}: it holds a line break or a control code")
        is_wide = given.domain.startswith(".") if given.host_only is None else not given.host_only
        yield Cookie(
            _domain(given.domain, is_wide),
            given.path or "/",
            _as_sent(given.name),
            _as_sent(given.value),
            bool(given.secure),
            _seconds(given.expiration_date or given.expires or given.expiry),
            bool(given.http_only),
        )


def _from_netscape(file: str) -> Iterator[Cookie]:
    for number, line in enumerate(read_lines(file), 1):
        text = line.strip().removeprefix("#HttpOnly_")
        if not text or text.startswith("#"):
            continue
        columns = _as_sent(text).split("\t" if "\t" in text else None, 6)
        columns = [column.strip(" \t") for column in columns]
        try:
            domain, wide, path, secure, expiry, name, value = [*columns, ""][:7]
            is_wide, is_secure = _flag(wide), _flag(secure)
            expires = _seconds(float(expiry or 0))
        except ValueError:
            raise UsageError(
                f"{file}, line {number}: expected the seven tab-separated columns of a "
                "Netscape cookies.txt, or a browser's JSON export"
            ) from None
        place = _domain(domain, is_wide), path or "/", name
        yield Cookie(*place, value, is_secure, expires, line.strip().startswith("#HttpOnly_"))


def _flag(text: str) -> bool:
    """It raises ValueError for any other word, as the columns must then be out of place."""
    return msgspec.convert(text or "false", bool, strict=False)


def _domain(name: str, is_wide: bool) -> str:
    name = name.strip().lstrip(".").lower()
    return f".{name}" if is_wide else name


def _as_sent(text: str) -> str:
    """A browser sends UTF-8, and a header holds one character for each byte."""
    return text.encode().decode("latin-1")


def _seconds(expiry: float | datetime | None) -> float | None:
    """None for a session cookie, which exports mark with 0 or -1."""
    if isinstance(expiry, datetime):
        return expiry.timestamp()
    if expiry is None or expiry <= 0:
        return None
    return expiry / 1000 if expiry > 1e12 else expiry  # some tools count in milliseconds
