"""Fetches a job's page. It decides which request to make, and what the response amounts to.

One call makes one request. A job that needs another, for robots.txt or a redirect, goes back to
the frontier as AGAIN, so that the rate and the in-flight limit hold for every request.
"""

import time
from dataclasses import dataclass

from msgspec.structs import replace

from crawler.plan import Plan
from crawler.request import challenges, redirects, responses
from crawler.request.cache import Caching
from crawler.request.errors import ErrorHandler
from crawler.request.hooks import Hooks
from crawler.request.memory import LARGE, ParseBudget
from crawler.request.parser_names import BUILT_IN
from crawler.request.rendering.browser import Browser
from crawler.request.robots import RobotsPolicy
from crawler.request.sitemaps import SITEMAP_SIZE, Sitemaps
from crawler.scope.scope import Scope
from fetcher.errors import FetchError, TransientError, not_a_page
from fetcher.fetcher import Fetcher
from model.http import (
    PAGE_TYPES,
    HttpRequest,
    HttpResponse,
    is_accepted,
    is_refreshing_text,
    media_type,
)
from model.job import Job, Outcome, ProblemKind, State
from model.reasons import CHALLENGE, LOGGED_OUT, NO_ROBOTS
from model.stored_request import CrawlJob
from page.page import Page, file_item
from persist.page_cache import CachedPage
from support.identity import headers_digest
from support.urls import resolve


