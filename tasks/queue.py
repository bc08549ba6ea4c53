"""The publishing side of a task queue, and its upkeep. It needs only the queue's name."""

import os
import threading
import time
import weakref
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, cast

import msgspec

from model.errors import UsageError
from model.job import Counts, Job, check_priority
from model.settings import check_number
from scheduler.backlog import Backlog, Store
from tasks.batches import Batches
from tasks.calls import Calls, Terms, decode_call, key_as_written
from tasks.options import Options, default_backend
from tasks.places import open_backlog

NOTE = "function"


@dataclass(frozen=True)
class DeadTask:
    args: list[Any]
    kwargs: dict[str, Any]
    reason: str
    traceback: str

    @property
    def arguments(self) -> str:
        return ", ".join([*map(repr, self.args), *(f"{k}={v!r}" for k, v in self.kwargs.items())])


class TaskQueue:
    def __init__(
        self, name: str, *, backend: str | None = None, dedupe: bool | None = None
    ) -> None:
        """Once the queue has met its function, that function's signature and `dedupe` hold here."""
        self.options = Options(name, backend or default_backend(), dedupe=bool(dedupe))
        self._dedupe = dedupe
        self._calls = Calls(name, Terms(bool(dedupe)))
        self._learn_at = 0.0
        self._backlogs: dict[int, Backlog] = {}  # by process: a connection does not survive a fork
        self._lock = threading.Lock()

    def pub(self, /, *args: Any, **kwargs: Any) -> bool:
        """Queue one call. When this returns it is stored. False means that it was a duplicate."""
        return self.publish(args, kwargs, 0.0, 0)

    def using(self, *, delay: float = 0.0, priority: int = 0) -> "Publisher":
        """`queue.using(delay=60).pub(...)`. A higher priority goes first."""
        self._check(delay, priority)
        return Publisher(self, delay, priority)

    def pub_list(self, calls: Iterable[Any], *, delay: float = 0.0, priority: int = 0) -> int:
        """Queue many calls, streamed, and return how many were new.

        A dict holds keywords, a tuple or list positional arguments, and anything else is the one
        argument. If a call is refused, those before it have been published.
        """
        if isinstance(calls, str | bytes | Mapping):
            raise TypeError("pub_list takes a list of calls. For one call, use pub.")
        self._check(delay, priority)
        jobs, is_at_hand = self._jobs(calls, delay, priority), isinstance(calls, list | tuple)
        return Batches(self._add).add_all(jobs, may_block=not is_at_hand)

    def _jobs(self, calls: Iterable[Any], delay: float, priority: int) -> Iterator[Job]:
        make = self._current_calls().job
        for index, call in enumerate(calls):
            try:
                if isinstance(call, dict):
                    yield make((), call, delay, priority)
                else:
                    args = tuple(call) if isinstance(call, list | tuple) else (call,)
                    yield make(args, {}, delay, priority)
            except (TypeError, ValueError) as error:
                error.add_note(f"This was call {index}. The {index} before it were published.")
                raise

    def counts(self) -> Counts:
        """`.waiting`, `.running`, `.done`, and `.failed` for the dead list."""
        return self.backlog.counts()

    def failures(self) -> Iterator[DeadTask]:
        for each in self.backlog.setbacks():
            yield DeadTask(*read_call(each.payload), each.reason, each.detail)

    def retry(self) -> int:
        """Queue the dead tasks again, and return how many those were."""
        return self.backlog.revive()

    def clear(self) -> None:
        """Delete every task, waiting or dead, and forget which have succeeded."""
        note = self.backlog.note(NOTE)
        self.backlog.drop()
        if note:
            self.backlog.set_note(NOTE, note)

    @property
    def backlog(self) -> Backlog:
        if (pid := os.getpid()) not in self._backlogs:
            with self._lock:
                if pid not in self._backlogs:
                    self._backlogs[pid] = self._open()
        return self._backlogs[pid]

    def _open(self) -> Backlog:
        backlog = open_backlog(self.options)
        if self.options.backend != "memory":
            weakref.finalize(self, _close, backlog, os.getpid())
        return backlog

    def publish(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], delay: float, priority: int
    ) -> bool:
        job = self._current_calls().job(args, kwargs, delay, priority)
        return self._add([job]) == 1

    def _add(self, jobs: list[Job]) -> int:
        terms = self._calls.terms
        # Once a default has changed, a call that is written alike may be another call.
        if terms.met_late and terms.dedupe and not terms.first_defaults:
            store = cast(Store, self.backlog)  # only a store can dedupe
            store.add([])  # so that it forgets the keys that have expired
            known = store.seen(keys := [key_as_written(job) for job in jobs])
            jobs = [job for job, key in zip(jobs, keys, strict=True) if key not in known]
        return self.backlog.add(jobs)

    def _current_calls(self) -> Calls:
        is_guessing = self._dedupe and self._calls.terms.parameters is None
        if is_guessing or time.monotonic() > self._learn_at:
            self._learn_at = time.monotonic() + 1.0
            if note := self.backlog.note(NOTE):
                terms = msgspec.json.decode(note, type=Terms)
                terms.dedupe = terms.dedupe if self._dedupe is None else self._dedupe
                self._calls = Calls(self.options.name, terms)
        return self._calls

    def _check(self, delay: float, priority: int) -> None:
        check_number("delay", delay, 0)
        check_priority(priority)
        if self.options.is_kafka and (delay or priority):
            raise UsageError("Kafka has no delays and no priorities. Use sqlite or Redis.")


@dataclass(frozen=True)
class Publisher:
    queue: TaskQueue
    delay: float
    priority: int

    def pub(self, /, *args: Any, **kwargs: Any) -> bool:
        return self.queue.publish(args, kwargs, self.delay, self.priority)

    def pub_list(self, calls: Iterable[Any]) -> int:
        return self.queue.pub_list(calls, delay=self.delay, priority=self.priority)


def read_call(payload: str) -> tuple[list[Any], dict[str, Any]]:
    try:
        return decode_call(payload)
    except msgspec.DecodeError:  # something else wrote it to a Kafka topic
        return [payload], {}


def _close(backlog: Backlog, owner: int) -> None:
    if os.getpid() == owner:
        backlog.close()
