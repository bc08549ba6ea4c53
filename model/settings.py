"""Every setting of a crawl. Each is a keyword of `Site` and `crawl`.

A field that is declared with `option(...)` is also a command-line option: commands/options.py
builds it from the field's name, type and `Option`. So a new option is one new field here.
"""

# ruff: noqa: RUF009  (`option` returns a dataclass field, which ruff cannot tell)

import difflib
import inspect
import math
import os
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import Field, dataclass, field, fields, replace
from typing import Any

from model.errors import UsageError
from model.request import Render, Request
from model.transports import TRANSPORTS

VERSION = "0.1.0"
MB = 1024 * 1024

Hook = Callable[..., object]
_ACTIONS = ("wait_for", "click", "scroll")


@dataclass(frozen=True)
class Option:
    """How a setting appears on the command line, and which values it accepts."""

    help: str = ""
    metavar: str | None = None  # what --help calls the value
    flags: tuple[str, ...] = ()  # only if they are not just the field's name, as in --max-pages
    choices: tuple[str, ...] = ()
    least: float | None = None
    size: bool = False  # a number of bytes, which may be written as "32MB"
    secret: bool = False  # it may hold credentials, so a command that has it is never stored
    fetch: bool = False  # it affects a single fetch, so `try` and `shell` take it too


def option(default: Any, help: str, metavar: str | None = None, **details: Any) -> Any:
    """Declare a field of `Settings` that is also an option. `details` are those of `Option`."""
    metadata = {"option": Option(help, metavar, **details)}
    if isinstance(default, dict):
        return field(default_factory=default.copy, metadata=metadata)
    return field(default=default, metadata=metadata)


def option_of(setting: Field[Any]) -> Option:
    """Return a field's `Option`. That of a setting which exists only in Python is empty."""
    declared: Option = setting.metadata.get("option") or Option()
    return declared


