"""Opens the back end that a setting names."""

from pathlib import Path

from model.errors import UsageError, require
from persist.stores.store import Store
from support.text import redact

REDIS_SCHEMES = ("redis://", "rediss://")
KAFKA_SCHEME = "kafka://"


def open_store(
    queue: str,
    path: Path,
    name: str,
    *,
    shared: bool = False,
    dedupe_for: float | None = None,
    node: str = "",
) -> Store:
    """Open the store kept in the SQLite file `path`, in memory, or on Redis under `name`.

    `dedupe_for` is for tasks: a key is then forgotten when its job fails, or this many seconds
    after it succeeds.
    """
    if queue.startswith(REDIS_SCHEMES):
        require("redis", "redis", "Redis")
        from persist.stores.redis.store import RedisStore

        return RedisStore(queue, name, dedupe_for, node)
    if queue not in ("sqlite", "memory"):
        raise UsageError(f"the queue must be sqlite, memory or redis://..., not {redact(queue)!r}")
    from persist.stores.sqlite.store import SqliteStore

    return SqliteStore(path if queue == "sqlite" else None, shared, dedupe_for, node)


def stores_on(url: str, name: str = "") -> list[str]:
    """The names of the stores on a Redis. Given a name, it looks only for that one."""
    require("redis", "redis", "Redis")
    from persist.stores.redis.store import list_stores

    return list_stores(url, name)
