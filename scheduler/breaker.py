"""A circuit breaker for one host. It tells a broken page from a host that is down or blocks us.

A page's failure is not stored until the host has shown that it works, by serving a later request.
If no such request comes, the breaker asks again for a page that worked before. If that probe
fails too, the breaker opens: the host gets one request now and then, and no page spends a retry.
"""

import itertools
from collections import Counter
from dataclasses import dataclass, field

from model.job import Job, Outcome, State, Trouble, TroubleKind
from scheduler.retry import retry_or_fail

FAILURES_BEFORE_PROBE = 5
FAILURES_BEFORE_OPENING = 20  # in a row, where the probe is served all the same
MAX_OPENINGS_PER_PAGE = 5  # a page that is caught in more may be what brings the host down
LONGEST_GAP = 20.0  # seconds between two requests while the breaker is open
SETTLING = 0.2  # seconds that a host with nothing queued waits for links before it is probed


@dataclass(slots=True)
class Breaker:
    patience: float  # seconds for which it stays open before the crawl may stop
    held: list[Outcome] = field(default_factory=list)  # failures that wait for an explanation
    reason: str = ""  # why it is open; empty while it is closed
    is_exhausted: bool = False  # the patience has run out
    next_try: float = 0.0
    probe: Job | None = None
    # For each job that has failed since the host last served a page: how many requests had
    # been started by then. Only a request that starts later says anything about that failure.
    _streak: dict[int, tuple[int, Trouble]] = field(default_factory=dict)
    _given_back: Counter[int] = field(default_factory=Counter)
    _probe_at: int = FAILURES_BEFORE_PROBE
    _is_probe_telling: bool = True  # False if the host refuses the other pages but serves that one
    _opened_at: float = 0.0
    _opened_after: int = 0
    _tries: int = 0

    @property
    def is_open(self) -> bool:
        return bool(self.reason)

    def wants_probe(self) -> bool:
        """Say whether the next request should be the probe, and not a page from the queue."""
        if self.probe is None:
            return False
        if self.is_open:
            # They take turns, because either one may be broken while the host works.
            return self._is_probe_telling and self._tries % 2 == 0
        return len(self._streak) >= self._probe_at

    def review(self, outcome: Outcome, started: int, served: int, now: float) -> list[Outcome]:
        """Take in an outcome, and return the outcomes that may now be stored.

        `started` and `served` count the requests that the host has been sent, and has served.
        """
        job, trouble = outcome.job, outcome.trouble
        if trouble is None:
            is_alive = outcome.is_served or job.is_probe
            freed = self._on_success(job) if is_alive else []
            return freed if job.is_probe else [outcome, *freed]
        if job.is_probe:
            self._open(outcome.reason, started, now)
            self._wait(trouble, now)
            return []
        self.probe = trouble.probe or self.probe
        self._streak[job.id] = started, trouble
        if self.is_open:
            self.held.append(outcome)
            if job.started > self._opened_after:
                self._wait(trouble, now)
            return []
        self.next_try = now + SETTLING
        if self._is_blocked(served):
            self._open(outcome.reason, started, now)
            self._is_probe_telling = False
            self._wait(trouble, now)
        elif outcome.state is State.RETRY:
            return [outcome]
        self.held.append(outcome)
        return []

    def release(self) -> list[Outcome]:
        """Give up the held failures as the pages' own. A long row gets a second chance."""
        return self._release(list(self._streak))

    def give_back_one(self) -> Outcome:
        """The queue is empty while the breaker is open, so a held page must be tried again."""
        return _untried(self.held.pop(0).job)

    def _on_success(self, job: Job) -> list[Outcome]:
        if self.is_open:
            return self._close() if job.started > self._opened_after else []
        if job.is_probe and not job.is_last_resort:
            # The held pages may be blocked by themselves, so they wait for one that is served.
            self._probe_at = 2 * max(len(self._streak), FAILURES_BEFORE_PROBE)
            return []
        return self._release([n for n, (after, _) in self._streak.items() if job.started > after])

    def _release(self, cleared: list[int]) -> list[Outcome]:
        was_long = len(cleared) >= FAILURES_BEFORE_PROBE
        for number in cleared:
            del self._streak[number]
        if cleared:
            self._probe_at = len(self._streak) + FAILURES_BEFORE_PROBE
        freed = [outcome for outcome in self.held if outcome.job.id not in self._streak]
        self.held = [outcome for outcome in self.held if outcome.job.id in self._streak]
        # A short block looks like a row of broken pages, until they are asked for again.
        return [each if _is_error(each) or not was_long else self._again(each, 1) for each in freed]

    def _is_blocked(self, served: int) -> bool:
        """Say whether so many pages have failed in a row that a probe no longer matters."""
        latest = itertools.islice(reversed(self._streak.items()), 2 * FAILURES_BEFORE_OPENING)
        troubles = [
            trouble
            for number, (_, trouble) in latest
            if trouble.kind is not TroubleKind.ERROR and not self._given_back[number]
        ]
        if len({trouble.url for trouble in troubles}) <= FAILURES_BEFORE_OPENING:
            return False
        # A private section of a large site is refused too, but nothing in it has ever worked.
        return len(self._streak) > served or any(trouble.should_work for trouble in troubles)

    def _open(self, reason: str, started: int, now: float) -> None:
        if not self.is_open:
            self._opened_at, self._opened_after, self._tries = now, started, -1
            self._is_probe_telling = True
        self.reason = reason

    def _wait(self, trouble: Trouble, now: float) -> None:
        self._tries += 1
        deadline = self._opened_at + self.patience
        # No amount of waiting brings a session back.
        self.is_exhausted |= now >= deadline or trouble.kind is TroubleKind.LOGGED_OUT
        self.next_try = now + min(2.0 ** min(self._tries, 10), LONGEST_GAP)
        if now < deadline:
            self.next_try = min(self.next_try, deadline)

    def _close(self) -> list[Outcome]:
        held, self.held, self._streak = self.held, [], {}
        self.reason, self.is_exhausted, self._probe_at = "", False, FAILURES_BEFORE_PROBE
        return [self._again(outcome, MAX_OPENINGS_PER_PAGE) for outcome in held]

    def _again(self, outcome: Outcome, most: int) -> Outcome:
        self._given_back[outcome.job.id] += 1
        if self._given_back[outcome.job.id] <= most:
            return _untried(outcome.job)
        if outcome.state is State.RETRY:
            return retry_or_fail(outcome.job, 0, outcome.reason)
        return outcome


def _is_error(outcome: Outcome) -> bool:
    return outcome.trouble is None or outcome.trouble.kind is TroubleKind.ERROR


def _untried(job: Job) -> Outcome:
    job.attempts = 0
    return Outcome(job, State.RETURNED)
