"""The workers. Each waits on its channel, takes one turn at a job, and says that it is ready."""

import contextlib
import threading
import time
from typing import Any, Protocol

from engine.one_core import OneCore
from engine.work import Abandoned, Work
from model.job import Job, Outcome
from scheduler.queued import Channel, Crew, QueuedScheduler


class Workers(Crew, Protocol):
    def __enter__(self) -> object: ...

    def __exit__(self, *error: object) -> None:
        """Dismiss every worker."""


def work_loop(
    channel: Any, work: Work, scheduler: QueuedScheduler, busy: dict[int, Any], me: Any
) -> None:
    """Whoever pops a job from `busy` decides its outcome: its worker, or `give_up`."""
    try:
        while (job := channel.get()) is not None:
            busy[id(job)] = me
            outcome = work.run(job)
            if busy.pop(id(job), None) is None:
                return  # it was given up, and another worker has taken this one's place
            scheduler.worker_ready(channel, outcome)
    except Abandoned:
        pass
    except BaseException as error:
        scheduler.fail(error)


class ThreadWorkers:
    def __init__(self, scheduler: QueuedScheduler, work: Work, size: int) -> None:
        self.size = size
        self._scheduler = scheduler
        self._work = work
        self._one_core = OneCore(time.monotonic())
        self._channels: dict[threading.Thread, Channel] = {}
        self._busy: dict[int, threading.Thread] = {}

    def hire(self) -> Channel:
        def main() -> None:
            work_loop(channel, self._work, self._scheduler, self._busy, thread)

        channel = self._scheduler.worker_channel()
        thread = threading.Thread(target=main, name="skitter-worker", daemon=True)
        self._channels = {t: c for t, c in self._channels.items() if t.is_alive()}
        self._channels[thread] = channel
        thread.start()
        return channel

    def review(self, finished: int, now: float) -> None:
        self._one_core.review(finished, now)

    def give_up(self, job: Job, seconds: float) -> Outcome | None:
        outcome = self._work.overdue(job, seconds)
        if outcome and (thread := self._busy.pop(id(job), None)):
            del self._channels[thread]
            interrupt(thread)
            return outcome
        return None

    def __enter__(self) -> None:
        pass

    def __exit__(self, *error: object) -> None:
        for channel in self._channels.values():
            channel.put(None)
        # After an interruption some may be stuck on a slow page. They are left to end alone.
        deadline = time.monotonic() + (0.2 if self._busy else 60.0)
        for thread in self._channels:
            thread.join(max(deadline - time.monotonic(), 0.0))


def interrupt(thread: threading.Thread) -> None:
    """A thread cannot be killed. This raises in it when it next runs Python code."""
    with contextlib.suppress(ImportError):
        import ctypes

        ctypes.pythonapi.PyThreadState_SetAsyncExc(
            ctypes.c_ulong(thread.ident or 0), ctypes.py_object(Abandoned)
        )
