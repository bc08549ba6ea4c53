"""What a queue has learnt about its function, whose code may change while the queue lives.

Old and new code use a queue side by side during a deployment. So the queue keeps every version of
the function's spec, in the order in which it met them, and no process overwrites another's.
"""

from collections.abc import Callable

import msgspec

from persist.stores.store import TaskStore
from tasks.calls import CallEncoder, FunctionSpec, Shape

# Names in the queue's metadata. Older releases overwrite the spec, so the history is kept apart.
SPEC_NAME = "function"
HISTORY_NAME = "history"
MAX_VERSIONS = MAX_SHAPES = 100


class History(msgspec.Struct):
    """Every version of the function that the queue has met. It is stored as JSON."""

    versions: list[FunctionSpec] = []  # oldest first
    consumed: FunctionSpec | None = None  # the version of the consumer that started last
    early_shapes: list[Shape] = []  # of the calls that were keyed before the function was known

    def add(self, spec: FunctionSpec, *, is_consumer: bool = False) -> None:
        """Add a version if it is new. The oldest makes room, unless the consumer runs it."""
        version = FunctionSpec(spec.dedupe, spec.parameters)
        if version not in self.versions:
            self.versions.append(version)
        if is_consumer:
            self.consumed = version
        if len(self.versions) > MAX_VERSIONS:
            del self.versions[1 if self.versions[0] == self.consumed else 0]

    def in_use(self) -> list[FunctionSpec]:
        """Return the versions that a call may fit: the consumer's, and then any newer ones."""
        if self.consumed is None:
            return self.versions[::-1]
        newer = self.versions[self.versions.index(self.consumed) + 1 :]
        return [self.consumed, *reversed(newer)]


def read(job_queue: TaskStore) -> tuple[FunctionSpec, History] | None:
    """Return the stored spec and its history, or None if the queue has not met its function."""
    if not job_queue.get_metadata(SPEC_NAME):
        return None
    # `register` writes them in the other order, so the spec covers every version in the history.
    history = _decode_history(job_queue.get_metadata(HISTORY_NAME))
    if not (stored := job_queue.get_metadata(SPEC_NAME)):
        return None  # the queue is being cleared
    spec = msgspec.json.decode(stored, type=FunctionSpec)
    history.add(spec)
    return spec, history


def register(
    queue: str, own: FunctionSpec, job_queue: TaskStore, *, is_consumer: bool
) -> CallEncoder:
    """Tell the queue about this version of its function, and return the encoder for its calls."""

    def add_versions(history: History) -> None:
        history.add(old)
        history.add(own, is_consumer=is_consumer)

    while True:
        history = _decode_history(job_queue.get_metadata(HISTORY_NAME))
        if stored := job_queue.get_metadata(SPEC_NAME) or "":
            old = msgspec.json.decode(stored, type=FunctionSpec)
        else:
            met_late = job_queue.counts().discovered > 0
            old = FunctionSpec(own.dedupe, own.parameters, met_late=met_late)
        add_versions(history)
        spec = history.in_use()[0].after(own.after(old))
        if _compare_and_set(job_queue, SPEC_NAME, stored, spec):
            break
    history = _update_history(job_queue, add_versions)
    return CallEncoder(queue, own.after(spec), history.early_shapes)


def record_early_shape(job_queue: TaskStore, shape: Shape) -> None:
    """Store how a call was written that was keyed before the queue knew its function."""

    def add_shape(history: History) -> None:
        if shape not in history.early_shapes and len(history.early_shapes) < MAX_SHAPES:
            history.early_shapes.append(shape)

    _update_history(job_queue, add_shape)


def _update_history(job_queue: TaskStore, change: Callable[[History], None]) -> History:
    while True:
        stored = job_queue.get_metadata(HISTORY_NAME) or ""
        history = _decode_history(stored)
        change(history)
        if _compare_and_set(job_queue, HISTORY_NAME, stored, history):
            return history


def _compare_and_set(job_queue: TaskStore, name: str, old: str, value: msgspec.Struct) -> bool:
    """Return False if another process has changed the value meanwhile."""
    new = msgspec.json.encode(value).decode()
    return new == old or job_queue.set_metadata(name, new, only_if=old)


def _decode_history(stored: str | None) -> History:
    return msgspec.json.decode(stored, type=History) if stored else History()
