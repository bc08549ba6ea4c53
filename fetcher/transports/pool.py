"""The idle connections of one transport, counted across all hosts.

A transport takes the surplus out before it opens a connection. So it never holds more than the
limit and one for each request in flight, and a crawl of one host never loses a connection.
"""

import threading
from collections import OrderedDict
from collections.abc import Hashable
from typing import Generic, TypeVar

C = TypeVar("C", bound=Hashable)


class IdlePool(Generic[C]):
    """Connections that wait to be used again, each under a key. Threads may share it."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._keys: OrderedDict[C, Hashable] = OrderedDict()  # the longest idle comes first
        self._by_key: dict[Hashable, list[C]] = {}
        self._lock = threading.Lock()

    def put(self, key: Hashable, connection: C) -> None:
        """Keep an idle connection. The key says where it leads."""
        with self._lock:
            self._keys[connection] = key
            self._by_key.setdefault(key, []).append(connection)

    def take(self, key: Hashable) -> C | None:
        """Take the connection with this key that was used last."""
        with self._lock:
            found = self._by_key.get(key)
            return self._remove(found[-1]) if found else None

    def take_surplus(self) -> C | None:
        """Take the connection that has been idle longest, if the pool is full."""
        with self._lock:
            is_full = len(self._keys) >= self._limit
            return self._remove(next(iter(self._keys))) if is_full else None

    def take_all(self) -> list[C]:
        """Empty the pool, so that its connections can be closed."""
        with self._lock:
            return [self._remove(connection) for connection in list(self._keys)]

    def _remove(self, connection: C) -> C:
        key = self._keys.pop(connection)
        self._by_key[key].remove(connection)
        if not self._by_key[key]:
            del self._by_key[key]
        return connection
