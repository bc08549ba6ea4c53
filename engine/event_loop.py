"""The one event loop of a run: the caller's, or one that is started when first needed."""

import threading
from collections.abc import Awaitable
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

T = TypeVar("T")


class EventLoop:
    def __init__(self, loop: "AbstractEventLoop | None" = None) -> None:
        self._loop = loop
        self._thread: threading.Thread | None = None
        self._lock = threading.Lock()

    def get(self) -> "AbstractEventLoop":
        import asyncio

        with self._lock:
            if self._loop is None:
                self._loop = asyncio.new_event_loop()
                self._thread = threading.Thread(
                    target=self._serve, name="skitter-loop", daemon=True
                )
                self._thread.start()
            return self._loop

    def _serve(self) -> None:
        import asyncio

        with asyncio.Runner(loop_factory=self.get) as runner:  # on leaving, it cancels what is left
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
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join(5.0)
