"""What a back end offers beyond the scheduler's needs, which are in scheduler/job_queue.py."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from model.job import FailureRecord, Job, State
from scheduler.job_queue import SchedulerStore

FORMAT_VERSION = 1
MERGED = "merged"  # the state of the one failure record that is an example of a merged request
REQUEUED = frozenset({State.RETRY, State.RETURNED})  # such a job goes back to the queue


class Failures(Protocol):
    """The jobs that failed or were skipped, each with its reason."""

    def failures(self) -> Iterator[FailureRecord]:
        """Yield them all."""

    def requeue_failed(self) -> int:
        """Queue the failed jobs again, and return how many there were."""


class TaskStore(SchedulerStore, Failures, Protocol):
    """A back end that can keep a task queue."""

    def seen(self, keys: Sequence[str]) -> set[str]:
        """Return those of the keys that a job, a page or an item has had, unless they expired."""

    def nodes(self) -> dict[str, str]:
        """Return each live node's last status."""

    def drop(self) -> None:
        """Delete everything."""

    def close(self) -> None:
        """Give back this node's jobs, and let go of the file or the connection."""


class Store(TaskStore, Protocol):
    """A back end that can keep a crawl."""

    def records(self, after: int = 0) -> Iterator[tuple[int, str, list[int]]]:
        """Yield each parsed page's position, body and indexes of repeated items, oldest first.

        An item that was beyond the metadata MAX_ITEMS is among them as ~index, which is negative.
        """

    def record_at(self, position: int) -> str:
        """Return the body of one record."""

    def rewrite_records(self, bodies: Mapping[int, str]) -> None:
        """Give the records at these positions new bodies, in one transaction."""

    def take_back_items(self, position: int, body: str, identities: Sequence[str]) -> None:
        """Give a record a body with no items, and forget the items that it had."""

    def mark_seen(self, keys: Sequence[str]) -> None:
        """Add keys to the set by which repeated jobs, pages and items are found."""

    def unskip(self, skips: Sequence[FailureRecord], jobs: Sequence[Job]) -> None:
        """Forget these skips and their keys, and add the jobs, in one transaction."""

    def end_delays(self) -> None:
        """Make the delayed jobs due now."""

    def metadata_since(self, after: int = 0) -> tuple[int, dict[str, str]]:
        """Return the version to ask with next time, and the metadata written since `after`."""

    def take_over(self) -> None:
        """Requeue the jobs that an earlier process left running. Call it under the folder's lock.

        A distributed back end does nothing, because that lock does not keep other machines out.
        """


@dataclass(frozen=True)
class Driver:
    """Reaches the back end that one setting names. It imports its library only when it is used."""

    setting: str

    def open_queue(self, name: str, dedupe_for: float, node: str = "") -> TaskStore:
        """Open a task queue.

        It forgets a task's key when the task fails, or `dedupe_for` seconds after it succeeds.
        """
        raise NotImplementedError

    def open_crawl(self, name: str, run: int, file: Path, shared: bool, node: str = "") -> Store:
        """Open the store of one run of a crawl, if the back end `keeps_crawls`.

        `file` is a place for it in the crawl's folder. `shared` says that other processes use it.
        """
        raise NotImplementedError

    def queues(self) -> Sequence[str]:
        """Return the names of the task queues, where the back end can list them."""
        return ()

    def crawls(self) -> Sequence[str]:
        """Return the names of the crawls that it holds outside their own folders."""
        return ()

    def has_queue(self, name: str) -> bool:
        """Say whether a task queue exists."""
        return name in self.queues()
