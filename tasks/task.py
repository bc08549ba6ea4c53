"""`@task`: a function that can also be published to its queue, and consume it."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Generic, ParamSpec, TypeVar

from engine.assembly import prepare
from model.errors import UsageError
from model.job import Counts
from scheduler.backlog import Backlog
from tasks.calls import Calls, signature_of
from tasks.consumer import Consumer, run_together, stop_engines
from tasks.options import Options, default_backend
from tasks.queue import NOTE, TaskQueue

P = ParamSpec("P")
R = TypeVar("R")


class Task(TaskQueue, Generic[P, R]):
    def __init__(self, function: Callable[P, R], options: Options) -> None:
        functools.update_wrapper(self, function)
        super().__init__(options.name, backend=options.backend)
        self.function = function
        self.options = options
        self._calls = Calls(options.name, signature_of(function), bool(options.dedupe))
        self._consumers: list[Consumer] = []

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.function(*args, **kwargs)

    def pub(self, /, *args: P.args, **kwargs: P.kwargs) -> bool:
        """Queue one call. When this returns it is stored. False means that it was a duplicate."""
        return self.publish(args, kwargs, 0.0, 0)

    def start(self, *, until_empty: bool = False, **overrides: Any) -> Counts:
        """Consume until stopped or, with `until_empty`, until nothing is waiting or running.

        Ctrl-C lets the running tasks finish, and is then raised.
        """
        consumer = self.consumer(**overrides)
        self._consumers.append(consumer)
        try:
            interrupted = run_together([consumer], until_empty=until_empty)
        finally:
            self._consumers.remove(consumer)
        if interrupted:
            raise KeyboardInterrupt
        return self.counts()

    def stop(self) -> None:
        """From another thread, or from a task: make `start` return once its tasks have finished."""
        for consumer in self._consumers:
            consumer.stop()
        stop_engines(self.options.name)  # in a child process, or under `work`

    def consumer(self, file: str = "", **overrides: Any) -> Consumer:
        if unknown := overrides.keys() - {"qps", "workers", "retries", "timeout", "processes"}:
            raise UsageError(f"{', '.join(unknown)} cannot be changed when a task is started")
        if self._consumers and self.options.backend == "memory":
            raise UsageError("a queue in memory takes one consumer at a time; give it more workers")
        prepare(self.options.mode)
        return Consumer(self.function, replace(self.options, **overrides), self.backlog, file)

    def _open(self) -> Backlog:
        backlog = super()._open()
        if signature_of(self.function) and backlog.note(NOTE) != (note := self._calls.to_note()):
            backlog.set_note(NOTE, note)
        return backlog

    def _current_calls(self) -> Calls:
        return self._calls


def task(
    queue: str,
    *,
    qps: float | None = None,
    workers: int = 16,
    retries: int = 3,
    timeout: float | None = None,
    dedupe: bool | float = False,
    backend: str | None = None,
    mode: str | None = None,
    processes: int = 1,
) -> Callable[[Callable[P, R]], Task[P, R]]:
    """Make a function a task. Delivery is at least once, so it should be safe to run twice."""
    backend = backend or default_backend()
    options = Options(
        queue, backend, qps, workers, retries, timeout, dedupe, mode or "threads", processes
    )

    def decorate(function: Callable[P, R]) -> Task[P, R]:
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise UsageError("a task cannot be a generator: calling it would run none of its body")
        is_async = inspect.iscoroutinefunction(function)
        if mode and (mode == "asyncio") != is_async:
            raise UsageError('mode="asyncio" needs an `async def` function, and the reverse')
        return Task(function, replace(options, mode=mode or ("asyncio" if is_async else "threads")))

    return decorate