@dataclass(frozen=True, repr=False)  # a repr would show the secrets
class Settings:
    """The checked settings of one crawl, in the order of `--help`."""

    # Output and state.
    output: tuple[str, ...] = option(  # {formats} is filled in from persist/outputs/registry.py
        (), "{formats}, or - to stream.", "PLACE", flags=("-o", "--output")
    )
    type: str | None = option(None, "Write only the items of this dataclass or parser.", "NAME")
    key: tuple[str, ...] = option(
        (), "The field that identifies an item. Repeats are dropped.", "FIELD"
    )
    job: str | None = option(None, "Where the crawl's state is kept.  [under crawls/]", "DIR")
    fresh: bool = option(False, "Abandon an unfinished run, and download every page anew.")
    cache_size: int = option(
        1024 * MB,
        "Room for the pages that a re-crawl need not download. 0 keeps none.",
        "SIZE",
        size=True,
    )
    accept: bool = option(False, "Take this run as the new normal, with no alarms.")

    # Where to begin, and how far to go.
    start: tuple[str, ...] = option((), "Begin here instead of at the site's start.", "URL")
    args: dict[str, Any] = option(
        {},
        "A keyword for the start parser. It also fills {NAME} in start URLs.",
        "NAME=VALUE",
        flags=("-a",),
        fetch=True,
    )
    seeds: str | None = option(
        None, "Begin at the URLs in a text, CSV, JSON or .xlsx file.", "FILE"
    )
    sitemap: bool | str = option(
        False, "Begin at this sitemap, or at those that robots.txt names.", "URL"
    )
    depth: int | None = option(
        None, "How many links deep to go. A start URL has depth 0.", "N", least=0
    )
    max_pages: int | None = option(None, "Stop after this many pages.", "N", least=1)
    max_items: int | None = option(None, "Stop after this many items.", "N", least=1)
    max_time: float | None = option(None, "Stop after this many seconds.", "S", least=0.001)
    allow_host: tuple[str, ...] = option((), "Add a host, *.domain or * to the scope.", "HOST")
    include: tuple[str, ...] = option((), "Follow only links that match.", "REGEX")
    exclude: tuple[str, ...] = option((), "Never follow links that match.", "REGEX")
    whole_site: bool = option(False, "For a bare URL, leave the folder that it names.")
    all_urls: bool = option(False, "For a bare URL, skip nothing as a trap or a duplicate.")

    # What a bare URL's items hold.
    markdown: bool = option(False, "With a bare URL: add each page's content as Markdown.")
    full_text: bool = option(False, "With a bare URL: all visible text, not the main content.")
    pdf: bool = option(False, "With a bare URL: read the text of linked PDFs too.")

    # Pace.
    rate: float = option(5.0, "Requests a second to one host. 0 lifts the limit.", "R", least=0)
    outage_timeout: float = option(
        180.0, "How long to wait for a host that is down or blocks the crawl.", "S", least=0
    )
    per_host: int = option(4, "Requests in flight to one host.", "N", least=1)
    workers: int = option(16, "Workers in each process.", "N", least=1)

    # Downloads and recordings.
    max_file_size: int = option(2048 * MB, "Largest download.", "SIZE", size=True, least=1)
    file_timeout: float = option(3600.0, "Deadline for a download, in seconds.", "S", least=0.001)
    record: bool = option(False, "Keep the responses as WARC in the job folder.")
    replay: bool | str = option(
        False, "Parse the job's recording, or this one, with no network.", "WARC"
    )

    # How it runs.
    queue: str = option(
        "sqlite", "Where the queue lives. A redis:// URL shares the crawl.", "sqlite|memory|URL"
    )
    processes: int = option(1, "Processes on this machine.", "N", least=1)
    engine: str = option(
        "threads", "What the workers are.", choices=("threads", "simple", "asyncio", "gevent")
    )
    scheduler: str = option(
        "queued", "A channel for each worker, or one shared.", choices=("queued", "simple")
    )
    trace: bool = option(False, "Print each hand-over between scheduler, workers and store.")

    # Fetching.
    headers: dict[str, str] = option(
        {},
        "A header for the start hosts.",
        "NAME:VALUE",
        flags=("-H", "--header"),
        secret=True,
        fetch=True,
    )
    timeout: float = option(
        30.0, "Deadline for a whole page, in seconds.", "S", least=0.001, fetch=True
    )
    retries: int = option(3, "Tries after the first.", "N", least=0, fetch=True)
    max_size: int = option(
        32 * MB, "Largest page, once decoded.", "SIZE", size=True, least=1, fetch=True
    )
    user_agent: str = option(
        f"Skitter/{VERSION}", "How the crawler names itself.", "TEXT", fetch=True
    )
    cookie: tuple[str, ...] = option(
        (), "A cookie for the start hosts.", "NAME=VALUE", secret=True, fetch=True
    )
    cookie_file: str | None = option(
        None, "A browser's exported cookies, as cookies.txt or JSON.", "FILE", fetch=True
    )
    auth: Any = option(
        None, "Basic authentication for the start hosts.", "USER:PASSWORD", secret=True, fetch=True
    )
    bearer: str | None = option(
        None, "A bearer token for the start hosts.", "TOKEN", secret=True, fetch=True
    )
    proxy: tuple[str, ...] = option(
        (),
        "An HTTP or SOCKS proxy, or a file of them. Several rotate.",
        "URL",
        secret=True,
        fetch=True,
    )
    ca_file: str | None = option(
        None, "Trust these certificate authorities instead of the public ones.", "FILE", fetch=True
    )
    ignore_robots: bool = option(False, "Do not read robots.txt.", fetch=True)
    keep_challenges: bool = option(
        False, "Parse a page with status 200 even if it looks like a captcha.", fetch=True
    )
    transport: str | object = option(  # in Python it may also be a transport of the user's own
        "curl",
        "The HTTP library. browser-tls makes a browser's TLS handshake.",
        choices=tuple(TRANSPORTS),
        fetch=True,
    )

    # Rendering.
    render: bool | Render = option(False, "Load pages in Chromium.", fetch=True)
    wait_for: str | None = option(None, "Render, and wait for this element.", "CSS", fetch=True)
    click: str | None = option(
        None, "Render, and click this until nothing new appears.", "CSS", fetch=True
    )
    scroll: bool = option(False, "Render, and scroll until nothing new appears.", fetch=True)
    max_actions: int = option(200, "Most clicks and scrolls on one page.", "N", least=1, fetch=True)

    # Only in Python.
    login: Request | None = None
    adapter: Any = None
    statuses: tuple[int, ...] = ()  # every parser gets these responses too
    pipeline: tuple[Hook, ...] = ()
    before_request: Hook | None = None
    after_response: Hook | None = None

    @classmethod
    def of(cls, *layers: Mapping[str, Any]) -> "Settings":
        """Merge keyword settings, later layers winning, and check them."""
        known = {setting.name: setting for setting in fields(cls)}
        merged: dict[str, Any] = {}
        for layer in layers:
            for name, value in layer.items():
                if name not in known:
                    raise UsageError(f"unknown setting {name!r}. {_suggestion(name, known)}")
                if name == "headers":  # a later layer adds to the headers of an earlier one
                    merged[name] = merged.get(name, {}) | read_headers(value or ())
                elif name == "args":
                    merged[name] = merged.get(name, {}) | _read_args(value or ())
                else:
                    merged[name] = _convert(known[name], value)
        return cls(**merged)

    @property
    def rendering(self) -> Render | None:
        """How pages are rendered unless their requests say otherwise, or None if they are not."""
        given: dict[str, Any] = {name: getattr(self, name) for name in _ACTIONS}
        actions = {name: value for name, value in given.items() if value}
        if not (self.render or actions):
            return None
        return replace(self.render if isinstance(self.render, Render) else Render(), **actions)

    def __post_init__(self) -> None:
        try:
            Render(wait_for=self.wait_for or "", click=self.click or "", scroll=self.scroll)
        except TypeError as error:
            raise UsageError(str(error)) from None
        for setting in fields(self):
            _check(setting, getattr(self, setting.name))
        for pattern in self.include + self.exclude:
            try:
                re.compile(pattern)
            except re.error as error:
                raise UsageError(f"{pattern!r} is not a regular expression: {error}") from None
        if self.login is not None and not isinstance(self.login, Request):
            raise UsageError("login must be a Request, such as Request(url, parse_login)")
        # These three become headers, so they must be fit to send.
        read_headers({"User-Agent": self.user_agent, "Cookie": "; ".join(self.cookie)})
        read_headers({"Authorization": self.bearer or ""})


