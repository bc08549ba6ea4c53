"""The crawls and task queues to show. A request picks one by id, and never names a path."""

import contextlib
import hashlib
import math
import time
from dataclasses import dataclass
from pathlib import Path

from model.errors import SkitterError
from model.job import Counts
from persist.analysis.pace import Pace, read_pace
from persist.finding import local_crawls
from persist.folder import HOME, CrawlFolder, read_label
from persist.history import History
from persist.stores.registry import DEFAULT_BACKEND, backend_of, driver_for
from persist.stores.store import TaskStore
from support.text import redact


@dataclass
class Snapshot:
    """How a crawl or a task queue stands at one moment."""

    state: str
    counts: Counts
    nodes: dict[str, str]
    pace: list[Pace]
    rate: float
    history: History


@dataclass
class Entry:
    """A crawl or a task queue."""

    name: str
    backend: str
    folder: CrawlFolder | None = None  # None for a task queue

    @property
    def id(self) -> str:
        """The name in the dashboard's URLs, which gives away no path and no password."""
        identity = f"{redact(self.backend)} {bool(self.folder)} {self.name}"
        return hashlib.sha256(identity.encode()).hexdigest()[:12]

    @property
    def where(self) -> str:
        """The name of its back end."""
        return backend_of(self.backend).name

    def open(self) -> contextlib.AbstractContextManager[TaskStore]:
        """Open the task queue, or the crawl's current run, for a `with` block."""
        if self.folder:
            return self.folder.current_run()
        return contextlib.closing(driver_for(self.backend).open_queue(self.name, math.inf))

    def snapshot(self) -> Snapshot:
        """Read its state, counts and recent pace."""
        history = self.folder.history() if self.folder else History()
        with self.open() as store:
            counts = store.counts()
            pace = read_pace(store)
            nodes = self.folder.live_nodes(store) if self.folder else store.nodes()
            is_paused = bool(store.get_metadata("paused"))
        if nodes and is_paused:
            state = "paused"
        elif nodes:
            state = "running" if counts.waiting + counts.running else "idle"
        elif self.folder:
            state = {"good": "finished", "unfinished": "stopped"}.get(history.state, history.state)
        else:
            state = "no workers"
        recent = [sample.jobs for sample in pace if sample.at > time.time() - 5]
        return Snapshot(state, counts, nodes, pace, sum(recent) / max(len(recent), 1), history)


class Catalog:
    """Finds what is in the current folder and on one more back end."""

    def __init__(self, queue: str | None, also: CrawlFolder | None = None) -> None:
        self._queue = queue or DEFAULT_BACKEND
        self._also = also  # the crawl of `crawl --dashboard`, wherever its folder is
        self.problem = ""
        self._remote: list[Entry] = []
        self._scanned_at = -1e9

    def entries(self) -> list[Entry]:
        """Return each crawl and task queue once. If a server fails, `problem` says why."""
        found = []
        for path in local_crawls():
            with contextlib.suppress(SkitterError):
                label = read_label(path)
                folder = CrawlFolder(label.name, label.queue, path)
                if folder.backend.is_durable and not folder.backend.is_distributed:
                    found.append(Entry(str(path), folder.queue, folder))
        found += _entries_on(DEFAULT_BACKEND)
        if backend_of(self._queue).is_distributed:
            found += self._on_server()
        else:
            found += _entries_on(self._queue)
        if self._also and not self._also.backend.is_distributed:
            found.append(Entry(str(self._also.path), self._also.queue, self._also))
        return list({entry.id: entry for entry in found}.values())

    def _on_server(self) -> list[Entry]:
        """Listing a server scans all its keys, so the answer is kept for two seconds."""
        if time.monotonic() - self._scanned_at >= 2:
            self._scanned_at = time.monotonic()
            try:
                self._remote = _entries_on(self._queue)
                self.problem = ""
            except SkitterError as error:
                self._remote = []
                self.problem = str(error)
        return self._remote


def _entries_on(backend: str) -> list[Entry]:
    driver = driver_for(backend)
    entries = [Entry(name, backend) for name in driver.queues()]
    for name in driver.crawls():
        # The name came from a server, so it is not trusted as a path for the search index.
        cache = Path(HOME, ".redis", hashlib.sha256(name.encode()).hexdigest()[:16])
        entries.append(Entry(name, backend, CrawlFolder(name, backend, cache)))
    return entries
