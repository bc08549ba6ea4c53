"""Redirects. Each goes back through the frontier, so the scope, robots.txt and the rate apply."""

from msgspec.structs import replace

from crawler.plan import Plan
from crawler.request import challenges, responses
from crawler.scope.scope import Scope
from crawler.scope.unsafe_links import reason_in_url
from fetcher.policy.referrer import referrer_for
from model.http import HttpResponse
from model.job import Outcome, ProblemKind, State
from model.reasons import CHALLENGE, HAS_NONCE, LOGGED_OUT
from model.stored_request import CrawlJob
from support.text import redact
from support.urls import host_key, origin_of, resolve, route_of, split_credentials

MAX_REDIRECTS = 20


def follow(
    job: CrawlJob,
    response: HttpResponse,
    location: str,
    plan: Plan,
    scope: Scope,
    *,
    by_page: bool = False,
) -> Outcome:
    """Return AGAIN with the job moved on to the location, or else the outcome that ends it.

    `by_page` says that a refresh or a script leads there, which makes the page the referrer.
    """
    target = resolve(job.url, location)
    if target is None:
        reason = f"not an http or https URL: redirects to {redact(location[:200])}"
        return Outcome(job, State.SKIPPED, reason)
    job = replace(
        job,
        url=split_credentials(target)[0] + _route_after(job, location, by_page=by_page),
        method=_method_after(job.method, response.status),
        redirects=job.redirects + 1,
        redirect_referrer=job.url if by_page else referrer_for(job.referrer, job.url),
        seconds_spent=job.seconds_spent + response.seconds,
        robots_url="",
        robots_redirects=0,
    )
    request = job.request
    if job.redirects > MAX_REDIRECTS:
        return responses.failure(job, f"a redirect loop: more than {MAX_REDIRECTS} hops")
    if job.url.partition("?")[0] == plan.login_url and request.kind != "login":
        return responses.refusal(job, LOGGED_OUT, ProblemKind.LOGGED_OUT)
    if request.kind == "page" and not request.parent:
        scope.adopt(request.url, job.url)
    elif reason := _scope_reason(job, scope) or _unsafe_reason(job, plan):
        skip = Outcome(job, State.SKIPPED, f"{reason}: redirects to {job.url[:200]}")
        return not_followed(job, skip, plan)
    return Outcome(job, State.AGAIN, f"redirects to {job.url[:200]}", next_host=host_key(job.url))


def _route_after(job: CrawlJob, location: str, *, by_page: bool) -> str:
    """A browser takes its fragment along, unless the location has one or the page leads there."""
    if not job.may_be_rendered:
        return ""
    return route_of(location if by_page or "#" in location else job.url)


def _scope_reason(job: CrawlJob, scope: Scope) -> str:
    is_page, args = job.request.kind == "page", job.request.args
    return scope.skip_reason(job.url, any_host=not is_page, is_link=False, args=args)


def _unsafe_reason(job: CrawlJob, plan: Plan) -> str:
    """Say why a harmless link's redirect is not, as when /bye leads to /logout."""
    request = job.request
    is_link = request.parent and request.method == "GET" and request.kind != "login"
    if not (plan.has_credentials and is_link) or reason_in_url(request.url):
        return ""
    reason = reason_in_url(job.url)
    return "" if reason == HAS_NONCE else reason  # a login's redirect often has a nonce


def not_followed(job: CrawlJob, outcome: Outcome, plan: Plan) -> Outcome:
    """Turn the skip of a redirect into a refusal, if it led to a login or a challenge."""
    if not job.redirects or outcome.state is not State.SKIPPED:
        return outcome
    if plan.needs_session(job.request) and challenges.leads_to_a_login(job.request.url, job.url):
        return responses.refusal(job, LOGGED_OUT, ProblemKind.LOGGED_OUT)
    if challenges.leads_to_a_challenge(job.url):
        return responses.refusal(job, CHALLENGE)
    return outcome


def what_to_resend(job: CrawlJob) -> tuple[bytes, dict[str, str]]:
    """Return the body and headers. A body goes on with its method, and headers to their origin."""
    request = job.request
    body = request.body if job.method == request.method else b""
    first = origin_of(request.url)
    is_same_origin = origin_of(job.url) in (first, first.replace("http:", "https:", 1))
    own = request.headers or {}
    headers = {name: own[name] for name in own if is_same_origin and name != "Content-Type"}
    if body and "Content-Type" in own:
        headers["Content-Type"] = own["Content-Type"]
    return body, headers


def _method_after(method: str, status: int) -> str:
    """Browsers turn a POST into a GET on these statuses."""
    if status == 303 and method != "HEAD":
        return "GET"
    return "GET" if status in (301, 302) and method == "POST" else method
