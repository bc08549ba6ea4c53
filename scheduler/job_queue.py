"""What the scheduler needs from a back end. The back ends themselves are in persist/stores/.

One object offers all of these protocols, and any thread may call it. Each process that opens it is
one node. A function asks for the smallest protocol that it needs.
"""

import os
import socket
from collections.abc import Callable, Mapping, Sequence
from typing import Protocol

from model.job import Counts, Job, Outcome

LEASE = 10.0  # a node that is silent for this many seconds loses its jobs to the others
POLL = 0.1  # how often to look for retries that fell due and for other nodes' jobs
MAX_HOSTS = 5000  # hosts served at one time; the jobs of the rest wait in the queue
BLOCKED = "blocked "  # with a host's name, the metadata that says why the host is paused


class JobQueue(Protocol):
    """Every job that has not ended. A job leaves only by `commit`, so a crash loses none."""

    def add(self, jobs: Sequence[Job]) -> int:
        """Queue the jobs whose keys are new, and return how many those were."""

    def due_hosts(self) -> list[str]:
        """Return the hosts that have a job ready to run."""

    def claim(self, host: str, count: int, max_pages: int | None = None) -> list[Job]:
        """Lease the host's first jobs to this node, never more than the page limit has room for."""

    def commit(self, outcomes: Sequence[Outcome], metadata: Mapping[str, str]) -> list[Outcome]:
        """Store the items, the new jobs, the metadata and each job's end in one transaction.

        Return the outcomes that were kept. One is dropped if this node has lost its job's lease.
        """

    def listen(self, on_arrival: Callable[[], None]) -> None:
        """Call back when jobs are added, where the back end can tell. Polling covers the rest."""


class Progress(Protocol):
    """How far the work has got on all nodes together."""

    def counts(self) -> Counts:
        """Return how many jobs there are in each state."""

    def is_empty(self) -> bool:
        """Say whether no job is waiting, delayed or running on any node."""

    def has_work_outside(self, hosts: Sequence[str]) -> bool:
        """Say whether another host has a job that is waiting, delayed or parked.

        If all such jobs are parked they are made due, since these hosts hold up their level.
        """


class RateLimiter(Protocol):
    """Each host's ticker and in-flight limit. They are stored, so that all nodes share them."""

    def tick(self, host: str, spacing: float, pause: float = 0.0) -> tuple[bool, float]:
        """Ask the host's ticker whether a job may start now, and how long until the next may."""

    def take_slots(self, host: str, holding: int, limit: int) -> int:
        """Return this node's share of the host's in-flight limit. A limit of 0 gives it up."""


class Leases(Protocol):
    """Keeps this node's jobs its own while it lives, and hands them on when it does not."""

    node: str  # this node's name
    shared: bool  # other nodes may be working on the same jobs

    def heartbeat(self, status: str) -> bool:
        """Renew this node's lease and take over dead nodes' jobs. True if the work is paused."""

    def release(self, crashed: str | None = None) -> None:
        """Requeue the jobs that this node holds, or those of a node known to have crashed."""

    def stop_claiming(self) -> None:
        """Say that this node will claim nothing more, so that nothing is kept for it."""


class Metadata(Protocol):
    """Named strings that are kept with the jobs, such as a crawl's cookies."""

    def get_metadata(self, name: str) -> str | None:
        """Return the value, or None if it was never set."""

    def set_metadata(self, name: str, value: str, *, only_if: str | None = None) -> bool:
        """Write a value. With `only_if`, only where that is the old one ("" for a missing one)."""


class SchedulerStore(JobQueue, Progress, RateLimiter, Leases, Metadata, Protocol):
    """All that a running engine uses."""


def node_name() -> str:
    """Make a name that no other node has, or has had."""
    return f"{socket.gethostname()}-{os.getpid()}-{os.urandom(3).hex()}"
