"""The consuming side: a function call as work for the same engine that crawls."""

import contextlib
import functools
import importlib
import inspect
import logging
import math
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

from engine.abandoning import is_dismissal
from engine.assembly import Engine, assemble, prepare
from engine.event_loop import EventLoop
from engine.signals import on_interrupt
from model.errors import SkitterError
from model.job import Job, Outcome, State
from model.text import blame, printable
from persist.pace import pacing
from scheduler.backlog import Backlog
from scheduler.lane import Rules
from scheduler.retry import retry_or_fail
from scheduler.sharing import SharedFrontier
from tasks.calls import decode_call
from tasks.options import Options
from tasks.places import open_backlog

_engines: dict[Engine, str] = {}  # those running in this process, with their queues
log = logging.getLogger("skitter")


class TaskWork:
    """The task queue's side of the engine's Work protocol."""

    def __init__(self, function: Callable[..., Any], options: Options, loop: EventLoop) -> None:
        self._function = function
        self._options = options
        self._loop = loop

    def run(self, job: Job) -> Outcome:
        try:
            args, kwargs = decode_call(job.payload)
            result = self._function(*args, **kwargs)
            if result is not None and inspect.isawaitable(result):
                self._loop.run(result)
        except BaseException as error:
            return self._failed(job, error)
        return Outcome(job, State.DONE)

    async def run_async(self, job: Job) -> Outcome:
        try:
            args, kwargs = decode_call(job.payload)
            await self._function(*args, **kwargs)
        except BaseException as error:
            return self._failed(job, error)
        return Outcome(job, State.DONE)

    def _failed(self, job: Job, error: BaseException) -> Outcome:
        if is_dismissal(error):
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

    def screen(self, jobs: list[Job]) -> list[Outcome]:
        return []

    def notes(self) -> dict[str, str]:
        return {}

    async def close_async(self) -> None:
        pass


class Consumer:
    """Runs one task's function on its queue, in this process or in several."""

    def __init__(
        self, function: Callable[..., Any], options: Options, backlog: Backlog, file: str = ""
    ) -> None:
        self._backlog = backlog  # the publisher's: each node opens its own
        self._function = function
        self._options = options
        self._file = file  # where `work` loaded it from
        self._engine: Engine | None = None
        self._stopped = False

    def stop(self) -> None:
        """Let the running tasks finish, however long they take, and start no more."""
        self._stopped = True
        if self._engine:
            self._engine.stop(math.inf)

    def run(self, *, until_empty: bool) -> None:
        charted = contextlib.nullcontext() if self._options.is_kafka else pacing(self._backlog)
        with charted, self._open() as self._engine:
            if not self._stopped:
                self._engine.run(until_empty=until_empty)

    @contextlib.contextmanager
    def _open(self) -> Iterator[Engine]:
        function, options = self._function, self._options
        if options.processes == 1:
            with _node(function, options, "") as engine:
                yield engine
            return
        from engine.processes import Supervisor

        if "<" in getattr(function, "__qualname__", "<"):
            raise SkitterError("with processes, a task must be a function at the top of a module")
        node = functools.partial(
            _child_node, self._file, function.__module__, function.__qualname__, options
        )
        yield Supervisor(node, options.processes, self._backlog, lambda: None)


def stop_engines(queue: str) -> None:
    for engine, name in list(_engines.items()):
        if name == queue:
            engine.stop(math.inf)


def run_together(consumers: list[Consumer], *, until_empty: bool) -> bool:
    """Run each on a thread until all have ended. Return whether they were interrupted."""
    interrupted = False
    errors: list[BaseException] = []

    def stop() -> None:
        nonlocal interrupted
        interrupted = True
        for consumer in consumers:
            consumer.stop()

    def run(consumer: Consumer) -> None:
        try:
            consumer.run(until_empty=until_empty)
        except BaseException as error:
            errors.append(error)
            stop()

    threads = [
        threading.Thread(target=run, args=[c], name="skitter-engine", daemon=True)
        for c in consumers
    ]
    with on_interrupt(stop):
        for thread in threads[1:]:
            thread.start()
        run(consumers[0])  # here, so that a second Ctrl-C ends it at once
        if not (errors and isinstance(errors[-1], KeyboardInterrupt)):
            for thread in threads[1:]:
                thread.join()
    if errors:
        raise errors[0]
    return interrupted


@contextlib.contextmanager
def _node(function: Callable[..., Any], options: Options, node: str) -> Iterator[Engine]:
    prepare(options.mode)
    backlog = open_backlog(options, node)
    try:
        with contextlib.closing(EventLoop()) as loop:
            work = TaskWork(function, options, loop)
            rules = Rules(options.qps or 0.0, retries=options.retries)
            requests = SharedFrontier(backlog, rules, work.screen)
            engine = assemble(requests, work, loop, options.mode, options.workers)
            _engines[engine] = options.name
            try:
                yield engine
            finally:
                del _engines[engine]
    finally:
        if options.backend == "memory":
            backlog.listen(lambda: None)
            backlog.release()
        else:
            backlog.close()


def _child_node(
    file: str, module: str, name: str, options: Options, node: str
) -> contextlib.AbstractContextManager[Engine]:
    if file:
        from parser.loader import load_module

        load_module(file)
    home = sys.modules.get(module) or importlib.import_module(module)
    found: Any = functools.reduce(getattr, name.split("."), home)
    return _node(getattr(found, "function", found), options, node)
