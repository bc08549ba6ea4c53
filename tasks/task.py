"""`@task`: a function that can also be published to its queue, and consume it."""

import functools
import inspect
import threading
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Generic, ParamSpec, TypeVar

from engine.pools.registry import prepare_process
from model.errors import UsageError
from model.job import Counts
from persist.stores.store import TaskStore
from tasks.address import address_of
from tasks.calls import CallEncoder, FunctionSpec
from tasks.consumer import Consumer, is_consumed_here, stop_engines
from tasks.options import Options, default_backend
from tasks.queue import TaskQueue
from tasks.running import run_consumers
from tasks.stopping import EarlyStops
from tasks.versions import register

P = ParamSpec("P")
R = TypeVar("R")


class Task(TaskQueue, Generic[P, R]):
    """A function with a queue. Call it as usual, `pub` a call for later, or `start` consuming."""

    def __init__(self, function: Callable[P, R], options: Options) -> None:
        functools.update_wrapper(self, function)
        super().__init__(options.name, backend=options.backend)
        self.function = function
        self.options = options
        self._encoder = CallEncoder(options.name, FunctionSpec.of(function, bool(options.dedupe)))
        self._consumers: list[Consumer] = []
        self._early_stops = EarlyStops()
        self._stop_lock = threading.RLock()  # a signal handler may call `stop`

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
        with self._stop_lock:
            self._consumers.append(consumer)
            if self._early_stops.take():
                consumer.stop()
        try:
            interrupted = run_consumers([consumer], until_empty=until_empty)
        finally:
            with self._stop_lock:
                self._early_stops.end_run()
                self._consumers.remove(consumer)
        if interrupted:
            raise KeyboardInterrupt
        return self.counts()

    def stop(self) -> None:
        """From another thread, or from a task: make `start` return once its tasks have finished.

        It also stops a `start` that another thread is about to call.
        """
        with self._stop_lock:
            running = [consumer for consumer in self._consumers if not consumer.is_over]
            # In a child process, or under `work`, an engine runs without a call of `start`.
            runs_elsewhere = not self._consumers and is_consumed_here(self.options.name)
            self._early_stops.record(self.start, has_stopped_a_run=bool(running) or runs_elsewhere)
            for consumer in running:
                consumer.stop()
            stop_engines(self.options.name)

    def consumer(self, file: str = "", **overrides: Any) -> Consumer:
        """Register this version of the function, and return a consumer that is ready to run."""
        if unknown := overrides.keys() - {"qps", "workers", "retries", "timeout", "processes"}:
            raise UsageError(f"{', '.join(unknown)} cannot be changed when a task is started")
        if self._consumers and not self.options.capabilities.is_durable:
            raise UsageError("a queue in memory takes one consumer at a time; give it more workers")
        options = replace(self.options, **overrides)
        prepare_process(options.mode)
        function = address_of(self, file) if options.processes > 1 else self.function
        self._register(self.job_queue, is_consumer=True)
        return Consumer(function, self._encoder.spec, options, self.job_queue)

    def _open(self) -> TaskStore:
        job_queue = super()._open()
        self._register(job_queue, is_consumer=False)
        return job_queue

    def _register(self, job_queue: TaskStore, *, is_consumer: bool) -> None:
        spec = self._encoder.spec
        if spec.parameters is not None and self.options.capabilities.keeps_metadata:
            self._encoder = register(self.options.name, spec, job_queue, is_consumer=is_consumer)

    def _current_encoder(self) -> CallEncoder:
        _ = self.job_queue  # opening it registers the function, which may change the encoder
        return self._encoder


def _is_bare_method(function: Callable[..., Any]) -> bool:
    if not inspect.isfunction(function) or function.__code__.co_varnames[:1] != ("self",):
        return False
    return "." in function.__qualname__.rpartition("<locals>.")[2]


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
        if _is_bare_method(function):
            raise UsageError(
                f'a method is a task only with its object: task("{queue}")(obj.method)'
            )
        is_async = inspect.iscoroutinefunction(function)
        if mode and (mode == "asyncio") != is_async:
            raise UsageError('mode="asyncio" needs an `async def` function, and the reverse')
        return Task(function, replace(options, mode="asyncio") if is_async else options)

    return decorate
