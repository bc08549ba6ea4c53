"""Opens and lists the stores on a Redis."""

import functools
import re
from pathlib import Path

from persist.stores.store import Driver, Store


class RedisDriver(Driver):
    """Names a task queue's store task:NAME, and the store of a crawl's run crawl:NAME:RUN."""

    def open_queue(self, name: str, dedupe_for: float, node: str = "") -> Store:
        return self._open(f"task:{name}", dedupe_for, node)

    def open_crawl(self, name: str, run: int, file: Path, shared: bool, node: str = "") -> Store:
        return self._open(f"crawl:{name}:{run}", None, node)

    def queues(self) -> list[str]:
        return self._names("task:(.*)")

    def crawls(self) -> list[str]:
        return self._names("crawl:(.*):0")  # every crawl has a run 0, for its history

    def has_queue(self, name: str) -> bool:
        from persist.stores.redis.store import store_exists

        return store_exists(self.setting, f"task:{name}")  # this needs no scan of every key

    def _open(self, name: str, dedupe_for: float | None, node: str) -> Store:
        from persist.stores.redis.store import RedisStore

        return RedisStore(self.setting, name, dedupe_for, node)

    def _names(self, pattern: str) -> list[str]:
        return [match[1] for name in self._stores if (match := re.fullmatch(pattern, name))]

    @functools.cached_property
    def _stores(self) -> list[str]:
        """Listing scans every key, so a driver does it once. Make a new one to look again."""
        from persist.stores.redis.store import store_names

        return store_names(self.setting)
