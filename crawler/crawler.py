"""One turn of a crawl's job: prepare a call, fetch it, and make an outcome of the reply.

This is the crawl's side of the engine's Work protocol. All workers share one Crawler.
"""

import time
from collections.abc import Callable
from functools import partial

from crawler.parsing.item_kinds import ItemKinds
from crawler.parsing.memory import ParseBudget
from crawler.parsing.results import Parsing
from crawler.plan import Plan
from crawler.request import responses
from crawler.request.blocks import Blocks
from crawler.request.cache import Caching
from crawler.request.downloader import NoPage, Steps
from crawler.request.links import Links
from crawler.request.missing_parsers import Stranded
from crawler.request.parser_names import ParserNames
from crawler.request.probe import send_probe
from crawler.request.robots import Politeness
from crawler.request.scope import Scope
from crawler.request.sitemaps import Sitemaps
from engine.runtime.event_loop import EventLoop
from engine.runtime.interrupting import is_dismissal
from fetcher.browser.renderer import Browser
from fetcher.errors import FetchError
from fetcher.fetcher import Fetcher
from fetcher.policy.credentials import Credentials
from model.errors import SkitterError
from model.job import Job, Outcome, State
from model.stored_request import FetchState, decode_request
from page.generic import may_be_a_file, parse_page
from page.page import Page
from persist.page_cache import PageCache
from persist.stores.store import Store
from scheduler.retry import retry_or_fail
from support.identity import digest
from support.text import blame


