"""The protocols that every back end fits, and the function that opens one."""

import os
import socket
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Protocol

from model.errors import UsageError, require
from model.job import Counts, Job, Outcome, Setback
from model.text import redact

FORMAT_VERSION = 1
LEASE = 10.0  # a node that is silent for this many seconds loses its jobs to the others
POLL = 0.1  # how often to look for retries that fell due and for other nodes' jobs
MAX_LANES = 5000  # lanes served at one time; the rest wait in the backlog
MERGED = "merged"  # the state of the one setback that is kept as an example of a merged request
BLOCKED = "blocked "  # with a host's name, the note that says why the host is paused
REDIS_SCHEMES = ("redis://", "rediss://")
KAFKA_SCHEME = "kafka://"


class Backlog(Protocol):
    """The request queue. Each open backlog is one node, and any thread may call it.

    A job leaves only when it is settled, so a node that dies loses nothing.
    """

    node: str
    shared: bool  # other nodes may be working on the same jobs

    def add(self, jobs: Sequence[Job]) -> int:
        """Queue the jobs whose keys are new, and return how many those were."""

    def lanes(self) -> list[str]:
        """The lanes that have a job due."""

    def claim(self, lane: str, count: int, max_pages: int | None = None) -> list[Job]:
        """Lease the lane's first jobs to this node, never more than the page limit has room for."""

    def settle(self, outcomes: Sequence[Outcome], notes: Mapping[str, str]) -> list[Outcome]:
        """Store items, new jobs, notes and "done" in one transaction.

        Return the outcomes that were kept. One is dropped if this node has lost its job's lease.
        """

    def tick(self, lane: str, spacing: float, pause: float = 0.0) -> tuple[bool, float]:
        """Ask the lane's ticker: may a job start now, and how long until the next one may?"""

    def seats(self, lane: str, holding: int, limit: int) -> int:
        """This node's share of a lane's in-flight limit. A limit of 0 leaves the lane."""

    def beat(self, status: str) -> bool:
        """Renew this node's lease and take over dead nodes' jobs. True if the work is paused."""

    def release(self, crashed: str | None = None) -> None:
        """Requeue the jobs that this node holds, or those of a node known to have crashed."""

    def retire(self) -> None:
        """This node will claim nothing more, so nothing should be kept for it."""

    def listen(self, on_arrival: Callable[[], None]) -> None:
        """Call back when jobs are added, where the back end can tell. Polling covers the rest."""

    def drained(self) -> bool:
        """Nothing is waiting, delayed or in flight on any node."""

    def has_work_outside(self, lanes: Sequence[str]) -> bool:
        """Say whether another lane has a job that is waiting, delayed or parked.

        If all such jobs are parked they are made due, since these lanes hold up their level.
        """

    def counts(self) -> Counts: ...

    def setbacks(self) -> Iterator[Setback]: ...

    def revive(self) -> int:
        """Queue the failed jobs again, and return how many there were."""

    def note(self, name: str) -> str | None: ...

    def set_note(self, name: str, value: str, *, only_if: str | None = None) -> bool:
        """Write a note. With `only_if`, only where that is its value ("" for a missing one)."""

    def drop(self) -> None:
        """Delete everything."""

    def close(self) -> None: ...


class Store(Backlog, Protocol):
    """A backlog that also keeps what its jobs produced."""

    def records(self, after: int = 0) -> Iterator[tuple[int, str, list[int]]]:
        """Each record's position, its body and the indexes of its repeated items, oldest first."""

    def unskip(self, skips: Sequence[Setback], jobs: Sequence[Job]) -> None:
        """Forget these skips and their keys, and add the jobs, in one transaction."""

    def hurry(self) -> None:
        """Make the delayed jobs due now."""

    def mark(self, keys: Sequence[str]) -> None:
        """Add keys to the seen set."""

    def seen(self, keys: Sequence[str]) -> set[str]: ...

    def notes(self, after: int = 0) -> tuple[int, dict[str, str]]:
        """The notes written since a version, and the version to ask with next time."""

    def nodes(self) -> dict[str, str]:
        """Each live node's last status."""


def node_name() -> str:
    return f"{socket.gethostname()}-{os.getpid()}-{os.urandom(3).hex()}"


def open_store(
    queue: str,
    path: Path,
    name: str,
    *,
    shared: bool = False,
    dedupe_for: float | None = None,
    node: str = "",
) -> Store:
    """Open the store kept in the SQLite file `path`, in memory, or on Redis under `name`.

    `dedupe_for` is for tasks: a key is then forgotten when its job fails, or this many seconds
    after it succeeds.
    """
    if queue.startswith(REDIS_SCHEMES):
        require("redis", "redis", "Redis")
        from scheduler.redis_store import RedisStore

        return RedisStore(queue, name, dedupe_for, node)
    if queue not in ("sqlite", "memory"):
        raise UsageError(f"the queue must be sqlite, memory or redis://..., not {redact(queue)!r}")
    from scheduler.sqlite_store import SqliteStore

    return SqliteStore(path if queue == "sqlite" else None, shared, dedupe_for, node)


def stores_on(url: str, name: str = "") -> list[str]:
    """The names of the stores on a Redis. Given a name, it looks only for that one."""
    require("redis", "redis", "Redis")
    from scheduler.redis_store import list_stores

    return list_stores(url, name)
