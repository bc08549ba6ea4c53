"""Sends a circuit breaker's probe: a request for a page that the host has served in this run."""

from dataclasses import dataclass

from msgspec.structs import replace

from crawler.plan import Plan
from crawler.request import challenges, responses
from crawler.request.errors import ErrorHandler
from crawler.request.hooks import Hooks
from crawler.request.robots import RobotsPolicy
from fetcher.errors import FetchError, TransientError
from fetcher.fetcher import Fetcher
from model.control import Blocked, Retry
from model.http import REFUSED_STATUSES, HttpRequest, HttpResponse, is_transient
from model.job import HostProblem, Job, Outcome, ProblemKind, State
from model.reasons import CHALLENGE, LOGGED_OUT
from model.stored_request import decode_request
from page.page import Page
from support.urls import resolve


@dataclass(frozen=True)
class Prober:
    """Finds out whether a host works. A probe's page is never parsed or stored."""

    plan: Plan
    fetcher: Fetcher
    hooks: Hooks
    robots: RobotsPolicy
    errors: ErrorHandler

    def send(self, job: Job) -> Outcome:
        """Return an outcome that has a problem if the host no longer serves the page."""
        probe = decode_request(job.payload)
        try:
            headers = probe.headers or {}
            request = HttpRequest(
                probe.url, headers=headers, proxy=probe.proxy, referrer=probe.parent
            )
            request = self.fetcher.prepare(request)
            response = self.fetcher.fetch(self.hooks.before_own_request(request))
        except TransientError as error:
            return responses.of_error(job, error, self.plan.settings)
        except FetchError:
            return Outcome(job, State.DONE)
        except Exception as error:  # the hook raised it, so the host is not known to work
            return responses.refusal(job, self.errors.outcome_of(job, error).reason)
        if probe.kind == "ping":
            return self._judge_ping(job, probe.url, response)
        return self._judge_page(job, probe.url, response)

    def _judge_ping(self, job: Job, url: str, response: HttpResponse) -> Outcome:
        """A ping is for a URL that the crawl may never have fetched, so most answers will do."""
        is_refused = response.status in REFUSED_STATUSES and self.robots.was_served(url)
        if is_refused or is_transient(response.status):
            return responses.of_status(job, response, self.plan, self.plan.has_credentials)
        return Outcome(job, State.DONE)

    def _judge_page(self, job: Job, url: str, response: HttpResponse) -> Outcome:
        has_session = self.plan.has_credentials
        page = Page(url, response.body, response.headers, response.status)
        try:
            self.hooks.after_response(page)
        except Exception as error:
            outcome = self.errors.outcome_of(job, error, page)
            if isinstance(error, Blocked | Retry):  # after any other, the response still tells
                return replace(outcome, problem=outcome.problem or HostProblem(ProblemKind.ERROR))
        if response.location:
            target = resolve(url, response.location) or url
            if has_session and challenges.leads_to_a_login(url, target):
                return responses.refusal(job, LOGGED_OUT, ProblemKind.LOGGED_OUT)
            return responses.refusal(job, f"HTTP {page.status} in place of pages that it served")
        if response.status >= 300:
            return responses.of_status(job, response, self.plan, has_session)
        is_checked = not self.plan.settings.keep_challenges
        if is_checked and challenges.is_challenge(url, page.headers, page.body):
            return responses.refusal(job, CHALLENGE)
        if has_session and challenges.is_login_form(url, page):
            return responses.refusal(job, LOGGED_OUT, ProblemKind.LOGGED_OUT)
        return Outcome(job, State.DONE)
