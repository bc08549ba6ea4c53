"""The consuming side: a function call as work for the same engine that crawls."""

import contextlib
import functools
import inspect
import logging
import math
from collections.abc import Callable, Iterator
from typing import Any

from engine.factory import Engine, assemble, prepare
from engine.runtime.event_loop import EventLoop
from engine.runtime.interrupting import Abandoned
from model.job import Job, Outcome, State
from persist.analysis.pace import pacing
from persist.stores.anchor import anchoring_queues
from persist.stores.store import TaskStore
from scheduler.host_queue import HostLimits
from scheduler.retry import retry_or_fail
from scheduler.shared_frontier import SharedFrontier
from support import open_files
from support.text import blame, printable
from tasks.address import Address
from tasks.calls import FunctionSpec, decode_call, with_defaults
from tasks.options import Options
from tasks.screening import Screening

_engines: dict[Engine, str] = {}  # those running in this process, with their queues
log = logging.getLogger("skitter")


class TaskRunner:
    """The task queue's side of the engine's Work protocol."""

    def __init__(self, function: Callable[..., Any], options: Options, loop: EventLoop) -> None:
        self._function = function
        self._options = options
        self._loop = loop

    def run(self, job: Job) -> Outcome:
        try:
            args, kwargs = decode_call(job.payload)
            if job.progress:  # the defaults that its key was made with
                args, kwargs = with_defaults(self._function, args, kwargs, job.progress)
            result = self._function(*args, **kwargs)
            if result is not None and inspect.isawaitable(result):
                self._loop.run(result)
        except BaseException as error:
            return self._failed(job, error)
        return Outcome(job, State.DONE)

    async def run_async(self, job: Job) -> Outcome:
        try:
            args, kwargs = decode_call(job.payload)
            if job.progress:
                args, kwargs = with_defaults(self._function, args, kwargs, job.progress)
            await self._function(*args, **kwargs)
        except BaseException as error:
            return self._failed(job, error)
        return Outcome(job, State.DONE)

    def _failed(self, job: Job, error: BaseException) -> Outcome:
        if isinstance(error, Abandoned):
            raise error
        return retry_or_fail(job, self._options.retries, *blame(error))

    def overdue(self, job: Job, seconds: float) -> Outcome | None:
        if (limit := self._options.timeout) is None or seconds < limit:
            return None
        return retry_or_fail(job, self._options.retries, f"timed out after {limit:g} s")

    def stored(self, outcomes: list[Outcome]) -> None:
        for outcome in outcomes:
            if outcome.state is State.FAILED:
                log.warning(
                    "A task of %s is dead: %s", self._options.name, printable(outcome.reason)
                )

    def notes(self) -> dict[str, str]:
        return {}

    async def close_async(self) -> None:
        pass


class Consumer:
    """Runs one task on its queue: its function in this process, or by its address in others."""

    def __init__(
        self,
        function: Callable[..., Any] | Address,
        terms: FunctionSpec,
        options: Options,
        job_queue: TaskStore,
    ) -> None:
        self.job_queue = job_queue  # the publisher's: each node opens its own
        self.is_over = False
        self._function = function
        self._terms = terms
        self._options = options
        self._engine: Engine | None = None

    def stop(self) -> None:
        """Let the running tasks finish, however long they take, and start no more."""
        self.is_over = True
        if self._engine:
            self._engine.stop(math.inf)

    def run(self, *, until_empty: bool) -> None:
        has_chart = self._options.capabilities.keeps_metadata
        charted = pacing(self.job_queue) if has_chart else contextlib.nullcontext()
        with charted, self._open() as self._engine:
            if not self.is_over:
                self._engine.run(until_empty=until_empty)
        self.is_over = True

    def _open(self) -> contextlib.AbstractContextManager[Engine]:
        function, options = self._function, self._options
        if not isinstance(function, Address):
            return _node(function, self._terms, options, "")
        from engine.pools.processes import Supervisor

        node = functools.partial(_child_node, function, options)
        supervisor = Supervisor(node, options.processes, self.job_queue, lambda: None)
        return contextlib.nullcontext(supervisor)


def is_consumed_here(queue: str) -> bool:
    return queue in list(_engines.values())


def stop_engines(queue: str) -> None:
    for engine, name in list(_engines.items()):
        if name == queue:
            engine.stop(math.inf)


@contextlib.contextmanager
def _node(
    function: Callable[..., Any], terms: FunctionSpec, options: Options, node: str
) -> Iterator[Engine]:
    job_queue = options.open_queue(node)
    try:
        with anchoring_queues(), contextlib.closing(EventLoop()) as loop:
            work = TaskRunner(function, options, loop)
            rules = HostLimits(options.qps or 0.0, retries=options.retries)
            screening = Screening(options.name, terms, job_queue)
            requests = SharedFrontier(job_queue, rules, screening.screen)
            open_files.raise_limit(4 * options.workers + 1024)  # tasks may open anything
            engine = assemble(requests, work, loop, options.mode, options.workers)
            _engines[engine] = options.name
            try:
                yield engine
            finally:
                del _engines[engine]
    finally:
        if not options.capabilities.is_durable:
            job_queue.listen(lambda: None)
            job_queue.release()
        else:
            job_queue.close()


def _child_node(
    address: Address, options: Options, node: str
) -> contextlib.AbstractContextManager[Engine]:
    prepare(options.mode)  # before the user's code is loaded
    function = address.find()
    return _node(function, FunctionSpec.of(function, bool(options.dedupe)), options, node)
