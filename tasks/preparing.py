"""Makes a consumer honour the dedupe keys of calls that were published by other code.

A call that left out a default runs with the value that its key was made with. And of the equal
calls that were written differently before the queue knew its function, only one runs.
"""

import contextlib
from collections.abc import Sequence

from msgspec.structs import asdict

from model.job import Job, Outcome, State
from persist.stores.store import TaskStore
from tasks import versions
from tasks.calls import CallEncoder, FunctionSpec, decode_call, key_as_written


class JobWithDefaults(Job, frozen=True, kw_only=True):
    """A task call that was published when its function had other defaults."""

    defaults: dict[str, str]  # as JSON


class TaskPreparer:
    """Its `prepare` is what a consumer gives the frontier."""

    def __init__(self, queue: str, own: FunctionSpec, job_queue: TaskStore) -> None:
        self._queue = queue
        self._store = job_queue
        self._own = own
        self._defaults = {name: text for name, _, has, text in self._own.parameters or () if has}
        self._history_text: str | None = None
        self._first: CallEncoder | None = None  # this function, with the first defaults
        self._has_early_duplicates = False
        # Each version, with the defaults in which it differs from this function.
        self._candidates: list[tuple[CallEncoder, dict[str, str]]] = []

    def prepare(self, jobs: list[Job]) -> Sequence[Job | Outcome]:
        """Return each job with any old defaults that it needs, or a skip if it is a duplicate."""
        keyed = [job for job in jobs if job.key]
        # A publisher may have brought a new default since the last claim.
        if keyed and (self._history_text is None or self._defaults):
            self._read_versions()
        if not keyed or not (self._candidates or self._has_early_duplicates):
            return jobs
        duplicates = self._duplicates(keyed) if self._has_early_duplicates else set()
        prepared: list[Job | Outcome] = []
        for job in jobs:
            if job.id in duplicates:
                prepared.append(Outcome(job, State.SKIPPED))
            elif job.key and self._candidates and (defaults := self._old_defaults(job)):
                prepared.append(JobWithDefaults(**asdict(job), defaults=defaults))
            else:
                prepared.append(job)
        return prepared

    def _read_versions(self) -> None:
        text = self._store.get_metadata(versions.HISTORY_NAME) or ""
        if text == self._history_text or not (stored := versions.read(self._store)):
            return
        self._history_text, (spec, history) = text, stored
        own = self._own.after(spec)
        self._first = CallEncoder(self._queue, own.with_first_defaults(), history.early_shapes)
        self._has_early_duplicates = len(history.early_shapes) > 1
        others = [version.after(spec) for version in reversed(history.versions)]
        self._candidates = [
            (CallEncoder(self._queue, version), self._differing_defaults(version))
            for version in (own, self._first.spec, *others)
        ]
        if not any(defaults for _, defaults in self._candidates):
            self._candidates = []

    def _differing_defaults(self, version: FunctionSpec) -> dict[str, str]:
        theirs = version.first_defaults | version.defaults
        return {
            name: theirs[name]
            for name, default in self._defaults.items()
            if theirs.get(name) and theirs[name] != default
        }

    def _old_defaults(self, job: Job) -> dict[str, str]:
        """The version that published the call is the one that gives it the same key."""
        args, kwargs = decode_call(job.payload)
        for index, (calls, defaults) in enumerate(self._candidates):
            try:
                is_publisher = calls.key(args, kwargs) == job.key
            except TypeError:
                continue
            if is_publisher:
                if index:  # the next job probably comes from the same version
                    self._candidates.insert(0, self._candidates.pop(index))
                return defaults
        if self._first and job.key == key_as_written(args, kwargs):
            return self._differing_defaults(self._first.spec)
        return {}

    def _duplicates(self, jobs: list[Job]) -> set[int]:
        """All consumers rank a call's possible keys alike, and run the first that the queue has."""
        assert self._first is not None
        rivals: dict[int, list[str]] = {}
        for job in jobs:
            args, kwargs = decode_call(job.payload)
            if job.key == key_as_written(args, kwargs):
                with contextlib.suppress(TypeError):  # the call will fail when it runs
                    keys = self._first.all_keys(args, kwargs)
                    rivals[job.id] = keys[: keys.index(job.key)] if job.key in keys else keys
        seen = self._store.seen([key for keys in rivals.values() for key in keys])
        return {number for number, keys in rivals.items() if seen.intersection(keys)}
