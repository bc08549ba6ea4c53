"""Publishes to a task queue, and inspects or clears it. It needs only the queue's name."""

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
from model.job import Counts, FailureRecord, Job, check_priority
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
    """A task call that failed on every try."""

    args: list[Any]
    kwargs: dict[str, Any]
    reason: str
    traceback: str

    @classmethod
    def of(cls, failure: FailureRecord) -> "DeadTask":
        """Read a dead task from its stored form."""
        try:
            args, kwargs = decode_call(failure.payload)
        except msgspec.DecodeError:  # something else wrote it to a Kafka topic
            args, kwargs = [failure.payload], {}
        return cls(args, kwargs, failure.reason, failure.detail)

    @property
    def arguments(self) -> str:
        """The arguments as they would be written in Python."""
        return ", ".join([*map(repr, self.args), *(f"{k}={v!r}" for k, v in self.kwargs.items())])


class TaskQueue:
    """A task queue by its name, for a program that does not have the task's function."""

    def __init__(
        self, name: str, *, backend: str | None = None, dedupe: bool | None = None
    ) -> None:
        """Once the queue has met its function, that function's signature and `dedupe` hold here."""
        self.options = Options(name, backend or default_backend(), dedupe=bool(dedupe))
        self._dedupe = dedupe
        self._encoder = CallEncoder(name, FunctionSpec(bool(dedupe)))
        self._other_versions: list[CallEncoder] = []  # for a call that does not fit `_encoder`
        self._early_shapes: set[Shape] = set()  # those that the queue has been told of
        self._reload_at = 0.0
        # One for each process id, because a connection does not survive a fork.
        self._job_queues: dict[int, TaskStore] = {}
        self._lock = threading.Lock()

    def pub(self, /, *args: Any, **kwargs: Any) -> bool:
        """Queue one call. When this returns it is stored. False means that it was a duplicate."""
        return self.publish(args, kwargs, 0.0, 0)

    def using(self, *, delay: float = 0.0, priority: int = 0) -> "Publisher":
        """Return a publisher with a delay or a priority. A higher priority goes first."""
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
        encoder = self._current_encoder()
        jobs = self._jobs(encoder, calls, delay, priority)
        batches = Batches(functools.partial(self._add_streamed, encoder))
        return batches.add_all(jobs, may_block=not isinstance(calls, list | tuple))

    def _jobs(
        self, encoder: CallEncoder, calls: Iterable[Any], delay: float, priority: int
    ) -> Iterator[Job]:
        make: Callable[..., Job] = encoder.job
        if self._other_versions or self._keys_as_written(encoder):
            make = functools.partial(self._job, encoder)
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
        """Return `.waiting`, `.running`, `.done`, and `.failed` for the dead tasks."""
        return self.job_queue.counts()

    def failures(self) -> Iterator[DeadTask]:
        """Yield the dead tasks."""
        for each in self.job_queue.failures():
            yield DeadTask.of(each)

    def retry(self) -> int:
        """Queue the dead tasks again, and return how many those were."""
        return self.job_queue.requeue_failed()

    def clear(self) -> None:
        """Delete every task, waiting or dead, and forget which have succeeded."""
        names = versions.SPEC_NAME, versions.HISTORY_NAME
        kept = {name: self.job_queue.get_metadata(name) for name in names}
        self.job_queue.drop()
        for name, value in kept.items():
            if value:
                self.job_queue.set_metadata(name, value)

    @property
    def job_queue(self) -> TaskStore:
        """This process's connection to the queue, which is opened on first use."""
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
        """Queue one call with a delay and a priority. Every form of `pub` comes here."""
        job = self._job(self._current_encoder(), args, kwargs, delay, priority)
        return self._add([job]) == 1

    def _job(
        self, encoder: CallEncoder, args: Args, kwargs: dict[str, Any], delay: float, priority: int
    ) -> Job:
        """Make the job with `encoder`, or with another version if the call fits only that."""
        try:
            job = encoder.job(args, kwargs, delay, priority)
        except TypeError:
            for other in self._other_versions:
                if other.fits(shape_of(args, kwargs)):
                    return other.job(args, kwargs, delay, priority)
            raise
        if job.key and encoder.spec.parameters is None:
            self._record_shape(args, kwargs)
        return job

    def _record_shape(self, args: Args, kwargs: dict[str, Any]) -> None:
        """Store the call's shape, so that the same call written in another way is a duplicate."""
        shape = len(args), tuple(kwargs)
        if shape not in self._early_shapes and len(self._early_shapes) < 1000:
            versions.record_early_shape(self.job_queue, shape_of(args, kwargs))
            self._early_shapes.add(shape)

    def _add_streamed(self, first: CallEncoder, jobs: list[Job]) -> int:
        """Add a batch, with new keys if the queue has met its function since the stream began."""
        if self._keys_as_written(first):
            encoder = self._current_encoder()
            if encoder.spec.parameters is not None:
                jobs = [_rekeyed(job, encoder) for job in jobs]
        return self._add(jobs)

    def _add(self, jobs: list[Job]) -> int:
        if self._encoder.has_early_keys:
            jobs = self._without_early_duplicates(jobs)
        return self.job_queue.add(jobs)

    def _without_early_duplicates(self, jobs: list[Job]) -> list[Job]:
        early_keys = [job.early_keys if isinstance(job, JobWithEarlyKeys) else () for job in jobs]
        seen = self.job_queue.seen([key for keys in early_keys for key in keys])
        return [job for job, keys in zip(jobs, early_keys, strict=True) if seen.isdisjoint(keys)]

    def _current_encoder(self) -> CallEncoder:
        if self._keys_as_written(self._encoder) or time.monotonic() > self._reload_at:
            self._reload_at = time.monotonic() + 1.0
            if stored := versions.read(self.job_queue):
                self._load_versions(*stored)
        return self._encoder

    def _keys_as_written(self, encoder: CallEncoder) -> bool:
        """Say whether keys come from how calls are written, because the signature is unknown."""
        return bool(self._dedupe) and encoder.spec.parameters is None

    def _load_versions(self, stored: FunctionSpec, history: versions.History) -> None:
        specs = [version.after(stored) for version in history.in_use()]
        if self._dedupe is not None:
            specs = [msgspec.structs.replace(spec, dedupe=self._dedupe) for spec in specs]
        encoders = [CallEncoder(self.options.name, spec, history.early_shapes) for spec in specs]
        self._encoder, *self._other_versions = encoders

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
    """A task queue with a delay and a priority, as `using` returns it."""

    queue: TaskQueue
    delay: float
    priority: int

    def pub(self, /, *args: Any, **kwargs: Any) -> bool:
        """Queue one call, as `TaskQueue.pub` does."""
        return self.queue.publish(args, kwargs, self.delay, self.priority)

    def pub_list(self, calls: Iterable[Any]) -> int:
        """Queue many calls, as `TaskQueue.pub_list` does."""
        return self.queue.pub_list(calls, delay=self.delay, priority=self.priority)


def _rekeyed(job: Job, encoder: CallEncoder) -> Job:
    args, kwargs = decode_call(job.payload)
    try:
        return encoder.with_all_keys(job.payload, args, kwargs, job.delay, job.priority)
    except TypeError:  # the call was accepted already, and will fail when it runs
        return job


def _close(job_queue: TaskStore, owner: int) -> None:
    if os.getpid() == owner:
        job_queue.close()
