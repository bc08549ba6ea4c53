"""Runs a site's login before the rest, on a queue in memory, so that no password is stored."""

from msgspec.structs import replace

from crawler.lifecycle.side_crawl import side_crawl
from crawler.wiring import Parts
from engine.protocols import Crawler
from model.errors import SkitterError
from model.job import Job, Outcome, State
from model.metadata import LOGGED_IN
from model.request import ParseResult, Request
from model.stored_request import decode_request
from page.page import Page
from persist.items import read_items

MAX_STEPS = 20


class LoginCrawler:
    """A crawler that follows only the login's own requests, and keeps the others for later."""

    def __init__(self, crawler: Crawler) -> None:
        self.fetch = crawler.fetch
        self.parse = crawler.parse
        self.later: list[Job] = []
        self._crawler = crawler
        self._steps = 0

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
    crawler = LoginCrawler(parts.crawler)
    with side_crawl(parts, crawler, parts.links.admit([first], "", 0)) as outcomes:
        for failure in outcomes.failures():
            url = decode_request(failure.payload).url.partition("?")[0]
            raise SkitterError(f"the login failed at {url}: {failure.reason}")
        if any(read_items(outcomes)):
            raise SkitterError(
                "a login's parsers cannot give items: request the page again after it"
            )
        parts.store.add(crawler.later)
        _, metadata = outcomes.metadata_since()
        parts.store.commit([], metadata | {LOGGED_IN: "yes"})


def _is_login(job: Job) -> bool:
    return decode_request(job.payload).kind == "login"
