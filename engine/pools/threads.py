"""The workers. Each waits on its channel, takes one turn at a job, and says that it is ready."""

import contextlib
import threading
import time
from typing import Any

from engine.runtime.interrupting import Abandoned, interrupt_until_it_ends
from engine.worker import Busy, Work
from model.job import Channel
from scheduler.queued import QueuedScheduler


def work_loop(channel: Any, work: Work, scheduler: QueuedScheduler, busy: Busy, me: object) -> None:
    try:
        while (job := channel.get()) is not None:
            busy[id(job)] = job, time.monotonic(), me
            outcome = work.run(job)
            if not busy.pop(id(job), None):
                return  # the foreman popped it first, and has reported it as overdue
            scheduler.worker_ready(channel, outcome)
    except Abandoned:
        pass
    except BaseException as error:
        scheduler.out.put(error)


class ThreadWorkers:
    def __init__(self, scheduler: QueuedScheduler, work: Work) -> None:
        self.busy: Busy = {}
        self._scheduler = scheduler
        self._work = work
        self._channels: dict[threading.Thread, Channel] = {}

    def hire(self) -> Channel:
        def main() -> None:
            with contextlib.suppress(Abandoned):  # it can land just after the loop has ended
                work_loop(channel, self._work, self._scheduler, self.busy, thread)
                self._channels.pop(thread, None)

        channel = self._scheduler.worker_channel()
        thread = threading.Thread(target=main, name="skitter-worker", daemon=True)
        self._channels[thread] = channel
        thread.start()
        return channel

    def abandon(self, worker: threading.Thread) -> None:
        self._channels.pop(worker, None)
        interrupt_until_it_ends(worker, worker.is_alive)

    def close(self) -> None:
        channels = self._channels.copy()
        for channel in channels.values():
            channel.put(None)
        # After an interruption some may be stuck on a slow page. They are left to end alone.
        deadline = time.monotonic() + (0.2 if self.busy else 60.0)
        for thread in channels:
            thread.join(max(deadline - time.monotonic(), 0.0))
