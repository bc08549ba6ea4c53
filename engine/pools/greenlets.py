"""Workers as greenlets, all on one thread. The scheduler and the store keep their own threads.

gevent replaces the blocking calls of the standard library with ones that switch greenlets, for
the whole process. Threads and their queues are left as they are, since the engine runs on them.
"""

import contextlib
import sys
import threading
import warnings
from collections import deque
from collections.abc import Callable
from typing import Any

import gevent
import gevent.event
import gevent.monkey
import gevent.pool
import gevent.queue

from engine.pools.threads import work_loop
from engine.runtime.interrupting import Abandoned, stop_on_loop
from engine.runtime.loop_watchdog import LoopWatchdog
from engine.worker import Busy, Work
from model.errors import SkitterError
from model.job import Channel, Job
from scheduler.job_queue import POLL
from scheduler.queued import QueuedScheduler
from support.periodic import every


def patch() -> None:
    """Call it before any connection is opened."""
    if gevent.monkey.is_module_patched("threading"):
        raise SkitterError(
            "gevent has patched threading, but Skitter needs real threads. Leave the patching to "
            "Skitter, or call monkey.patch_all(thread=False, queue=False)."
        )
    if not gevent.monkey.is_module_patched("socket"):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", gevent.monkey.MonkeyPatchWarning)
            gevent.monkey.patch_all(
                thread=False, queue=False, os=False, signal=False, subprocess=False
            )
    _catch_up(("ssl", "SSLContext"), ("time", "sleep"))


def _catch_up(*patched: tuple[str, str]) -> None:
    """Patch the modules that had imported these by name, as urllib3 has by now.

    The old SSLContext recurses without end, and the old sleep would hold up every greenlet.
    """
    for home, name in patched:
        old, new = gevent.monkey.get_original(home, name), getattr(sys.modules[home], name)
        for owner, module in list(sys.modules.items()):
            is_gevents = owner.partition(".")[0] == "gevent"
            if not is_gevents and getattr(module, "__dict__", {}).get(name) is old:
                setattr(module, name, new)


class HubChannel:
    """A channel that the scheduler's thread writes to and a greenlet reads from."""

    def __init__(self, call_on_hub: Callable[..., None], on_job: Callable[[Job], None]) -> None:
        self._on_job = on_job
        self._call_on_hub = call_on_hub
        self.queue: Any = None  # made on the hub's thread, to which it belongs

    def put(self, job: Job | None, /) -> None:
        self._call_on_hub(lambda: self.queue.put_nowait(job))

    def get(self) -> Any:
        if (job := self.queue.get()) is not None:
            self._on_job(job)
        return job


class GreenletWorkers:
    def __init__(self, scheduler: QueuedScheduler, work: Work) -> None:
        self.busy: Busy = {}
        self._scheduler = scheduler
        self._work = work
        self._errands: deque[Callable[[], object]] = deque()
        self._started = threading.Event()
        self._thread = threading.Thread(target=self._serve, name="skitter-hub", daemon=True)
        self._thread.start()
        self._started.wait()
        self._last_job: Job | None = None
        self._watchdog = LoopWatchdog(self._thread, self._call_on_hub, self._is_overdue)
        self._watching = contextlib.ExitStack()
        self._watching.enter_context(every(POLL, self._watchdog.check, "loop-watchdog"))

    def _remember(self, job: Job) -> None:
        self._last_job = job

    def _is_overdue(self, seconds: float) -> bool:
        """While a job still has time, the code that blocks the hub may be that job's."""
        job = self._last_job
        return job is not None and not self.busy and self._work.overdue(job, seconds) is not None

    def _work_loop(self, channel: HubChannel) -> None:
        work_loop(channel, self._work, self._scheduler, self.busy, gevent.getcurrent())

    def _serve(self) -> None:
        def run_errands() -> None:
            while self._errands:
                self._errands.popleft()()

        try:
            self._group, self._over = gevent.pool.Group(), gevent.event.Event()
            self._bell = gevent.get_hub().loop.async_()
            self._bell.start(run_errands)
            self._started.set()
            self._over.wait()
            self._group.kill(Abandoned, timeout=2.0)
            # The hub is not destroyed: sockets that are closed later still refer to it.
        except BaseException as error:
            self._scheduler.out.put(error)
            self._started.set()

    def _call_on_hub(self, errand: Callable[[], object]) -> None:
        # Not run_callback_threadsafe: under load it upsets libev's count of watchers, and the
        # hub then ends as if it had no work.
        self._errands.append(errand)
        self._bell.send()

    def hire(self) -> Channel:
        def start() -> None:
            channel.queue = gevent.queue.Queue()
            self._group.spawn(self._work_loop, channel)

        channel = HubChannel(self._call_on_hub, self._remember)
        self._call_on_hub(start)
        return channel

    def abandon(self, worker: Any) -> None:
        def is_running() -> bool:
            return worker.gr_frame is None and not worker.dead  # the others have saved theirs

        def stop() -> None:
            worker.kill(Abandoned, block=False)

        stop_on_loop(self._thread, self._call_on_hub, stop, is_running)
        self._watchdog.keep_stopping(stop, lambda: worker.dead)

    def close(self) -> None:
        with self._watching:
            self._call_on_hub(self._over.set)
            self._thread.join(5.0)
