"""Workers as coroutines on one event loop. The scheduler and the store keep their own threads."""

import asyncio
import contextlib
import functools
import time
from collections import deque
from collections.abc import Callable

from engine.protocols import AsyncCrawler, Running, WorkerContext
from engine.runtime.event_loop import EventLoop
from engine.runtime.interrupting import Abandoned
from engine.runtime.loop_watchdog import LoopTimeouts
from engine.worker import fetch_and_parse
from model.job import Job, Outcome
from model.request import ParseResult


async def fetch_and_parse_async(crawler: AsyncCrawler, job: Job) -> Outcome:
    """Do what `fetch_and_parse` in engine/worker.py does, with its two waits awaited."""
    page = await crawler.fetch_async(job)
    if isinstance(page, Outcome):
        return page
    result = await crawler.parse_async(job, page)
    if not isinstance(result, ParseResult):
        return result
    return crawler.to_outcome(job, page, result)


async def fetch_and_parse_on_thread(crawler: AsyncCrawler, job: Job) -> Outcome:
    """Run a job that must block, such as a download to a file, without blocking the loop."""
    return await asyncio.to_thread(fetch_and_parse, crawler, job)


class LoopChannel:
    """A channel that the scheduler's thread writes to and a coroutine reads from."""

    def __init__(self, call_on_loop: Callable[[Callable[[], object]], None]) -> None:
        self._call_on_loop = call_on_loop
        self.queue: asyncio.Queue[Job | None] = asyncio.Queue()

    def put(self, job: Job | None, /) -> None:
        self._call_on_loop(lambda: self.queue.put_nowait(job))


class CoroutinePool:
    """Runs an asyncio task for each worker. It needs the queued scheduler."""

    def __init__(self, loop: EventLoop, context: WorkerContext) -> None:
        self._event_loop = loop
        self._loop = loop.get()
        self._context = context
        self._tasks: set[asyncio.Task[None]] = set()
        self._is_closing = False
        self._callbacks: deque[Callable[[], object]] = deque()
        self._is_woken = False
        self._timeouts = LoopTimeouts(loop.thread, self._loop.call_soon_threadsafe, context)

    def start_worker(self) -> None:
        def start() -> None:
            task = self._loop.create_task(self._worker_loop(LoopChannel(self._call_on_loop)))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)

        self._loop.call_soon_threadsafe(start)

    async def _worker_loop(self, channel: LoopChannel) -> None:
        """Do what `worker_loop` in engine/worker.py does, with its two waits awaited."""
        context, task = self._context, asyncio.current_task()
        assert task is not None
        interrupt = self._timeouts.interrupter(
            task.cancel, functools.partial(self._is_running, task), task.done
        )
        try:
            while (job := await self._next_job(channel)) is not None:
                while task.uncancel():  # a cancellation that was meant for an earlier job is over
                    pass
                self._timeouts.remember(job)
                running = Running(job, time.monotonic(), interrupt)
                context.running[id(running)] = running  # the watchdog looks there
                outcome = await context.handler.run_async(job)
                if context.running.pop(id(running), None) is None:
                    return
                context.send_outcome(outcome)
        except Abandoned:
            pass
        except Exception as error:
            context.send_error(error)

    async def _next_job(self, channel: LoopChannel) -> Job | None:
        """User code can cancel any task. An idle worker must stay, or its next job is lost."""
        self._context.scheduler.worker_ready(channel)
        while not self._is_closing:
            with contextlib.suppress(asyncio.CancelledError):
                return await channel.queue.get()
        return None

    def _call_on_loop(self, callback: Callable[[], object]) -> None:
        """Waking the loop is a system call, so one wake-up serves all the callbacks that wait."""
        self._callbacks.append(callback)
        if not self._is_woken:
            self._is_woken = True
            self._loop.call_soon_threadsafe(self._run_callbacks)

    def _run_callbacks(self) -> None:
        self._is_woken = False  # first, so that a callback that comes meanwhile wakes it again
        while self._callbacks:
            self._callbacks.popleft()()

    def _is_running(self, task: asyncio.Task[None]) -> bool:
        return asyncio.current_task(self._loop) is task

    def close(self) -> None:
        async def cancel_all() -> None:
            for task in self._tasks:
                task.cancel()
            if self._tasks:
                await asyncio.wait(self._tasks, timeout=2.0)
            if self._context.handler.close_async:
                await self._context.handler.close_async()

        self._is_closing = True  # set here, as a loop that is shutting down may cancel `cancel_all`
        with contextlib.closing(self._timeouts):  # `cancel_all` needs a loop that is not blocked
            self._event_loop.run(cancel_all())
