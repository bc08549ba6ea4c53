"""Picks the engine, the scheduler and the kind of worker that the settings name."""

import contextlib
import functools
from collections.abc import Callable
from typing import Protocol

from engine.concurrent import ConcurrentEngine
from engine.event_loop import EventLoop
from engine.simple import SimpleEngine
from engine.work import Work
from model.errors import require
from scheduler.frontier import Frontier
from scheduler.queued import QueuedScheduler
from scheduler.simple import SimpleScheduler


class Engine(Protocol):
    def run(self, *, until_empty: bool = True) -> None: ...

    def stop(self, grace: float = 0.0) -> None: ...


def assemble(
    requests: Frontier,
    work: Work,
    loop: EventLoop,
    engine: str,
    workers: int,
    scheduler: str = "queued",
    on_scheduler: Callable[[QueuedScheduler], None] | None = None,
) -> Engine:
    _allow_sockets(4 * workers + 1024)
    queued = (SimpleScheduler if scheduler == "simple" else QueuedScheduler)(requests, workers)
    if on_scheduler:
        on_scheduler(queued)
    match engine:
        case "simple":
            return SimpleEngine(requests, work)
        case "asyncio":
            from engine.coroutines import CoroutineWorkers

            return ConcurrentEngine(queued, work, functools.partial(CoroutineWorkers, loop))
        case "gevent":
            from engine.greenlets import GreenletWorkers

            return ConcurrentEngine(queued, work, GreenletWorkers)
    return ConcurrentEngine(queued, work)


def prepare(engine: str) -> None:
    """Call it before anything else is opened: check that the engine is installed, and set it up."""
    if engine == "gevent":
        require("gevent", "gevent", "gevent")
        from engine.greenlets import patch

        patch()


def _allow_sockets(count: int) -> None:
    """Many systems start a process with room for only 256 or 1,024 open files."""
    with contextlib.suppress(ImportError, ValueError, OSError):
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 < soft < count:
            resource.setrlimit(
                resource.RLIMIT_NOFILE, (min(count, hard) if hard > 0 else count, hard)
            )
