"""The consuming side: it plugs a function into the same engine that crawls."""

import contextlib
import functools
import math
from collections.abc import Callable, Iterator
from typing import Any

from engine.concurrent import ConcurrentEngine
from engine.pools.registry import pool_maker, prepare_process
from engine.protocols import CommitHooks, Engine, Handler
from engine.runtime.event_loop import EventLoop
from persist.analysis.pace import pacing
from persist.stores.anchor import anchoring_queues
from persist.stores.store import TaskStore
from scheduler.host_queue import HostLimits
from scheduler.queued import QueuedScheduler
from scheduler.shared_frontier import SharedFrontier
from support import open_files
from tasks.address import Address
from tasks.calls import FunctionSpec
from tasks.options import Options
from tasks.preparing import TaskPreparer
from tasks.runner import TaskRunner

_engines: dict[Engine, str] = {}  # those running in this process, with their queues


class Consumer:
    """Runs one task on its queue: its function in this process, or by its address in others."""

    def __init__(
        self,
        function: Callable[..., Any] | Address,
        spec: FunctionSpec,
        options: Options,
        job_queue: TaskStore,
    ) -> None:
        self.job_queue = job_queue  # the publisher's: each node opens its own
        self.is_over = False
        self._function = function
        self._spec = spec
        self._options = options
        self._engine: Engine | None = None

    def stop(self) -> None:
        """Let the running tasks finish, however long they take, and start no more."""
        self.is_over = True
        if self._engine:
            self._engine.stop(math.inf)

    def run(self, *, until_empty: bool) -> None:
        """Consume until stopped or, with `until_empty`, until the queue is empty."""
        has_chart = self._options.capabilities.keeps_metadata
        charted = pacing(self.job_queue) if has_chart else contextlib.nullcontext()
        with charted, self._open() as self._engine:
            if not self.is_over:
                self._engine.run(until_empty=until_empty)
        self.is_over = True

    def _open(self) -> contextlib.AbstractContextManager[Engine]:
        function, options = self._function, self._options
        if not isinstance(function, Address):
            return _open_engine(function, self._spec, options, "")
        from engine.pools.processes import Supervisor

        node = functools.partial(_child_engine, function, options)
        supervisor = Supervisor(node, options.processes, self.job_queue, lambda: None)
        return contextlib.nullcontext(supervisor)


def is_consumed_here(queue: str) -> bool:
    """Say whether an engine in this process is running the queue."""
    return queue in list(_engines.values())


def stop_engines(queue: str) -> None:
    """Stop the engines in this process that run the queue, once their tasks have finished."""
    for engine, name in list(_engines.items()):
        if name == queue:
            engine.stop(math.inf)


@contextlib.contextmanager
def _open_engine(
    function: Callable[..., Any], spec: FunctionSpec, options: Options, node: str
) -> Iterator[Engine]:
    job_queue = options.open_queue(node)
    try:
        with anchoring_queues(), contextlib.closing(EventLoop()) as loop:
            open_files.raise_limit(4 * options.workers + 1024)  # tasks may open anything
            runner = TaskRunner(function, options, loop)
            limits = HostLimits(options.qps or 0.0, retries=options.retries)
            preparer = TaskPreparer(options.name, spec, job_queue)
            engine = ConcurrentEngine(
                SharedFrontier(job_queue, limits, preparer.prepare),
                QueuedScheduler(),
                Handler(runner.run, runner.run_async, runner.overdue),
                CommitHooks(on_committed=runner.log_dead),
                pool_maker(options.mode, loop),
                options.workers,
            )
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


def _child_engine(
    address: Address, options: Options, node: str
) -> contextlib.AbstractContextManager[Engine]:
    prepare_process(options.mode)  # before the user's code is loaded
    function = address.find()
    return _open_engine(function, FunctionSpec.of(function, bool(options.dedupe)), options, node)
