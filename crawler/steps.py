"""The steps on either side of a fetch: which call a turn makes, and what its reply amounts to."""

import time
from dataclasses import dataclass

from crawler import replies
from crawler.parsing import Parsing
from crawler.plan import Plan
from crawler.politeness import Politeness
from crawler.scope import Scope
from crawler.sitemaps import SITEMAP_SIZE, Sitemaps
from fetcher.browser import Browser
from fetcher.call import PAGE_TYPES, Call, FetchError, Reply, TransientError, media_type
from fetcher.fetcher import Fetcher
from model.job import Job, Outcome, State
from model.urls import lane_of, resolve
from model.visit import Trip
from parser.page import Page


class NoPage(Exception):
    """The turn is over with nothing to parse, as after a redirect or a 404."""

    def __init__(self, outcome: Outcome) -> None:
        self.outcome = outcome


@dataclass
class Steps:
    plan: Plan
    scope: Scope
    fetcher: Fetcher
    politeness: Politeness
    parsing: Parsing
    sitemaps: Sitemaps
    browser: Browser

    def prepare(self, job: Job) -> Call:
        trip: Trip = job.progress
        # The first turns on an origin go to its robots.txt, and the job comes back for more.
        call = self.politeness.robots_call(trip) or self._own_call(job, trip)
        trip.proxy = call.proxy
        return call

    def _own_call(self, job: Job, trip: Trip) -> Call:
        visit, settings = trip.visit, self.plan.settings
        if refusal := self.politeness.refusal(job, trip):
            raise NoPage(refusal)
        if visit.kind == "find sitemaps":
            raise NoPage(self.sitemaps.found(job, self.politeness.sitemaps(trip.url)))
        body, headers = replies.what_to_resend(trip)
        call = self.fetcher.prepare(trip.url, "HEAD" if trip.peek else trip.method, body, headers)
        call.headers.update(self.parsing.validators(trip))
        call.pages_only = trip.pages_only
        call.is_private = visit.kind == "login"
        if visit.kind == "file":
            call.timeout, call.max_size = settings.file_timeout, settings.max_file_size
            call.save_under = self.plan.folder.path / "files"
        elif visit.kind == "sitemap":
            call.max_size = SITEMAP_SIZE
        call.deadline = time.monotonic() + call.timeout - trip.spent
        return call

    def receive(self, job: Job, reply: Reply) -> Page:
        trip: Trip = job.progress
        if outcome := self._without_parsing(job, trip, reply):
            raise NoPage(outcome)
        is_html = media_type(reply.headers) in PAGE_TYPES
        if trip.visit.render and is_html:
            reply = self.browser.render(trip.url, reply, self.plan.settings.timeout - trip.spent)
        page = Page(trip.url, reply.body, reply.headers, reply.status, reply.path)
        # A script or a meta refresh can redirect too.
        target = reply.location or (page.refresh_url() if is_html else None)
        if target and (reply.location or resolve(trip.url, target) not in (None, reply.url)):
            raise NoPage(self._redirect(job, target, 303))
        if self.plan.login and is_html and replies.seems_a_login(trip) and _asks_password(page):
            raise NoPage(replies.failure(job, replies.LOGGED_OUT))
        return page

    def _without_parsing(self, job: Job, trip: Trip, reply: Reply) -> Outcome | None:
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
            return replies.of_status(job, reply, self.plan.settings)
        return self.sitemaps.read(job, reply.body) if trip.visit.kind == "sitemap" else None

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

    def recover(self, job: Job, error: FetchError) -> Outcome:
        trip: Trip = job.progress
        proxies = self.fetcher.proxies
        if proxies.blame(trip.proxy, error):
            trip.proxies_tried += 1
            if trip.proxies_tried < len(proxies.listed):
                return Outcome(job, State.AGAIN)  # a dead proxy costs the page no retry
        if trip.robots_url:
            return self.politeness.robots_failed(job, error)
        if trip.peek and isinstance(error, TransientError):
            trip.peek = False  # some servers hang up on HEAD
            return Outcome(job, State.AGAIN)
        return replies.of_error(job, error, self.plan.settings)


def _asks_password(page: Page) -> bool:
    """Just once: a form that changes a password has more such boxes."""
    types = page.extract(types=["input::attr(type)"])["types"]
    return [kind.lower() for kind in types].count("password") == 1
