"""Gives a response the one Content-Type that a browser would go by.

The answer replaces the header, so parsers, the page cache and recordings need not find it again.
"""

import contextlib
import io
import re
from typing import IO

from msgspec.structs import replace

from fetcher.decoding import decode
from fetcher.errors import FetchError
from model.http import CHARSET, Headers, HttpRequest, declared_type

OPENING = 1445  # the bytes that the MIME Sniffing standard looks at
ENOUGH = 256 * 1024  # bytes on the wire, which hold the opening in any compression
# The standard lists 17 tags that a page may open with, and Chromium takes more. Any tag will do
# here, because a page that is taken for plain text is lost.
_HTML = re.compile(rb"(?i)(\xef\xbb\xbf)?\s*<(!--|!doctype\s+html|(?!svg)[a-z][a-z0-9]*[\s/>])")


def settle_type(request: HttpRequest, headers: Headers, stream: IO[bytes]) -> None:
    """Set the Content-Type to the declared type, or else to what the body's opening shows."""
    sent = headers.get("content-type", "")
    if declared := declared_type(sent):
        headers.set("content-type", declared)
    elif opening := _opening(request, headers, stream):
        option = headers.get("x-content-type-options", "").partition(",")[0]
        found = sniff(opening, may_be_a_page=option.strip().lower() != "nosniff")
        charset = CHARSET.search(sent)
        headers.set("content-type", found + (charset[0] if charset else ""))


def turns_out_unwanted(
    request: HttpRequest, status: int, headers: Headers, stream: IO[bytes], chunk: bytes
) -> bool:
    """Say whether a download should stop, now that this chunk has been written."""
    if not request.accepts or not stream.tell() - len(chunk) < ENOUGH <= stream.tell():
        return False
    settle_type(request, headers, stream)
    return not request.wants_body(status, headers)


def sniff(opening: bytes, *, may_be_a_page: bool) -> str:
    """Return the media type of a body that has none declared."""
    from xtractmime import extract_mime

    found: str = extract_mime(opening, no_sniff=not may_be_a_page).decode()
    if found == "text/xml" and b"http://www.w3.org/1999/xhtml" in opening and b"<html" in opening:
        return "application/xhtml+xml"
    if found == "text/plain" and may_be_a_page and _HTML.match(opening):
        return "text/html"
    return found


def _opening(request: HttpRequest, headers: Headers, stream: IO[bytes]) -> bytes:
    """Return the start of the decoded body, and leave the stream where it was."""
    position = stream.tell()
    stream.seek(0)
    start = io.BytesIO(stream.read(ENOUGH))
    stream.seek(position)
    opening = b""
    with contextlib.suppress(FetchError, TimeoutError):  # reading the whole body reports these
        for chunk in decode(replace(request, max_size=2**32), headers, start):
            opening += chunk
            if len(opening) >= OPENING:
                break
    return opening[:OPENING]
