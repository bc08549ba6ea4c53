"""One SQLite connection, made safe for threads, for other processes and for a full disk."""

import contextlib
import os
import sqlite3
import sys
import threading
import weakref
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec

from model.errors import SkitterError
from persist.stores.store import FORMAT_VERSION

ROWS_AT_ONCE = 500
WAL = "PRAGMA journal_mode = WAL;"


class Database:
    """sqlite3 gives up the GIL for every row, and must then queue for it behind the workers.

    So `insert` and `select` move a whole batch in a single step.
    """

    def __init__(self, path: Path | None, schema: str, layout: str = WAL) -> None:
        """`layout` holds the pragmas for a new file."""
        self.path = path
        self._lock = threading.RLock()
        self._turnstile = None
        with _registry_lock:
            _open.add(self)
        with self._explained():
            if path:
                path.parent.mkdir(parents=True, exist_ok=True)
                if not path.exists():
                    path.touch(mode=0o600)  # it will hold cookies
                self._turnstile = path.with_suffix(".lock").open("a")
            self._connection = sqlite3.connect(
                path or ":memory:", timeout=600, isolation_level=None, check_same_thread=False
            )
            try:
                self._prepare(f"{layout} BEGIN IMMEDIATE; {schema}")
            except BaseException:
                self.close()
                raise

    def _prepare(self, creation: str) -> None:
        # A killed process loses no commit. A power cut may undo the last few, as whole units.
        self._connection.execute("PRAGMA synchronous = NORMAL")
        self._connection.execute("PRAGMA cache_size = -16000")
        if self.value("PRAGMA user_version") == 0:
            with self._one_writer():
                self._connection.executescript(
                    f"{creation} PRAGMA user_version = {FORMAT_VERSION}; COMMIT;"
                )
        if (version := self.value("PRAGMA user_version")) != FORMAT_VERSION:
            raise SkitterError(
                f"{self.path} has format version {version}, and this Skitter reads version "
                f"{FORMAT_VERSION}. Upgrade Skitter to open it."
            )

    @contextlib.contextmanager
    def transaction(self) -> Iterator[None]:
        with self._lock, self._explained(), self._one_writer():
            try:
                self._connection.execute("BEGIN IMMEDIATE")
                yield
                self._connection.execute("COMMIT")
            finally:
                if self._connection.in_transaction:
                    self._connection.execute("ROLLBACK")

    def run(self, sql: str, *values: Any) -> int:
        """Inside a transaction: run one statement and return how many rows it changed."""
        return self._connection.execute(sql, values).rowcount

    def insert(self, statement: str, rows: Sequence[Sequence[Any]], ending: str = "") -> None:
        for start in range(0, len(rows), ROWS_AT_ONCE):
            chunk = rows[start : start + ROWS_AT_ONCE]
            places = ",".join([f"({','.join('?' * len(chunk[0]))})"] * len(chunk))
            self.run(f"{statement} VALUES {places} {ending}", *(v for row in chunk for v in row))

    def rows(self, sql: str, *values: Any) -> list[Any]:
        with self._lock, self._explained():
            return self._connection.execute(sql, values).fetchall()

    def value(self, sql: str, *values: Any) -> Any:
        rows = self.rows(sql, *values)
        return rows[0][0] if rows else None

    def select(self, expression: str, query: str, *values: Any) -> list[Any]:
        """`expression` for each row of `query`."""
        array = self.value(f"SELECT json_group_array({expression}) FROM ({query})", *values)
        return msgspec.json.decode(array, type=list)

    def close(self) -> None:
        with self._lock:
            self._connection.close()
            if self._turnstile:
                self._turnstile.close()

    @contextlib.contextmanager
    def _one_writer(self) -> Iterator[None]:
        """Processes queue on a file lock, where SQLite's own would have them sleep and retry.

        It also keeps clear of a race between writers and checkpoints in SQLite before 3.51.3.
        """
        if sys.platform == "win32" or not self._turnstile:
            yield
            return
        import fcntl

        fcntl.flock(self._turnstile, fcntl.LOCK_EX)
        try:
            yield
        finally:
            fcntl.flock(self._turnstile, fcntl.LOCK_UN)

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.DatabaseError, OSError) as error:
            advice = ""
            if "disk" in str(error) and "malformed" not in str(error):
                advice = " Is the disk full? Make room, and the same command will resume."
            raise SkitterError(f"cannot use {self.path or 'memory'}: {error}.{advice}") from error


_open: weakref.WeakSet[Database] = weakref.WeakSet()
_registry_lock = threading.RLock()
_forking = threading.local()


def _before_fork() -> None:
    """A child that is forked in another thread's transaction finds the file locked for good."""
    _forking.locks = contextlib.ExitStack()
    _forking.locks.enter_context(_registry_lock)
    for database in list(_open):
        _forking.locks.enter_context(database._lock)


def _after_fork() -> None:
    _forking.locks.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork
    )


def as_json(values: Sequence[Any]) -> str:
    """A list as one parameter, for `IN (SELECT value FROM json_each(?))`."""
    return msgspec.json.encode(values).decode()
