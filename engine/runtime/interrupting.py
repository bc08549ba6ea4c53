"""Stopping user code that has run out of time."""

import contextlib
import sys
import threading
import traceback
from collections.abc import Callable
from types import FrameType
from typing import Any

from scheduler.job_queue import POLL

LOOKS = 5  # times that a loop is given a moment to answer, so that a stall counts only once
REPEAT_SECONDS = 1.0  # code that runs on after a timeout is interrupted again this often...
CLEAN_UP_SECONDS = 10.0  # ...unless it is in an `except` or `finally` block, which gets this long
_ENGINE = __name__.removesuffix(".runtime.interrupting")
_CALLERS_OF_USER_CODE = (
    f"{_ENGINE}.worker",
    f"{_ENGINE}.pools.coroutines",
    "asyncio.events",
)
_THREAD_START = threading.Thread.start.__code__  # taken before engine/runtime/pinning.py wraps it


class Abandoned(BaseException):
    """Raised inside a worker whose job has run out of time."""


class AbandonedAgain(Abandoned):
    """Raised in code that has swallowed Abandoned, perhaps in a loop that catches everything.

    An error from another thread nearly always lands inside such a loop's `try`. So this one also
    sets a trace function, as a debugger does, which raises at the first line after the handler.
    """

    def __init__(self, *args: object) -> None:  # Python calls it on the thread that is interrupted
        super().__init__(*args)
        for frame, _ in traceback.walk_stack(sys._getframe(1)):
            if frame.f_globals.get("__name__") in _CALLERS_OF_USER_CODE:
                break
            frame.f_trace = _raise_after_handler
        sys.settrace(_trace_nothing)  # a frame's own trace function works only while one is set


def _raise_after_handler(frame: FrameType, event: str, arg: object) -> Any:
    if event == "line" and not _stems_from_timeout(sys.exception()):
        raise Abandoned
    return _raise_after_handler


def _trace_nothing(frame: FrameType, event: str, arg: object) -> None:
    return None


def stop_tracing() -> None:
    """Undo what AbandonedAgain did to this thread, because traced code runs slowly."""
    if sys.gettrace() is _trace_nothing:
        sys.settrace(None)


def is_interruption(error: BaseException) -> bool:
    """Say whether an error that came out of user code is the engine's own call to stop.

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
    """Ask a loop to stop one of its coroutines or greenlets, and interrupt one that never yields.

    One that is about to yield must be left alone, or the error would land in other code.
    """
    heard, was_hit = threading.Event(), threading.Event()

    def stop_unless_hit() -> None:
        heard.set()
        if not was_hit.is_set():  # a second error would cut its clean-up short
            stop()

    call_on_loop(stop_unless_hit)
    if all(is_running() and not heard.wait(0.05) for _ in range(LOOKS)):
        interrupt(thread, is_running, was_hit.set)


def interrupt(
    thread: threading.Thread,
    is_running: Callable[[], bool],
    on_hit: Callable[[], None] = lambda: None,
    error: type[Abandoned] = Abandoned,
) -> None:
    """Raise Abandoned in a thread when it next runs Python code, since it cannot be killed.

    `is_running` says whether the thread is still running the job that is overdue.
    """
    with contextlib.suppress(ImportError):
        import ctypes

        # Both are asked last, as the thread runs on while ctypes loads.
        must_wait = _must_not_be_interrupted(thread)
        if not is_running():
            return
        if must_wait:
            later = threading.Timer(0.005, interrupt, [thread, is_running, on_hit, error])
            later.daemon = True
            later.start()
        else:
            on_hit()
            ctypes.pythonapi.PyThreadState_SetAsyncExc(
                ctypes.c_ulong(thread.ident or 0), ctypes.py_object(error)
            )


class Overrun:
    """Code that runs on although its time is up. It is interrupted again until it ends."""

    def __init__(self, thread: threading.Thread, is_running: Callable[[], bool]) -> None:
        self._thread = thread
        self._is_running = is_running
        self._checks = 0  # counted instead of timed, so that a suspended process loses no grace

    def check(self) -> None:
        """Interrupt the code again if its grace is over. Call this every POLL seconds."""
        self._checks = 0 if _must_not_be_interrupted(self._thread) else self._checks + 1
        grace = CLEAN_UP_SECONDS if _is_cleaning_up(self._thread) else REPEAT_SECONDS
        if self._checks * POLL >= grace:
            self._checks = 0
            interrupt(self._thread, self._is_running, error=AbandonedAgain)


def interrupt_until_it_ends(thread: threading.Thread, is_running: Callable[[], bool]) -> None:
    """Interrupt the thread again and again, from a thread that can outlast the engine."""

    def repeat() -> None:
        overrun = Overrun(thread, is_running)
        while is_running():
            thread.join(POLL)
            overrun.check()

    interrupt(thread, is_running)
    threading.Thread(target=repeat, name="skitter-timeout", daemon=True).start()


def _is_cleaning_up(thread: threading.Thread) -> bool:
    handled: Any = sys._current_exceptions().get(thread.ident or 0)
    if isinstance(handled, tuple):  # before Python 3.12
        handled = handled[1]
    return _stems_from_timeout(handled)


def _stems_from_timeout(error: BaseException | None) -> bool:
    seen = set()  # a chain that was set by hand can be a circle
    while error is not None and id(error) not in seen:
        if isinstance(error, Abandoned) or type(error).__name__ == "CancelledError":
            return True
        seen.add(id(error))
        error = error.__context__
    return False


def _must_not_be_interrupted(thread: threading.Thread) -> bool:
    """Say whether the thread is importing a module or starting another thread.

    An import that is cut short can keep a lock that every other import needs.
    In Python 3.11 a thread that is being started has its parent's id, so it would be hit.
    """
    frame = sys._current_frames().get(thread.ident or 0)
    return any(
        caller.f_code is _THREAD_START or caller.f_globals.get("__name__") == "importlib._bootstrap"
        for caller, _ in (traceback.walk_stack(frame) if frame else ())
    )
