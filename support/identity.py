"""What makes two requests the same, and when a page is parsed more than once.

A request is known by its method, URL, body, parser and own headers. Its arguments do not make it
another request, unless they hold a record (a dict) or it says `repeat=True`.
"""

import hashlib
import re
from collections import Counter

import msgspec

from model.job import Job
from model.stored_request import FetchState, StoredRequest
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
    return hashlib.blake2b(data, digest_size=16).hexdigest()


def url_key(url: str, visit: StoredRequest) -> str:
    """The key of what is downloaded: the method, the URL and the body."""
    key = dedupe_key(url)
    if visit.kind != "page":
        key = f"{visit.kind} {key}"
    if visit.method == "GET" and not visit.body:
        return key
    return f"{key} {visit.method} {digest(visit.body)}"


def headers_digest(visit: StoredRequest) -> str:
    if not visit.headers:
        return ""
    telling = {k: v for k, v in visit.headers.items() if not _INCIDENTAL.fullmatch(k)}
    return digest(_encode(telling)) if telling else ""


def page_key(trip: FetchState) -> str:
    """The key of a parser's page. Redirects can bring many requests to one page.

    A POST's result is its own, wherever it shows.
    """
    visit = trip.visit
    return f"{visit.parser} {url_key(trip.url if visit.method == 'GET' else visit.url, visit)}"


def instance_of(visit: StoredRequest) -> str:
    """What tells apart the times that one parser is given one page, in this run and the next."""
    return headers_digest(visit) + visit.link


def place_of(visit: StoredRequest) -> str:
    """The place that the request's page has among a run's pages, if it is not redirected."""
    return f"{visit.parser} {url_key(visit.url, visit)} {instance_of(visit)}".rstrip()


def mark_repeats(
    visits: list[StoredRequest], source: StoredRequest | None, site_args: object
) -> None:
    """Give a `repeat_key` to each request that is to be parsed even if its page was seen before.

    `source` is the request whose parser made them. A record is followed from parser to parser,
    but not back into a parser that it has been through, unless it is unchanged. That is what
    keeps a cycle of links from going on for ever.
    """
    earlier = [*source.via, source.parser] if source and _has_record(source) else []
    links: Counter[str] = Counter()
    for visit in visits:
        if visit.repeat is None and (not visit.args or visit.args == site_args):
            continue
        links[visit.url] += 1
        if visit.repeat:
            # Each link is a request of its own, and the same one if its page is parsed again.
            facts = links[visit.url], visit.args, source and (source.url, source.args)
            visit.repeat_key = digest(_encode(facts))
        elif visit.repeat is None and _has_record(visit):
            is_passed_on = source is not None and source.repeat_key and source.args == visit.args
            if is_passed_on or visit.parser not in earlier:
                visit.repeat_key = digest(_encode(visit.args))
                visit.via = tuple(dict.fromkeys(earlier))
        if visit.repeat_key:
            visit.link = digest(_encode([source and place_of(source), visit.url, links[visit.url]]))


def set_keys(job: Job, visit: StoredRequest, *, has_own_args: bool) -> None:
    """Give a job, whose key is its URL's, the keys by which the store finds its repeats."""
    request = f"{job.key} {visit.parser}{headers_digest(visit)}"
    agent = visit.headers and visit.headers.get("User-Agent")
    if visit.repeat_key:
        job.variant, job.repeat = f"{request} {visit.repeat_key}", True
    elif has_own_args or agent:
        job.variant = f"{request} {digest(_encode([visit.args, agent]))}"
    # The URL's own key is marked as seen too, for the requests that say `repeat=False`.
    if visit.repeat is False:
        job.alias = request
    else:
        job.key, job.alias = request, job.key


def _has_record(visit: StoredRequest) -> bool:
    return any(isinstance(value, dict) and value for value in (visit.args or {}).values())
