"""Several processes on one job queue.

Each child is an ordinary node; the parent only watches them.
"""

import contextlib
import math
import multiprocessing
import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess

from engine.protocols import Engine
from model.errors import SkitterError
from scheduler.job_queue import LEASE, Leases, node_name
from support.text import printable, redact

# Builds a node under the given name. It is sent to the child, so it must be picklable.
Node = Callable[[str], contextlib.AbstractContextManager[Engine]]
START_UP = 60.0  # seconds that a child may take to load the user's code
ALIVE, FINISHED = "alive", "finished"


@dataclass
class Child:
    """A child process, and what its parent knows of it."""

    process: BaseProcess
    pipe: Connection
    node: str
    has_started: bool = False
    has_finished: bool = False
    deadline: float = field(default_factory=lambda: time.monotonic() + START_UP)


class Supervisor:
    """An engine that runs other engines in child processes, and replaces those that die."""

    def __init__(
        self, node: Node, count: int, leases: Leases, on_tick: Callable[[], object]
    ) -> None:
        self._node = node
        self._count = count
        self._leases = leases
        self._on_tick = on_tick
        self._children: list[Child] = []
        self._failed_starts = 0
        self._grace: float | None = None
        self._error: BaseException | None = None

    def stop(self, grace: float = 0.0) -> None:
        self._grace = grace

    def run(self, *, until_empty: bool = True) -> None:
        # The watcher has its own thread, as this one may wait for a frozen child's lock.
        watcher = threading.Thread(
            target=self._watch, args=[until_empty], name="skitter-supervisor", daemon=True
        )
        watcher.start()
        try:
            while watcher.is_alive():
                watcher.join(0.1)
                self._on_tick()
        finally:
            self._grace = 0.0
            for child in list(self._children):
                child.process.kill()
            watcher.join()
        if self._error:
            raise self._error

    def _watch(self, until_empty: bool) -> None:
        try:
            self._children = [self._spawn(until_empty) for _ in range(self._count)]
            while self._children:
                wait([child.pipe for child in self._children], 0.1)
                for child in list(self._children):
                    if not self._read_messages(child):
                        self._clean_up_after(child, until_empty)
        except BaseException as error:
            self._error = error

    def _spawn(self, until_empty: bool) -> Child:
        # Never fork: an SQLite connection, a lock or a thread does not survive it.
        context = multiprocessing.get_context("spawn")
        ours, theirs = context.Pipe()
        name = node_name()
        process = context.Process(target=_child_main, args=(self._node, name, theirs, until_empty))
        try:
            process.start()
        except Exception as error:
            raise SkitterError(f"cannot send this work to another process: {error}") from error
        theirs.close()
        return Child(process, ours, name)

    def _read_messages(self, child: Child) -> bool:
        """Read a child's messages. Return False if it is gone."""
        try:
            while child.pipe.poll():
                message = child.pipe.recv()
                child.has_started = True
                child.deadline = time.monotonic() + LEASE
                if isinstance(message, BaseException):
                    self._error = self._error or message
                    self._grace = 0.0
                if message != ALIVE:
                    child.has_finished = True
                    return False
                if self._grace is not None:
                    child.pipe.send(self._grace)
        except (EOFError, OSError):
            return False
        return time.monotonic() < child.deadline  # a silent child hangs with the GIL

    def _clean_up_after(self, child: Child, until_empty: bool) -> None:
        child.process.join(1.0 if child.has_finished else 0.0)
        child.process.kill()
        child.process.join()
        child.pipe.close()
        self._children.remove(child)
        if child.has_finished:  # the work is done, or a task has asked for a stop
            self._grace = math.inf if self._grace is None else self._grace
            return
        # On a thread, as another child may be frozen with the store's lock and need killing first.
        threading.Thread(target=self._release, args=[child.node], daemon=True).start()
        self._failed_starts = 0 if child.has_started else self._failed_starts + 1
        has_failed = (child.process.exitcode or 0) > 0 or self._failed_starts > 3 * self._count
        if not child.has_started and has_failed and self._grace is None:
            raise SkitterError(
                "a process could not start. A script that uses several processes must begin its "
                'work under `if __name__ == "__main__":`.'
            )
        if self._grace is None:
            self._children.append(self._spawn(until_empty))

    def _release(self, node: str) -> None:
        with contextlib.suppress(SkitterError):  # its lease runs out in any case
            self._leases.release(crashed=node)


def _child_main(node: Node, name: str, pipe: Connection, until_empty: bool) -> None:
    # These may reach the whole process group, but only the parent acts on them.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: None)
    _die_with_parent()
    sending = threading.Lock()

    def send(message: object) -> None:
        with sending:
            pipe.send(message)

    def exchange_messages(engine: Engine) -> None:
        told = False
        with contextlib.suppress(EOFError, OSError):
            while True:
                send(ALIVE)
                if told:
                    time.sleep(0.25)
                if pipe.poll(0.25) and (grace := pipe.recv()) is not None and not told:
                    told = True
                    engine.stop(grace)
        os._exit(1)  # the parent is gone

    try:
        with node(name) as engine:
            threading.Thread(target=exchange_messages, args=[engine], daemon=True).start()
            engine.run(until_empty=until_empty)
        result: object = FINISHED
    except SkitterError as error:
        result = error
    except Exception as error:
        result = SkitterError(f"a process failed: {type(error).__name__}: {error}")
        sys.stderr.write(printable(redact(traceback.format_exc())))
    sys.stdout.flush()
    send(result)


def _die_with_parent() -> None:
    """Have Linux kill this process with its parent. Elsewhere the closed pipe ends it."""
    if sys.platform == "linux":
        import ctypes

        pr_set_pdeathsig = 1
        ctypes.CDLL(None).prctl(pr_set_pdeathsig, signal.SIGKILL)
