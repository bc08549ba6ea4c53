"""A circuit breaker for one host. It tells a broken page from a host that is down or blocks us.

A page's failure is not stored until the host has served a later page of the same section, since a
host may block its products and go on serving its lists. If no such page comes, the breaker asks
again for one that worked before. If that probe fails too, the breaker opens: the host gets one
request now and then, and no page spends a retry.
"""

import itertools
from collections import Counter
from dataclasses import dataclass, field

from msgspec.structs import replace

from model.job import HostProblem, Job, Outcome, ProblemKind, State
from scheduler.retry import retry_or_fail

FAILURES_BEFORE_PROBE = 5
FAILURES_BEFORE_OPENING = 20  # in a row in one section, where the probe is served all the same
MAX_OPENINGS_PER_PAGE = 5  # a page that is caught in more may be what brings the host down
LONGEST_GAP = 20.0  # seconds between two requests while the breaker is open
WAIT_FOR_LINKS = 0.2  # seconds that a host with nothing queued waits for links before it is probed


@dataclass(slots=True)
class Failure:
    """A job's latest failure. Only a request that starts after it says anything about it."""

    after: int  # how many requests the host had been sent by then
    problem: HostProblem
    held: Outcome | None = None  # None if the job has gone back to the job queue for a retry


@dataclass(slots=True)
class Breaker:
    """Holds failures back until it knows their cause, and opens if that is the host."""

    patience: float  # seconds for which it stays open before the crawl may stop
    reason: str = ""  # why it is open; empty while it is closed
    is_exhausted: bool = False  # the patience has run out
    next_try: float = 0.0
    probe: Job | None = None
    held: int = 0  # how many outcomes wait for an explanation
    # For each section, by job: the failures since the host last served one of its pages.
    _streaks: dict[str, dict[int, Failure]] = field(default_factory=dict)
    _given_back: Counter[int] = field(default_factory=Counter)
    _unprobed: int = 0  # pages that have failed since the host last served anything
    _probe_at: int = FAILURES_BEFORE_PROBE
    _trusts_probe: bool = True  # False if the host refuses the other pages but serves that one
    _opened_at: float = 0.0
    _opened_after: int = 0
    _tries: int = 0

    @property
    def is_open(self) -> bool:
        """The host is paused."""
        return bool(self.reason)

    def wants_probe(self) -> bool:
        """Say whether the next request should be the probe, and not a page from the queue."""
        if self.probe is None:
            return False
        if self.is_open:
            # The probe and a page alternate, because either one may be broken while the host works.
            return self._trusts_probe and self._tries % 2 == 0
        return self._unprobed >= self._probe_at

    def is_in_doubt(self) -> bool:
        """Say whether the held failures need a probe before they count as the pages' own."""
        failures = itertools.chain.from_iterable(s.values() for s in self._streaks.values())
        return self._unprobed > 0 or any(
            each.held and each.problem.should_work for each in failures
        )

    def review(self, outcome: Outcome, started: int, served: int, now: float) -> list[Outcome]:
        """Take in an outcome, and return the outcomes that may now be stored.

        `started` and `served` count the requests that the host has been sent, and has served.
        """
        job, problem = outcome.job, outcome.problem
        if job.is_probe and problem:
            self._open(outcome.reason, started, now)
            self._wait(problem, now)
            return []
        if job.is_probe:
            return self._on_probe_served(job)
        if problem:
            return self._on_failure(outcome, Failure(started, problem), served, now)
        freed = self._on_page_served(job, outcome.section) if outcome.is_served else []
        return [outcome, *freed]

    def release(self) -> list[Outcome]:
        """Give up all the held failures as the pages' own."""
        self._unprobed, self._probe_at = 0, FAILURES_BEFORE_PROBE
        streaks, self._streaks = self._streaks, {}
        return [
            each for streak in streaks.values() for each in self._blame_pages(list(streak.values()))
        ]

    def give_back_one(self, now: float) -> Outcome:
        """Requeue the oldest held page, for an open breaker that has no other page to try."""
        self.next_try = now + 1.0  # by then the page can be claimed again
        failures = itertools.chain.from_iterable(s.values() for s in self._streaks.values())
        failure = min((each for each in failures if each.held), key=lambda each: each.after)
        return _untried(self._take(failure).job)

    def _on_failure(
        self, outcome: Outcome, failure: Failure, served: int, now: float
    ) -> list[Outcome]:
        problem, streak = failure.problem, self._streaks.setdefault(outcome.section, {})
        self.probe = problem.probe or self.probe
        is_retry = streak.pop(outcome.job.id, None) is not None
        self._unprobed = max(self._unprobed, 1) if is_retry else self._unprobed + 1
        streak[outcome.job.id] = failure
        if self.is_open:
            if outcome.job.sequence > self._opened_after:
                self._wait(problem, now)
        elif problem.kind is ProblemKind.BLOCKED or self._is_blocked(streak, served):
            self._open(outcome.reason, failure.after, now)
            self._trusts_probe = False
            self._wait(problem, now)
        else:
            self.next_try = now + WAIT_FOR_LINKS
            if outcome.state is State.RETRY:
                return [outcome]
        failure.held = outcome
        self.held += 1
        return []

    def _on_probe_served(self, job: Job) -> list[Outcome]:
        if self.is_open:
            return self._close()
        if job.is_last_resort:
            return self.release()
        # The held pages may be blocked by themselves, so they wait for one that is served.
        self._probe_at = 2 * max(self._unprobed, FAILURES_BEFORE_PROBE)
        return []

    def _on_page_served(self, job: Job, section: str) -> list[Outcome]:
        streak = self._streaks.get(section, {})
        if self.is_open:
            return self._close() if streak and job.sequence > self._opened_after else []
        cleared = [number for number, failure in streak.items() if job.sequence > failure.after]
        if len(cleared) == len(streak):
            self._unprobed, self._probe_at = 0, FAILURES_BEFORE_PROBE
            self._streaks.pop(section, None)
        else:
            self._unprobed = min(self._unprobed, len(streak) - len(cleared))
        return self._blame_pages([streak.pop(number) for number in cleared])

    def _blame_pages(self, failures: list[Failure]) -> list[Outcome]:
        """Let go of failures as the pages' own.

        A short block looks like a row of broken pages, so a long row is asked for once more.
        """
        # A slow crawl retries a page before many others have had their turn, so those count twice.
        retried = sum(each.held.job.attempts > 0 for each in failures if each.held)
        is_long = len(failures) + retried >= FAILURES_BEFORE_PROBE
        outcomes = []
        for failure in (each for each in failures if each.held):
            outcome = self._take(failure)
            is_suspect = failure.problem.kind is not ProblemKind.ERROR
            outcomes.append(self._again(outcome, 1) if is_suspect and is_long else outcome)
        return outcomes

    def _is_blocked(self, streak: dict[int, Failure], served: int) -> bool:
        """Say whether so many pages have failed in a row that a probe no longer matters."""
        latest = itertools.islice(reversed(streak.items()), 2 * FAILURES_BEFORE_OPENING)
        problems = {
            failure.problem.url: failure.problem
            for number, failure in latest
            if failure.problem.kind is not ProblemKind.ERROR and not self._given_back[number]
        }.values()
        if sum(each.kind is ProblemKind.THROTTLED for each in problems) >= FAILURES_BEFORE_PROBE:
            return True
        if len(problems) <= FAILURES_BEFORE_OPENING:
            return False
        # A private section of a large site is refused too, but nothing in it has ever worked.
        return len(streak) > served or any(each.should_work for each in problems)

    def _open(self, reason: str, started: int, now: float) -> None:
        if not self.is_open:
            self._opened_at = now
            self._opened_after = started
            self._tries = -1
            self._trusts_probe = True
        self.reason = reason

    def _wait(self, problem: HostProblem, now: float) -> None:
        self._tries += 1
        deadline = self._opened_at + self.patience
        # No amount of waiting brings a session back.
        self.is_exhausted |= now >= deadline or problem.kind is ProblemKind.LOGGED_OUT
        self.next_try = now + min(2.0 ** min(self._tries, 10), LONGEST_GAP)
        if now < deadline:
            self.next_try = min(self.next_try, deadline)

    def _close(self) -> list[Outcome]:
        streaks, self._streaks = self._streaks, {}
        self.reason, self.is_exhausted = "", False
        self._unprobed, self._probe_at = 0, FAILURES_BEFORE_PROBE
        held = [each for streak in streaks.values() for each in streak.values() if each.held]
        return [self._again(self._take(each), MAX_OPENINGS_PER_PAGE) for each in held]

    def _take(self, failure: Failure) -> Outcome:
        outcome, failure.held = failure.held, None
        assert outcome is not None
        self.held -= 1
        return outcome

    def _again(self, outcome: Outcome, most: int) -> Outcome:
        self._given_back[outcome.job.id] += 1
        if self._given_back[outcome.job.id] <= most:
            return _untried(outcome.job)
        if outcome.state is State.RETRY:
            return retry_or_fail(outcome.job, 0, outcome.reason)
        return outcome


def _untried(job: Job) -> Outcome:
    return Outcome(replace(job, attempts=0), State.RETURNED)
