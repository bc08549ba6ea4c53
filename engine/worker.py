"""What an engine needs of the work, which a crawl or a task queue provides, and of its workers."""

from typing import Any, Protocol

from model.job import Channel, Job, Outcome

# The turns under way, by id(job): the job, when it began, and its worker. Whoever pops one decides
# its outcome: its worker, or the foreman.
Busy = dict[int, tuple[Job, float, Any]]


class SimpleWork(Protocol):
    def run(self, job: Job, /) -> Outcome:
        """Take one turn at the job. Raise only if the whole engine must stop."""

    def notes(self) -> dict[str, str]:
        """What was learnt since the last call and must be stored too, such as cookies."""

    def stored(self, outcomes: list[Outcome], /) -> None:
        """These outcomes are now safe in the store."""


class Work(SimpleWork, Protocol):
    def overdue(self, job: Job, seconds: float) -> Outcome | None:
        """The failure to record if a turn may not last this long."""

    async def run_async(self, job: Job) -> Outcome: ...

    async def close_async(self) -> None:
        """Let go of whatever belongs to the event loop."""


class Workers(Protocol):
    """Threads, coroutines or greenlets."""

    busy: Busy

    def hire(self) -> Channel:
        """Start one more worker."""

    def abandon(self, worker: Any) -> None:
        """Stop it in the middle of its turn, as far as that can be done."""

    def close(self) -> None:
        """Dismiss every worker."""
