"""Gives a transport that pushes bytes at us the shape of a `requests` response."""

import io
import tempfile
import time
from collections import defaultdict
from datetime import timedelta
from http.client import HTTPMessage, responses
from typing import IO

from requests.cookies import MockRequest, MockResponse, RequestsCookieJar
from requests.utils import get_encoding_from_headers

from fetcher.body import LimitedResponse
from fetcher.prepared import HttpRequest
from model.http import Headers

IN_MEMORY = 1024 * 1024


class _Buffer(io.BytesIO):
    def release_conn(self) -> None:
        """Auth objects call this before they answer a challenge. The connection is free already."""


class Spool(LimitedResponse):
    """Its `raw` is the body as it came off the wire. A large one overflows to a temporary file."""

    # Response.__init__ would build a cookie jar and more for every page. Only hooks use those.
    _content_consumed = False

    def __init__(self, call: HttpRequest, status: int, pairs: list[tuple[str, str]]) -> None:
        """The names in `pairs` are in lower case."""
        self.request, self.url, self.status_code, self.history = call, call.url, status, []
        self.raw: IO[bytes] = _Buffer()
        self.pairs = pairs
        self._call = call
        self._size = 0
        headers = Headers(pairs)
        if len(headers) < len(pairs):
            lines = defaultdict(list)
            for name, value in pairs:
                lines[name].append(value)
            headers.update({name: ", ".join(values) for name, values in lines.items()})
        self.headers = headers  # type: ignore[assignment]
        call.check_headers(status, headers)

    def write(self, chunk: bytes) -> None:
        before, self._size = self._size, self._size + len(chunk)
        if self._size > self._call.max_size:
            self.close()
            raise self._call.too_large()
        if before <= IN_MEMORY < self._size:
            self.raw.seek(0)
            chunk = self.raw.read() + chunk
            # Beside its destination, as the usual temporary folder may be in memory.
            if folder := self._call.save_under:
                folder.mkdir(parents=True, exist_ok=True)
            self.raw = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        self.raw.write(chunk)

    def rewound(self) -> "Spool":
        self.raw.seek(0)
        if self._call.hooks["response"]:
            self._complete()
        return self

    def _complete(self) -> None:
        """Add the other members of a `requests` response, which a hook may use."""
        self.reason = responses.get(self.status_code, "")
        self.encoding = get_encoding_from_headers(self.headers)
        self.elapsed = timedelta(seconds=time.monotonic() - self._call.started)
        self._next = None
        message = HTTPMessage()
        for name, value in self.pairs:
            message[name] = value
        self.cookies = RequestsCookieJar()
        self.cookies.extract_cookies(MockResponse(message), MockRequest(self._call))  # type: ignore[arg-type]

    def close(self) -> None:
        self.raw.close()
