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

import gevent
import gevent.event
import gevent.monkey
import gevent.pool
import gevent.queue

from engine.protocols import WorkerContext
from engine.runtime.interrupting import Abandoned
from engine.runtime.loop_watchdog import LoopTimeouts
from engine.worker import worker_loop
from model.errors import SkitterError
from model.job import Job


def patch() -> None:
    """Make blocking calls switch greenlets. Call it before any connection is opened."""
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
    _patch_imported(("ssl", "SSLContext"), ("time", "sleep"))


def _patch_imported(*patched: tuple[str, str]) -> None:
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
    """A channel that the scheduler's thread writes to and a greenlet reads from.

    Make it on the hub's thread, because its queue belongs to that thread.
    """

    def __init__(
        self, call_on_hub: Callable[[Callable[[], object]], None], timeouts: LoopTimeouts
    ) -> None:
        self._call_on_hub = call_on_hub
        self._timeouts = timeouts
        self._queue = gevent.queue.SimpleQueue()

    def put(self, job: Job | None, /) -> None:
        self._call_on_hub(lambda: self._queue.put_nowait(job))

    def get(self) -> Job | None:
        job: Job | None = self._queue.get()
        if job is not None:
            self._timeouts.remember(job)
        return job


class GreenletPool:
    """Runs `worker_loop` on a greenlet for each worker. It needs the queued scheduler."""

    def __init__(self, context: WorkerContext) -> None:
        self._context = context
        self._callbacks: deque[Callable[[], object]] = deque()
        self._started = threading.Event()
        self._thread = threading.Thread(target=self._run_hub, name="skitter-hub", daemon=True)
        self._thread.start()
        self._started.wait()
        self._timeouts = LoopTimeouts(self._thread, self._call_on_hub, context)

    def start_worker(self) -> None:
        self._call_on_hub(lambda: self._group.spawn(self._work))

    def _work(self) -> None:
        greenlet = gevent.getcurrent()
        interrupt = self._timeouts.interrupter(
            stop=lambda: greenlet.kill(Abandoned, block=False),
            # A greenlet that has been switched out has a saved frame.
            is_running=lambda: greenlet.gr_frame is None and not greenlet.dead,
            has_ended=lambda: greenlet.dead,
        )
        try:
            worker_loop(HubChannel(self._call_on_hub, self._timeouts), self._context, interrupt)
        except Abandoned:
            pass
        except BaseException as error:
            self._context.send_error(error)

    def _run_hub(self) -> None:
        def run_callbacks() -> None:
            while self._callbacks:
                self._callbacks.popleft()()

        try:
            self._group = gevent.pool.Group()
            self._closed = gevent.event.Event()
            self._wakeup = gevent.get_hub().loop.async_()
            self._wakeup.start(run_callbacks)
            self._started.set()
            self._closed.wait()
            self._group.kill(Abandoned, timeout=2.0)
            # The hub is not destroyed, because sockets that are closed later still refer to it.
        except BaseException as error:
            self._context.send_error(error)
            self._started.set()

    def _call_on_hub(self, callback: Callable[[], object]) -> None:
        # gevent's run_callback_threadsafe will not do. Under load it upsets libev's count of
        # watchers, and the hub then ends as if it had no work.
        self._callbacks.append(callback)
        self._wakeup.send()

    def close(self) -> None:
        with contextlib.closing(self._timeouts):
            self._call_on_hub(self._closed.set)
            self._thread.join(5.0)
