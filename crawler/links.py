"""From the requests that a parser returns to the jobs that the backlog stores."""

import hashlib
import json
import re
from collections.abc import Iterable
from typing import Any

import msgspec
from requests import PreparedRequest
from requests.structures import CaseInsensitiveDict

from crawler.scope import MAX_URL, OUT_OF_SCOPE, Scope
from model.arguments import check_json
from model.job import Job, Outcome, check_priority
from model.request import Request
from model.settings import Settings, read_headers
from model.text import printable, redact
from model.urls import WEB_SCHEMES, Resolved, dedupe_key, lane_of, resolve, split_credentials
from model.visit import Visit
from parser.names import ParserNames

TOO_DEEP = "deeper than --depth"
PAGE_LIMIT = "beyond --max-pages"
MAX_REMEMBERED = 100_000
_encode = msgspec.json.Encoder().encode


class Links:
    def __init__(self, settings: Settings, scope: Scope, names: ParserNames) -> None:
        self.names = names
        self._settings = settings
        self._scope = scope
        # Most links on a page were on the last page too. This spares the store from seeing them.
        self._stored: set[str] = set()

    def describe(self, request: Request, base: str, encoding: str = "utf-8") -> Visit:
        """The request as plain data. Raise if it cannot be stored."""
        if not isinstance(request, Request):
            is_link = isinstance(request, str)
            raise TypeError(
                f"ParseResult.requests holds a {type(request).__name__}, not a Request. "
                + ("Use page.follow(css, parser)." if is_link else "Items go in items=[...].")
            )
        if not isinstance(request.url, str):
            raise TypeError(f"a Request's URL must be a string, not {request.url!r}")
        url = request.url if type(request.url) is Resolved else resolve(base, request.url, encoding)
        url = split_credentials(str(url))[0] if url else f"({printable(redact(request.url[:200]))})"
        visit = Visit(url, self.names.name(request.parser))
        if request.args:
            check_json(request.args, f"the args for {visit.parser}")
            visit.args = dict(request.args)
        if request.priority:
            check_priority(request.priority)
            visit.priority = request.priority
        if request.download:
            visit.kind = "file"
        elif self._settings.render if request.render is None else request.render:
            visit.render = True
            # To a script, what follows "#/" or "#!" is another page.
            visit.url += "".join(re.findall(r"#[/!].*", request.url))
        if (
            request.method
            or request.headers
            or request.data is not None
            or request.json is not None
        ):
            _describe_exchange(request, visit)
        return visit

    def admit(self, visits: Iterable[Visit], parent: str, depth: int) -> list[Job]:
        """A link that is refused becomes a job too, so that `failures` can say why."""
        limit, jobs = self._settings.depth, []
        for visit in visits:
            key = visit_key(visit.url, visit)
            if key in self._stored:
                continue
            visit.parent, visit.depth = parent, depth
            refusal = self._refusal(visit) if parent else ""
            if refusal == OUT_OF_SCOPE:
                # Under a key of its own: the host may yet join the scope, by a start URL's
                # redirect.
                if (key := f"{OUT_OF_SCOPE} {key}") in self._stored:
                    continue
            elif refusal and len(key) > MAX_URL:
                key, visit.url = _digest(key.encode()), visit.url[:200] + "..."
            if refusal:
                visit = Visit(visit.url, visit.parser, parent=parent)
            job = Job(
                "" if refusal else lane_of(visit.url), self.payload(visit), key, visit.priority
            )
            job.refusal = refusal
            # A page's depth is that of the shortest way to it. That is certain only if each level
            # ends before the next begins, and it matters only where there is a limit.
            job.parked = limit is not None and depth > 0 and visit.kind != "sitemap"
            jobs.append(job)
        return jobs

    @staticmethod
    def payload(visit: Visit) -> str:
        return _encode(visit).decode()

    def _refusal(self, visit: Visit) -> str:
        if not visit.url.startswith(WEB_SCHEMES):
            return "not an http or https URL"
        is_page = visit.kind == "page"  # files and sitemaps often live on another host
        if refusal := self._scope.refusal(visit.url, any_host=not is_page, is_link=is_page):
            return refusal
        limit = self._settings.depth
        return TOO_DEEP if is_page and limit is not None and visit.depth > limit else ""

    def remember(self, stored: list[Outcome]) -> None:
        if len(self._stored) > MAX_REMEMBERED:
            self._stored.clear()
        for outcome in stored:
            if len(outcome.jobs) < MAX_REMEMBERED:
                self._stored.update([job.key for job in outcome.jobs if len(job.key) < 200])


def visit_key(url: str, visit: Visit) -> str:
    """Requests with the same method, URL and body are one request."""
    key = dedupe_key(url)
    if visit.kind != "page":
        key = f"{visit.kind} {key}"
    return (
        key
        if visit.method == "GET" and not visit.body
        else f"{key} {visit.method} {_digest(visit.body)}"
    )


def _describe_exchange(request: Request, visit: Visit) -> None:
    has_body = request.data is not None or request.json is not None
    visit.method = (request.method or ("POST" if has_body else "GET")).upper()
    if not re.fullmatch("[A-Z-]+", visit.method):
        raise ValueError(f"{request.method!r} is not an HTTP method")
    draft = PreparedRequest()
    draft.method, draft.headers = (
        visit.method,
        CaseInsensitiveDict(read_headers(request.headers or {})),
    )
    if request.json is not None:
        if request.data is not None:
            raise ValueError("a Request takes data or json, not both")
        check_json(request.json, "the request's json")
        draft.body = json.dumps(request.json)
        draft.headers.setdefault("Content-Type", "application/json")
    elif isinstance(request.data, str | bytes | dict | list | tuple):
        draft.prepare_body(request.data, None)
    elif has_body:
        raise TypeError("a Request's data must be text, bytes, a dict or a list of pairs")
    body: Any = draft.body or b""
    visit.body = body.encode() if isinstance(body, str) else body
    draft.headers.pop("Content-Length", None)
    visit.headers = {name.title(): str(value) for name, value in draft.headers.items()} or None


def _digest(data: bytes) -> str:
    return hashlib.blake2b(data, digest_size=16).hexdigest()
