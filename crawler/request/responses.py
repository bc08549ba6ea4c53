"""What a redirect, an error status or a failed exchange means for the job."""

import time
from collections.abc import Mapping
from email.utils import mktime_tz, parsedate_tz

from fetcher.errors import FetchError, RefusedError, TransientError
from model.http import HttpResponse
from model.job import Job, Outcome, State, Trouble, TroubleKind
from model.reasons import LOGGED_OUT, REFUSED
from model.settings import Settings
from model.stored_request import FetchState
from scheduler.retry import retry_or_fail
from support.text import redact
from support.urls import origin_of, resolve, split_credentials

MAX_HOPS = 20
MAX_PAUSE = 86400.0
# The widest spacing that each status can bring about. A 503 is often one broken page.
SLOW_TO = {429: 10.0, 503: 1.0}
_KINDS = {429: TroubleKind.THROTTLED, 500: TroubleKind.ERROR}


def hop(job: Job, location: str, status: int, login_url: str) -> Outcome | None:
    """Move the trip on to the redirect's target, or return the outcome that ends it."""
    trip: FetchState = job.progress
    target = resolve(trip.url, location)
    if target is None:
        reason = f"not an http or https URL: redirects to {redact(location[:200])}"
        return Outcome(job, State.SKIPPED, reason)
    trip.url, trip.hops = split_credentials(target)[0], trip.hops + 1
    if trip.hops > MAX_HOPS:
        return failure(job, f"a redirect loop: more than {MAX_HOPS} hops")
    if trip.url.partition("?")[0] == login_url and trip.visit.kind != "login":
        return refusal(job, LOGGED_OUT)
    if (status == 303 and trip.method != "HEAD") or (
        status in (301, 302) and trip.method == "POST"
    ):
        trip.method = "GET"
    return None


def what_to_resend(trip: FetchState) -> tuple[bytes, Mapping[str, str] | None]:
    """After a redirect, the body goes on only with its method, and headers only to their origin."""
    visit = trip.visit
    if not trip.hops:
        return visit.body, visit.headers
    body = visit.body if trip.method == visit.method else b""
    home, here = origin_of(visit.url), origin_of(trip.url)
    is_home = here in (home, home.replace("http:", "https:", 1))
    return body, {
        name: value
        for name, value in (visit.headers or {}).items()
        if (bool(body) if name.lower() == "content-type" else is_home)
    }


def is_overload(reply: HttpResponse) -> bool:
    return reply.status in SLOW_TO


def is_transient(status: int) -> bool:
    return status in (408, 425, 429) or (status >= 500 and status not in (501, 505))


def of_status(job: Job, reply: HttpResponse, settings: Settings, has_credentials: bool) -> Outcome:
    reason = f"HTTP {reply.status}"
    if is_transient(reply.status):
        outcome = retry_or_fail(job, settings.retries, reason)
        outcome.pause, outcome.slow_to = retry_after(reply.headers), SLOW_TO.get(reply.status, 0.0)
        outcome.trouble = Trouble(_KINDS.get(reply.status, TroubleKind.OUTAGE))
        return outcome
    # A dead link is the site's own state. Being turned away with credentials is missing data.
    outcome = Outcome(job, State.FAILED, reason, is_gap=reply.status >= 500, is_page=True)
    if reply.status == 401 and has_credentials:
        outcome.is_gap, outcome.trouble = True, Trouble(TroubleKind.LOGGED_OUT)
    elif reason in REFUSED:
        outcome.is_gap, outcome.trouble = settings.login is not None, Trouble(TroubleKind.REFUSAL)
    return outcome


def of_error(job: Job, error: FetchError, settings: Settings) -> Outcome:
    if isinstance(error, RefusedError):
        return Outcome(job, State.SKIPPED, str(error))
    if not isinstance(error, TransientError):
        return failure(job, str(error))
    outcome = retry_or_fail(job, settings.retries, str(error))
    outcome.trouble = Trouble(TroubleKind.OUTAGE)
    return outcome


def refusal(job: Job, reason: str) -> Outcome:
    """The host has sent something else, such as a challenge or a login form, for the page."""
    outcome = failure(job, reason)
    kind = TroubleKind.LOGGED_OUT if reason == LOGGED_OUT else TroubleKind.REFUSAL
    outcome.trouble = Trouble(kind)
    return outcome


def failure(job: Job, reason: str, detail: str = "") -> Outcome:
    return Outcome(job, State.FAILED, reason, detail, is_gap=True, is_page=True)


def retry_after(headers: Mapping[str, str]) -> float:
    value = headers.get("retry-after", "")
    try:
        seconds = float(value)
    except ValueError:
        # Against the server's own clock if it shows one, so that ours may be wrong.
        seconds = (_timestamp(value) or 0.0) - (_timestamp(headers.get("date", "")) or time.time())
    return min(seconds, MAX_PAUSE) if seconds > 0 else 0.0


def _timestamp(text: str) -> float | None:
    try:
        parts = parsedate_tz(text)
        return mktime_tz((*parts[:9], parts[9] or 0)) if parts else None
    except (ValueError, OverflowError):
        return None
