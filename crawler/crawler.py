"""One turn of a crawl's job: prepare a call, fetch it, and make an outcome of the reply.

This is the crawl's side of the engine's Work protocol. All workers share one Crawler.
"""

import time
from collections.abc import Callable

from crawler import replies
from crawler.links import Links
from crawler.parsing import Parsing
from crawler.plan import Plan
from crawler.politeness import Politeness
from crawler.scope import Scope
from engine.event_loop import EventLoop
from fetcher.browser import Browser
from fetcher.call import Call, FetchError, Reply, media_type
from fetcher.credentials import Credentials
from fetcher.fetcher import Fetcher
from model.job import Job, Outcome, State
from model.urls import lane_of, origin_of, resolve
from model.visit import Trip, decode_visit
from parser.names import ParserNames
from parser.page import Page
from scheduler.backlog import Store
from scheduler.retry import retry_or_fail

SITEMAP_SIZE = 100 * 1024 * 1024


class Crawler:
    def __init__(self, plan: Plan, store: Store, previous: Store | None, loop: EventLoop) -> None:
        settings = self.settings = plan.settings
        self.plan = plan
        self.store = store
        self.scope = Scope(settings, plan.own_urls, store)
        self.links = Links(settings, self.scope, ParserNames(plan.site.parser))
        credentials = Credentials.of(settings, self.scope.may_see_credentials, plan.passwords)
        self.fetcher = Fetcher(settings, credentials, self.scope.must_be_public)
        self.politeness = Politeness(settings, self.fetcher)
        self.parsing = Parsing(plan, self.links, previous, loop)
        self.browser = Browser(self.fetcher, loop, self._fetch_for_browser)
        self.on_stored: Callable[[], object] = lambda: None
        self.left_to_others: dict[int, str] = {}  # job id -> the parser that this node lacks
        self._notes_version = 0
        self.catch_up()

    def run(self, job: Job) -> Outcome:
        trip: Trip = job.progress
        call = None
        try:
            call = self._prepare(job, trip)
            step = (
                call if isinstance(call, Outcome) else self._receive(job, self.fetcher.fetch(call))
            )
        except FetchError as error:
            step = self._recover(job, call, error)
        return self._paced(self.parsing.parse(job, step) if isinstance(step, Page) else step)

    async def run_async(self, job: Job) -> Outcome:
        """The same steps as `run`, with the two waits awaited."""
        trip: Trip = job.progress
        if trip.visit.render or trip.visit.kind == "file" or self.fetcher.must_block:
            import asyncio

            return await asyncio.to_thread(self.run, job)
        call = None
        try:
            call = self._prepare(job, trip)
            step = (
                call
                if isinstance(call, Outcome)
                else self._receive(job, await self.fetcher.fetch_async(call))
            )
        except FetchError as error:
            step = self._recover(job, call, error)
        return self._paced(
            await self.parsing.parse_async(job, step) if isinstance(step, Page) else step
        )

    def _prepare(self, job: Job, trip: Trip) -> Call | Outcome:
        if call := self.politeness.robots_call(trip):
            return call  # this turn goes to robots.txt, and the job comes back for another
        if refusal := self.politeness.refusal(job, trip):
            return refusal
        visit, settings = trip.visit, self.settings
        if visit.kind == "find sitemaps":
            return self.parsing.found_sitemaps(job, self.politeness.sitemaps(trip.url))
        body, headers = replies.what_to_resend(trip)
        call = self.fetcher.prepare(trip.url, "HEAD" if trip.peek else trip.method, body, headers)
        call.headers.update(self.parsing.validators(trip))
        call.pages_only = self.parsing.wants_only_pages(visit)
        call.is_private = visit.kind == "login"
        if visit.kind == "file":
            call.timeout, call.max_size = settings.file_timeout, settings.max_file_size
            call.save_under = self.plan.folder.path / "files"
        elif visit.kind == "sitemap":
            call.max_size = SITEMAP_SIZE
        call.deadline = time.monotonic() + call.timeout - trip.spent
        return call

    def _receive(self, job: Job, reply: Reply) -> Page | Outcome:
        trip: Trip = job.progress
        if trip.robots_url:
            return self.politeness.read_robots(job, reply)
        trip.spent += reply.seconds
        if reply.location is not None:
            return self._redirect(job, reply.location, reply.status)
        if trip.peek and not replies.is_overload(reply):
            trip.peek = False  # it is a page, or the server does not answer HEAD properly
            return Outcome(job, State.AGAIN)
        if reply.status == 304 and trip.recalled:
            return self.parsing.carry_over(job)
        if not 200 <= reply.status < 300:
            return replies.of_status(job, reply, self.settings)
        if trip.visit.kind == "sitemap":
            return self.parsing.read_sitemap(job, reply.body)
        is_html = media_type(reply.headers) in ("text/html", "application/xhtml+xml", "")
        if trip.visit.render and is_html:
            reply = self.browser.render(trip.url, reply, self.settings.timeout - trip.spent)
        page = Page(trip.url, reply.body, reply.headers, reply.status, reply.path)
        target = reply.location or (page.refresh_url() if is_html else None)
        if target and (reply.location or resolve(trip.url, target) not in (None, reply.url)):
            return self._redirect(job, target, 303)
        return page

    def _redirect(self, job: Job, location: str, status: int) -> Outcome:
        """The next hop goes through the scheduler, so scope, robots.txt and rate apply to it."""
        trip: Trip = job.progress
        if ended := replies.hop(job, location, status, self.plan.login_url):
            return ended
        visit = trip.visit
        if visit.kind == "page" and not visit.parent:
            self.scope.adopt(trip.url)
        elif refusal := self.scope.refusal(trip.url, any_host=visit.kind != "page", is_link=False):
            return Outcome(job, State.SKIPPED, f"{refusal}: redirects to {trip.url[:200]}")
        return Outcome(job, State.AGAIN, next_lane=lane_of(trip.url))

    def _recover(self, job: Job, call: Call | Outcome | None, error: FetchError) -> Outcome:
        trip: Trip = job.progress
        proxies = self.fetcher.proxies
        if isinstance(call, Call) and proxies.blame(call.proxy, error):
            trip.proxies_tried += 1
            if trip.proxies_tried < len(proxies.listed):
                return Outcome(job, State.AGAIN)  # a dead proxy costs the page no retry
        if trip.robots_url:
            return self.politeness.robots_failed(job, error)
        return replies.of_error(job, error, self.settings)

    def _paced(self, outcome: Outcome) -> Outcome:
        if not outcome.next_lane:
            outcome.spacing = self.politeness.spacing(origin_of(outcome.job.progress.url))
        return outcome

    def _fetch_for_browser(self, call: Call) -> Reply:
        return self.politeness.fetch_in_turn(call, self.store)

    # The rest of the Work protocol.

    def screen(self, jobs: list[Job]) -> list[Outcome]:
        if jobs and self.store.shared:
            self.catch_up()  # the page that led to these jobs may have set a cookie elsewhere
        outcomes = []
        for job in jobs:
            visit = decode_visit(job.payload)
            trip = job.progress = Trip(visit, visit.url, visit.method)
            trip.peek = self.parsing.may_be_a_file(visit)
            if visit.parser and self.links.names.find(visit.parser) is None:
                outcomes.append(self._without_parser(job, visit.parser))
            elif refusal := self.politeness.refusal(job, trip):
                outcomes.append(refusal)
        return outcomes

    def _without_parser(self, job: Job, name: str) -> Outcome:
        if not self.plan.folder.is_fleet:
            return Outcome(
                job, State.FAILED, f"the site no longer has a parser {name}", is_gap=True
            )
        self.left_to_others[job.id] = name
        return Outcome(job, State.RETURNED, delay=0.5)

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
