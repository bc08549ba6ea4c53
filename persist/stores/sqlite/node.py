"""The part of the SQLite back end that keeps nodes in step: rates, leases and metadata."""

import math
import threading
from collections.abc import Mapping

from persist.stores.sqlite.clock import Clock
from persist.stores.sqlite.database import Database
from scheduler.job_queue import LEASE, MAX_HOSTS, node_name
from scheduler.ticker import Ticker


class SqliteNode:
    """One process's view of a store that other processes may share. SqliteStore adds the jobs."""

    def __init__(self, db: Database, shared: bool, node: str) -> None:
        self.node = node or node_name()
        self.shared = shared
        self._db = db
        # A node that works alone keeps its tickers here, which saves a write for each request.
        self._tickers: dict[str, Ticker] = {}
        self._tickers_lock = threading.Lock()
        self._clock = Clock()
        self._clock.catch_up(self.get_metadata("clock"))

    # The RateLimiter protocol.

    def tick(self, host: str, spacing: float, pause: float = 0.0) -> tuple[bool, float]:
        if not spacing and not pause:
            return self._stored_ticker(host).tick(self._clock.now(), 0.0)
        if self.shared or pause:
            with self._db.transaction():
                ticker = self._stored_ticker(host)
                answer = ticker.tick(self._clock.now(), spacing, pause)
                self._db.insert("REPLACE INTO tickers", [(host, ticker.last, ticker.paused_until)])
            self._tickers.pop(host, None)
            return answer
        with self._tickers_lock:
            known = self._tickers.pop(host, None)
            ticker = known or self._stored_ticker(host)
            self._tickers[host] = ticker  # now the last in the dict
            if len(self._tickers) > 4 * MAX_HOSTS:
                del self._tickers[next(iter(self._tickers))]  # the one unused for longest
            return ticker.tick(self._clock.now(), spacing)

    def _stored_ticker(self, host: str) -> Ticker:
        rows = self._db.rows("SELECT last, paused_until FROM tickers WHERE lane = ?", host)
        return Ticker(*rows[0]) if rows else Ticker()

    def take_slots(self, host: str, holding: int, limit: int) -> int:
        db = self._db
        with db.transaction():
            db.run("DELETE FROM seats WHERE lane = ? AND node = ?", host, self.node)
            if not limit:
                return 0
            [(others, taken)] = db.rows(
                "SELECT count(), total(held) FROM seats WHERE lane = ?", host
            )
            share = max(min(math.ceil(limit / (others + 1)), limit - int(taken)), 0)
            # Slots above the share stay taken until the node reports that it has left them.
            db.insert("INSERT INTO seats", [(host, self.node, max(share, holding))])
            self._register_node()
        return share

    # The Leases protocol, and the other methods that concern nodes.

    def heartbeat(self, status: str) -> bool:
        with self._db.transaction():
            self._sync_clock()
            now = self._clock.now()
            # If this node's own lease ran out unnoticed, the machine slept, and so did the others.
            if self._db.value("SELECT expires < ? FROM nodes WHERE node = ?", now, self.node):
                self._db.run("UPDATE nodes SET expires = ?", now + LEASE)
            self._db.insert("REPLACE INTO nodes", [(self.node, now + LEASE, status)])
            for (node,) in self._db.rows("SELECT node FROM nodes WHERE expires < ?", now):
                self._evict(node, crashed=True)
        return bool(self.get_metadata("paused"))

    def release(self, crashed: str | None = None) -> None:
        with self._db.transaction():
            if crashed:
                self._evict(crashed, crashed=True)
            else:
                self._requeue_jobs_of(self.node, crashed=False)

    def take_over(self) -> None:
        with self._db.transaction():
            for (node,) in self._db.rows("SELECT node FROM nodes"):
                self._evict(node, crashed=False)

    def nodes(self) -> dict[str, str]:
        return dict(
            self._db.rows("SELECT node, status FROM nodes WHERE expires > ?", self._clock.now())
        )

    def stop_claiming(self) -> None:
        """Do nothing, since this back end reserves no jobs beyond those that were claimed."""

    def close(self) -> None:
        try:
            if self._db.value("SELECT 1 FROM nodes WHERE node = ?", self.node):
                with self._db.transaction():
                    self._evict(self.node, crashed=False)
        finally:
            self._db.close()

    def _sync_clock(self) -> None:
        """Inside a transaction: agree with the other processes, and later ones, on the time."""
        self._clock.catch_up(self.get_metadata("clock"))
        self._write_metadata({"clock": self._clock.reading()})

    def _register_node(self) -> None:
        """List this node before it holds anything, so that the others can notice its death."""
        self._db.run(
            "INSERT OR IGNORE INTO nodes VALUES (?, ?, '')", self.node, self._clock.now() + LEASE
        )

    def _evict(self, node: str, *, crashed: bool) -> None:
        self._requeue_jobs_of(node, crashed=crashed)
        self._db.run("DELETE FROM seats WHERE node = ?", node)
        self._db.run("DELETE FROM nodes WHERE node = ?", node)

    def _requeue_jobs_of(self, node: str, *, crashed: bool) -> None:
        self._db.run(
            """UPDATE jobs SET state = 'waiting', node = NULL, crashes = crashes + ?
            WHERE state = 'running' AND node = ?""",
            crashed,
            node,
        )

    # The Metadata protocol.

    def get_metadata(self, name: str) -> str | None:
        value: str | None = self._db.value("SELECT value FROM notes WHERE name = ?", name)
        return value

    def set_metadata(self, name: str, value: str, *, only_if: str | None = None) -> bool:
        with self._db.transaction():
            if only_if is not None and (self.get_metadata(name) or "") != only_if:
                return False
            self._write_metadata({name: value})
        return True

    def metadata_since(self, after: int = 0) -> tuple[int, dict[str, str]]:
        rows = self._db.rows("SELECT * FROM notes WHERE version > ? ORDER BY version", after)
        version = rows[-1][0] if rows else after
        return version, {name: value for _, name, value in rows}

    def _write_metadata(self, metadata: Mapping[str, str]) -> None:
        self._db.insert("REPLACE INTO notes (name, value)", list(metadata.items()))
