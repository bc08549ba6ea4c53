"""Sends a circuit breaker's probe: a request for a page that the host has served in this run."""

from crawler.plan import Plan
from crawler.request import challenges, responses
from crawler.request.robots import Politeness
from fetcher.errors import FetchError, TransientError
from fetcher.fetcher import Fetcher
from model.http import HttpRequest, HttpResponse
from model.job import Job, Outcome, State
from model.reasons import CHALLENGE, LOGGED_OUT, REFUSED
from model.stored_request import decode_request
from page.page import Page
from support.urls import resolve


def send_probe(job: Job, plan: Plan, fetcher: Fetcher, politeness: Politeness) -> Outcome:
    """Return an outcome that has trouble if the host no longer serves the page."""
    visit, settings = decode_request(job.payload), plan.settings
    try:
        reply = fetcher.fetch(fetcher.prepare(HttpRequest(visit.url, headers=visit.headers or {})))
    except TransientError as error:
        return responses.of_error(job, error, settings)
    except FetchError:
        return Outcome(job, State.DONE)
    if visit.kind == "ping":
        # Any other answer to this one shows that the server is there.
        is_refused = f"HTTP {reply.status}" in REFUSED and politeness.served_robots(visit.url)
        if not (is_refused or responses.is_transient(reply.status)):
            return Outcome(job, State.DONE)
    elif reason := _stands_in_for_the_page(reply, plan):
        return responses.refusal(job, reason)
    if reply.status >= 300:
        return responses.of_status(job, reply, settings, plan.has_credentials)
    return Outcome(job, State.DONE)


def _stands_in_for_the_page(reply: HttpResponse, plan: Plan) -> str:
    """Return why a redirect or a page with status 200 is not the page, or "" if it is."""
    if reply.location:
        target = resolve(reply.url, reply.location) or reply.url
        if plan.has_credentials and challenges.leads_to_a_login(reply.url, target):
            return LOGGED_OUT
        return f"HTTP {reply.status} in place of pages that it served"
    if reply.status >= 300:
        return ""
    may_be_refused = not plan.settings.keep_challenges
    if may_be_refused and challenges.is_challenge(reply.url, reply.headers, reply.body):
        return CHALLENGE
    page = Page(reply.url, reply.body, reply.headers)
    return LOGGED_OUT if plan.has_credentials and challenges.is_login_form(page.url, page) else ""
