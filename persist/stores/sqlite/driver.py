"""Opens and lists the stores of the SQLite and memory back ends."""

import contextlib
import math
import threading
from pathlib import Path

from persist.stores.anchor import queue_path
from persist.stores.sqlite.store import SqliteStore
from persist.stores.store import Driver, Store

_memory_queues: dict[str, SqliteStore] = {}
_memory_lock = threading.Lock()


class SqliteDriver(Driver):
    """Keeps each run of a crawl, and each task queue, in a file of its own."""

    def open_queue(self, name: str, dedupe_for: float, node: str = "") -> Store:
        return SqliteStore(self._folder() / f"{name}.sqlite", True, dedupe_for, node)

    def open_crawl(self, name: str, run: int, file: Path, shared: bool, node: str = "") -> Store:
        return SqliteStore(file, shared, node=node)

    def queues(self) -> list[str]:
        return sorted(file.stem for file in self._folder().glob("*.sqlite") if _is_ours(file))

    def _folder(self) -> Path:
        """The setting sqlite:///data names the folder data, and sqlite:////srv/data /srv/data."""
        name = "queues" if self.setting == "sqlite" else self.setting.removeprefix("sqlite:///")
        return queue_path(Path(name))


def _is_ours(file: Path) -> bool:
    """Opening a file as a store would add tables to it, so another program's is only read."""
    if file.with_suffix(".lock").exists():  # a new store's tables may still be in its log
        return True
    with contextlib.suppress(OSError), file.open("rb") as content:
        return b"CREATE TABLE setbacks" in content.read(64 * 1024)
    return False


class MemoryDriver(Driver):
    """Keeps the stores in this process."""

    def open_queue(self, name: str, dedupe_for: float, node: str = "") -> Store:
        """Return the process's one queue of this name. Closing it would lose its tasks."""
        with _memory_lock:
            if name not in _memory_queues:
                _memory_queues[name] = SqliteStore(None, False, dedupe_for)
            elif dedupe_for < math.inf:  # a TaskQueue, which knows no expiry, may have come first
                _memory_queues[name].expire_keys_after(dedupe_for)
            return _memory_queues[name]

    def open_crawl(self, name: str, run: int, file: Path, shared: bool, node: str = "") -> Store:
        return SqliteStore(None, shared, node=node)
