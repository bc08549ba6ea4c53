"""Every setting of a crawl, with its default. Options and keywords share these names."""

import difflib
import math
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from model.errors import UsageError
from model.request import Request

VERSION = "0.1.0"
MB = 1024 * 1024

CHOICES = {
    "engine": ("threads", "simple", "asyncio", "gevent"),
    "scheduler": ("queued", "simple"),
    "transport": ("curl", "urllib3"),
}
# These may hold credentials, so they are never stored or shown.
SECRETS = ("headers", "cookie", "proxy", "auth", "bearer")


@dataclass(frozen=True, repr=False)
class Settings:
    # Where to begin, and how far to go.
    start: tuple[str, ...] = ()
    seeds: str | None = None
    sitemap: bool | str = False
    login: Request | None = None
    depth: int | None = None
    max_pages: int | None = None
    allow_host: tuple[str, ...] = ()
    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    # Pace.
    workers: int = 16
    per_host: int = 4
    rate: float = 5.0
    ignore_robots: bool = False
    # Fetching.
    retries: int = 3
    outage_timeout: float = 180.0
    timeout: float = 30.0
    max_size: int = 32 * MB
    file_timeout: float = 3600.0
    max_file_size: int = 2048 * MB
    user_agent: str = f"Skitter/{VERSION}"
    headers: dict[str, str] = field(default_factory=dict)
    cookie: tuple[str, ...] = ()
    cookie_file: str | None = None
    auth: Any = None
    bearer: str | None = None
    proxy: tuple[str, ...] = ()
    ca_file: str | None = None
    render: bool = False
    keep_challenges: bool = False
    adapter: Any = None
    record: bool = False
    replay: bool | str = False
    # State and output.
    output: tuple[str, ...] = ()
    type: str | None = None
    key: tuple[str, ...] = ()
    job: str | None = None
    queue: str = "sqlite"
    cache_size: int = 1024 * MB
    fresh: bool = False
    accept: bool = False
    # How it runs.
    engine: str = "threads"
    scheduler: str = "queued"
    transport: str = "curl"
    processes: int = 1
    trace: bool = False

    @classmethod
    def of(cls, *layers: Mapping[str, Any]) -> "Settings":
        """Merge keyword settings, later layers winning, and check them."""
        defaults = {each.name: each.default for each in fields(cls)}
        merged: dict[str, Any] = {}
        for layer in layers:
            for name, value in layer.items():
                if name not in defaults:
                    close = difflib.get_close_matches(name, defaults, 1)
                    hint = (
                        f" Did you mean {close[0]!r}?"
                        if close
                        else " See docs/options.md and migrating.md."
                    )
                    raise UsageError(f"unknown setting {name!r}.{hint}")
                if name == "headers":
                    merged[name] = merged.get(name, {}) | read_headers(value or ())
                elif defaults[name] == ():
                    merged[name] = _several(name, value)
                elif name.endswith("_size"):
                    merged[name] = _size(name, value)
                else:
                    merged[name] = os.fspath(value) if isinstance(value, os.PathLike) else value
        return cls(**merged)

    def __post_init__(self) -> None:
        for name in ("workers", "per_host", "processes", "max_size", "max_file_size"):
            check_number(name, getattr(self, name), 1, whole=True)
        check_number("retries", self.retries, 0, whole=True)
        check_number("rate", self.rate, 0)
        check_number("outage_timeout", self.outage_timeout, 0)
        check_number("timeout", self.timeout, 0.001)
        check_number("file_timeout", self.file_timeout, 0.001)
        if self.depth is not None:
            check_number("depth", self.depth, 0, whole=True)
        if self.max_pages is not None:
            check_number("max_pages", self.max_pages, 1, whole=True)
        for name, choices in CHOICES.items():
            if getattr(self, name) not in choices:
                raise UsageError(f"{name} must be one of {', '.join(choices)}")
        for pattern in self.include + self.exclude:
            try:
                re.compile(pattern)
            except re.error as error:
                raise UsageError(f"{pattern!r} is not a regular expression: {error}") from None
        if self.login is not None and not isinstance(self.login, Request):
            raise UsageError("login must be a Request, such as Request(url, parse_login)")
        read_headers({"User-Agent": self.user_agent, "Cookie": "; ".join(self.cookie)})
        read_headers({"Authorization": self.bearer or ""})


def check_number(name: str, value: Any, least: float, *, whole: bool = False) -> None:
    if not isinstance(value, int if whole else int | float) or not least <= value < math.inf:
        kind = "a whole number" if whole else "a number"
        raise UsageError(f"{name} must be {kind}, {least:g} or more, not {value!r}")


def read_headers(given: Mapping[str, str] | Iterable[str]) -> dict[str, str]:
    """Headers from a mapping or from "Name: value" lines. No value can start another header."""
    pairs: Iterable[Any] = [given] if isinstance(given, str) else given
    pairs = given.items() if isinstance(given, Mapping) else [p.split(":", 1) for p in pairs]
    headers = {}
    for name, *value in pairs:
        if not value or not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name.strip(), re.ASCII):
            raise UsageError('a header must look like "Name: value"')
        if not re.fullmatch(r"[\t\x20-\x7e\x80-\xff]*", text := str(value[0]).strip()):
            raise UsageError(f"the {name} header holds a line break or a non-Latin-1 character")
        headers[name.strip().title()] = text  # one spelling, so that a plain dict can hold them
    return headers


def _several(name: str, value: Any) -> tuple[str, ...]:
    if name == "cookie" and isinstance(value, Mapping):
        return tuple(f"{key}={text}" for key, text in value.items())
    values = [value] if isinstance(value, str | os.PathLike) else value or ()
    try:
        texts = [v.pattern if isinstance(v, re.Pattern) else os.fspath(v) for v in values]
        # A set's order differs in every process, and would look like a change of settings.
        return tuple(sorted(texts) if isinstance(value, set | frozenset) else texts)
    except TypeError:
        raise UsageError(f"{name} must be a string or a list of strings") from None


def _size(name: str, value: Any) -> int:
    found = re.fullmatch(r"(\d+(?:\.\d+)?)\s*([kmg]?)i?b?", str(value).strip().lower())
    if not found:
        raise UsageError(f"{name} must be a size such as 500kB or 32MB, not {value!r}")
    return int(float(found[1]) * 1024 ** ("_kmg".index(found[2] or "_")))
