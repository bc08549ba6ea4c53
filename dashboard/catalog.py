"""The crawls and task queues to show. A request picks one by id, and never names a path.

A server is only ever listed in the background, so one that hangs holds up no other job's page.
"""

import contextlib
import hashlib
import math
from dataclasses import dataclass, field
from pathlib import Path

from dashboard import snapshot
from dashboard.background import Background
from dashboard.snapshot import Snapshot
from model.errors import SkitterError
from persist.finding import local_crawls
from persist.folder import HOME, CrawlFolder, read_label
from persist.stores.registry import DEFAULT_BACKEND, backend_of, driver_for
from persist.stores.store import TaskStore
from support.text import redact
from tasks.options import default_backend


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

    def open_queue(self) -> contextlib.closing[TaskStore]:
        """Open the task queue, for a `with` block."""
        return contextlib.closing(driver_for(self.backend).open_queue(self.name, math.inf))

    def snapshot(self) -> Snapshot:
        """Read its state, counts and recent pace."""
        if self.folder:
            return snapshot.of_crawl(self.folder)
        with self.open_queue() as store:
            return snapshot.of_queue(store)


@dataclass
class Listing:
    """Some jobs with their states, and why others cannot be shown."""

    rows: list[tuple[Entry, Snapshot]] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)


class Catalog:
    """Finds what is in the current folder, and on the back ends that it or the user names."""

    def __init__(self, queue: str | None, also: CrawlFolder | None = None) -> None:
        given = dict.fromkeys([DEFAULT_BACKEND, default_backend(), queue or DEFAULT_BACKEND])
        kinds = {each: backend_of(each) for each in given}
        self._backends = [url for url, k in kinds.items() if k.is_durable and k.keeps_metadata]
        self._also = also  # the crawl of `crawl --dashboard`, wherever its folder is
        self._background = Background()

    def listing(self) -> Listing:
        """Return each crawl and task queue once."""
        entries, servers = self._here()
        whole = _read([entry for entry in entries if entry.backend not in servers])
        for server in servers:
            part = self._on_server(server)
            whole.rows += part.rows
            whole.problems += part.problems
        return whole

    def find(self, id: str) -> Entry | None:
        """Return the job with this id. Raise if it may be on a server that does not answer."""
        entries, servers = self._here()
        local = [entry for entry in entries if entry.backend not in servers]
        if entry := next((entry for entry in local if entry.id == id), None):
            return entry
        problems = []
        for listing in map(self._on_server, servers):
            if entry := next((entry for entry, _ in listing.rows if entry.id == id), None):
                return entry
            problems += listing.problems
        if problems:
            raise SkitterError(" ".join(problems))
        return None

    def _here(self) -> tuple[list[Entry], list[str]]:
        """Return the jobs that files show, and the servers that there are."""
        in_full = {redact(url): url for url in self._backends}
        folders = [self._also] if self._also and self._also.has_state() else []
        for path in local_crawls():
            with contextlib.suppress(SkitterError):
                label = read_label(path)
                folders.append(CrawlFolder(label.name, in_full.get(label.queue, label.queue), path))
        entries = [
            Entry(each.name if each.backend.is_distributed else str(each.path), each.queue, each)
            for each in folders
            if each.has_state()
        ]
        every = dict.fromkeys([*self._backends, *(entry.backend for entry in entries)])
        servers = [url for url in every if backend_of(url).is_distributed]
        for backend in (url for url in self._backends if url not in servers):
            entries += [Entry(name, backend) for name in driver_for(backend).queues()]
        return list({entry.id: entry for entry in entries}.values()), servers

    def _on_server(self, server: str) -> Listing:
        if "***" in server:
            return Listing(
                problems=[f"A crawl is on {server}. Give that URL in full with --queue."]
            )

        def read(before: object) -> Listing:
            driver = driver_for(server)
            own = {entry.name: entry for entry in self._here()[0] if entry.backend == server}
            entries = [Entry(name, server) for name in driver.queues()]
            entries += [own.get(name) or _crawl_on(server, name) for name in driver.crawls()]
            return _read(entries)

        try:
            found: Listing | None = self._background.get(server, None, None, read)
        except SkitterError as error:
            return Listing(problems=[str(error)])
        return found or Listing(problems=[f"Waiting for {redact(server)}…"])


def _crawl_on(server: str, name: str) -> Entry:
    """The name came from a server, so it is not trusted as a path for the search index."""
    cache = Path(HOME, ".redis", hashlib.sha256(name.encode()).hexdigest()[:16])
    return Entry(name, server, CrawlFolder(name, server, cache))


def _read(entries: list[Entry]) -> Listing:
    listing = Listing()
    for entry in entries:
        try:
            listing.rows.append((entry, entry.snapshot()))
        except SkitterError as error:
            listing.problems.append(str(error))
    return listing
