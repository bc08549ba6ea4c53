"""Workers as coroutines on one event loop. The scheduler and the store keep their own threads."""

import asyncio
import contextlib
import threading
import time

from engine.runtime.event_loop import EventLoop
from engine.runtime.interrupting import Abandoned, stop_on_loop
from engine.runtime.loop_watchdog import LoopWatchdog
from engine.worker import Busy, Work
from model.job import Channel, Job
from scheduler.job_queue import POLL
from scheduler.queued import QueuedScheduler
from support.periodic import every


class LoopChannel:
    """A channel that the scheduler's thread writes to and a coroutine reads from."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self.queue: asyncio.Queue[Job | None] = asyncio.Queue()

    def put(self, job: Job | None, /) -> None:
        self._loop.call_soon_threadsafe(self.queue.put_nowait, job)


class CoroutineWorkers:
    def __init__(self, loop: EventLoop, scheduler: QueuedScheduler, work: Work) -> None:
        self.busy: Busy = {}
        self._event_loop = loop
        self._loop = loop.get()
        self._scheduler = scheduler
        self._work = work
        self._tasks: set[asyncio.Task[None]] = set()
        self._thread: threading.Thread | None = None
        self._is_closing = False
        self._last_job: Job | None = None
        self._watchdog = LoopWatchdog(
            loop.thread, self._loop.call_soon_threadsafe, self._is_overdue
        )
        self._watching = contextlib.ExitStack()
        self._watching.enter_context(every(POLL, self._watchdog.check, "loop-watchdog"))

    def _is_overdue(self, seconds: float) -> bool:
        """While a job still has time, the code that blocks the loop may be that job's."""
        job = self._last_job
        return job is not None and not self.busy and self._work.overdue(job, seconds) is not None

    async def _work_loop(self, channel: LoopChannel) -> None:
        """`work_loop`, with its two waits awaited."""
        me = asyncio.current_task()
        assert me is not None
        try:
            while (job := await self._next(channel)) is not None:
                while me.uncancel():  # what was meant for an earlier job is over
                    pass
                self._last_job = job
                self.busy[id(job)] = job, time.monotonic(), me
                outcome = await self._work.run_async(job)
                if not self.busy.pop(id(job), None):
                    return
                self._scheduler.worker_ready(channel, outcome)
        except Abandoned:
            pass
        except Exception as error:
            self._scheduler.out.put(error)

    async def _next(self, channel: LoopChannel) -> Job | None:
        """User code can cancel any task. An idle worker must stay, or its next job is lost."""
        while not self._is_closing:
            with contextlib.suppress(asyncio.CancelledError):
                return await channel.queue.get()
        return None

    def hire(self) -> Channel:
        def start() -> None:
            self._thread = threading.current_thread()
            self._tasks.add(task := self._loop.create_task(self._work_loop(channel)))
            task.add_done_callback(self._tasks.discard)

        channel = LoopChannel(self._loop)
        self._loop.call_soon_threadsafe(start)
        return channel

    def abandon(self, worker: asyncio.Task[None]) -> None:
        def is_running() -> bool:
            return asyncio.current_task(self._loop) is worker

        assert self._thread is not None
        stop_on_loop(self._thread, self._loop.call_soon_threadsafe, worker.cancel, is_running)
        self._watchdog.keep_stopping(worker.cancel, worker.done)

    def close(self) -> None:
        async def dismiss() -> None:
            for task in self._tasks:
                task.cancel()
            if self._tasks:
                await asyncio.wait(self._tasks, timeout=2.0)
            await self._work.close_async()

        self._is_closing = True  # here, as a loop that is shutting down may cancel `dismiss`
        with self._watching:  # until the end, since `dismiss` needs a loop that is not blocked
            self._event_loop.run(dismiss())
