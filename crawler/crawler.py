"""The steps of a page. The frontier prepares it, and a worker fetches, parses and ends it.

Each step hands the work to one part, and turns whatever goes wrong there into an outcome.
"""

from dataclasses import dataclass

from msgspec.structs import replace

from crawler.parsing.hints import Hints
from crawler.parsing.results import Parsers
from crawler.request import responses
from crawler.request.blocks import Blocks
from crawler.request.cache import Caching
from crawler.request.downloader import Downloader
from crawler.request.errors import ErrorHandler
from crawler.request.links import Links
from crawler.request.memory import ParseBudget
from crawler.request.missing_parsers import MissingParsers
from crawler.request.probe import Prober
from crawler.request.robots import RobotsPolicy
from crawler.shared_state import SharedState
from model.http import is_transient
from model.job import HostProblem, Job, Outcome, ProblemKind, State
from model.request import ParseResult
from model.settings import Settings
from model.stored_request import CrawlJob, StoredRequest, decode_request
from page.generic import may_be_a_file, parse_page, wanted_types
from page.page import Page
from scheduler.retry import retry_or_fail


@dataclass(frozen=True)
class PageCrawler:
    """The real `Crawler` of engine/protocols.py. All workers share one."""

    settings: Settings
    downloader: Downloader
    parsers: Parsers
    prober: Prober
    robots: RobotsPolicy
    blocks: Blocks
    cache: Caching
    budget: ParseBudget
    state: SharedState
    links: Links
    missing: MissingParsers
    errors: ErrorHandler
    hints: Hints

    def prepare(self, jobs: list[Job]) -> list[Job | Outcome]:
        """Decode jobs just claimed, and end those that need no request and so no tick."""
        self.state.catch_up_with_other_nodes()  # they may have got a cookie that these jobs need
        prepared: list[Job | Outcome] = []
        without_parser = []
        for job in jobs:
            request = decode_request(job.payload)
            parser = self.links.names.find(request.parser) if request.parser else None
            if request.parser and parser is None:
                without_parser.append((job, request.parser))
            else:
                prepared.append(self._prepare_one(job, request, is_bare_url=parser is parse_page))
        if without_parser:
            prepared += self.missing.leave(without_parser)
        return prepared

    def fetch(self, job: Job) -> Page | Outcome:
        if not isinstance(job, CrawlJob):
            return self.prober.send(job)
        if job.failure:
            return self._call_on_error(job, job.failure)
        if self.state.stopped and (reason := self.state.skip_reason(job)):
            return Outcome(job, State.SKIPPED, reason)
        try:
            page = self.downloader.fetch(job)
        except BaseException as error:
            page = self.errors.outcome_of(job, error)
        return self._finish(job, page) if isinstance(page, Outcome) else page

    def parse(self, job: Job, page: Page) -> ParseResult | Outcome:
        assert isinstance(job, CrawlJob)
        if self.hints.is_due(job.request.parser):
            page.watch()
        result: ParseResult | Outcome
        try:
            result = self.parsers.parse(job, page)
        except BaseException as error:
            result = self._finish(job, self.errors.outcome_of(job, error, page), page)
        if page.selections is not None:
            self.hints.add(job.request.parser, page, result)
        return result

    def to_outcome(self, job: Job, page: Page, result: ParseResult) -> Outcome:
        assert isinstance(job, CrawlJob)
        try:
            outcome = self.parsers.to_outcome(job, page, result)
        except BaseException as error:
            outcome = self.errors.outcome_of(job, error, page)
        return self._finish(job, outcome, page)

    async def fetch_async(self, job: Job) -> Page | Outcome:
        assert isinstance(job, CrawlJob)
        if self.state.stopped and (reason := self.state.skip_reason(job)):
            return Outcome(job, State.SKIPPED, reason)
        try:
            page = await self.downloader.fetch_async(job)
        except BaseException as error:
            page = self.errors.outcome_of(job, error)
        return self._finish(job, page) if isinstance(page, Outcome) else page

    async def parse_async(self, job: Job, page: Page) -> ParseResult | Outcome:
        assert isinstance(job, CrawlJob)
        if self.hints.is_due(job.request.parser):
            page.watch()
        result: ParseResult | Outcome
        try:
            result = await self.parsers.parse_async(job, page)
        except BaseException as error:
            result = self._finish(job, self.errors.outcome_of(job, error, page), page)
        if page.selections is not None:
            self.hints.add(job.request.parser, page, result)
        return result

    def overdue(self, job: Job, seconds: float) -> Outcome | None:
        """Fail a job whose parser or hook never returns. A fetch has a deadline of its own."""
        own_timeout = job.request.timeout if isinstance(job, CrawlJob) else 0.0
        limit = 2 * max(self.settings.timeout, own_timeout) + 5
        if isinstance(job, CrawlJob) and job.request.kind == "file":
            limit += self.settings.file_timeout
        since_render = self.downloader.browser.seconds_since_render(job)
        if min(seconds, self.budget.seconds_since_wait(job), since_render) < limit:
            return None
        if job.is_probe:
            problem = HostProblem(ProblemKind.ERROR)
            return Outcome(job, State.FAILED, f"a hook hung for {limit:g} s", problem=problem)
        if job.failure:
            reason = f"{job.failure.reason}, and on_error hung for {limit:g} s"
            return Outcome(job, State.FAILED, reason, is_gap=True, is_page=True)
        self.budget.abandon(job)
        return retry_or_fail(job, self.settings.retries, f"the parser hung for {limit:g} s")

    def _call_on_error(self, job: CrawlJob, failure: Outcome) -> Outcome:
        """Return the failure with what the request's `on_error` has yielded."""
        try:
            outcome = self.parsers.on_error(job, failure)
        except BaseException as error:
            outcome = self.errors.outcome_of(replace(job, is_cached=False), error)
            if outcome.state is not State.FAILED:  # it has raised Skip, Retry or Stop
                return replace(outcome, is_page=outcome.state is State.SKIPPED)
            reason = f"{failure.reason}, and then on_error failed with {outcome.reason}"
            return replace(outcome, reason=reason, problem=None)
        return Outcome(
            job,
            State.FAILED,
            failure.reason,
            failure.detail,
            is_gap=failure.is_gap or outcome.is_gap,
            is_page=failure.is_page,
            jobs=outcome.jobs,
            record=outcome.record,
        )

    def _prepare_one(self, job: Job, request: StoredRequest, *, is_bare_url: bool) -> Job | Outcome:
        if self.state.stopped and (reason := self.state.skip_reason(job)):
            return Outcome(job, State.SKIPPED, reason)
        if self.state.has_new_limits and (reason := self.links.skip_reason(request)):
            return Outcome(job, State.SKIPPED, reason)
        is_allowed = self.robots.allows(request.url) if request.kind != "find sitemaps" else None
        if is_allowed is False:
            return self.robots.outcome_of_forbidden(job, request.url)
        accepts: tuple[str, ...] = ()
        if is_bare_url and request.kind == "page":
            accepts = wanted_types(request.url, request.args or {}, is_start=not request.parent)
        crawl_job = CrawlJob(
            job.host,
            job.payload,
            job.key,
            job.priority,
            id=job.id,
            attempts=job.attempts,
            crashes=job.crashes,
            has_on_error=bool(request.on_error),
            request=request,
            url=request.url,
            method=request.method,
            accepts=accepts,
            asks_head_first=may_be_a_file(request.url, accepts),
            allowed_url=request.url if is_allowed else "",
        )
        return self.cache.share_download(crawl_job)

    def _finish(self, job: CrawlJob, outcome: Outcome, page: Page | None = None) -> Outcome:
        """Free the page's memory, and add what the frontier should know about its host."""
        if self.budget.is_in_use:
            self.budget.release(job, page)
        crawl_delay = self.robots.crawl_delay(job.url)
        if page and is_transient(page.status) and outcome.state is State.DONE:
            # The parser has asked for this status, but the host still gets the rest that it wants.
            outcome = replace(
                responses.with_backoff(outcome, page.status, page.headers), problem=None
            )
        if outcome.problem:
            return replace(self.blocks.examine(job, outcome), crawl_delay=crawl_delay)
        if page is None or job.is_cached or page.status >= 300:
            return replace(outcome, crawl_delay=crawl_delay)
        section = self.blocks.remember_served(job)
        return replace(outcome, crawl_delay=crawl_delay, is_served=True, section=section)
