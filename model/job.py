"""What goes to a worker, and what comes back. Crawls and task queues share these types.

They are frozen, so the threads that pass them around need no lock. `msgspec.structs.replace`
makes a changed copy.
"""

from dataclasses import dataclass
from enum import StrEnum
from typing import Protocol

from msgspec import Struct

MAX_PRIORITY = 1_000_000_000


class Job(Struct, frozen=True):
    """One entry of the job queue: a request for a page, or a call of a task."""

    host: str  # whose rate limit it counts against; for a task, the name of its queue
    payload: str  # JSON that only the crawler or the task reads
    key: str = ""  # a job whose key was seen before is dropped; "" is never dropped
    priority: int = 0  # higher goes first; equals go in order of arrival
    delay: float = 0.0
    parked: bool = False  # it waits until every job that is not parked has ended
    skip_reason: str = ""  # if set, the job is recorded as skipped, and never runs
    # A crawl's requests can share a key and yet differ, as in the arguments for their parser.
    variant: str = ""  # a key that tells those apart
    repeat: bool = False  # a new variant is queued under that key; otherwise it is only counted
    alias: str = ""  # one more key that counts as seen once the job is queued
    id: int = 0
    attempts: int = 0  # tries that failed
    crashes: int = 0  # processes that died while they held it
    # These are never stored.
    first_host: str = ""  # set once the job has run and must run again, perhaps on another host
    sequence: int = 0  # its number among the requests that its host has been sent
    is_cached: bool = False  # it makes no request, so it takes no tick
    is_probe: bool = False  # it only finds out whether its host works
    is_last_resort: bool = False  # it is a probe, and no queued page is left to give that answer
    has_on_error: bool = False  # once it has failed for good, it goes to a worker one more time...
    failure: "Outcome | None" = None  # ...with that failure


class Channel(Protocol):
    """The sending end of a worker's channel."""

    def put(self, job: Job | None, /) -> None:
        """Hand the worker a job, or None to make it leave. This never blocks."""


class State(StrEnum):
    """What is to become of a job after a worker has run it."""

    # Every job ends in exactly one of these three.
    DONE = "done"
    FAILED = "failed"
    SKIPPED = "skipped"
    # These are steps on the way.
    RETRY = "retry"  # it goes back to the job queue, with one attempt spent
    RETURNED = "returned"  # it goes back to the job queue untried
    AGAIN = "again"  # it stays in this process and makes another request, as after a redirect


class Record(Struct, frozen=True):
    """A page and its items, as the store keeps them."""

    key: str  # where the request landed; only the first record with this key is kept
    body: str  # JSON: the page's URL and its items
    identities: list[str]  # one per item; an item whose identity was seen before is a repeat


class ProblemKind(StrEnum):
    """The ways in which a host can let a request down."""

    ERROR = "error"  # a 500, which is as often the page's own fault
    OUTAGE = "outage"  # no answer, or a gateway's error
    THROTTLED = "throttled"  # a 429
    REFUSAL = "refusal"  # a 401, a 403 or a challenge page
    LOGGED_OUT = "logged out"
    BLOCKED = "blocked"  # the site's own code has raised Blocked

    @property
    def is_refusal(self) -> bool:
        """The host works, but it will not serve us."""
        return self in (ProblemKind.REFUSAL, ProblemKind.LOGGED_OUT, ProblemKind.BLOCKED)


class HostProblem(Struct, frozen=True):
    """A failure that may be the whole host's, and not the page's own."""

    kind: ProblemKind
    url: str = ""
    probe: Job | None = None  # a request that the host has served in this run
    should_work: bool = False  # the last good run has the page, or this run has its section


class Outcome(Struct, frozen=True):
    """What came of running a job once. Errors travel as outcomes, so no worker dies of one."""

    job: Job
    state: State
    reason: str = ""
    detail: str = ""  # a traceback
    is_gap: bool = False  # data is missing because of this; a dead link is no gap
    is_page: bool = False  # it counts towards the page limit
    delay: float = 0.0  # before a RETRY or RETURNED job is due again
    jobs: list[Job] = []  # the requests of the ParseResult
    record: Record | None = None  # the items of the ParseResult

    # What the frontier should know about the host.
    next_host: str = ""  # AGAIN continues there
    crawl_delay: float | None = None  # None until the host's robots.txt has been read
    pause: float = 0.0  # the host's Retry-After
    slow_to: float = 0.0  # the host is overloaded: widen the interval, up to this many seconds
    is_served: bool = False  # the host answered with a page
    section: str = ""  # the part of the site that the page, served or not, belongs to
    problem: HostProblem | None = None


@dataclass(slots=True)
class FailureRecord:
    """A stored job that failed, was skipped, or was done only in part."""

    state: str
    reason: str
    detail: str
    is_gap: bool
    payload: str
    key: str = ""
    position: int = 0  # among the store's failure records


@dataclass(slots=True)
class Counts:
    """How many jobs a store has in each state, and what they have produced."""

    discovered: int = 0
    running: int = 0
    done: int = 0
    failed: int = 0
    skipped: int = 0
    pages: int = 0
    items: int = 0
    gaps: int = 0
    merged: int = 0  # requests that were dropped although their arguments were new

    @property
    def waiting(self) -> int:
        """The jobs that have neither started nor ended."""
        return self.discovered - self.running - self.done - self.failed - self.skipped


def check_priority(priority: int) -> None:
    """Raise ValueError for a priority that the stores cannot keep."""
    if not isinstance(priority, int) or abs(priority) > MAX_PRIORITY:
        raise ValueError(
            f"priority must be a whole number within ±{MAX_PRIORITY:,}, not {priority!r}"
        )
