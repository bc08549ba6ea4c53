"""Ctrl-C and SIGTERM ask the engine to stop. A second one stops it at once."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator
from queue import Empty, Queue
from types import FrameType
from typing import TypeVar

T = TypeVar("T")
# A signal that lands just as a wait begins is handled only when that wait ends. So the main thread
# waits in short slices.
SLICE = 0.25


def receive(channel: Queue[T]) -> T:
    """Wait for the channel's next message, in a way that Ctrl-C can always interrupt."""
    while True:
        with contextlib.suppress(Empty):
            return channel.get(timeout=SLICE)


def join(thread: threading.Thread) -> None:
    """Wait for the thread to end, in a way that Ctrl-C can always interrupt."""
    while thread.is_alive():
        thread.join(SLICE)


@contextlib.contextmanager
def on_interrupt(stop: Callable[[], None]) -> Iterator[None]:
    """While the block runs, the first signal calls `stop` and the second raises."""
    if threading.current_thread() is not threading.main_thread():
        yield  # only the main thread may handle signals
        return
    asked = False

    def handle(number: int, frame: FrameType | None) -> None:
        nonlocal asked
        if asked:
            raise KeyboardInterrupt
        asked = True
        stop()

    before = {number: signal.signal(number, handle) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler or signal.SIG_DFL)
