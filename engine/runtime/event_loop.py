"""The one event loop of a run: the caller's, or one that is started when first needed."""

import contextlib
import threading
import time
from collections.abc import Awaitable, Callable
from queue import SimpleQueue
from typing import TYPE_CHECKING, TypeVar

from engine.runtime.interrupting import Abandoned
from engine.runtime.loop_watchdog import LoopWatchdog
from scheduler.job_queue import POLL

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

T = TypeVar("T")


class EventLoop:
    """Lets any thread run a coroutine, such as an `async def` parser."""

    def __init__(self, loop: "AbstractEventLoop | None" = None) -> None:
        self._loop = loop
        self.thread: threading.Thread | None = None  # None for the caller's loop
        self._lock = threading.Lock()
        self._is_closed = False

    def get(self) -> "AbstractEventLoop":
        """Return the asyncio loop, and start it if this is its first use."""
        with self._lock:
            if self._loop is None:
                made: SimpleQueue[AbstractEventLoop] = SimpleQueue()
                self.thread = threading.Thread(
                    target=self._serve, args=[made], name="skitter-loop", daemon=True
                )
                self.thread.start()
                self._loop = made.get()
            return self._loop

    def _serve(self, made: "SimpleQueue[AbstractEventLoop]") -> None:
        import asyncio

        # It is made here because, under gevent, a loop works only on the thread that made it.
        with asyncio.Runner() as runner:  # on leaving, it cancels what is left
            made.put(runner.get_loop())
            while not self._is_closed:
                # asyncio lets the first two out of any task. Whoever awaits it gets them too.
                # A timeout that was meant for a task can land in the loop's own code.
                with contextlib.suppress(SystemExit, KeyboardInterrupt, Abandoned):
                    runner.get_loop().run_forever()

    def run(self, awaitable: Awaitable[T], meanwhile: Callable[[], None] | None = None) -> T:
        """Wait, on any other thread, for the result. A timeout on that thread cancels the work.

        If `meanwhile` is given, it is called over and over, and must do the waiting.
        """
        import asyncio
        import concurrent.futures

        started = time.monotonic()
        is_running = False

        async def wait() -> T | SystemExit:
            nonlocal is_running
            is_running = True
            try:
                return await awaitable
            except SystemExit as error:  # left alone, it would stop the loop
                return error
            finally:
                is_running = False

        future = asyncio.run_coroutine_threadsafe(wait(), self.get())
        try:
            # It waits in short slices, because a timeout cannot interrupt a wait for a lock.
            while not future.done():
                with contextlib.suppress(TimeoutError, concurrent.futures.CancelledError):
                    meanwhile() if meanwhile else future.exception(POLL)
        except Abandoned:
            future.cancel()
            args = time.monotonic() - started, lambda: is_running
            threading.Thread(
                target=self._watch, args=args, name="skitter-timeout", daemon=True
            ).start()
            raise
        result = future.result()
        if isinstance(result, SystemExit):
            raise result
        return result

    def _watch(self, limit: float, is_running: Callable[[], bool]) -> None:
        """Until a cancelled coroutine has ended, interrupt code that blocks the loop too long."""
        call_on_loop = self.get().call_soon_threadsafe
        watchdog = LoopWatchdog(self.thread, call_on_loop, lambda seconds: seconds > limit)
        with contextlib.suppress(RuntimeError):  # the loop has been closed
            while is_running() and not self.get().is_closed():
                watchdog.check()
                time.sleep(POLL)

    def close(self) -> None:
        if self._loop and self.thread:
            self._loop.call_soon_threadsafe(self._stop)
            self.thread.join(5.0)

    def _stop(self) -> None:
        self._is_closed = True
        self.get().stop()
