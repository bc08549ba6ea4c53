"""Stopping user code that has run out of time."""

import contextlib
import sys
import threading
import traceback
from collections.abc import Callable

LOOKS = 5  # times that a loop is given a moment to answer, so that a stall counts only once
_THREAD_START = threading.Thread.start.__code__  # taken before engine/pinning.py wraps it


class Abandoned(BaseException):
    """Raised inside a worker whose job has run out of time."""


def is_dismissal(error: BaseException) -> bool:
    """Whether an error that came out of user code is the engine's own call to stop.

    Anything else, even SystemExit or a CancelledError of the user's making, fails only the job.
    """
    if type(error).__name__ == "CancelledError":
        import asyncio

        with contextlib.suppress(RuntimeError):  # this is no event loop's thread
            task = asyncio.current_task()
            return task is not None and task.cancelling() > 0
    return isinstance(error, Abandoned | KeyboardInterrupt)


def stop_on_loop(
    thread: threading.Thread,
    call_on_loop: Callable[[Callable[[], None]], object],
    stop: Callable[[], object],
    is_running: Callable[[], bool],
) -> None:
    """Have its loop stop a coroutine or a greenlet. Interrupt only one that never lets go.

    One that is about to let go must be left: the error would land in the loop, or in another.
    """
    heard, was_hit = threading.Event(), threading.Event()

    def errand() -> None:
        heard.set()
        if not was_hit.is_set():  # a second blow would cut its clean-up short
            stop()

    call_on_loop(errand)
    if all(is_running() and not heard.wait(0.05) for _ in range(LOOKS)):
        interrupt(thread, is_running, was_hit.set)


def interrupt(
    thread: threading.Thread,
    is_running: Callable[[], bool],
    on_hit: Callable[[], None] = lambda: None,
) -> None:
    """A thread cannot be killed. This raises Abandoned in it when it next runs Python code.

    `is_running` says whether the thread is still running the job that is overdue.
    """
    with contextlib.suppress(ImportError):
        import ctypes

        # Both are asked last, as the thread runs on while ctypes loads.
        is_delicate = _is_delicate(thread)
        if not is_running():
            return
        if is_delicate:
            later = threading.Timer(0.005, interrupt, [thread, is_running, on_hit])
            later.daemon = True
            later.start()
        else:
            on_hit()
            ctypes.pythonapi.PyThreadState_SetAsyncExc(
                ctypes.c_ulong(thread.ident or 0), ctypes.py_object(Abandoned)
            )


def _is_delicate(thread: threading.Thread) -> bool:
    """An import that is cut short can keep a lock that every other import needs.

    And in Python 3.11 a thread that is being started has its parent's id, so it would be hit.
    """
    frame = sys._current_frames().get(thread.ident or 0)
    return any(
        caller.f_code is _THREAD_START
        or caller.f_globals.get("__name__") == "importlib._bootstrap"
        for caller, _ in (traceback.walk_stack(frame) if frame else ())
    )
