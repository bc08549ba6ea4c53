"""What an error status or a failed exchange means for a job."""

from collections.abc import Mapping

from msgspec.structs import replace

from crawler.plan import Plan
from crawler.request import challenges
from fetcher.errors import FetchError, ForbiddenError, TransientError
from model.http import REFUSED_STATUSES, HttpResponse, is_transient
from model.job import HostProblem, Job, Outcome, ProblemKind, State
from model.reasons import CHALLENGE
from model.settings import Settings
from scheduler.retry import retry_or_fail
from support.http_date import seconds_until

MAX_PAUSE = 86400.0
# The widest interval that each status can bring about. A 503 is often one broken page.
SLOW_TO = {429: 10.0, 503: 1.0}
_PROBLEMS = {429: ProblemKind.THROTTLED, 500: ProblemKind.ERROR}


def is_overload(response: HttpResponse) -> bool:
    """Say whether the host is asking for fewer requests."""
    return response.status in SLOW_TO


def of_status(job: Job, response: HttpResponse, plan: Plan, has_session: bool) -> Outcome:
    """Return the outcome for an error status. `has_session` says that credentials were sent."""
    status, reason = response.status, f"HTTP {response.status}"
    if is_transient(status):
        outcome = retry_or_fail(job, plan.settings.retries, reason)
        return with_backoff(outcome, status, response.headers)
    if status != 404 and challenges.is_challenge(response.url, response.headers, response.body):
        return refusal(job, f"{CHALLENGE} ({reason})")
    if status == 401 and has_session:
        return refusal(job, reason, ProblemKind.LOGGED_OUT)
    if status in REFUSED_STATUSES:
        # A private link is no gap, but being refused after a login is.
        return replace(refusal(job, reason), is_gap=plan.settings.login is not None)
    return Outcome(job, State.FAILED, reason, is_gap=status >= 500, is_page=True)


def with_backoff(outcome: Outcome, status: int, headers: Mapping[str, str]) -> Outcome:
    """Add what a transient status says about the host, whatever becomes of the page."""
    problem = outcome.problem
    if problem is None and outcome.state is not State.SKIPPED:
        problem = HostProblem(_PROBLEMS.get(status, ProblemKind.OUTAGE))
    slow_to = SLOW_TO.get(status, 0.0)
    return replace(outcome, pause=retry_after(headers), slow_to=slow_to, problem=problem)


def of_error(job: Job, error: FetchError, settings: Settings) -> Outcome:
    """Return the outcome for a request that got no response."""
    if isinstance(error, ForbiddenError):
        return Outcome(job, State.SKIPPED, str(error))
    if not isinstance(error, TransientError):
        return failure(job, str(error))
    outcome = retry_or_fail(job, settings.retries, str(error))
    return replace(outcome, problem=HostProblem(ProblemKind.OUTAGE))


def refusal(job: Job, reason: str, kind: ProblemKind = ProblemKind.REFUSAL) -> Outcome:
    """Return the outcome for a page that the host will not serve, which its breaker must see."""
    return replace(failure(job, reason), problem=HostProblem(kind))


def failure(job: Job, reason: str, detail: str = "") -> Outcome:
    """Return the outcome for a page whose data is missing."""
    return Outcome(job, State.FAILED, reason, detail, is_gap=True, is_page=True)


def retry_after(headers: Mapping[str, str]) -> float:
    """Return the seconds that a Retry-After header asks for, or 0."""
    value = headers.get("retry-after", "")
    try:
        seconds = float(value)
    except ValueError:
        seconds = seconds_until(value, headers)
    return min(seconds, MAX_PAUSE) if seconds > 0 else 0.0
