"""Pins the engine's threads to one core, and keeps user code from inheriting that. Linux only.

A new thread or process inherits the cores and the scheduling policy of the thread that starts it.
So the standard library's ways of starting one are wrapped, to unpin the worker meanwhile.
Whatever is started in another way, as by a C library, is found and unpinned a moment later.
"""

import contextlib
import functools
import os
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from engine.runtime.descendants import ids_since, is_ours, last_id

DISPATCHER, SCHEDULER = "skitter-dispatcher", "skitter-scheduler"
WORKERS = ("skitter-worker", "skitter-loop", "skitter-hub")  # the threads that run user code
_active: list["Pinning"] = []  # one for each engine in this process that is pinned


class Pinning:
    """One spell for which the engine's threads are pinned.

    Make it on a thread that is not pinned. It raises OSError if /proc cannot be read.
    """

    def __init__(self) -> None:
        self._all_cores = os.sched_getaffinity(0)
        self._policy = os.sched_getscheduler(0), os.sched_getparam(0)
        self._core = _dispatchers_core()
        self._older_id = self._newer_id = last_id()  # as of the last two searches

    def pin(self) -> None:
        """Move the engine's threads to the core that its dispatcher is on."""
        _wrap_starters()
        _active.append(self)
        for thread_id in _engine_threads():
            self.pin_thread(thread_id)

    def refresh(self) -> None:
        """Unpin whatever has inherited the core."""
        self._unpin_descendants(but=_engine_threads())

    def unpin(self) -> None:
        """Free the engine's threads, and whatever they have started."""
        _active.remove(self)
        for thread_id in _engine_threads():
            self.unpin_thread(thread_id)
        # A program may start another just before it is unpinned, so search until none is left.
        while self._unpin_descendants(but=[]):
            pass

    def _unpin_descendants(self, but: list[int]) -> bool:
        """Return whether any was found. A thread may end at any moment, hence the OSErrors."""
        found = False
        with contextlib.suppress(OSError):
            # Each id is looked at twice, as a thread has its id a moment before it exists.
            since, self._older_id, self._newer_id = self._older_id, self._newer_id, last_id()
            for thread_id in set(ids_since(since, self._newer_id)).difference(but):
                with contextlib.suppress(OSError):
                    if self._is_pinned(thread_id) and is_ours(thread_id):
                        self.unpin_thread(thread_id)
                        found = found or not self._is_pinned(thread_id)
        return found

    def _is_pinned(self, thread_id: int) -> bool:
        is_batch = os.sched_getscheduler(thread_id) == os.SCHED_BATCH
        return is_batch and os.sched_getaffinity(thread_id) == {self._core}

    def pin_thread(self, thread_id: int) -> None:
        """Pin one thread, unless it has ended."""
        with contextlib.suppress(OSError):
            # A batch thread that wakes waits for the core, and does not preempt another.
            os.sched_setscheduler(thread_id, os.SCHED_BATCH, os.sched_param(0))
            os.sched_setaffinity(thread_id, {self._core})

    def unpin_thread(self, thread_id: int) -> None:
        """Free one thread, unless it has ended."""
        with contextlib.suppress(OSError):
            os.sched_setaffinity(thread_id, self._all_cores)
            os.sched_setscheduler(thread_id, *self._policy)


@functools.cache  # once for the process
def _wrap_starters() -> None:
    """An audit hook would not do: Python 3.11 raises no event for a thread or for a spawn."""
    import subprocess
    from multiprocessing.process import BaseProcess

    os.register_at_fork(after_in_child=_active.clear)
    os.register_at_fork(before=_unpin_if_worker, after_in_parent=_pin_if_worker)
    for owner, name in [
        (threading.Thread, "start"),
        (subprocess.Popen, "__init__"),
        (BaseProcess, "start"),
        (os, "system"),
    ]:
        setattr(owner, name, _unpinned(getattr(owner, name)))


def _unpinned(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        _unpin_if_worker()
        try:
            return function(*args, **kwargs)
        finally:
            _pin_if_worker()

    return wrapper


def _unpin_if_worker() -> None:
    if _active and threading.current_thread().name in WORKERS:
        for pinning in _active.copy():
            pinning.unpin_thread(threading.get_native_id())


def _pin_if_worker() -> None:
    if _active and threading.current_thread().name in WORKERS:
        for pinning in _active.copy():
            pinning.pin_thread(threading.get_native_id())
            if pinning not in _active:  # the engine was unpinned meanwhile
                pinning.unpin_thread(threading.get_native_id())


def _engine_threads() -> list[int]:
    threads = [
        thread
        for thread in threading.enumerate()
        if thread.name in (DISPATCHER, SCHEDULER, *WORKERS)
    ]
    return [thread.native_id for thread in threads if thread.native_id]


def _dispatchers_core() -> int:
    for thread in threading.enumerate():
        if thread.name == DISPATCHER:
            stat = Path(f"/proc/self/task/{thread.native_id}/stat").read_text()
            return int(stat.rpartition(")")[2].split()[36])
    raise ProcessLookupError("the dispatcher's thread has ended")
