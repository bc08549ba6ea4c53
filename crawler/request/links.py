"""Turns the requests that a parser returns into the jobs that the store keeps."""

from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from crawler.request.parser_names import ParserNames
from crawler.request.rendering.render_options import actions_of
from crawler.request.request_options import check_args, with_method_and_body, with_options
from crawler.request.typed_args import is_plain, with_tags
from crawler.scope.scope import MAX_URL, Scope
from model.job import FailureRecord, Job, Outcome, check_priority
from model.reasons import PROVISIONAL, TOO_DEEP
from model.request import Render, Request
from model.settings import Settings
from model.stored_request import StoredRequest, encode_request
from page.generic import parse_page
from support.identity import digest, url_key, with_keys
from support.text import printable, redact
from support.urls import (
    WEB_SCHEMES,
    Resolved,
    absolute,
    host_key,
    resolve,
    route_of,
    split_credentials,
)

MAX_REMEMBERED = 100_000


class Links:
    """Makes jobs of requests, and applies the crawl's scope, filters and depth to them."""

    def __init__(
        self,
        settings: Settings,
        scope: Scope,
        names: ParserNames,
        site_args: Mapping[str, object] | None = None,
        *,
        is_from_0_1: bool = False,
    ) -> None:
        self.names = names
        self.is_from_0_1 = is_from_0_1  # release 0.1.0 began the run, and knew requests by URL
        self._site_args = site_args or None
        self._settings = settings
        self._rendering = settings.rendering
        self.scope = scope
        # Most links on a page were on the last page too. This spares the store from seeing them.
        self._stored: set[str] = set()

    def describe(self, request: Request, base: str, encoding: str = "utf-8") -> StoredRequest:
        """Return the request as plain data, or raise if it cannot be stored."""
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
        parser = self.names.name(request.parser)
        args, has_tags = dict(request.args) if request.args else None, False
        if args and not is_plain(args):
            args, has_tags = with_tags(args, self.names, f"the args for {parser}"), True
        if request.priority:
            check_priority(request.priority)
        stored = StoredRequest(
            url,
            parser,
            args,
            priority=request.priority or 0,
            kind="file" if request.download else "page",
            repeat=None if request.repeat is None else bool(request.repeat),
            has_tags=has_tags,
        )
        if request.render or self._rendering or "#" in request.url:
            stored = self._with_rendering(stored, request)
        if request.statuses or request.on_error or (request.proxy, request.timeout) != (None, None):
            stored = with_options(stored, request, self.names)
        has_body = request.data is not None or request.json is not None
        if request.method or request.headers or has_body:
            return with_method_and_body(stored, request, has_body)
        return stored

    def listed(self, url: str, parser: str, args: dict[str, object] | None) -> StoredRequest:
        """Return the request for a URL from a seeds file or a sitemap."""
        stored = StoredRequest(url, parser, args)
        if self._rendering or "#" in url:
            return self._with_rendering(stored, Request(url, parse_page))
        return stored

    def _with_rendering(self, stored: StoredRequest, request: Request) -> StoredRequest:
        """Add how the page is rendered. Its URL keeps a route only if a script may read that."""
        url, route = stored.url.partition("#")[0], route_of(request.url)
        how = request.render if isinstance(request.render, Render) else self._rendering
        # Only a rendered page's own links are resolved with their routes.
        is_implied = bool(self._rendering or (route and type(request.url) is Resolved))
        render = is_implied if request.render is None else bool(request.render)
        if request.download or not stored.url.startswith(WEB_SCHEMES):
            return replace(stored, url=url if request.download else stored.url)
        if route and (render or self.names.find(stored.parser) is parse_page):
            url = absolute(url, route)
        actions = actions_of(how, self.names) if how and render else None
        return replace(stored, url=url, render=render, actions=actions)

    def checked(self, request: Request, base: str, encoding: str = "utf-8") -> StoredRequest:
        """Describe a request that a parser has given, and refuse args that its parser would."""
        stored = self.describe(request, base, encoding)
        check_args(request.parser, tuple(request.args or ()))
        return stored

    def admit(self, requests: Iterable[StoredRequest], parent: str, depth: int) -> list[Job]:
        """Return the jobs to queue. A skipped link is one too, so that `failures` can list it."""
        jobs = []
        for request in requests:
            key = url_key(request.url, request)
            has_extras = (
                request.repeat_key
                or request.headers
                or request.proxy
                or request.statuses
                or request.on_error
                or request.render
                or request.args != self._site_args
            )
            if not has_extras and f"{key} {request.parser}" in self._stored:
                continue
            request = replace(request, parent=parent, depth=depth)
            reason = self.skip_reason(request)
            if reason and f"{reason} {key}" in self._stored:
                continue
            job = self.skipped_job(request, key, reason) if reason else self.job(request, key)
            if (job.variant or job.key) not in self._stored:
                jobs.append(job)
        return jobs

    def set_aside(
        self, requests: list[StoredRequest], reasons: Iterable[str], parent: str
    ) -> tuple[list[StoredRequest], list[Job]]:
        """Return the requests that have no skip reason, and jobs that record the others."""
        kept, skips = [], []
        for request, reason in zip(requests, reasons, strict=True):
            if reason and not self.scope.skip_reason(request.url, any_host=request.kind != "page"):
                link = replace(request, parent=parent)
                skips.append(self.skipped_job(link, url_key(link.url, link), reason))
            else:
                kept.append(request)
        return kept, skips

    def job(self, request: StoredRequest, key: str) -> Job:
        """Return the job that fetches the request. `key` is that of its URL."""
        # A page's depth is that of the shortest way to it. With a limit on the depth, each level
        # must therefore end before the next begins, so the next one's jobs are parked.
        has_limit = self._settings.depth is not None
        is_below_the_start = request.depth > 0 and request.kind != "sitemap"
        parked = request.is_variant or (has_limit and is_below_the_start)
        host, payload = host_key(request.url), encode_request(request)
        job = Job(host, payload, key, request.priority, parked=parked)
        if self.is_from_0_1 or "sitemap" in request.kind:
            return job
        return with_keys(job, request, has_own_args=request.args not in (None, self._site_args))

    def skipped_job(self, request: StoredRequest, key: str, reason: str) -> Job:
        """Return the job that only records why the request is skipped."""
        if reason.startswith(PROVISIONAL):
            # A sitemap, a shorter path or a resume with other filters may yet let this link in.
            # So it is stored whole, and its key starts with the reason, to leave the real one free.
            if reason == TOO_DEEP:
                job = self.job(request, key)
                key = job.variant if job.repeat else job.key
            return Job(
                "", encode_request(request), f"{reason} {key}", request.priority, skip_reason=reason
            )
        # This link can never be fetched, so only what `failures` shows of it is stored.
        url = request.url
        if len(key) > MAX_URL:
            key, url = digest(key.encode()), url[:200] + "..."
        payload = encode_request(StoredRequest(url, request.parser, parent=request.parent))
        return Job("", payload, key, skip_reason=reason)

    def skip_reason(self, request: StoredRequest) -> str:
        """Return why the request must be skipped, or "". A start URL never is."""
        if not request.parent:
            return ""
        if not request.url.startswith(WEB_SCHEMES):
            return "not an http or https URL"
        is_page = request.kind == "page"  # files and sitemaps often live on another host
        url, args = request.url, request.args
        if reason := self.scope.skip_reason(url, any_host=not is_page, is_link=is_page, args=args):
            return reason
        limit = self._settings.depth
        return TOO_DEEP if is_page and limit is not None and request.depth > limit else ""

    def remember(self, committed: list[Outcome]) -> None:
        """Note which links the store now has, so that `admit` can drop them by itself."""
        if len(self._stored) > MAX_REMEMBERED:
            self._stored.clear()
        for outcome in committed:
            if 0 < len(outcome.jobs) < MAX_REMEMBERED:
                keys = [job.variant or job.key for job in outcome.jobs]
                self._stored.update([key for key in keys if len(key) < 300])


def item_skip(url: str, parent: str, reason: str) -> Job:
    """Return the job that records why a page that was parsed has no item."""
    payload = encode_request(StoredRequest(url, parent=parent))
    return Job("", payload, f"no item {digest(url.encode())}", skip_reason=reason)


def skipped_key(skip: FailureRecord) -> str:
    """Return the key that a skipped link would have if it were let in.

    A link that was queued first, and skipped by a resume's filters, already has it, and gives "".
    """
    return skip.key.removeprefix(f"{skip.reason} ") if skip.key.startswith(skip.reason) else ""
