"""Stopping user code that has run out of time."""

import contextlib
import threading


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


def interrupt(thread: threading.Thread) -> None:
    """A thread cannot be killed. This raises Abandoned in it when it next runs Python code."""
    with contextlib.suppress(ImportError):
        import ctypes

        ctypes.pythonapi.PyThreadState_SetAsyncExc(
            ctypes.c_ulong(thread.ident or 0), ctypes.py_object(Abandoned)
        )