class Crawler:
    def __init__(
        self,
        plan: Plan,
        store: Store,
        baseline: Store | None,
        cache: PageCache,
        loop: EventLoop,
        run: int,
    ) -> None:
        settings = self.settings = plan.settings
        self.plan = plan
        self.store = store
        self.baseline = baseline
        self.scope = Scope(settings, plan.start_urls, store)
        names, is_from_0_1 = ParserNames(plan.site.parser), store.get_metadata("keys") == "by URL"
        self.links = Links(settings, self.scope, names, plan.site.args, is_from_0_1=is_from_0_1)
        credentials = Credentials.of(settings, self.scope.may_see_credentials, plan.passwords)
        self.fetcher = Fetcher(
            settings, credentials, self.scope.must_be_public, plan.folder.path / "warc", run
        )
        self.blocks = Blocks(settings, store, baseline)
        self.politeness = Politeness(settings, self.fetcher, self.blocks.has_served)
        audience = digest(repr((credentials.private, credentials.in_urls)).encode())[:8]
        has_code = plan.site.parser is not parse_page
        self.caching = Caching(cache, settings, audience, has_code=has_code, shared=store.shared)
        kinds = ItemKinds(store, baseline, settings.key, names.find)
        self.parsing = Parsing(plan, self.links, kinds, loop)
        self.browser = Browser(self.fetcher, loop, partial(self.politeness.fetch_in_turn, store))
        sitemaps = Sitemaps(self.links, settings.render, plan.start_urls)
        self.steps = Steps(
            plan, self.scope, self.fetcher, self.politeness, self.caching, sitemaps, self.browser
        )
        self.on_stored: Callable[[], object] = lambda: None
        self._budget = ParseBudget()
        self._stranded = Stranded(store, is_fleet=plan.folder.is_fleet)
        self._notes_version = 0
        self._has_new_limits = False
        self.catch_up()

    def run(self, job: Job, parse: Callable[[Job, Page], Outcome] | None = None) -> Outcome:
        if job.is_probe:
            return send_probe(job, self.plan, self.fetcher, self.politeness)
        trip: FetchState = job.progress  # `screen` made it when the job was claimed
        url, parse = trip.url, parse or self.parsing.parse
        try:
            cached = self.caching.downloaded(trip) if job.is_cached else None
            reply = cached or self.steps.screen(job, self.fetcher.fetch(self.steps.prepare(job)))
            with self._budget.room_for(reply, trip):
                outcome = parse(job, self.steps.receive(job, reply))
        except BaseException as error:
            outcome = self._outcome_of(job, error)
        return self._with_news_of_host(outcome, url)

    async def run_async(self, job: Job) -> Outcome:
        """The same as `run`, with its waits awaited."""
        trip: FetchState = job.progress
        if (
            job.is_probe
            or trip.visit.render
            or trip.visit.kind == "file"
            or self.fetcher.must_block
        ):
            import asyncio

            return await asyncio.to_thread(self.run, job)
        url = trip.url
        try:
            reply = self.caching.downloaded(trip) if job.is_cached else None
            if reply is None:
                call = self.steps.prepare(job)
                reply = self.steps.screen(job, await self.fetcher.fetch_async(call))
            async with self._budget.room_for_async(reply, trip):
                outcome = await self.parsing.parse_async(job, self.steps.receive(job, reply))
        except BaseException as error:
            outcome = self._outcome_of(job, error)
        return self._with_news_of_host(outcome, url)

    def _with_news_of_host(self, outcome: Outcome, url: str) -> Outcome:
        """Add what the scheduler should know of the host that the turn went to."""
        job = outcome.job
        outcome.spacing = self.politeness.spacing(url)
        if job.progress.is_served and not job.is_cached:
            self.blocks.remember(outcome)
        elif outcome.trouble:
            self.blocks.examine(outcome)
        return outcome

    def _outcome_of(self, job: Job, error: BaseException) -> Outcome:
        """Whatever a parser or a library makes of a page, it costs that page only."""
        if isinstance(error, NoPage):
            return error.outcome
        if isinstance(error, FetchError):
            return self.steps.recover(job, error)
        if isinstance(error, SkitterError) or is_dismissal(error):
            raise error  # a full disk, say: every page would fail alike
        return responses.failure(job, *blame(error))

    def screen(self, jobs: list[Job]) -> list[Outcome]:
        if jobs and self.store.shared:
            self.catch_up()  # the page that led to these jobs may have set a cookie elsewhere
        outcomes, unknown = [], []
        for job in jobs:
            visit = decode_request(job.payload)
            trip = job.progress = FetchState(visit, visit.url, visit.method)
            parser = self.links.names.find(visit.parser) if visit.parser else parse_page
            if visit.kind == "page" and visit.parser and parser is parse_page:
                trip.pages_only, trip.peek = True, may_be_a_file(visit.url)
            if parser is None:
                unknown.append((job, visit.parser))
            elif self._has_new_limits and (reason := self.links.refusal(visit)):
                outcomes.append(Outcome(job, State.SKIPPED, reason))
            elif outcome := self.politeness.refusal(job, trip) or self.caching.screen(job):
                outcomes.append(outcome)
        return outcomes + self._stranded.leave(unknown) if unknown else outcomes

    def overdue(self, job: Job, seconds: float) -> Outcome | None:
        # A fetch ends by its own deadline. This catches a parser that never returns.
        trip: FetchState | None = job.progress
        if trip is None:
            return None  # a probe only fetches
        is_file = trip.visit.kind == "file"
        limit = (self.settings.file_timeout if is_file else 0) + 2 * self.settings.timeout + 5
        if min(seconds, time.monotonic() - trip.queued_until) < limit:
            return None
        self._budget.give_back(trip)  # its thread may never get to do so
        return retry_or_fail(job, self.settings.retries, f"the parser hung for {limit:g} s")

    def notes(self) -> dict[str, str]:
        cookies = self.fetcher.cookies.take_changes()
        return cookies | self.scope.take_changes() | self.blocks.take_changes()

    def catch_up(self) -> None:
        self._notes_version, notes = self.store.metadata_since(self._notes_version)
        self.fetcher.cookies.restore(notes)
        self.scope.restore(notes)
        self._has_new_limits |= "limits changed" in notes

    def stored(self, outcomes: list[Outcome]) -> None:
        self.links.remember(outcomes)
        self.caching.stored(outcomes)
        self.on_stored()

    async def close_async(self) -> None:
        await self.fetcher.close_async()

    def close(self) -> None:
        self.browser.close()
        self.fetcher.close()
