"""The table of back ends: how each is opened, and what it can do.

Code outside this package asks a row about a capability, and never which back end it is. To add a
back end, give it a folder beside the others and a row in BACKENDS.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass

from model.errors import UsageError, require
from persist.stores.kafka.opening import open_kafka_queue
from persist.stores.redis.opening import (
    has_redis_queue,
    list_redis,
    open_redis_crawl,
    open_redis_queue,
)
from persist.stores.sqlite.opening import (
    has_sqlite_queue,
    list_sqlite,
    open_memory_crawl,
    open_memory_queue,
    open_sqlite_crawl,
    open_sqlite_queue,
)
from persist.stores.store import Contents, CrawlRun, Store, TaskStore
from support.text import redact

REDIS_SCHEMES = ("redis://", "rediss://")
KAFKA_SCHEME = "kafka://"


@dataclass(frozen=True)
class Backend:
    """One kind of back end. Its functions are those of the same names below."""

    name: str  # for messages
    usage: str  # how a user writes the setting
    pattern: str  # a regular expression that matches the setting
    open_queue: Callable[[str, str, float, str], TaskStore]
    open_crawl: Callable[[str, CrawlRun, bool, str], Store] | None = None
    list_contents: Callable[[str], Contents] | None = None
    has_queue: Callable[[str, str], bool] | None = None
    extra: tuple[str, str] | None = None  # the module that it needs, and the extra that has it
    refused_options: tuple[str, ...] = ()  # what its URL may not contain
    is_distributed: bool = False  # several machines share it
    is_durable: bool = True  # it outlives the process, and other processes can open it
    keeps_metadata: bool = True  # it stores metadata, and the status of each node
    can_dedupe: bool = True
    can_schedule: bool = True  # a job may have a delay or a priority
    can_share_rate: bool = True  # one rate limit holds for all nodes together

    @property
    def keeps_crawls(self) -> bool:
        """Whether it can hold a crawl. Every back end can hold a task queue."""
        return self.open_crawl is not None


BACKENDS = (
    Backend(
        "SQLite",
        usage="sqlite",
        pattern="sqlite",
        open_queue=open_sqlite_queue,
        open_crawl=open_sqlite_crawl,
        list_contents=list_sqlite,
        has_queue=has_sqlite_queue,
    ),
    Backend(
        "SQLite",
        usage="sqlite:///folder",
        pattern="sqlite:///.*",
        open_queue=open_sqlite_queue,
        list_contents=list_sqlite,
        has_queue=has_sqlite_queue,
    ),
    Backend(
        "Memory",
        usage="memory",
        pattern="memory",
        open_queue=open_memory_queue,
        open_crawl=open_memory_crawl,
        is_durable=False,
    ),
    Backend(
        "Redis",
        usage="redis://...",
        pattern="rediss?://.*",
        open_queue=open_redis_queue,
        open_crawl=open_redis_crawl,
        list_contents=list_redis,
        has_queue=has_redis_queue,
        extra=("redis", "redis"),
        is_distributed=True,
    ),
    Backend(
        "Kafka",
        usage="kafka://...",
        pattern="kafka://.*",
        open_queue=open_kafka_queue,
        extra=("confluent_kafka", "kafka"),
        refused_options=("group.protocol=consumer",),
        is_distributed=True,
        keeps_metadata=False,
        can_dedupe=False,
        can_schedule=False,
        can_share_rate=False,
    ),
)
DEFAULT_BACKEND = "sqlite"


def backend_of(setting: str, *, for_crawl: bool = False) -> Backend:
    """Return the row that a `--queue` or `backend=` setting names, or raise a UsageError."""
    rows = [row for row in BACKENDS if row.keeps_crawls or not for_crawl]
    for row in rows:
        if re.fullmatch(row.pattern, str(setting), re.DOTALL):
            return row
    *others, last = (row.usage for row in rows)
    raise UsageError(
        f"the {'queue' if for_crawl else 'backend'} must be {', '.join(others)} or {last}, "
        f"not {redact(str(setting))!r}"
    )


def open_crawl(setting: str, run: CrawlRun, *, shared: bool = False, node: str = "") -> Store:
    """Open the store of one run of a crawl. `shared` says that other processes work on it too."""
    backend = _installed(backend_of(setting, for_crawl=True))
    assert backend.open_crawl is not None
    return backend.open_crawl(setting, run, shared, node)


def open_queue(setting: str, name: str, dedupe_for: float, node: str = "") -> TaskStore:
    """Open a task queue.

    It forgets a task's key when the task fails, or `dedupe_for` seconds after it succeeds.
    """
    return _installed(backend_of(setting)).open_queue(setting, name, dedupe_for, node)


def list_contents(setting: str) -> Contents:
    """Return the names of the task queues and crawls that a back end holds, as far as it knows."""
    backend = backend_of(setting)
    if backend.list_contents is None:
        return Contents()
    _installed(backend)
    return backend.list_contents(setting)


def has_queue(setting: str, name: str) -> bool:
    """Say whether a task queue exists. A durable back end that cannot tell is taken to have it."""
    backend = _installed(backend_of(setting))
    if backend.has_queue is None:
        return backend.is_durable
    return backend.has_queue(setting, name)


def _installed(backend: Backend) -> Backend:
    if backend.extra:
        require(*backend.extra, backend.name)
    return backend
