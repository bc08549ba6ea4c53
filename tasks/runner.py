"""What a worker does with a task's job: it calls the function, where a crawl fetches and parses."""

import inspect
import logging
from collections.abc import Callable

from engine.runtime.event_loop import EventLoop
from engine.runtime.interrupting import Abandoned
from model.job import Job, Outcome, State
from scheduler.retry import retry_or_fail
from support.text import blame, printable
from tasks.calls import decode_call, with_defaults
from tasks.options import Options
from tasks.preparing import JobWithDefaults

log = logging.getLogger("skitter")


class TaskRunner:
    """Its methods are the engine's `Handler` for one task."""

    def __init__(self, function: Callable[..., object], options: Options, loop: EventLoop) -> None:
        self._function = function
        self._options = options
        self._loop = loop

    def run(self, job: Job) -> Outcome:
        """Call the function. If it raises, the job is tried again or fails."""
        try:
            result = self._call(job)
            if result is not None and inspect.isawaitable(result):
                self._loop.run(result)
        except BaseException as error:
            return self._failed(job, error)
        return Outcome(job, State.DONE)

    async def run_async(self, job: Job) -> Outcome:
        """Do what `run` does, on the event loop."""
        try:
            if inspect.isawaitable(result := self._call(job)):
                await result
        except BaseException as error:
            return self._failed(job, error)
        return Outcome(job, State.DONE)

    def overdue(self, job: Job, seconds: float) -> Outcome | None:
        """Return the failure for a call that has run past the task's timeout."""
        limit = self._options.timeout
        if limit is None or seconds < limit:
            return None
        return retry_or_fail(job, self._options.retries, f"timed out after {limit:g} s")

    def log_dead(self, outcomes: list[Outcome]) -> None:
        """Warn of each call that has failed for good."""
        for outcome in outcomes:
            if outcome.state is State.FAILED:
                name, reason = self._options.name, printable(outcome.reason)
                log.warning("A task of %s is dead: %s", name, reason)

    def _call(self, job: Job) -> object:
        args, kwargs = decode_call(job.payload)
        if isinstance(job, JobWithDefaults):
            args, kwargs = with_defaults(self._function, args, kwargs, job.defaults)
        return self._function(*args, **kwargs)

    def _failed(self, job: Job, error: BaseException) -> Outcome:
        if isinstance(error, Abandoned):
            raise error
        return retry_or_fail(job, self._options.retries, *blame(error))
