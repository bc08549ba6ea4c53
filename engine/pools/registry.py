"""Picks the kind of worker that `--engine`, or a task's `mode`, names."""

import functools
from collections.abc import Callable

from engine.pools.threads import ThreadPool
from engine.protocols import WorkerContext, WorkerPool
from engine.runtime.event_loop import EventLoop
from model.errors import require


def pool_maker(kind: str, loop: EventLoop) -> Callable[[WorkerContext], WorkerPool]:
    """Return the function that makes a pool of this kind."""
    if kind == "asyncio":
        from engine.pools.coroutines import CoroutinePool

        return functools.partial(CoroutinePool, loop)
    if kind == "gevent":
        from engine.pools.greenlets import GreenletPool

        return GreenletPool
    return ThreadPool


def prepare_process(kind: str) -> None:
    """Check that this kind is installed, and set it up. Call it before anything is opened."""
    if kind == "gevent":
        require("gevent", "gevent", "gevent")
        from engine.pools.greenlets import patch

        patch()
