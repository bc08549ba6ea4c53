"""The table of back ends: how each is opened, and what it can do.

Code outside this package asks a row about a capability, and never which back end it is. To add a
back end, give it a folder with its store and its Driver, and a row in BACKENDS.
"""

import re
from dataclasses import dataclass

from model.errors import UsageError, require
from persist.stores.kafka.driver import KafkaDriver
from persist.stores.redis.driver import RedisDriver
from persist.stores.sqlite.driver import MemoryDriver, SqliteDriver
from persist.stores.store import Driver
from support.text import redact


@dataclass(frozen=True)
class Backend:
    """One kind of back end. Every one can keep a task queue."""

    name: str  # for messages
    usage: str  # how a user writes the setting
    pattern: str  # a regular expression that matches the setting
    driver: type[Driver]
    extra: tuple[str, str] | None = None  # the module that it needs, and the extra that has it
    refused_options: tuple[str, ...] = ()  # what its URL may not contain
    is_distributed: bool = False  # several machines share it
    is_durable: bool = True  # it outlives the process, and other processes can open it
    keeps_crawls: bool = True
    keeps_metadata: bool = True  # it stores metadata, and the status of each node
    can_dedupe: bool = True
    can_schedule: bool = True  # a job may have a delay or a priority
    can_share_rate: bool = True  # one rate limit holds for all nodes together


BACKENDS = (
    Backend("SQLite", "sqlite", "sqlite", SqliteDriver),
    Backend("SQLite", "sqlite:///folder", "sqlite:///.*", SqliteDriver, keeps_crawls=False),
    Backend("Memory", "memory", "memory", MemoryDriver, is_durable=False),
    Backend(
        "Redis", "redis://...", "rediss?://.*", RedisDriver, ("redis", "redis"), is_distributed=True
    ),
    Backend(
        "Kafka",
        "kafka://...",
        "kafka://.*",
        KafkaDriver,
        extra=("confluent_kafka", "kafka"),
        refused_options=("group.protocol=consumer",),
        is_distributed=True,
        keeps_crawls=False,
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


def driver_for(setting: str) -> Driver:
    """Return what opens and lists a back end's stores, or say which extra must be installed."""
    backend = backend_of(setting)
    if backend.extra:
        require(*backend.extra, backend.name)
    return backend.driver(setting)
