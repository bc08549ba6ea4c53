"""One turn of a crawl's job: prepare a call, fetch it, and make an outcome of the reply.

This is the crawl's side of the engine's Work protocol. All workers share one Crawler.
"""

from collections.abc import Callable
from functools import partial

from crawler import replies
from crawler.links import Links
from crawler.parsing import Parsing
from crawler.plan import Plan
from crawler.politeness import Politeness
from crawler.scope import Scope
from crawler.sitemaps import Sitemaps
from crawler.steps import NoPage, Steps
from crawler.stranded import Stranded
from engine.abandoning import is_dismissal
from engine.event_loop import EventLoop
from fetcher.browser import Browser
from fetcher.call import FetchError
from fetcher.credentials import Credentials
from fetcher.fetcher import Fetcher
from model.errors import SkitterError
from model.job import Job, Outcome
from model.text import blame
from model.visit import Trip, decode_visit
from parser.generic import may_be_a_file, parse_page
from parser.names import ParserNames
from parser.page import Page
from scheduler.backlog import Store
from scheduler.retry import retry_or_fail


class Crawler:
    def __init__(self, plan: Plan, store: Store, previous: Store | None, loop: EventLoop) -> None:
        settings = self.settings = plan.settings
        self.plan = plan
        self.store = store
        self.scope = Scope(settings, plan.start_urls, store)
        self.links = Links(settings, self.scope, ParserNames(plan.site.parser))
        credentials = Credentials.of(settings, self.scope.may_see_credentials, plan.passwords)
        self.fetcher = Fetcher(settings, credentials, self.scope.must_be_public)
        self.politeness = Politeness(settings, self.fetcher)
        self.parsing = Parsing(plan, self.links, previous, loop)
        self.browser = Browser(self.fetcher, loop, partial(self.politeness.fetch_in_turn, store))
        sitemaps = Sitemaps(self.links, settings.render)
        self.steps = Steps(
            plan, self.scope, self.fetcher, self.politeness, self.parsing, sitemaps, self.browser
        )
        self.on_stored: Callable[[], object] = lambda: None
        self._stranded = Stranded(store, is_fleet=plan.folder.is_fleet)
        self._notes_version = 0
        self.catch_up()

    def run(self, job: Job, parse: Callable[[Job, Page], Outcome] | None = None) -> Outcome:
        url = job.progress.url  # `screen` made this Trip when the job was claimed
        try:
            call = self.steps.prepare(job)
            page = self.steps.receive(job, self.fetcher.fetch(call))
            outcome = (parse or self.parsing.parse)(job, page)
        except BaseException as error:
            outcome = self._outcome_of(job, error)
        outcome.spacing = self.politeness.spacing(url)
        return outcome

    async def run_async(self, job: Job) -> Outcome:
        """The same as `run`, with its two waits awaited."""
        url, visit = job.progress.url, job.progress.visit
        if visit.render or visit.kind == "file" or self.fetcher.must_block:
            import asyncio

            return await asyncio.to_thread(self.run, job)
        try:
            call = self.steps.prepare(job)
            page = self.steps.receive(job, await self.fetcher.fetch_async(call))
            outcome = await self.parsing.parse_async(job, page)
        except BaseException as error:
            outcome = self._outcome_of(job, error)
        outcome.spacing = self.politeness.spacing(url)
        return outcome

    def _outcome_of(self, job: Job, error: BaseException) -> Outcome:
        """Whatever a parser or a library makes of a page, it costs that page only."""
        if isinstance(error, NoPage):
            return error.outcome
        if isinstance(error, FetchError):
            return self.steps.recover(job, error)
        if isinstance(error, SkitterError) or is_dismissal(error):
            raise error  # a full disk, say: every page would fail alike
        return replies.failure(job, *blame(error))

    def screen(self, jobs: list[Job]) -> list[Outcome]:
        if jobs and self.store.shared:
            self.catch_up()  # the page that led to these jobs may have set a cookie elsewhere
        outcomes, unknown = [], []
        for job in jobs:
            visit = decode_visit(job.payload)
            trip = job.progress = Trip(visit, visit.url, visit.method)
            parser = self.links.names.find(visit.parser) if visit.parser else parse_page
            if visit.kind == "page" and visit.parser and parser is parse_page:
                trip.pages_only, trip.peek = True, may_be_a_file(visit.url)
            if parser is None:
                unknown.append((job, visit.parser))
            elif refusal := self.politeness.refusal(job, trip):
                outcomes.append(refusal)
        return outcomes + self._stranded.leave(unknown) if unknown else outcomes

    def overdue(self, job: Job, seconds: float) -> Outcome | None:
        # A fetch ends by its own deadline. This catches a parser that never returns.
        is_file = job.progress.visit.kind == "file"
        limit = (self.settings.file_timeout if is_file else 0) + 2 * self.settings.timeout + 5
        if seconds < limit:
            return None
        return retry_or_fail(job, self.settings.retries, f"the parser hung for {limit:g} s")

    def notes(self) -> dict[str, str]:
        return self.fetcher.cookies.take_changes() | self.scope.take_changes()

    def catch_up(self) -> None:
        self._notes_version, notes = self.store.notes(self._notes_version)
        self.fetcher.cookies.restore(notes)
        self.scope.restore(notes)

    def stored(self, outcomes: list[Outcome]) -> None:
        self.links.remember(outcomes)
        self.on_stored()

    async def close_async(self) -> None:
        await self.fetcher.close_async()

    def close(self) -> None:
        self.browser.close()
        self.fetcher.close()
