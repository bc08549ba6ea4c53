"""One lane: a host or a task queue, as this process sees it."""

import math
from collections import deque
from dataclasses import dataclass, field

from model.job import Job, Outcome
from scheduler.breaker import Breaker

MAX_BATCH = 512
BATCH_SECONDS = 0.05


@dataclass(frozen=True)
class HostLimits:
    """The limits that hold in every lane."""

    rate: float = 0.0  # jobs a second; 0 is no limit
    in_flight: int | None = None
    retries: int = 0
    max_pages: int | None = None
    obeys_robots: bool = False  # so one job runs at a time until the Crawl-delay is known
    outage_timeout: float = 0.0  # how long a host that fails as a whole is waited for


@dataclass(slots=True)
class HostQueue:
    name: str
    jobs: deque[Job] = field(default_factory=deque)  # claimed from the backlog, not yet started
    busy: int = 0
    started: int = 0
    due: float = 0.0
    scheduled: bool = False  # it is in the timetable's order
    dry: bool = False  # the backlog had nothing for it at the last claim
    spacing: float | None = None  # what the host asks for
    penalty: float = 0.0  # extra caution after a 429 or 503
    slowed_at: float = 0.0
    paused_until: float = 0.0
    seats: int = 0  # this node's share of the in-flight limit, in a fleet
    seats_at: float = 0.0
    finished: int = 0  # since the last claim
    pace: float = 0.0  # about how many finished in the last BATCH_SECONDS
    claimed_at: float = 0.0
    served: int = 0  # pages
    breaker: Breaker | None = None  # made at the host's first trouble
    is_probe_out: bool = False

    def interval(self, rules: HostLimits) -> float:
        return max(1 / rules.rate if rules.rate else 0.0, self.spacing or 0.0, self.penalty)

    def is_reading_robots(self, rules: HostLimits) -> bool:
        return rules.obeys_robots and self.spacing is None and self.busy > 0

    def next_batch(self, now: float) -> int:
        """Claim about as many jobs as finished in the last moment.

        A fast lane then seldom visits the backlog, and a slow one hoards nothing.
        """
        moments = (now - self.claimed_at) / BATCH_SECONDS
        self.pace = self.pace * math.exp(-moments) + self.finished / max(moments, 1.0)
        self.finished, self.claimed_at = 0, now
        return min(max(int(self.pace), 1), MAX_BATCH)

    def learn(self, outcome: Outcome, rules: HostLimits, now: float) -> None:
        """Adjust the pace to what the host has just said."""
        self.served += outcome.is_served
        if outcome.spacing is not None and outcome.spacing != self.spacing:
            self.spacing = outcome.spacing
            self.due = max(self.due, now + outcome.spacing)
        if outcome.pause:
            self.paused_until = max(self.paused_until, now + outcome.pause)
            self.due = max(self.due, self.paused_until)
        if not outcome.slow_to:
            self.penalty = self.penalty * 0.9 if self.penalty > 0.005 else 0.0
        elif now - self.slowed_at > self.penalty / 2:  # a burst of refusals counts once
            doubled = max(2 * self.interval(rules), 0.05)
            self.penalty = max(self.penalty, min(doubled, outcome.slow_to))
            self.slowed_at = now
            self.due = max(self.due, now + self.penalty)

    def why_waiting(self, rules: HostLimits, now: float) -> str:
        if self.breaker and self.breaker.is_open:
            return f"paused after {self.breaker.reason[:80]}"
        if self.paused_until > now:
            return f"asked to wait {self.paused_until - now:.0f} s more"
        if self.dry and not self.jobs:
            return "nothing queued"
        if rules.obeys_robots and self.spacing is None:
            return "reading robots.txt"
        if interval := self.interval(rules):
            causes = {self.penalty: "slowed after a 429 or 503", self.spacing: "Crawl-delay"}
            if self.busy < (rules.in_flight or self.busy + 1):
                return causes.get(interval, "rate limit")
        return "in-flight limit" if self.busy == rules.in_flight else "workers busy"
