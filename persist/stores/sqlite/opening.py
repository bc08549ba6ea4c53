"""Opens and lists the stores of the SQLite and memory back ends, for the registry."""

import math
import threading
from pathlib import Path

from persist.stores.anchor import queue_path
from persist.stores.sqlite.store import SqliteStore
from persist.stores.store import Contents, CrawlRun

_memory_queues: dict[str, SqliteStore] = {}
_memory_lock = threading.Lock()


def open_sqlite_crawl(setting: str, run: CrawlRun, shared: bool, node: str) -> SqliteStore:
    """Open a run's file in the crawl's folder."""
    return SqliteStore(run.file, shared, node=node)


def open_sqlite_queue(setting: str, name: str, dedupe_for: float, node: str) -> SqliteStore:
    """Open a task queue's file, which any process may share."""
    return SqliteStore(_queue_file(setting, name), True, dedupe_for, node)


def list_sqlite(setting: str) -> Contents:
    """List the task queues. Crawls are found by their folders."""
    return Contents(queues=sorted(file.stem for file in _folder(setting).glob("*.sqlite")))


def has_sqlite_queue(setting: str, name: str) -> bool:
    """Say whether the task queue's file exists."""
    return _queue_file(setting, name).exists()


def open_memory_crawl(setting: str, run: CrawlRun, shared: bool, node: str) -> SqliteStore:
    """Make an empty store."""
    return SqliteStore(None, shared, node=node)


def open_memory_queue(setting: str, name: str, dedupe_for: float, node: str) -> SqliteStore:
    """Return the process's one queue of this name. Closing it would lose its tasks."""
    with _memory_lock:
        if name not in _memory_queues:
            _memory_queues[name] = SqliteStore(None, False, dedupe_for)
        elif dedupe_for < math.inf:  # a TaskQueue, which knows no expiry, may have come first
            _memory_queues[name].expire_keys_after(dedupe_for)
        return _memory_queues[name]


def _queue_file(setting: str, name: str) -> Path:
    return queue_path(_folder(setting) / f"{name}.sqlite")


def _folder(setting: str) -> Path:
    """The setting sqlite:///data names the folder data, and sqlite:////srv/data /srv/data."""
    return Path("queues" if setting == "sqlite" else setting.removeprefix("sqlite:///"))
