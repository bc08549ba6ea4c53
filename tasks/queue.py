"""The publishing side of a task queue, and its upkeep. It needs only the queue's name."""

import functools
import os
import threading
import time
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import msgspec

from model.errors import UsageError
from model.job import Counts, Job, check_priority
from model.settings import check_number
from persist.stores.store import TaskStore
from tasks import versions
from tasks.batches import Batches
from tasks.calls import (
    Args,
    CallEncoder,
    FunctionSpec,
    JobWithEarlyKeys,
    Shape,
    decode_call,
    shape_of,
)
from tasks.options import Options, default_backend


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
        self._calls = CallEncoder(name, FunctionSpec(bool(dedupe)))
        self._other_versions: list[CallEncoder] = []  # for a call that does not fit `_calls`
        self._early_shapes: set[Shape] = set()  # those that the queue has been told of
        self._learn_at = 0.0
        self._job_queues: dict[
            int, TaskStore
        ] = {}  # by process: a connection does not survive a fork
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
        version = self._current_calls()
        jobs = self._jobs(version, calls, delay, priority)
        batches = Batches(functools.partial(self._add_streamed, version))
        return batches.add_all(jobs, may_block=not isinstance(calls, list | tuple))

    def _jobs(
        self, version: CallEncoder, calls: Iterable[Any], delay: float, priority: int
    ) -> Iterator[Job]:
        make: Callable[..., Job] = version.job
        if self._other_versions or self._is_guessing(version):
            make = functools.partial(self._job, version)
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
        return self.job_queue.counts()

    def failures(self) -> Iterator[DeadTask]:
        for each in self.job_queue.failures():
            yield DeadTask(*read_call(each.payload), each.reason, each.detail)

    def retry(self) -> int:
        """Queue the dead tasks again, and return how many those were."""
        return self.job_queue.requeue_failed()

    def clear(self) -> None:
        """Delete every task, waiting or dead, and forget which have succeeded."""
        names = versions.SPEC_NAME, versions.HISTORY_NAME
        notes = {name: self.job_queue.get_metadata(name) for name in names}
        self.job_queue.drop()
        for name, note in notes.items():
            if note:
                self.job_queue.set_metadata(name, note)

    @property
    def job_queue(self) -> TaskStore:
        if (pid := os.getpid()) not in self._job_queues:
            with self._lock:
                if pid not in self._job_queues:
                    self._job_queues[pid] = self._open()
        return self._job_queues[pid]

    def _open(self) -> TaskStore:
        job_queue = self.options.open_queue()
        if self.options.capabilities.is_durable:
            weakref.finalize(self, _close, job_queue, os.getpid())
        return job_queue

    def publish(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], delay: float, priority: int
    ) -> bool:
        job = self._job(self._current_calls(), args, kwargs, delay, priority)
        return self._add([job]) == 1

    def _job(
        self, calls: CallEncoder, args: Args, kwargs: dict[str, Any], delay: float, priority: int
    ) -> Job:
        """Make the job with `calls`, or with another version if the call fits only that."""
        try:
            job = calls.job(args, kwargs, delay, priority)
        except TypeError:
            for other in self._other_versions:
                if other.fits(shape_of(args, kwargs)):
                    return other.job(args, kwargs, delay, priority)
            raise
        if job.key and calls.spec.parameters is None:
            self._record_shape(args, kwargs)
        return job

    def _record_shape(self, args: Args, kwargs: dict[str, Any]) -> None:
        """The function will need it to recognise this call when it is written in another way."""
        shape = len(args), tuple(kwargs)
        if shape not in self._early_shapes and len(self._early_shapes) < 1000:
            versions.record_early_shape(self.job_queue, shape_of(args, kwargs))
            self._early_shapes.add(shape)

    def _add_streamed(self, first: CallEncoder, jobs: list[Job]) -> int:
        """The queue may meet its function in the middle of a stream, which changes the keys."""
        if self._is_guessing(first):
            calls = self._current_calls()
            if calls.spec.parameters is not None:
                jobs = [_rekeyed(job, calls) for job in jobs]
        return self._add(jobs)

    def _add(self, jobs: list[Job]) -> int:
        if self._calls.has_early_keys:
            jobs = self._without_early_duplicates(jobs)
        return self.job_queue.add(jobs)

    def _without_early_duplicates(self, jobs: list[Job]) -> list[Job]:
        early_keys = [job.early_keys if isinstance(job, JobWithEarlyKeys) else () for job in jobs]
        seen = self.job_queue.seen([key for keys in early_keys for key in keys])
        return [job for job, keys in zip(jobs, early_keys, strict=True) if seen.isdisjoint(keys)]

    def _current_calls(self) -> CallEncoder:
        if self._is_guessing(self._calls) or time.monotonic() > self._learn_at:
            self._learn_at = time.monotonic() + 1.0
            if stored := versions.read(self.job_queue):
                self._learn(*stored)
        return self._calls

    def _is_guessing(self, calls: CallEncoder) -> bool:
        """Whether calls get their keys from how they are written, for want of a signature."""
        return bool(self._dedupe) and calls.spec.parameters is None

    def _learn(self, stored: FunctionSpec, history: versions.History) -> None:
        in_use = [version.after(stored) for version in history.in_use()]
        if self._dedupe is not None:
            for terms in in_use:
                terms.dedupe = self._dedupe
        calls = [CallEncoder(self.options.name, terms, history.early_shapes) for terms in in_use]
        self._calls, self._other_versions = calls[0], calls[1:]

    def _check(self, delay: float, priority: int) -> None:
        check_number("delay", delay, 0)
        check_priority(priority)
        backend = self.options.capabilities
        if (delay or priority) and not backend.can_schedule:
            raise UsageError(
                f"{backend.name} has no delays and no priorities. Use sqlite or Redis."
            )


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


def _rekeyed(job: Job, calls: CallEncoder) -> Job:
    args, kwargs = decode_call(job.payload)
    try:
        return calls.with_all_keys(job.payload, args, kwargs, job.delay, job.priority)
    except TypeError:  # the call was accepted already, and will fail when it runs
        return job


def _close(job_queue: TaskStore, owner: int) -> None:
    if os.getpid() == owner:
        job_queue.close()
