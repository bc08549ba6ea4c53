"""Where a task queue is kept."""

import contextlib
import threading
from collections.abc import Iterator
from pathlib import Path

from model.errors import require
from persist.stores.registry import KAFKA_SCHEME, REDIS_SCHEMES, open_store, stores_on
from persist.stores.sqlite.store import SqliteStore
from persist.stores.store import TaskStore
from tasks.options import SQLITE_SCHEME, Options

HOME = Path("queues")
_in_memory: dict[str, SqliteStore] = {}
_in_memory_lock = threading.Lock()
_started_in: list[Path] = []  # an entry for each consumer that is running in this process


@contextlib.contextmanager
def staying_home() -> Iterator[None]:
    """While a consumer runs, a task that changes the current folder does not move the queues."""
    _started_in.append(_started_in[0] if _started_in else Path.cwd())
    try:
        yield
    finally:
        _started_in.pop()


def open_job_queue(options: Options, node: str = "") -> TaskStore:
    name, backend = options.name, options.backend
    if options.is_kafka:
        require("confluent_kafka", "kafka", "Kafka")
        from persist.stores.kafka.job_queue import KafkaQueue

        return KafkaQueue(backend, name)
    if backend == "memory":
        with _in_memory_lock:  # one for the whole process, and never closed
            store = _in_memory.get(name) or SqliteStore(None, False, options.dedupe_for)
            if not isinstance(options.dedupe, bool):  # a bare TaskQueue may have come first
                store.dedupe_for = options.dedupe_for
            return _in_memory.setdefault(name, store)
    kind = "sqlite" if backend.startswith("sqlite") else backend
    file = sqlite_file(backend, name)
    return open_store(
        kind, file, f"task:{name}", shared=True, dedupe_for=options.dedupe_for, node=node
    )


def sqlite_file(backend: str, name: str) -> Path:
    return Path(*_started_in[:1], _folder(backend), f"{name}.sqlite")


def _folder(backend: str) -> Path:
    """sqlite:///data is the folder data, and sqlite:////srv/data is /srv/data."""
    return Path(backend.removeprefix(SQLITE_SCHEME)) if backend.startswith(SQLITE_SCHEME) else HOME


def local_queues(backend: str = "sqlite") -> list[str]:
    files = _folder(backend).glob("*.sqlite") if backend.startswith("sqlite") else ()
    return sorted(file.stem for file in files)


def queues_among(stores: list[str]) -> list[str]:
    return [name.removeprefix("task:") for name in stores if name.startswith("task:")]


def exists(backend: str, name: str) -> bool:
    if backend.startswith(REDIS_SCHEMES):
        return f"task:{name}" in stores_on(backend, f"task:{name}")
    return backend.startswith(KAFKA_SCHEME) or sqlite_file(backend, name).exists()
