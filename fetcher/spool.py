"""Gives a transport that pushes bytes at us the shape of a `requests` response."""

import io
import tempfile
from collections import defaultdict
from typing import IO, Any

from requests import Response

from fetcher.call import Call
from model.headers import Headers

IN_MEMORY = 1024 * 1024


class Spool(Response):
    """Its `raw` is the body as it came off the wire. A large one overflows to a temporary file."""

    # Response.__init__ would build a cookie jar and more for every page, and none of it is used.
    _content: Any = False
    _content_consumed = False
    encoding = None
    reason = ""

    def __init__(self, call: Call, status: int, pairs: list[tuple[str, str]]) -> None:
        """The names in `pairs` are in lower case."""
        self.request, self.url, self.status_code, self.history = call, call.url, status, []
        self.raw: IO[bytes] = io.BytesIO()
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
        return self

    def close(self) -> None:
        self.raw.close()
