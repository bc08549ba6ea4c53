"""What an engine needs to know about the work. A crawl and a task queue each provide it."""

import contextlib
from typing import Protocol

from model.job import Job, Outcome


class Abandoned(BaseException):
    """Raised inside a worker whose job has run out of time."""


def is_dismissal(error: BaseException) -> bool:
    """Whether an error that came out of user code is the engine's own call to stop.

    Anything else, even SystemExit or a CancelledError of the user's making, fails only the job.
    """
    if type(error).__name__ == "CancelledError":
        import asyncio

        with contextlib.suppress(RuntimeError):  # this is no event loop's thread
            task = asyncio.current_task()
            return task is not None and task.cancelling() > 0
    return isinstance(error, Abandoned | KeyboardInterrupt)


class Work(Protocol):
    def screen(self, jobs: list[Job]) -> list[Outcome]:
        """Outcomes for those of the jobs that need no worker."""

    def run(self, job: Job) -> Outcome:
        """Take one turn at the job. Raise only if the whole engine must stop."""

    async def run_async(self, job: Job) -> Outcome: ...

    async def close_async(self) -> None:
        """Let go of whatever belongs to the event loop."""

    def overdue(self, job: Job, seconds: float) -> Outcome | None:
        """The failure to record if a turn may not last this long."""

    def notes(self) -> dict[str, str]:
        """What was learnt since the last call and must be stored too, such as cookies."""

    def stored(self, outcomes: list[Outcome]) -> None:
        """These outcomes are now safe in the store."""
