"""What makes two requests the same, and when a page is parsed more than once.

A request is known by its method, URL, body, parser and own headers. Its arguments do not make it
another request, unless they hold a record (a dict) or it says `repeat=True`.
"""

import hashlib
import re
from collections import Counter
from collections.abc import Mapping

import msgspec
from msgspec.structs import replace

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

    A POST's result is its own, wherever it shows.
    """
    url = final_url if request.method == "GET" else request.url
    return f"{request.parser} {url_key(url, request)}"


def place_of(request: StoredRequest) -> str:
    """Return the place that the request's page has among a run's pages, if it is not redirected."""
    instance = headers_digest(request.headers) + request.link
    return f"{page_key(request, request.url)} {instance}".rstrip()


def with_repeat_keys(
    requests: list[StoredRequest], source: StoredRequest | None, site_args: object
) -> list[StoredRequest]:
    """Give a `repeat_key` to each request that is to be parsed even if its page was seen before.

    `source` is the request whose parser made them. A record is followed from parser to parser,
    but not back into a parser that it has been through, unless it is unchanged. That is what
    keeps a cycle of links from going on for ever.
    """
    earlier = [*source.via, source.parser] if source and _has_record(source) else []
    links: Counter[str] = Counter()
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
        elif request.repeat is None and _has_record(request):
            is_passed_on = source is not None and source.repeat_key and source.args == request.args
            if is_passed_on or request.parser not in earlier:
                via = tuple(dict.fromkeys(earlier))
                request = replace(request, repeat_key=digest(_encode(request.args)), via=via)
        if request.repeat_key:
            link = [place_of(source) if source else None, request.url, links[request.url]]
            keyed[index] = replace(request, link=digest(_encode(link)))
    return keyed


def request_keys(key: str, request: StoredRequest, *, has_own_args: bool) -> tuple[str, str, str]:
    """Return a job's key, variant and alias, given the key of its URL. See model/job.py."""
    own_key = f"{key} {request.parser}{headers_digest(request.headers)}"
    agent = request.headers.get("User-Agent") if request.headers else None
    variant = ""
    if request.repeat_key:
        variant = f"{own_key} {request.repeat_key}"
    elif has_own_args or agent:
        variant = f"{own_key} {digest(_encode([request.args, agent]))}"
    # Both keys are marked as seen. A request that says `repeat=False` goes by its URL's.
    return (key, variant, own_key) if request.repeat is False else (own_key, variant, key)


def _has_record(request: StoredRequest) -> bool:
    return any(isinstance(value, dict) and value for value in (request.args or {}).values())
