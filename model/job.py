"""What the scheduler hands out, and what comes back. Crawls and tasks share these."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Protocol

from msgspec import Struct

MAX_PRIORITY = 1_000_000_000


class Job(Struct):
    """One request or task in its stored form."""

    host: str  # a host, or a task queue
    payload: str  # JSON that only the crawler or the task reads
    key: str = ""  # a job whose key was seen before is dropped; "" is never dropped
    priority: int = 0  # higher goes first; equals go in order of arrival
    delay: float = 0.0
    parked: bool = False  # waits until every job that is not parked has ended
    refusal: str = ""  # if set, the job is recorded as skipped and never runs
    # A crawl's requests can share a key and yet differ, as in the arguments for their parser.
    variant: str = ""  # a key that tells those apart
    repeat: bool = False  # a new variant is queued under that key; otherwise it is only counted
    alias: str = ""  # one more key that counts as seen once the job is queued
    id: int = 0
    attempts: int = 0  # tries that failed
    crashes: int = 0  # processes that died while they held it
    home: str = ""  # its own lane, once a first turn has been taken and `lane` may be another
    # These are never stored.
    progress: Any = None  # the worker's own notes between turns
    started: int = 0  # its number among the requests that its host has been sent
    is_cached: bool = False  # it makes no request, so it takes no tick
    is_probe: bool = False  # it only finds out whether its host works
    is_last_resort: bool = False  # it is a probe, and no queued page is left to give that answer


class Channel(Protocol):
    """The sending end of a worker's channel. None tells the worker to leave."""

    def put(self, job: Job | None, /) -> None: ...


class State(StrEnum):
    # Every job ends in exactly one of these three.
    DONE = "done"
    FAILED = "failed"
    SKIPPED = "skipped"
    # These are steps on the way.
    RETRY = "retry"  # back to the backlog, one attempt spent
    RETURNED = "returned"  # back to the backlog, untried
    AGAIN = "again"  # needs another turn in this process, as after a redirect


@dataclass(slots=True)
class Record:
    """What one page produced."""

    key: str  # where the request landed; only the first record with this key is kept
    body: str  # JSON: the page's URL and its items
    identities: list[str]  # one per item; an item whose identity was seen before is a repeat


class TroubleKind(StrEnum):
    ERROR = "error"  # a 500, which is as often the page's own fault
    OUTAGE = "outage"  # no answer, or a gateway's error
    THROTTLED = "throttled"  # a 429
    REFUSAL = "refusal"  # a 401, a 403 or a challenge page
    LOGGED_OUT = "logged out"

    @property
    def is_refusal(self) -> bool:
        return self in (TroubleKind.REFUSAL, TroubleKind.LOGGED_OUT)


@dataclass(slots=True)
class Trouble:
    """A failure that may be the whole host's, and not the page's own."""

    kind: TroubleKind
    url: str = ""
    probe: Job | None = None  # a request that the host has served in this run
    should_work: bool = (
        False  # the page was served in the last good run, or its section in this one
    )


class Outcome(Struct):
    """The result of one turn. Errors travel as values, so a worker never dies of one."""

    job: Job
    state: State
    reason: str = ""
    detail: str = ""  # a traceback
    is_gap: bool = False  # data is missing because of this; a dead link is no gap
    is_page: bool = False  # counts towards the page limit
    delay: float = 0.0  # before a RETRY or RETURNED job is due again
    jobs: list[Job] = []
    record: Record | None = None

    # What the turn revealed about its lane.
    next_host: str = ""  # AGAIN continues there
    spacing: float | None = None  # the host's Crawl-delay, once its robots.txt is known
    pause: float = 0.0  # Retry-After
    slow_to: float = 0.0  # the host is overloaded: widen the spacing, up to this many seconds
    is_served: bool = False  # the host answered with a page
    section: str = ""  # the part of the site that the page, served or not, belongs to
    trouble: Trouble | None = None


@dataclass(slots=True)
class FailureRecord:
    """A stored job that failed, was skipped, or was done only in part."""

    state: str
    reason: str
    detail: str
    is_gap: bool
    payload: str
    key: str = ""
    position: int = 0  # among the store's setbacks


@dataclass(slots=True)
class Counts:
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
        return self.discovered - self.running - self.done - self.failed - self.skipped


def check_priority(priority: int) -> None:
    if not isinstance(priority, int) or abs(priority) > MAX_PRIORITY:
        raise ValueError(
            f"priority must be a whole number within ±{MAX_PRIORITY:,}, not {priority!r}"
        )
