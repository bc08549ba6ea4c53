"""Each host's queue of claimed jobs with its pace, and the order in which the hosts fall due."""

import heapq
import itertools
import math
from collections import deque
from dataclasses import dataclass, field

from model.job import Job

MAX_CLAIM = 512
CLAIM_SECONDS = 0.05  # one claim should keep a host busy for about this long


@dataclass(frozen=True)
class HostLimits:
    """The limits that hold for every host."""

    rate: float = 0.0  # jobs a second; 0 is no limit
    in_flight: int | None = None
    retries: int = 0
    max_pages: int | None = None  # for all hosts together
    obeys_robots: bool = False  # if so, one job runs at a time until the Crawl-delay is known
    outage_timeout: float = 0.0  # how long a host that fails as a whole is waited for


@dataclass(slots=True)
class HostQueue:
    """One host, or one task queue, as this process sees it."""

    name: str
    limits: HostLimits
    jobs: deque[Job] = field(default_factory=deque)  # claimed, and not yet started
    has_more: bool = True  # the job queue may hold more jobs for it
    in_flight: int = 0
    started: int = 0
    served: int = 0  # pages
    due: float = 0.0  # no job may start before this time
    crawl_delay: float | None = None  # None until robots.txt has been read
    claimed_at: float = 0.0
    _penalty: float = 0.0  # a wider interval, after a 429 or a 503
    _slowed_at: float = 0.0
    _paused_until: float = 0.0
    _finished: int = 0  # since the last claim
    _pace: float = 0.0  # about how many jobs finished in the last CLAIM_SECONDS

    def interval(self) -> float:
        """Return the seconds that must pass between two of the host's requests."""
        by_rate = 1 / self.limits.rate if self.limits.rate else 0.0
        return max(by_rate, self.crawl_delay or 0.0, self._penalty)

    def is_reading_robots(self) -> bool:
        """Say whether a job is fetching robots.txt, which the host's other jobs must wait for."""
        return self.limits.obeys_robots and self.crawl_delay is None and self.in_flight > 0

    def is_idle(self) -> bool:
        """Say whether the host has no job in flight, in hand or in the job queue."""
        return not (self.has_more or self.jobs or self.in_flight)

    def expect_jobs(self) -> None:
        """Note that the job queue has jobs for this host."""
        self.has_more = True

    def claim_size(self, now: float) -> int:
        """Return how many jobs to claim now: about as many as finished in the last moment.

        A fast host then seldom visits the job queue, and a slow one holds no job for long.
        """
        periods = (now - self.claimed_at) / CLAIM_SECONDS
        self._pace = self._pace * math.exp(-periods) + self._finished / max(periods, 1.0)
        self._finished = 0
        self.claimed_at = now
        return min(max(int(self._pace), 1), MAX_CLAIM)

    def count_claim(self, claimed: int, ended: int) -> None:
        """Note how many jobs a claim gave, and how many of those ended without a worker."""
        self.has_more = claimed > 0
        self._finished += ended

    def count_start(self) -> int:
        """Note that a job has gone to a worker, and return its number."""
        self.in_flight += 1
        self.started += 1
        return self.started

    def count_finish(self, *, is_served: bool) -> None:
        """Note that a job has come back from its worker."""
        self.in_flight -= 1
        self._finished += 1
        self.served += is_served

    def wait_until(self, time: float) -> None:
        """Start no job before this time."""
        self.due = max(self.due, time)

    def pause(self, seconds: float, now: float) -> None:
        """Obey a Retry-After."""
        self._paused_until = max(self._paused_until, now + seconds)
        self.wait_until(self._paused_until)

    def adjust_pace(self, crawl_delay: float | None, slow_to: float, now: float) -> None:
        """Obey a Crawl-delay. Double the interval of an overloaded host, and narrow it later."""
        if crawl_delay is not None and crawl_delay != self.crawl_delay:
            self.crawl_delay = crawl_delay
            self.wait_until(now + crawl_delay)
        if not slow_to:
            self._penalty = self._penalty * 0.9 if self._penalty > 0.005 else 0.0
        elif now - self._slowed_at > self._penalty / 2:  # a burst of refusals counts once
            doubled = max(2 * self.interval(), 0.05)
            self._penalty = max(self._penalty, min(doubled, slow_to))
            self._slowed_at = now
            self.wait_until(now + self._penalty)

    def recover(self) -> None:
        """Speed up after an outage, since the failed probes say nothing of the host's pace now."""
        self._penalty = min(self._penalty, 1.0)

    def why_waiting(self, now: float) -> str:
        """Say what keeps the host from going faster, for the progress line and the dashboard."""
        if self._paused_until > now:
            return f"asked to wait {self._paused_until - now:.0f} s more"
        if not self.has_more and not self.jobs:
            return "nothing queued"
        if self.limits.obeys_robots and self.crawl_delay is None:
            return "reading robots.txt"
        if self.in_flight == self.limits.in_flight:
            return "in-flight limit"
        interval = self.interval()
        if not interval:
            return "workers busy"
        if interval == self.crawl_delay:
            return "Crawl-delay"
        return "slowed after a 429 or 503" if interval == self._penalty else "rate limit"


class DueOrder:
    """A priority queue of hosts by their due times. Hosts that are due together alternate."""

    def __init__(self) -> None:
        self._heap: list[tuple[float, int, HostQueue]] = []
        self._names: set[str] = set()
        self._arrivals = itertools.count()

    def __contains__(self, name: str) -> bool:
        return name in self._names

    def add(self, host: HostQueue, earliest: float) -> None:
        """Put the host in the order, unless it is there already."""
        if host.name not in self._names:
            self._names.add(host.name)
            heapq.heappush(self._heap, (max(host.due, earliest), next(self._arrivals), host))

    def take_due(self, now: float) -> HostQueue | None:
        """Take the first host that is due out of the order."""
        while self._heap and self._heap[0][0] <= now:
            host = heapq.heappop(self._heap)[2]
            self._names.remove(host.name)
            if host.due <= now:
                return host
            self.add(host, now)  # its due time was put off while it waited
        return None

    def next_due(self) -> float:
        """Return the time at which the first host falls due."""
        return self._heap[0][0] if self._heap else math.inf
