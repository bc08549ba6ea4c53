"""The parts that an engine is made of. An engine knows them only by these few methods."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Protocol

from msgspec import Struct

from model.job import Channel, Job, Outcome
from model.request import ParseResult
from page.page import Page


class Engine(Protocol):
    """Runs the jobs of one store."""

    def run(self, *, until_empty: bool = True) -> None:
        """Work until stopped or, with `until_empty`, until no job is left."""

    def stop(self, grace: float = 0.0) -> None:
        """Start no more jobs, and wait this long for those that are running.

        Any thread may call it, and so may a signal handler.
        """


class WorkerChannel(Channel, Protocol):
    """Both ends of a worker's channel. For a thread it is a `queue.Queue`."""

    def get(self) -> Job | None:
        """Wait for the next job."""


class Scheduler(Protocol):
    """Hands each request to a worker. Any thread may call it."""

    def submit(self, request: Job | None) -> None:
        """Pass the request on to one worker. None makes one worker leave."""

    def worker_channel(self) -> WorkerChannel:
        """Return the channel that a new worker reads from."""

    def worker_ready(self, channel: Channel) -> None:
        """Say that the worker who reads this channel is idle."""

    def run(self) -> None:
        """Do the scheduler's own work, on a thread of its own, until `close` is called."""

    def close(self) -> None:
        """Make `run` return."""


class Crawler(Protocol):
    """The steps that a page goes through. A step that ends the job early returns its outcome."""

    def fetch(self, job: Job) -> Page | Outcome:
        """Make one request. A redirect, a 404 and a timeout each give an outcome."""

    def parse(self, job: Job, page: Page) -> ParseResult | Outcome:
        """Call the request's parser. If that raises, the outcome says where."""

    def to_outcome(self, job: Job, page: Page, result: ParseResult) -> Outcome:
        """Turn the result's requests into new jobs, and its items into a record."""


class AsyncCrawler(Crawler, Protocol):
    """A crawler whose waits can be awaited."""

    async def fetch_async(self, job: Job) -> Page | Outcome:
        """Do what `fetch` does."""

    async def parse_async(self, job: Job, page: Page) -> ParseResult | Outcome:
        """Do what `parse` does."""


@dataclass(frozen=True)
class CommitHooks:
    """What the engine calls on either side of each commit."""

    # Returns what must be stored in the same transaction, such as new cookies.
    take_metadata: Callable[[], dict[str, str]] = dict
    # Hears of the outcomes that are now safe in the store.
    on_committed: Callable[[list[Outcome]], None] = lambda outcomes: None


@dataclass(frozen=True)
class Handler:
    """What workers do with a job. A crawl fetches and parses, and a task calls its function."""

    # Each runs the job once, and raises only if the whole engine must stop.
    run: Callable[[Job], Outcome]
    run_async: Callable[[Job], Awaitable[Outcome]]
    # Returns the failure to record if a job may not run for this many seconds.
    overdue: Callable[[Job, float], Outcome | None]
    # Lets go of whatever belongs to the event loop.
    close_async: Callable[[], Awaitable[None]] | None = None


class Running(Struct):
    """A job that a worker is running."""

    job: Job
    started: float
    interrupt: Callable[[], None]  # stops its worker


@dataclass(frozen=True)
class WorkerContext:
    """What all the workers of one engine share."""

    scheduler: Scheduler
    handler: Handler
    send_outcome: Callable[[Outcome], None]
    send_error: Callable[[BaseException], None]  # it stops the engine
    # Keyed by id() of the entry. Whoever pops an entry reports that job's outcome: its worker, or
    # else the watchdog. So a job never gets two.
    running: dict[int, Running] = field(default_factory=dict)


class WorkerPool(Protocol):
    """Threads, coroutines or greenlets."""

    def start_worker(self) -> None:
        """Start one more."""

    def close(self) -> None:
        """Make them all leave."""
