"""One HTTP exchange: what is sent, the limits it runs under, and what comes back."""

import copy
import re
import ssl
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from requests import PreparedRequest, Timeout

from fetcher.errors import FetchError, RefusedError, TransientError
from model.http import PAGE_TYPES, media_type


class HttpRequest(PreparedRequest):
    """A prepared request that carries its limits to whichever adapter sends it."""

    url: str
    method: str
    headers: Any  # a plain dict with Title-Case names, until other people's code is to see it
    timeout: float
    started = deadline = 0.0  # by time.monotonic()
    max_size: int
    pages_only = False
    public_only = False
    is_private = False  # part of a login, so never recorded
    variant = ""  # a digest of the request's own headers, which tells it apart in a recording
    proxy = ""
    save_under: Path | None = None

    def copy(self) -> "HttpRequest":
        # Auth objects copy a request to send it again, and the limits must come along.
        twin = copy.copy(self)
        twin.headers = self.headers.copy()
        return twin

    def start(self) -> None:
        self.started = time.monotonic()
        self.deadline = self.deadline or self.started + self.timeout

    def time_left(self) -> float:
        if (left := self.deadline - time.monotonic()) <= 0:
            raise self.too_slow()
        return left

    def too_slow(self) -> FetchError:
        return TransientError(f"timed out after {self.timeout:g} s")

    def too_large(self) -> FetchError:
        return FetchError(f"larger than the size limit of {self.max_size:,} bytes")

    def check_headers(self, status: int, headers: Mapping[str, str]) -> None:
        """Raise if the headers show that the body is not worth downloading."""
        if self.pages_only and 200 <= status < 300 and media_type(headers) not in PAGE_TYPES:
            raise RefusedError(f"not a page ({media_type(headers)[:60]})")
        length = headers.get("content-length", "")
        is_large = length.isdecimal() and (len(length) > 30 or int(length) > self.max_size)
        if is_large and self.method != "HEAD" and status != 304:
            raise self.too_large()


def explain(call: HttpRequest, error: BaseException) -> FetchError:
    """A library's error as a short reason, without the layers that wrapped it."""
    while not isinstance(error, ssl.SSLError) and (cause := _cause(error)):
        error = cause
    if isinstance(error, FetchError):
        return error
    if isinstance(error, TimeoutError | Timeout) or time.monotonic() > call.deadline:
        return call.too_slow()
    kind = FetchError if isinstance(error, ssl.SSLCertVerificationError) else TransientError
    return kind(re.sub(r" \(_ssl\.c:\d+\)", "", str(error))[:300] or type(error).__name__)


def _cause(error: BaseException) -> BaseException | None:
    return error.__cause__ or (None if error.__suppress_context__ else error.__context__)
