"""Turns what a parser, a hook or a library raises into an outcome, which costs one page only."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from msgspec.structs import replace

from crawler.request import responses
from crawler.request.cache import Caching
from crawler.user_errors import BadResultError, reason_of
from engine.runtime.interrupting import is_interruption
from model.control import Blocked, Retry, Skip, Stop
from model.errors import SkitterError
from model.http import is_transient
from model.job import Job, Outcome, ProblemKind, State
from model.reasons import GONE
from model.stored_request import CrawlJob
from page.page import Page
from scheduler.retry import retry_or_fail
from support.text import blame
from support.validation import invalid_reason, validation_problem

RAISED = "The site's own code asked for this."  # it stands where a failure has its traceback


@dataclass(frozen=True)
class ErrorHandler:
    """Gives Retry, Skip, Blocked and Stop their meaning. Anything else fails its page."""

    retries: int
    cache: Caching
    on_stop: Callable[[Job, Stop], str]  # returns the reason to store

    def outcome_of(self, job: Job, error: BaseException, page: Page | None = None) -> Outcome:
        """Return the job's outcome. `page` is the response, if the job had got one."""
        if isinstance(error, SkitterError) or is_interruption(error):
            raise error  # after a full disk, say, every page would fail alike
        if isinstance(error, Stop):
            outcome = Outcome(job, State.SKIPPED, self.on_stop(job, error), RAISED)
        elif isinstance(error, Skip):
            outcome = _skipped(job, reason_of(error), page)
        elif isinstance(error, Retry | Blocked):
            outcome = self._tried_again(job, error)
        elif isinstance(error, BadResultError):
            outcome = responses.failure(job, str(error), str(error))
        else:
            reason, traceback = blame(error)
            if problem := validation_problem(error):
                place = re.search(r" \(\S+:\d+ in \S+\)$", reason)
                reason = invalid_reason(1, problem) + (place[0] if place else "")
            outcome = responses.failure(job, reason, traceback)
        if page and is_transient(page.status):
            return responses.with_backoff(outcome, page.status, page.headers)
        return outcome

    def _tried_again(self, job: Job, control: Retry | Blocked) -> Outcome:
        if isinstance(job, CrawlJob):
            self.cache.reject(job)
        if job.is_cached:  # the host has not been asked, so this says nothing about it
            return Outcome(job, State.RETURNED)
        if isinstance(control, Blocked):
            return responses.refusal(job, reason_of(control), ProblemKind.BLOCKED)
        return retry_or_fail(job, self.retries, reason_of(control))


def _skipped(job: Job, reason: str, page: Page | None) -> Outcome:
    outcome = Outcome(job, State.SKIPPED, reason, RAISED)
    if page is None:
        return outcome
    if f"HTTP {page.status}" in GONE:  # a later run must still learn that the page has gone
        reason = f"{reason} (HTTP {page.status})"
    return replace(outcome, reason=reason, is_page=True)
