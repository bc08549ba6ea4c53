"""Runs a site's login before the rest, on a queue in memory, so that no password is stored."""

import logging
import re

from msgspec.structs import replace

from crawler.lifecycle.side_crawl import side_crawl
from crawler.wiring import Parts
from engine.protocols import Crawler
from fetcher.policy.cookies import Cookies
from model.errors import SkitterError
from model.job import Job, Outcome, State
from model.metadata import LOGGED_IN
from model.reasons import FORBIDDEN
from model.request import ParseResult, Request
from model.stored_request import CrawlJob, decode_request
from page.page import Page
from persist.items import read_items
from support.urls import LOGIN_PATH, host_key, path_and_query

MAX_STEPS = 20
_TROUBLE = re.compile("(?<![a-z])err|fail|invalid|incorrect|wrong|denied|locked", re.IGNORECASE)

log = logging.getLogger("skitter")


class LoginCrawler:
    """A crawler that follows only the login's own requests, and keeps the others for later."""

    def __init__(self, crawler: Crawler, cookies: Cookies) -> None:
        self.parse = crawler.parse
        self.later: list[Job] = []
        self.last_urls: dict[str, str] = {}  # by payload: where each request's redirects led
        self._crawler = crawler
        self._cookies = cookies
        self._cookies_before: set[tuple[str, str]] = set()  # as they were when the form was sent
        self._steps = 0

    def fetch(self, job: Job) -> Page | Outcome:
        if not isinstance(job, CrawlJob):
            return self._crawler.fetch(job)
        self.last_urls[job.payload] = job.url
        if not job.redirects:
            self._cookies_before = self._cookies_for(job.url)
        result = self._crawler.fetch(job)
        if isinstance(result, Outcome) and result.reason == FORBIDDEN and self._has_let_us_in(job):
            log.warning(
                "robots.txt forbids %s, where the login leads, so no parser has checked that page.",
                job.url.partition("?")[0],
            )
            return Outcome(job, State.DONE)
        return result

    def _has_let_us_in(self, job: CrawlJob) -> bool:
        """Judge a posted form by its redirect alone: it sets a cookie, and leads somewhere new."""
        form = job.request
        if form.method == "GET" or job.method != "GET" or host_key(job.url) != host_key(form.url):
            return False
        target = path_and_query(job.url)
        is_back = job.url.partition("?")[0] in (
            form.url.partition("?")[0],
            form.parent.partition("?")[0],
        )
        if is_back or LOGIN_PATH.search(target) or _TROUBLE.search(target):
            return False
        return bool(self._cookies_for(job.url) - self._cookies_before)

    def _cookies_for(self, url: str) -> set[tuple[str, str]]:
        return {(cookie.name, cookie.value) for cookie in self._cookies.of_host(url)}

    def to_outcome(self, job: Job, page: Page, result: ParseResult) -> Outcome:
        outcome = self._crawler.to_outcome(job, page, result)
        self._steps += outcome.state is State.DONE
        if self._steps > MAX_STEPS:
            raise SkitterError(f"the login did not end within {MAX_STEPS} requests")
        self.later += [each for each in outcome.jobs if not _is_login(each)]
        # They lose their keys, as a login may ask for one page twice.
        jobs = [replace(each, key="", variant="") for each in outcome.jobs if _is_login(each)]
        record = replace(outcome.record, key="") if outcome.record else None
        return replace(outcome, jobs=jobs, record=record)


def log_in(parts: Parts, request: Request) -> None:
    """Log in, unless the run has done so. Its cookies are stored, so a resume is logged in."""
    if parts.store.get_metadata(LOGGED_IN):
        return
    first = replace(parts.links.describe(request, request.url), kind="login")
    crawler = LoginCrawler(parts.crawler, parts.fetcher.cookies)
    with side_crawl(parts, crawler, parts.links.admit([first], "", 0)) as outcomes:
        for failure in outcomes.failures():
            asked = decode_request(failure.payload).url.partition("?")[0]
            url = crawler.last_urls.get(failure.payload, asked).partition("?")[0]
            place = url if url == asked else f"{url}, where {asked} redirects"
            raise SkitterError(f"the login failed at {place}: {failure.reason}")
        if any(read_items(outcomes)):
            raise SkitterError(
                "a login's parsers cannot give items: request the page again after it"
            )
        parts.store.add(crawler.later)
        _, metadata = outcomes.metadata_since()
        parts.store.commit([], metadata | {LOGGED_IN: "yes"})


def _is_login(job: Job) -> bool:
    return decode_request(job.payload).kind == "login"
