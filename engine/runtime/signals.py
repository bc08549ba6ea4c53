"""Ctrl-C and SIGTERM ask the engine to stop. A second one stops it at once."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator
from queue import Empty, Queue
from typing import Any, TypeVar

T = TypeVar("T")
# A signal that lands just as a wait begins is handled only when that wait ends. So the main thread
# waits in naps.
NAP = 0.25


def receive(channel: Queue[T]) -> T:
    while True:
        with contextlib.suppress(Empty):
            return channel.get(timeout=NAP)


def join(thread: threading.Thread) -> None:
    while thread.is_alive():
        thread.join(NAP)


@contextlib.contextmanager
def on_interrupt(stop: Callable[[], None]) -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        yield  # only the main thread may handle signals
        return
    asked = False

    def handle(number: int, frame: Any) -> None:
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
