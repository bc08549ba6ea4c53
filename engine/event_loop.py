"""The one event loop of a run: the caller's, or one that is started when first needed."""

import contextlib
import threading
from collections.abc import Awaitable
from queue import SimpleQueue
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

T = TypeVar("T")


class EventLoop:
    def __init__(self, loop: "AbstractEventLoop | None" = None) -> None:
        self._loop = loop
        self._thread: threading.Thread | None = None
        self._lock = threading.Lock()
        self._is_closed = False

    def get(self) -> "AbstractEventLoop":
        with self._lock:
            if self._loop is None:
                made: SimpleQueue[AbstractEventLoop] = SimpleQueue()
                self._thread = threading.Thread(
                    target=self._serve, args=[made], name="skitter-loop", daemon=True
                )
                self._thread.start()
                self._loop = made.get()
            return self._loop

    def _serve(self, made: "SimpleQueue[AbstractEventLoop]") -> None:
        import asyncio

        # It is made here because, under gevent, a loop works only on the thread that made it.
        with asyncio.Runner() as runner:  # on leaving, it cancels what is left
            made.put(runner.get_loop())
            while not self._is_closed:
                # asyncio lets these two out of any task. Whoever awaits that task gets them too.
                with contextlib.suppress(SystemExit, KeyboardInterrupt):
                    runner.get_loop().run_forever()

    def run(self, awaitable: Awaitable[T]) -> T:
        """From any other thread: wait for the result."""
        import asyncio

        async def wait() -> T | SystemExit:
            try:
                return await awaitable
            except SystemExit as error:  # left alone, it would stop the loop
                return error

        result = asyncio.run_coroutine_threadsafe(wait(), self.get()).result()
        if isinstance(result, SystemExit):
            raise result
        return result

    def close(self) -> None:
        if self._loop and self._thread:
            self._loop.call_soon_threadsafe(self._stop)
            self._thread.join(5.0)

    def _stop(self) -> None:
        self._is_closed = True
        self.get().stop()