@dataclass(frozen=True)
class Downloader:
    """Gives a job's page, or the outcome that takes its place."""

    plan: Plan
    scope: Scope
    fetcher: Fetcher
    hooks: Hooks
    robots: RobotsPolicy
    cache: Caching
    sitemaps: Sitemaps
    browser: Browser
    budget: ParseBudget
    errors: ErrorHandler

    def fetch(self, job: CrawlJob) -> Page | Outcome:
        """Download the page, wait for the memory to parse it, and check that it is the page."""
        shared = self.cache.from_this_run(job) if job.is_cached else None
        response = shared or self._download(job)
        if isinstance(response, Outcome):
            return response
        if len(response.body) > LARGE:
            response = self.budget.reserve(job, response)
        page = _page_of(job, response)
        if job.may_be_rendered and self.browser.is_needed(job, page):
            return self._rendered(job, response)
        return self._checked(job, response, page)

    def _download(self, job: CrawlJob) -> HttpResponse | Outcome:
        for_robots = job.allowed_url != job.url and self.robots.must_read(job)
        cached = None if for_robots else self.cache.find(job)
        request = self._next_request(job, for_robots, cached)
        if isinstance(request, Outcome):
            return request
        try:
            response = self.fetcher.fetch(request)
        except FetchError as error:
            return self._after_error(job, error, request.proxy, for_robots)
        return (
            self.robots.read(job, response)
            if for_robots
            else self._check_status(job, response, cached)
        )

    def can_await(self, job: Job) -> bool:
        """Say whether `fetch_async` can do the job. The others need a thread."""
        if not isinstance(job, CrawlJob) or job.request.render or job.request.kind == "file":
            return False
        has_socks = (job.request.proxy or "").startswith("socks")
        return not (self.fetcher.must_block or has_socks or job.failure)

    async def fetch_async(self, job: CrawlJob) -> Page | Outcome:
        """Do what `fetch` does, with its waits awaited."""
        shared = self.cache.from_this_run(job) if job.is_cached else None
        response = shared or await self._download_async(job)
        if isinstance(response, Outcome):
            return response
        if len(response.body) > LARGE:
            response = await self.budget.reserve_async(job, response)
        page = _page_of(job, response)
        if job.may_be_rendered and self.browser.is_needed(job, page):
            import asyncio

            return await asyncio.to_thread(self._rendered, job, response)
        return self._checked(job, response, page)

    async def _download_async(self, job: CrawlJob) -> HttpResponse | Outcome:
        for_robots = job.allowed_url != job.url and self.robots.must_read(job)
        cached = None if for_robots else self.cache.find(job)
        request = self._next_request(job, for_robots, cached)
        if isinstance(request, Outcome):
            return request
        try:
            response = await self.fetcher.fetch_async(request)
        except FetchError as error:
            return self._after_error(job, error, request.proxy, for_robots)
        return (
            self.robots.read(job, response)
            if for_robots
            else self._check_status(job, response, cached)
        )

    def _next_request(
        self, job: CrawlJob, for_robots: bool, cached: CachedPage | None
    ) -> HttpRequest | Outcome:
        if not for_robots and job.request.kind == "find sitemaps":
            return self.sitemaps.found(job, self.robots.sitemaps(job.url))
        if not for_robots and job.allowed_url != job.url and self.robots.allows(job.url) is False:
            return redirects.not_followed(
                job, self.robots.outcome_of_forbidden(job, job.url), self.plan
            )
        try:
            if for_robots:
                return self.robots.request_for(job)
            request = self.fetcher.prepare(self._page_request(job, cached))
            if self.hooks.has_before:
                return self.hooks.before_request(request, self.robots.crawl_delay(job.url) or 0.0)
            return request
        except FetchError as error:  # the host is a private address
            return self._after_error(job, error, None, for_robots)

    def _page_request(self, job: CrawlJob, cached: CachedPage | None) -> HttpRequest:
        request, settings = job.request, self.plan.settings
        body, headers = request.body, request.headers or {}
        if job.redirects:
            body, headers = redirects.what_to_resend(job)
        if cached:
            headers = headers | self.cache.validators(cached)
        timeout, max_size, folder = settings.timeout, settings.max_size, None
        if request.kind == "file":
            timeout, max_size = settings.file_timeout, settings.max_file_size
            folder = self.plan.folder.path / "files"
        elif request.kind == "sitemap":
            max_size = SITEMAP_SIZE
        timeout = request.timeout or timeout
        return HttpRequest(
            job.url,
            "HEAD" if job.asks_head_first else job.method,
            body,
            headers,
            timeout=timeout,
            deadline=time.monotonic() + timeout - job.seconds_spent,
            max_size=max_size,
            proxy=request.proxy,
            accepts=job.accepts,
            is_private=request.kind == "login",
            variant=headers_digest(request.headers) if request.headers else "",
            save_under=folder,
            referrer=job.referrer,
        )

    def _check_status(
        self, job: CrawlJob, response: HttpResponse, cached: CachedPage | None
    ) -> HttpResponse | Outcome:
        """Return the response if its status says that it holds the page."""
        if response.status == 304 and cached:
            return self.cache.unchanged(job, cached, response)
        is_success, is_sitemap = 200 <= response.status < 300, job.request.kind == "sitemap"
        if is_success and not job.asks_head_first:
            return self.sitemaps.read(job, response.body) if is_sitemap else response
        if self._is_wanted(job, response.status):
            return replace(response, location=None)
        if self.hooks.has_after and not (job.asks_head_first or is_sitemap):
            page = Page(job.url, response.body, response.headers, response.status)
            if outcome := self._show_to_hook(job, page):
                return outcome
        if response.location is not None:
            return redirects.follow(job, response, response.location, self.plan, self.scope)
        if job.asks_head_first and not responses.is_overload(response):
            # It is a page, or else the server does not answer HEAD properly.
            spent = job.seconds_spent + response.seconds
            return Outcome(replace(job, asks_head_first=False, seconds_spent=spent), State.AGAIN)
        if response.status == 404 and (others := self.sitemaps.instead_of(job)):
            return others
        return responses.of_status(job, response, self.plan, self.plan.needs_session(job.request))

    def _is_wanted(self, job: CrawlJob, status: int) -> bool:
        """Say whether the parser has asked for responses with this status."""
        if job.asks_head_first or "sitemap" in job.request.kind:
            return False
        # The site's statuses must not make a refused login look good, or a missing file an item.
        is_exempt = job.request.kind == "login" or BUILT_IN.get(job.request.parser) is file_item
        return status in job.request.statuses or (
            status in self.plan.settings.statuses and not is_exempt
        )

    def _rendered(self, job: CrawlJob, response: HttpResponse) -> Page | Outcome:
        status = response.status
        try:
            response = self.browser.render(job, response)
        except FetchError as error:
            return self._not_rendered(job, response, error)
        if response.status == 404 != status and not self._is_wanted(job, 404):  # it says so itself
            return responses.of_status(job, response, self.plan, has_session=False)
        if response.location:  # a script has left the page
            target = response.location
            return redirects.follow(job, response, target, self.plan, self.scope, by_page=True)
        return self._checked(job, response, _page_of(job, response))

    def _not_rendered(
        self, job: CrawlJob, response: HttpResponse, error: FetchError
    ) -> Page | Outcome:
        """If nobody asked for the browser, and the HTML has content, keep that as partial."""
        from page.shells import has_content

        outcome = responses.of_error(job, error, self.plan.settings)
        if outcome.state is not State.FAILED or job.request.render:
            return outcome
        page = _page_of(job, response)
        if not has_content(page.document):
            return outcome
        page.mark_partial(f"read without its scripts: {error}")
        return self._checked(job, response, page)

    def _checked(self, job: CrawlJob, response: HttpResponse, page: Page) -> Page | Outcome:
        """Return the page, unless a captcha or the like came in its place."""
        if job.is_cached and response.from_cache:  # it has been through the checks below
            is_there = response.url == job.url
            return page if is_there else Outcome(replace(job, url=response.url), State.AGAIN)
        is_html = media_type(response.headers) in PAGE_TYPES
        is_success = response.status < 300
        if self.hooks.has_after and (outcome := self._show_to_hook(job, page)):
            return outcome
        if is_success and (outcome := self._check_content(job, response, page, is_html)):
            return outcome
        if not response.from_cache:
            self.cache.keep(job, page)
        return page

    def _show_to_hook(self, job: CrawlJob, page: Page) -> Outcome | None:
        try:
            self.hooks.after_response(page)
        except Exception as error:
            return self.errors.outcome_of(job, error, page)
        return None

    def _check_content(
        self, job: CrawlJob, response: HttpResponse, page: Page, is_html: bool
    ) -> Outcome | None:
        """Return the outcome for a challenge, a refresh, or a login form."""
        shown = page
        if page.path and is_html and page.path.stat().st_size <= challenges.MAX_CHALLENGE:
            shown = Page(job.url, page.path.read_bytes(), page.headers)
        is_checked = not self.plan.settings.keep_challenges
        if is_checked and challenges.is_challenge(job.url, shown.headers, shown.body):
            return responses.refusal(job, CHALLENGE)
        target = None
        if not page.path and (is_html or is_refreshing_text(page.headers)):
            target = page.refresh_url()
            if target and resolve(job.url, target) in (None, job.url.partition("#")[0]):
                target = None
        if target:
            response = replace(response, status=303)
            return redirects.follow(job, response, target, self.plan, self.scope, by_page=True)
        if not is_html:
            if is_accepted(page.headers, job.accepts):
                return None
            return responses.of_error(job, not_a_page(page.headers), self.plan.settings)
        needs_session = self.plan.has_credentials and job.request.kind != "login"
        if needs_session and challenges.is_login_form(job.request.url, shown):
            return responses.refusal(job, LOGGED_OUT, ProblemKind.LOGGED_OUT)
        return None

    def _after_error(
        self, job: CrawlJob, error: FetchError, proxy: str | None, for_robots: bool
    ) -> Outcome:
        proxies = self.fetcher.proxies
        if proxy and proxies.blame(proxy, error):
            job = replace(job, proxies_tried=job.proxies_tried + 1)
            if job.proxies_tried < len(proxies.listed):
                return Outcome(job, State.AGAIN, str(error))  # a dead proxy costs the page no retry
        if for_robots and job.request.proxy and isinstance(error, TransientError):
            # The fault may be that proxy's, so the host's other requests get their own tries.
            error = TransientError(f"{NO_ROBOTS}: {error}")
        elif for_robots:
            return self.robots.failed(job, error)
        if job.asks_head_first and isinstance(error, TransientError):
            return Outcome(replace(job, asks_head_first=False), State.AGAIN)  # some hang up on HEAD
        return responses.of_error(job, error, self.plan.settings)


def _page_of(job: CrawlJob, response: HttpResponse) -> Page:
    seen = response.rendering
    url = seen.url if seen else job.url
    return Page(url, response.body, response.headers, response.status, response.path, seen)
