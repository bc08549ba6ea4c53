"""From the requests that a parser returns to the jobs that the backlog stores."""

import json
import re
from collections.abc import Iterable
from typing import Any

import msgspec
from requests import PreparedRequest
from requests.structures import CaseInsensitiveDict

from crawler.request.parser_names import ParserNames
from crawler.request.scope import MAX_URL, Scope
from model.job import FailureRecord, Job, Outcome, check_priority
from model.reasons import FILTERS, TOO_DEEP
from model.request import Request
from model.settings import Settings, read_headers
from model.stored_request import StoredRequest
from support.arguments import check_json
from support.identity import digest, set_keys, url_key
from support.text import printable, redact
from support.urls import WEB_SCHEMES, Resolved, host_key, resolve, split_credentials

MAX_REMEMBERED = 100_000
_encode = msgspec.json.Encoder().encode


class Links:
    def __init__(
        self,
        settings: Settings,
        scope: Scope,
        names: ParserNames,
        site_args: dict[str, Any] | None = None,
        *,
        is_from_0_1: bool = False,
    ) -> None:
        """A run that release 0.1.0 began knows its requests by their URLs alone."""
        self.names = names
        self.is_from_0_1 = is_from_0_1
        self._site_args = site_args or None
        self._settings = settings
        self._scope = scope
        # Most links on a page were on the last page too. This spares the store from seeing them.
        self._stored: set[str] = set()

    def describe(self, request: Request, base: str, encoding: str = "utf-8") -> StoredRequest:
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
        visit = StoredRequest(url, self.names.name(request.parser))
        if request.args:
            check_json(request.args, f"the args for {visit.parser}")
            visit.args = dict(request.args)
        if request.priority:
            check_priority(request.priority)
            visit.priority = request.priority
        if request.repeat is not None:
            visit.repeat = bool(request.repeat)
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

    def admit(self, visits: Iterable[StoredRequest], parent: str, depth: int) -> list[Job]:
        """A link that is refused becomes a job too, so that `failures` can say why."""
        jobs = []
        for visit in visits:
            is_plain = not (visit.repeat_key or visit.headers) and visit.args == self._site_args
            key = url_key(visit.url, visit)
            if is_plain and f"{key} {visit.parser}" in self._stored:
                continue
            visit.parent, visit.depth = parent, depth
            refusal = self.refusal(visit)
            if refusal and f"{refusal} {key}" in self._stored:
                continue
            job = self.job(visit, refusal, key)
            if (job.variant or job.key) not in self._stored:
                jobs.append(job)
        return jobs

    def job(self, visit: StoredRequest, refusal: str, key: str = "") -> Job:
        key = key or url_key(visit.url, visit)
        if refusal and refusal not in FILTERS:
            if len(key) > MAX_URL:
                key, visit.url = digest(key.encode()), visit.url[:200] + "..."
            visit = StoredRequest(visit.url, visit.parser, parent=visit.parent)
        job = Job("" if refusal else host_key(visit.url), self.payload(visit), key, visit.priority)
        if refusal in ("", TOO_DEEP) and not self.is_from_0_1 and "sitemap" not in visit.kind:
            set_keys(job, visit, has_own_args=visit.args not in (None, self._site_args))
        if refusal in FILTERS:
            # It gets a key of its own, as a sitemap, a shorter path, a start URL's redirect or
            # another command may yet bring it in.
            job.key = f"{refusal} {job.variant if job.repeat else job.key}"
            job.variant, job.alias, job.repeat = "", "", False
        job.refusal = refusal
        # A page's depth is that of the shortest way to it. That is certain only if each level
        # ends before the next begins, and it matters only where there is a limit.
        has_limit = self._settings.depth is not None
        job.parked = has_limit and visit.depth > 0 and visit.kind != "sitemap"
        return job

    @staticmethod
    def payload(visit: StoredRequest) -> str:
        return _encode(visit).decode()

    def refusal(self, visit: StoredRequest) -> str:
        """Why the request must be skipped, or "". What the user starts from never is."""
        if not visit.parent:
            return ""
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
                keys = [job.variant or job.key for job in outcome.jobs]
                self._stored.update([key for key in keys if len(key) < 300])


def skipped_key(skip: FailureRecord) -> str:
    """Return the key that a filtered link would have been queued under, or "" if it was."""
    return skip.key.removeprefix(f"{skip.reason} ") if skip.key.startswith(skip.reason) else ""


def _describe_exchange(request: Request, visit: StoredRequest) -> None:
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
