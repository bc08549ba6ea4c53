"""A request in its stored form, and the state that it carries from one turn to the next."""

import math
from dataclasses import dataclass
from typing import Any, Literal

import msgspec

Kind = Literal["page", "file", "login", "sitemap", "find sitemaps", "ping"]


class StoredRequest(msgspec.Struct, omit_defaults=True):
    """The payload of a crawl's job."""

    url: str
    parser: str = ""
    args: dict[str, Any] | None = None
    method: str = "GET"
    body: bytes = b""
    headers: dict[str, str] | None = None
    priority: int = 0
    render: bool = False
    kind: Kind = "page"
    depth: int = 0  # for a sitemap, how many indexes led to it
    parent: str = ""  # the page that linked to it; "" for a start URL
    repeat: bool | None = None
    repeat_key: str = ""  # if set, the page is parsed once for each of these, seen before or not
    link: str = ""  # with a repeat key: a digest of the link, which stays when its record changes
    via: tuple[str, ...] = ()  # the parsers that a record has been through on its way here


@dataclass(slots=True)
class FetchState:
    """Where a visit has got to. It is not stored: a retry starts again from the first URL."""

    visit: StoredRequest
    url: str
    method: str
    hops: int = 0
    spent: float = 0.0  # seconds of the page's deadline used by earlier hops
    pages_only: bool = False  # a crawl with no code has no use for other files
    peek: bool = False  # ask with HEAD first whether this is a page at all
    allowed: str = ""  # the URL that robots.txt was last found to allow
    proxy: str = ""  # the one that this turn uses
    proxies_tried: int = 0
    # While its turns go to fetching robots.txt:
    robots_url: str = ""
    robots_hops: int = 0
    robots_attempts: int = 0
    cached: Any = None  # the page that a 304 would stand for
    cache_key: str = ""
    refused_calls: int = 0
    is_served: bool = False
    queued_until: float = -math.inf  # when it last waited for the memory to parse its page


decode_request = msgspec.json.Decoder(StoredRequest).decode
