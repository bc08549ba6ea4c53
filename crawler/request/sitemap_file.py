"""Reads a sitemap, an index of sitemaps, a feed or a plain list of URLs, as a stream."""

import codecs
import gzip
import io
import itertools
import re
import zlib
from collections.abc import Iterator

from lxml import etree

from page.selecting import mend_xml
from support.charset import text_of

# The protocol allows 50,000 URLs, but real sitemaps overshoot.
MAX_URLS = 250_000
_PIECE = 64 * 1024


class SitemapError(ValueError):
    """The file is no sitemap, or is damaged or too large."""


def read_sitemap(body: bytes, max_bytes: int) -> Iterator[tuple[str, bool]]:
    """Each URL, and whether it is another sitemap.

    The content decides the format, not the label.
    """
    pieces = _pieces(body, max_bytes)
    if not (first := next(pieces, b"")):
        raise SitemapError("the sitemap has no content at all")
    is_xml = text_of(first[:1000]).lstrip().startswith("<")
    entries = _from_xml(_mended(first, pieces)) if is_xml else _from_text(first + b"".join(pieces))
    for count, entry in enumerate(entries):
        if count == MAX_URLS:
            raise SitemapError(f"the sitemap has more than {MAX_URLS:,} URLs")
        yield entry


def _pieces(body: bytes, max_bytes: int) -> Iterator[bytes]:
    source = (
        gzip.GzipFile(fileobj=io.BytesIO(body)) if body[:2] == b"\x1f\x8b" else io.BytesIO(body)
    )
    try:
        while piece := source.read(_PIECE):
            if source.tell() > max_bytes:
                raise SitemapError(f"the sitemap unpacks to more than {max_bytes:,} bytes")
            yield piece
    except (OSError, EOFError, zlib.error) as error:
        raise SitemapError(f"the sitemap's gzip stream is damaged: {error}") from None


def _from_text(body: bytes) -> Iterator[tuple[str, bool]]:
    found = False
    for line in io.StringIO(text_of(body), newline=None):
        if line.strip().lower().startswith(("http://", "https://")):
            found = True
            yield line.strip(), False
    if not found and body.strip():
        raise SitemapError("not a sitemap: it is neither XML nor a list of URLs")


def _from_xml(pieces: Iterator[bytes]) -> Iterator[tuple[str, bool]]:
    # It reads on past a fault, as the URLs around one are still good, and reports it at the end.
    parser = etree.XMLPullParser(
        ("start", "end"), resolve_entities=False, no_network=True, recover=True
    )
    open_tags: list[str] = []
    has_ended = False
    for piece in pieces:
        parser.feed(piece)
        for event, element in parser.read_events():
            if event == "start":
                open_tags.append(element.tag.rpartition("}")[2])
                if open_tags[0] not in ("urlset", "sitemapindex", "rss", "feed"):
                    raise SitemapError(f"not a sitemap: it opens with <{open_tags[0][:40]}>")
                continue
            where = "/".join(open_tags[-2:])
            url = (element.get("href") or element.text or "").strip()
            is_entry = where in ("url/loc", "sitemap/loc", "item/link", "entry/link")
            if url and is_entry and element.get("rel", "alternate") == "alternate":
                yield url, where == "sitemap/loc"
            open_tags.pop()
            if has_ended := not open_tags:
                break
            element.clear()  # keep the tree from growing
            while element.getprevious() is not None:
                del element.getparent()[0]
    faults = [
        e.message
        for e in parser.feed_error_log.filter_from_fatals()
        if "Extra content" not in e.message
    ]
    if faults or not has_ended:
        raise SitemapError(
            f"the sitemap is not well-formed XML: {faults[0] if faults else 'it is cut off'}"
        )


def _mended(first: bytes, rest: Iterator[bytes]) -> Iterator[bytes]:
    if b"\0" in first[:4]:  # UTF-16 becomes UTF-8, in which it can be mended
        encoding = "utf-16-be" if first.startswith((b"\xfe", b"\0")) else "utf-16-le"
        texts = codecs.iterdecode(itertools.chain([first], rest), encoding, "replace")
        rest = (text.encode() for text in texts)
        first = re.sub(rb"<\?xml[^>]*>", b"", next(rest, b""), count=1)
    held = first.removeprefix(b"\xef\xbb\xbf").lstrip()
    for piece in rest:
        cut = max(held.rfind(b"</"), 0) or len(held)  # never inside an entity
        yield mend_xml(held[:cut])
        held = held[cut:] + piece
    yield mend_xml(held)
