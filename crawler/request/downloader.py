"""The steps on either side of a fetch: which call a turn makes, and what its reply amounts to."""

import time
from dataclasses import dataclass

from crawler.plan import Plan
from crawler.request import challenges, responses
from crawler.request.cache import Caching
from crawler.request.robots import Politeness
from crawler.request.scope import Scope
from crawler.request.sitemaps import SITEMAP_SIZE, Sitemaps
from fetcher.browser.renderer import Browser
from fetcher.errors import FetchError, TransientError
from fetcher.fetcher import Fetcher
from model.http import PAGE_TYPES, HttpRequest, HttpResponse, media_type
from model.job import Job, Outcome, State
from model.reasons import CHALLENGE, LOGGED_OUT
from model.stored_request import FetchState
from page.page import Page
from support.identity import headers_digest
from support.urls import host_key, resolve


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
    caching: Caching
    sitemaps: Sitemaps
    browser: Browser

    def prepare(self, job: Job) -> HttpRequest:
        trip: FetchState = job.progress
        # The first turns on an origin go to its robots.txt, and the job comes back for more.
        call = self.politeness.robots_call(trip) or self._own_call(job, trip)
        trip.proxy = call.proxy or ""
        return call

    def _own_call(self, job: Job, trip: FetchState) -> HttpRequest:
        visit, settings = trip.visit, self.plan.settings
        if refusal := self.politeness.refusal(job, trip):
            raise NoPage(self._unless_turned_away(refusal))
        if visit.kind == "find sitemaps":
            raise NoPage(self.sitemaps.found(job, self.politeness.sitemaps(trip.url)))
        body, headers = responses.what_to_resend(trip)
        timeout, max_size, folder = settings.timeout, settings.max_size, None
        if visit.kind == "file":
            timeout, max_size = settings.file_timeout, settings.max_file_size
            folder = self.plan.folder.path / "files"
        elif visit.kind == "sitemap":
            max_size = SITEMAP_SIZE
        request = HttpRequest(
            trip.url,
            "HEAD" if trip.peek else trip.method,
            body,
            {**(headers or {}), **self.caching.validators(trip)},
            timeout=timeout,
            deadline=time.monotonic() + timeout - trip.spent,
            max_size=max_size,
            pages_only=trip.pages_only,
            is_private=visit.kind == "login",
            variant=headers_digest(visit),
            save_under=folder,
        )
        return self.fetcher.prepare(request)

    def receive(self, job: Job, reply: HttpResponse) -> Page:
        """Make a page of a reply that `screen` has let through."""
        trip: FetchState = job.progress
        if trip.is_served:  # earlier in this run, and it has been through the checks below
            return Page(trip.url, reply.body, reply.headers, reply.status, reply.path)
        is_html = media_type(reply.headers) in PAGE_TYPES
        if trip.visit.render and is_html:
            reply = self.browser.render(trip.url, reply, self.plan.settings.timeout - trip.spent)
            trip.refused_calls = reply.refused_calls
        page = shown = Page(trip.url, reply.body, reply.headers, reply.status, reply.path)
        if reply.path and is_html and reply.path.stat().st_size <= challenges.MAX_CHALLENGE:
            shown = Page(trip.url, reply.path.read_bytes(), reply.headers)
        may_be_refused = not self.plan.settings.keep_challenges
        if may_be_refused and challenges.is_challenge(trip.url, shown.headers, shown.body):
            raise NoPage(responses.refusal(job, CHALLENGE))
        # A script or a meta refresh can redirect too.
        target = reply.location or (page.refresh_url() if is_html else None)
        if target and (reply.location or resolve(trip.url, target) not in (None, reply.url)):
            raise NoPage(self._redirect(job, target, 303))
        if (
            is_html
            and self._needs_session(trip)
            and challenges.is_login_form(trip.visit.url, shown)
        ):
            raise NoPage(responses.refusal(job, LOGGED_OUT))
        trip.is_served = True
        self.caching.keep(trip, page)
        return page

    def screen(self, job: Job, reply: HttpResponse) -> HttpResponse:
        """Let through a reply that holds the job's page. A 304 is given its body from the cache."""
        trip: FetchState = job.progress
        if reply.status == 304 and trip.cached:
            return self.caching.unchanged(trip, reply)
        trip.cached = None
        if outcome := self._without_parsing(job, trip, reply):
            raise NoPage(outcome)
        return reply

    def _without_parsing(self, job: Job, trip: FetchState, reply: HttpResponse) -> Outcome | None:
        if trip.robots_url:
            return self.politeness.read_robots(job, reply)
        trip.spent += reply.seconds
        if reply.location is not None:
            return self._redirect(job, reply.location, reply.status)
        if trip.peek and not responses.is_overload(reply):
            trip.peek = False  # it is a page, or the server does not answer HEAD properly
            return Outcome(job, State.AGAIN)
        if 200 <= reply.status < 300:
            return self.sitemaps.read(job, reply.body) if trip.visit.kind == "sitemap" else None
        if reply.status == 404 and (others := self.sitemaps.instead_of(job)):
            return others
        is_final = not responses.is_transient(reply.status) and reply.status != 404
        if is_final and challenges.is_challenge(trip.url, reply.headers, reply.body):
            return responses.refusal(job, f"{CHALLENGE} (HTTP {reply.status})")
        return responses.of_status(job, reply, self.plan.settings, self._needs_session(trip))

    def _redirect(self, job: Job, location: str, status: int) -> Outcome:
        """The next hop goes through the scheduler, so scope, robots.txt and rate apply to it."""
        trip: FetchState = job.progress
        if ended := responses.hop(job, location, status, self.plan.login_url):
            return ended
        visit = trip.visit
        if visit.kind == "page" and not visit.parent:
            self.scope.adopt(trip.url)
        elif refusal := self.scope.refusal(trip.url, any_host=visit.kind != "page", is_link=False):
            skip = Outcome(job, State.SKIPPED, f"{refusal}: redirects to {trip.url[:200]}")
            return self._unless_turned_away(skip)
        return Outcome(job, State.AGAIN, next_host=host_key(trip.url))

    def _unless_turned_away(self, skip: Outcome) -> Outcome:
        """A redirect that may not be followed is a refusal if it leads to a login or a block."""
        job, trip = skip.job, skip.job.progress
        if not trip.hops or skip.state is not State.SKIPPED:
            return skip
        if self._needs_session(trip) and challenges.leads_to_a_login(trip.visit.url, trip.url):
            return responses.refusal(job, LOGGED_OUT)
        return (
            responses.refusal(job, CHALLENGE) if challenges.leads_to_a_challenge(trip.url) else skip
        )

    def _needs_session(self, trip: FetchState) -> bool:
        return self.plan.has_credentials and trip.visit.kind != "login"

    def recover(self, job: Job, error: FetchError) -> Outcome:
        trip: FetchState = job.progress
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
        return responses.of_error(job, error, self.plan.settings)
