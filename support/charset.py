"""Turns bytes into text as a browser does: by the BOM, the header, <meta>, and then detection.

w3lib does the work, through frostwork. frostwork 0.2.2 panics when the bytes end in "<meta", so
such bytes get a space while they are read.
"""

from w3lib.encoding import html_encoding, html_to_unicode


def encoding_of(body: bytes, content_type: str | None = None, url: str | None = None) -> str:
    """Name the encoding that a browser would choose."""
    if _ends_in_meta(body):
        body += b" "
    return html_encoding(content_type, body, url=url)


def text_of(body: bytes, content_type: str | None = None, url: str | None = None) -> str:
    """Decode a body. Bytes that are not valid in its encoding become U+FFFD."""
    if _ends_in_meta(body):
        return text_of(body + b" ", content_type, url)[:-1]
    return html_to_unicode(content_type, body, url=url)[1]


def header_text(value: str) -> str:
    """Read a header's bytes, which arrive as Latin-1, as UTF-8 if they are valid in that."""
    try:
        return value.encode("latin-1").decode()
    except UnicodeError:
        return value


def _ends_in_meta(body: bytes) -> bool:
    return body[-5:].lower() == b"<meta"
