"""Opens and lists the stores on a Redis, for the registry. redis-py is imported only when used.

A task queue's store is named task:NAME, and a crawl has one named crawl:NAME:RUN for each run.
"""

import re

from persist.stores.store import Contents, CrawlRun, Store


def open_redis_crawl(url: str, run: CrawlRun, shared: bool, node: str) -> Store:
    """Open a run's store. On Redis it is always shared."""
    from persist.stores.redis.store import RedisStore

    return RedisStore(url, f"crawl:{run.crawl}:{run.number}", node=node)


def open_redis_queue(url: str, name: str, dedupe_for: float, node: str) -> Store:
    """Open a task queue's store."""
    from persist.stores.redis.store import RedisStore

    return RedisStore(url, f"task:{name}", dedupe_for, node)


def list_redis(url: str) -> Contents:
    """List the task queues and the crawls. Each crawl has a run 0, for its history."""
    from persist.stores.redis.store import store_names

    names = store_names(url)
    return Contents(
        queues=[found[1] for name in names if (found := re.fullmatch("task:(.*)", name))],
        crawls=[found[1] for name in names if (found := re.fullmatch("crawl:(.*):0", name))],
    )


def has_redis_queue(url: str, name: str) -> bool:
    """Say whether the task queue exists, without a scan of every key."""
    from persist.stores.redis.store import store_exists

    return store_exists(url, f"task:{name}")
