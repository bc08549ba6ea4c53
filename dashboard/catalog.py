"""The jobs that the dashboard may show. A request picks one by id, and never names a path."""

import contextlib
import hashlib
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from model.errors import SkitterError
from model.job import Counts
from persist.analysis.pace import Pace, read_pace
from persist.finding import crawls_among, local_crawls
from persist.folder import HOME, CrawlFolder, read_label
from persist.history import History
from persist.stores.registry import REDIS_SCHEMES, open_store, stores_on
from persist.stores.store import Store
from support.text import redact
from tasks.places import local_queues, queues_among, sqlite_file


@dataclass
class Snapshot:
    state: str
    counts: Counts
    nodes: dict[str, str]
    pace: list[Pace]
    rate: float
    history: History


@dataclass
class Entry:
    name: str
    backend: str
    folder: CrawlFolder | None = None  # None for a task queue

    @property
    def id(self) -> str:
        identity = f"{redact(self.backend)} {bool(self.folder)} {self.name}"
        return hashlib.sha256(identity.encode()).hexdigest()[:12]

    @property
    def where(self) -> str:
        return "Redis" if self.backend.startswith(REDIS_SCHEMES) else "SQLite"

    @contextlib.contextmanager
    def open(self) -> Iterator[Store]:
        if self.folder:
            store = self.folder.open(self.folder.history().current)
        else:
            kind = self.backend if self.where == "Redis" else "sqlite"
            file = sqlite_file(self.backend, self.name)
            store = open_store(kind, file, f"task:{self.name}", dedupe_for=float("inf"))
        with contextlib.closing(store):
            yield store

    def snapshot(self) -> Snapshot:
        history = self.folder.history() if self.folder else History()
        with self.open() as store:
            counts, nodes, pace = store.counts(), store.nodes(), read_pace(store)
            nodes = self.folder.live_nodes(store) if self.folder else nodes
            is_paused = bool(store.get_metadata("paused"))
        if nodes:
            state = (
                "paused" if is_paused else "running" if counts.waiting + counts.running else "idle"
            )
        elif self.folder:
            state = {"good": "finished", "unfinished": "stopped"}.get(history.state, history.state)
        else:
            state = "no workers"
        recent = [sample.jobs for sample in pace if sample.at > time.time() - 5]
        return Snapshot(state, counts, nodes, pace, sum(recent) / max(len(recent), 1), history)


class Catalog:
    def __init__(self, queue: str | None, also: CrawlFolder | None = None) -> None:
        self._queue = queue or "sqlite"
        self._also = also  # the job of `crawl --dashboard`, wherever its folder is
        self.problem = ""
        self._remote: list[Entry] = []
        self._scanned_at = -1e9

    def entries(self) -> list[Entry]:
        found = []
        for path in local_crawls():
            with contextlib.suppress(SkitterError):
                if (label := read_label(path)).queue == "sqlite":
                    found.append(
                        Entry(str(path), "sqlite", CrawlFolder(label.name, "sqlite", path))
                    )
        for place in ("sqlite", self._queue):
            found += [Entry(name, place) for name in local_queues(place)]
        found += self._on_redis()
        if self._also and not self._also.is_fleet:
            found.append(Entry(str(self._also.path), "sqlite", self._also))
        return list({entry.id: entry for entry in found}.values())

    def _on_redis(self) -> list[Entry]:
        url = self._queue
        if not url.startswith(REDIS_SCHEMES) or time.monotonic() - self._scanned_at < 2:
            return self._remote
        self._scanned_at, self.problem, entries = time.monotonic(), "", []
        try:
            stores = stores_on(url)
            entries += [Entry(name, url) for name in queues_among(stores)]
            for name in crawls_among(stores):
                # Its name came from Redis, so it is not trusted as a path for the search index.
                cache = Path(HOME, ".redis", hashlib.sha256(name.encode()).hexdigest()[:16])
                entries.append(Entry(name, url, CrawlFolder(name, url, cache)))
        except SkitterError as error:
            self.problem = str(error)
        self._remote = entries
        return entries
