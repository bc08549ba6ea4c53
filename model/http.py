"""One HTTP exchange as plain data: the request, the response and its headers."""

import functools
import re
import tempfile
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import IO, TypeVar, overload

import msgspec

from model.rendering import Rendering

IN_MEMORY = 1024 * 1024  # a larger body waits in a temporary file while it arrives
PAGE_TYPES = ("text/html", "application/xhtml+xml", "")
REFUSED_STATUSES = (401, 403, 451)
# Headers with such names are left out of recordings and samples.
SECRET_HEADER = re.compile("cookie|auth|token|key|secret|session|csrf|xsrf", re.IGNORECASE)
CHARSET = re.compile(r";\s*charset=[^;,]+", re.IGNORECASE)
_UNKNOWN_TYPES = ("unknown/unknown", "application/unknown")
_LIST_MEMBER = re.compile(r'(?:[^",]+|"(?:\\.|[^"\\])*"?)+')  # a quoted comma does not end one
_MEDIA_TYPE = re.compile(r"\s*([\w!#$%&'*+.^`|~-]+/[\w!#$%&'*+.^`|~-]+)[^;]*(.*)", re.ASCII)

T = TypeVar("T")


class Headers(dict[str, str]):
    """A response's headers. Look-ups ignore letter case, and the stored names are in lower case.

    A page's headers are read a dozen times, and this is ten times as quick as the
    CaseInsensitiveDict of `requests`.
    """

    _lines: Sequence[tuple[str, str]] = ()  # kept only when a name is repeated

    @classmethod
    def of(cls, pairs: Iterable[tuple[str, str]]) -> "Headers":
        """Make headers of names and values. The values of a repeated name are joined by commas."""
        lines = [(name.lower(), value) for name, value in pairs]
        headers = cls(lines)
        if len(headers) < len(lines):
            headers._join_repeats(lines)
        return headers

    def _join_repeats(self, lines: list[tuple[str, str]]) -> None:
        self._lines = lines
        values: dict[str, list[str]] = {}
        for name, value in lines:
            values.setdefault(name, []).append(value)
        self.update({name: ", ".join(each) for name, each in values.items()})

    def get_all(self, name: str) -> list[str]:
        """Return each line's own value, for a header such as Set-Cookie that may contain commas."""
        return [value for key, value in self._lines or self.items() if key == name.lower()]

    def set(self, name: str, value: str) -> None:
        """Put one value in the place of all the lines with this name."""
        name = name.lower()
        self[name] = value
        if self._lines:
            self._lines = [*(line for line in self._lines if line[0] != name), (name, value)]

    def __getitem__(self, name: str) -> str:
        return dict.__getitem__(self, name.lower())

    def __contains__(self, name: object) -> bool:
        return dict.__contains__(self, str(name).lower())

    @overload
    def get(self, name: str, default: None = None, /) -> str | None: ...
    @overload
    def get(self, name: str, default: str, /) -> str: ...
    @overload
    def get(self, name: str, default: T, /) -> str | T: ...
    def get(self, name: str, default: object = None, /) -> object:
        """Return the header's value, or the default."""
        return dict.get(self, name.lower(), default)


