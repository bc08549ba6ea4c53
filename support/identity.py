"""What makes two requests the same, and when a page is parsed more than once.

A request is known by its method, URL, body, parser and own headers. Its arguments do not make it
another request, unless it says `repeat=True`, or they hold a dict, as when each post asks for
its author's page and passes itself along.
"""

import hashlib
import re
import struct
import zlib
from collections import Counter
from collections.abc import Iterable, Mapping

import msgspec
from msgspec.structs import replace

from model.job import Job
from model.stored_request import StoredRequest
from support.urls import dedupe_key

# These say where a request came from, or differ each time that it is sent. If they counted, a
# crawl that sets them on its links would never end.
_INCIDENTAL = re.compile(
    r"referer|origin|user-agent|date|traceparent|x-forwarded-for|"
    r".*(idempotency-key|(request|correlation|trace)-?id|[cx]srf-?token|nonce|"
    r"signature|timestamp)",
    re.IGNORECASE,
)
_encode = msgspec.json.Encoder(order="sorted").encode


def digest(data: bytes) -> str:
    """Return a short hash. Such hashes are stored, so this one must not change."""
    return hashlib.blake2b(data, digest_size=16).hexdigest()


def link_checksums(urls: Iterable[str]) -> bytes:
    """Return four bytes for each URL. A page keeps these, so that a dead link can be traced."""
    checksums = {zlib.crc32(dedupe_key(url).encode(errors="replace")) for url in urls}
    return struct.pack(f"<{len(checksums)}I", *checksums)


def url_key(url: str, request: StoredRequest) -> str:
    """Return the key of what is downloaded: the method, the URL and the body."""
    key = dedupe_key(url)
    if request.kind != "page":
        key = f"{request.kind} {key}"
    if request.method == "GET" and not request.body:
        return key
    return f"{key} {request.method} {digest(request.body)}"


def headers_digest(headers: Mapping[str, str] | None) -> str:
    """Return a hash of those headers that can change the response, or "" if there are none."""
    if not headers:
        return ""
    telling = {name: value for name, value in headers.items() if not _INCIDENTAL.fullmatch(name)}
    return digest(_encode(telling)) if telling else ""


def page_key(request: StoredRequest, final_url: str) -> str:
    """Return the key of a parser's page. Redirects can bring many requests to one page.

    Two POSTs that redirect to one URL may see different pages there, so a POST keeps its own URL.
    """
    url = final_url if request.method == "GET" else request.url
    return f"{request.parser} {url_key(url, request)}"


def place_of(request: StoredRequest) -> str:
    """Return what a later run knows the request's page by, if it is not redirected."""
    instance = headers_digest(request.headers) + request.link
    return f"{page_key(request, request.url)} {instance}".rstrip()


def with_repeat_keys(
    requests: list[StoredRequest], source: StoredRequest | None, site_args: object
) -> list[StoredRequest]:
    """Give a `repeat_key` to each request that is to be parsed even if its page was seen before.

    `source` is the request whose parser made them.
    """
    links: Counter[str] = Counter()  # how many of the requests so far lead to each URL
    keyed = requests.copy()
    for index, request in enumerate(requests):
        if request.repeat is None and (not request.args or request.args == site_args):
            continue
        links[request.url] += 1
        if request.repeat:
            # Each link is a request of its own, and the same one if its page is parsed again.
            origin = (source.url, source.args) if source else None
            facts = links[request.url], request.args, origin
            request = replace(request, repeat_key=digest(_encode(facts)))
        elif request.repeat is None and _has_dict(request):
            request = _keyed_by_its_dict(request, source)
        if request.repeat_key:
            link = [place_of(source) if source else None, request.url, links[request.url]]
            keyed[index] = replace(request, link=digest(_encode(link)))
    return keyed


def _keyed_by_its_dict(request: StoredRequest, source: StoredRequest | None) -> StoredRequest:
    """Have the page parsed once for each dict, unless that could go on for ever.

    Suppose that pages A and B link to each other, and each adds a field to the dict. Every visit
    would make a new dict, and so a new request. So a changed dict gets no key when it comes back
    to a parser that it has been through, and the request is then dropped like any other repeat.
    """
    been_through: list[str] = []
    if source and _has_dict(source):
        been_through = [*source.via, source.parser]
        is_unchanged = bool(source.repeat_key) and source.args == request.args
        if request.parser in been_through and not is_unchanged:
            return request
    via = tuple(dict.fromkeys(been_through))
    return replace(request, repeat_key=digest(_encode(request.args)), via=via)


def with_keys(job: Job, request: StoredRequest, *, has_own_args: bool) -> Job:
    """Give a job, whose key is its URL's, the keys by which the store finds its repeats.

    The store drops a job whose `key` it has seen. If the job's `variant` is new all the same, it
    counts the drop, or with `repeat` queues the job after all. It marks the `alias` as seen too.
    """
    by_url = job.key
    by_request = f"{by_url} {request.parser}{headers_digest(request.headers)}"
    agent = request.headers.get("User-Agent") if request.headers else None
    if request.proxy:  # it counts as a User-Agent does, since links may pick one at random
        agent = f"{agent} {request.proxy}"
    if request.statuses or request.on_error:  # they are lost in a merge, so it must be counted
        agent = f"{agent} {request.statuses} {request.on_error}"
    if request.render:
        agent = f"{agent} {request.actions}"
    variant = ""
    if request.repeat_key:
        variant = f"{by_request} {request.repeat_key}"
    elif has_own_args or agent:
        variant = f"{by_request} {digest(_encode([request.args, agent]))}"
    if request.repeat is False:  # any earlier request for the URL makes this one a repeat
        return replace(job, variant=variant, alias=by_request)
    return replace(
        job, key=by_request, variant=variant, alias=by_url, repeat=bool(request.repeat_key)
    )


def _has_dict(request: StoredRequest) -> bool:
    return any(isinstance(value, dict) and value for value in (request.args or {}).values())
