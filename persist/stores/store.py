"""What a back end offers beyond the scheduler's needs, which are in scheduler/job_queue.py."""

from collections.abc import Iterator, Sequence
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


class Records(Protocol):
    """The pages that were parsed, with their items."""

    def records(self, after: int = 0) -> Iterator[tuple[int, str, list[int]]]:
        """Yield each record's position, body and indexes of repeated items, oldest first."""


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


class Store(TaskStore, Records, Protocol):
    """A back end that can keep a crawl."""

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
