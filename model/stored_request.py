"""A request as the job queue stores it, and as a worker gets it."""

from typing import Literal

import msgspec

from model.job import Job
from model.rendering import Actions

Kind = Literal["page", "file", "login", "sitemap", "find sitemaps", "ping"]


class StoredRequest(msgspec.Struct, frozen=True, omit_defaults=True):
    """A `Request` as plain data, with its parser given by name. It is a crawl job's payload."""

    url: str
    parser: str = ""
    args: dict[str, object] | None = None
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
    link: str = ""  # with a repeat key: a digest of the link, which stays when its args change
    via: tuple[str, ...] = ()  # the parsers that a dict in `args` has been through on its way here
    has_tags: bool = False  # its args hold more than JSON can: see crawler/request/typed_args.py
    statuses: tuple[int, ...] = ()
    on_error: str = ""  # a function's name
    proxy: str | None = None
    timeout: float = 0.0
    actions: Actions | None = None  # what the browser does, if the page is rendered
    # How a bare URL's crawl has judged the link. crawler/selection/families.py explains these.
    is_variant: bool = False  # it may only show known things another way, so it waits its turn
    family: str = ""  # set if it is a suspect, which is skipped once this family is fruitless
    fruitless: int = 0  # how long the chain of fruitless pages that led to it is


class CrawlJob(Job, frozen=True, kw_only=True):
    """A claimed job of a crawl, with its payload decoded.

    A job that must make another request, as after a redirect, goes back to the frontier as a copy
    with these fields changed. They are never stored, so a retry starts from the first URL.
    """

    request: StoredRequest
    url: str  # where the next fetch goes
    method: str
    redirects: int = 0
    redirect_referrer: str = ""  # the referrer that the last redirect has passed on
    seconds_spent: float = 0.0  # of the page's timeout, by the redirects so far
    accepts: tuple[str, ...] = ()  # the media types that its parser can use, or none for any
    asks_head_first: bool = False  # the URL may be a file, which a HEAD request will show
    allowed_url: str = ""  # robots.txt is known to allow this one
    proxies_tried: int = 0
    cache_key: str = ""  # of the first URL
    # The first job for an origin fetches its robots.txt before its own page.
    robots_url: str = ""  # where robots.txt has redirected to
    robots_redirects: int = 0
    robots_attempts: int = 0

    @property
    def may_be_rendered(self) -> bool:
        """Whether it asks for the browser, or is a bare URL's. Only those name what they accept."""
        return bool(self.request.render or self.accepts)

    @property
    def referrer(self) -> str:
        """The page that led to the next fetch. A start URL, a seed or a sitemap entry has none."""
        if self.redirects:
            return self.redirect_referrer
        request = self.request
        is_link = request.kind in ("file", "login") or (request.kind == "page" and request.depth)
        return request.parent if is_link else ""


_encode = msgspec.json.Encoder().encode
decode_request = msgspec.json.Decoder(StoredRequest).decode


def encode_request(request: StoredRequest) -> str:
    """Return the request as a job's payload."""
    return _encode(request).decode()
