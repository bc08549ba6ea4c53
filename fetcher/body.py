"""Reads the body of any adapter's response: decoded, within the size limit, and by the deadline."""

import functools
from collections.abc import Iterator
from typing import Any

from requests import Response
from urllib3 import HTTPResponse

from fetcher.decoding import PIECE, decode
from fetcher.prepared import HttpRequest


class LimitedResponse(Response):
    """What our own adapters return, so that a response hook reads the body as the fetcher does."""

    _content: Any = False
    failure: Exception | None = None  # a hook may swallow it, but the page must still fail

    def iter_content(self, chunk_size: Any = 1, decode_unicode: Any = False) -> Any:
        """`content`, `text` and `json` all call this. The body is kept for the parser."""
        assert isinstance(self.request, HttpRequest)
        if self._content is False:
            try:
                self._content = b"".join(read_body(self.request, self))
            except Exception as error:
                self.failure = error
                raise
        self._content_consumed = True
        return super().iter_content(chunk_size, decode_unicode)


def read_body(call: HttpRequest, response: Response) -> Iterator[bytes]:
    if isinstance(response, LimitedResponse) and response.failure:
        raise response.failure
    size = 0
    for chunk in _decoded_chunks(response):
        if (size := size + len(chunk)) > call.max_size:
            raise call.too_large()
        if size > len(chunk):
            call.time_left()
        yield chunk


def _decoded_chunks(response: Response) -> Iterator[bytes]:
    raw = response.raw
    if isinstance(response._content, bytes) or raw is None:
        return iter([response.content or b""])  # a hook or a user's adapter has read it already
    if not isinstance(raw, HTTPResponse):
        read = raw.read
    elif hasattr(raw._fp, "read1"):
        read = functools.partial(raw.read1, decode_content=False)
    else:
        # The adapter has a stream of its own, and only it knows whether that is decoded already.
        # curl-adapter also skips HTTPResponse.__init__, which sets a flag that urllib3 2.8 reads.
        vars(raw).setdefault("_has_decoded_content", False)
        return raw.stream(PIECE, decode_content=True)
    chunks = iter(functools.partial(read, PIECE), b"")
    coding = response.headers.get("content-encoding")
    return decode(chunks, coding) if coding else chunks