class HttpRequest(msgspec.Struct, frozen=True):
    """What to send, and the limits that the exchange runs under.

    `Fetcher.prepare` fills in a limit that is 0 and a proxy that is None.
    """

    url: str
    method: str = "GET"
    body: bytes = b""
    headers: dict[str, str] = msgspec.field(default_factory=dict)
    timeout: float = 0.0  # in seconds
    deadline: float = 0.0  # by time.monotonic(); 0 starts the timeout when the request is sent
    max_size: int = 0  # of the response's body, in bytes
    proxy: str | None = None  # "" is a direct connection
    public_only: bool = False  # refuse to connect to a private address
    accepts: tuple[str, ...] = ()  # the media types that are wanted, or none for any
    is_private: bool = False  # it is for a login or a certificate, so it is never recorded
    variant: str = ""  # a digest of the request's own headers, which tells it apart in a recording
    save_under: Path | None = None  # the folder for a body that goes to a file, not to memory
    original_url: str = ""  # set by a `before_request` hook; a recording or a file is named by it
    referrer: str = ""  # the page that led here, from which the Referer header is made
    ca_file: str = ""  # a bundle in place of the transport's. A chain must end at a root in it.

    def time_left(self) -> float:
        """Return the seconds until the deadline. Raise TimeoutError once it has passed."""
        left = self.deadline - time.monotonic()
        if left <= 0:
            raise TimeoutError
        return left

    def wants_body(self, status: int, headers: Headers) -> bool:
        """Say whether the body is worth downloading, as far as the response's headers show."""
        if not self.wants_type(status, headers):
            return False
        if self.accepts and 200 <= status < 300 and not media_type(headers):
            return True  # its opening will show whether it is unwanted, or wanted but too large
        length = headers.get("content-length", "")
        if not length.isdecimal() or self.method == "HEAD" or status == 304:
            return True
        return len(length) < 30 and int(length) <= self.max_size  # int() refuses very long numbers

    def wants_type(self, status: int, headers: Headers) -> bool:
        """Say whether the response's media type is one that was asked for, or is not known."""
        if not self.accepts or not 200 <= status < 300:
            return True
        return is_accepted(headers, self.accepts) or is_refreshing_text(headers)

    def open_buffer(self) -> IO[bytes]:
        """Return an empty file for the response's body, which stays in memory while it is small."""
        # A download waits beside its destination, as the usual temporary folder may be in memory.
        folder = str(self.save_under) if self.save_under else None
        return tempfile.SpooledTemporaryFile(IN_MEMORY, dir=folder)


class HttpResponse(msgspec.Struct):
    """What came back. A transport gives the body as it was sent, and the fetcher decodes it."""

    url: str
    status: int
    headers: Headers
    body: bytes = b""  # empty if it went to `path`
    location: str | None = None  # where a redirect points, not yet resolved
    path: Path | None = None  # the file that a download was saved in
    seconds: float = 0.0
    rendering: Rendering | None = None  # set if a browser made the body
    from_cache: bool = False  # the page cache gave the body
    # A transport may hand the fetcher a seekable file in place of `body`. The fetcher closes it.
    stream: IO[bytes] | None = None

    def take_body(self) -> bytes:
        """Return the body and let go of it, so that a large one can be freed."""
        body = self.body
        self.body = b""
        return body


def is_transient(status: int) -> bool:
    """Say whether the same request may get a better answer later."""
    return status in (408, 425, 429) or (status >= 500 and status not in (501, 505))


def media_type(headers: Mapping[str, str]) -> str:
    """Return the Content-Type without its parameters, such as "text/html", or "" if unknown."""
    return declared_type(headers.get("content-type", "")).partition(";")[0].lower()


def is_accepted(headers: Mapping[str, str], accepts: tuple[str, ...]) -> bool:
    """Say whether the media type may be one of these. JSON takes in every type built on it."""
    kind = media_type(headers)
    if not accepts or not kind or kind in accepts:
        return True
    return "application/json" in accepts and (kind.endswith("+json") or kind == "text/json")


def is_refreshing_text(headers: Mapping[str, str]) -> bool:
    """Say whether this is plain text, such as "One moment", whose header may lead to a page."""
    return "refresh" in headers and media_type(headers) == "text/plain"


@functools.lru_cache(maxsize=64)
def declared_type(header: str) -> str:
    """Return the value that counts in a Content-Type header, by the Fetch standard, or "".

    The last valid value counts. If it names no charset, it keeps that of the same type before it.
    """
    kind = parameters = charset = ""
    for member in _LIST_MEMBER.findall(header):
        found = _MEDIA_TYPE.match(member)
        if not found or found[1] == "*/*":
            continue
        own = CHARSET.search(found[2])
        if found[1].lower() != kind.lower():
            charset = own[0] if own else ""
        kind = found[1]
        parameters = found[2].rstrip() + ("" if own else charset)
    return "" if kind.lower() in _UNKNOWN_TYPES else kind + parameters