def _suggestion(name: str, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(name, known, 1)
    return f"Did you mean {close[0]!r}?" if close else "See docs/options.md and migrating.md."


def _convert(setting: Field[Any], value: Any) -> Any:
    """Turn a value as the user may write it into the field's type."""
    if setting.type == tuple[str, ...]:
        return _read_strings(setting.name, value)
    if setting.type == tuple[Hook, ...]:
        return _read_functions(setting.name, value)
    if setting.name == "statuses":
        return read_statuses(value)
    if option_of(setting).size:
        return _read_size(setting.name, value)
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _check(setting: Field[Any], value: object) -> None:
    """Refuse a value that the field's declaration does not allow."""
    name, declared = setting.name, option_of(setting)
    if value is None and setting.default is None:
        return
    if declared.least is not None:
        check_number(name, value, declared.least, whole=setting.type in (int, int | None))
    is_own_object = setting.type == str | object and not isinstance(value, str | None)
    if declared.choices and not is_own_object and value not in declared.choices:
        raise UsageError(f"{name} must be one of {', '.join(declared.choices)}")
    if setting.type == Hook | None:
        if not callable(value):
            raise UsageError(f"{name} must be a function, not a {type(value).__name__}")
        _check_hook(name, value)


def _check_hook(name: str, hook: Hook) -> None:
    """Refuse a class, or a function that is written for Scrapy and wants the spider too."""
    problem = f"{name} needs a function of one argument"
    if isinstance(hook, type):
        raise UsageError(f"{problem}, and {hook.__name__} is a class. Give an instance's method.")
    try:
        inspect.signature(hook).bind(None)
    except TypeError as error:
        raise UsageError(
            f"{problem}, but {getattr(hook, '__name__', hook)} is not: {error}"
        ) from None
    except ValueError:
        pass  # some built-in functions have no signature


def check_number(name: str, value: Any, least: float, *, whole: bool = False) -> None:
    """Refuse anything but a finite number that is `least` or more."""
    if not isinstance(value, int if whole else int | float) or not least <= value < math.inf:
        kind = "a whole number" if whole else "a number"
        raise UsageError(f"{name} must be {kind}, {least:g} or more, not {value!r}")


def read_headers(given: Mapping[str, str] | Iterable[str]) -> dict[str, str]:
    """Read headers from a mapping or from "Name: value" lines. No value can start another."""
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


def _read_args(given: Any) -> dict[str, Any]:
    """Read a mapping, or the NAME=VALUE words of a command."""
    if isinstance(given, Mapping):
        return dict(given)
    args: dict[str, Any] = {}
    for word in [given] if isinstance(given, str) else given:
        name, equals, value = str(word).partition("=")
        if not (equals and name.isidentifier()):
            raise UsageError(f"-a must look like NAME=VALUE, not {word!r}")
        if name in args:
            raise UsageError(f"-a {name} is given twice")
        args[name] = value
    return args


def read_statuses(given: Any) -> tuple[int, ...]:
    """Read one HTTP status or several."""
    values = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    statuses = tuple(values) if given is not None else ()
    if not all(isinstance(each, int) and 200 <= each <= 999 for each in statuses):
        raise UsageError(f"statuses must be numbers, as in [404, 410], not {given!r}")
    return tuple(map(int, statuses))


def _read_strings(name: str, value: Any) -> tuple[str, ...]:
    if name == "cookie" and isinstance(value, Mapping):
        return tuple(f"{key}={text}" for key, text in value.items())
    values = [value] if isinstance(value, str | os.PathLike) else value or ()
    try:
        texts = [v.pattern if isinstance(v, re.Pattern) else os.fspath(v) for v in values]
        # A set's order differs in every process, and would look like a change of settings.
        return tuple(sorted(texts) if isinstance(value, set | frozenset) else texts)
    except TypeError:
        raise UsageError(f"{name} must be a string or a list of strings") from None


def _read_functions(name: str, value: Any) -> tuple[Hook, ...]:
    if value is None:
        return ()
    functions = tuple(value) if isinstance(value, list | tuple) else (value,)
    for function in functions:
        if not callable(function):
            kind = type(function).__name__
            raise UsageError(f"{name} must be a function or a list of functions, not a {kind}")
        _check_hook(name, function)
    return functions


def _read_size(name: str, value: object) -> int:
    found = re.fullmatch(r"(\d+(?:\.\d+)?)\s*([kmg]?)i?b?", str(value).strip().lower())
    if not found:
        raise UsageError(f"{name} must be a size such as 500kB or 32MB, not {value!r}")
    units = {"": 1, "k": 1024, "m": MB, "g": 1024 * MB}
    return int(float(found[1]) * units[found[2]])
