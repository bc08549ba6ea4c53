"""One SQLite connection, made safe for threads, for other processes and for a full disk."""

import contextlib
import itertools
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
IN_LIST = "IN (SELECT value FROM json_each(?))"  # its parameter comes from `as_json`


class Database:
    """An SQLite file, or a database in memory, that any thread may use.

    sqlite3 gives up the GIL for every row, and must then queue for it behind the workers. So
    `insert` and `select` move a whole batch in a single step.
    """

    def __init__(self, path: Path | None, schema: str, layout: str = WAL) -> None:
        """`layout` holds the pragmas for a new file."""
        self.path = path
        self._lock = threading.RLock()
        self._lock_file = None
        with _registry_lock:
            _open.add(self)
        with self._explaining_errors():
            if path:
                path.parent.mkdir(parents=True, exist_ok=True)
                if not path.exists():
                    path.touch(mode=0o600)  # it will hold cookies
                self._lock_file = path.with_suffix(".lock").open("a")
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
        """Commit what the block writes, or none of it if the block raises."""
        with self._lock, self._explaining_errors(), self._one_writer():
            try:
                self._connection.execute("BEGIN IMMEDIATE")
                yield
                self._connection.execute("COMMIT")
            finally:
                if self._connection.in_transaction:
                    self._connection.execute("ROLLBACK")

    def run(self, sql: str, *values: object) -> int:
        """Inside a transaction: run one statement and return how many rows it changed."""
        return self._connection.execute(sql, values).rowcount

    def insert(self, statement: str, rows: Sequence[Sequence[object]], ending: str = "") -> None:
        """Inside a transaction: insert many rows. `ending` follows the VALUES clause."""
        for start in range(0, len(rows), ROWS_AT_ONCE):
            chunk = rows[start : start + ROWS_AT_ONCE]
            one_row = f"({','.join('?' * len(chunk[0]))})"
            placeholders = ",".join([one_row] * len(chunk))
            self.run(f"{statement} VALUES {placeholders} {ending}", *itertools.chain(*chunk))

    def rows(self, sql: str, *values: object) -> list[Any]:
        """Return every row of a query."""
        with self._lock, self._explaining_errors():
            return self._connection.execute(sql, values).fetchall()

    def value(self, sql: str, *values: object) -> Any:
        """Return the first value of a query, or None if it has no row."""
        rows = self.rows(sql, *values)
        return rows[0][0] if rows else None

    def select(self, expression: str, query: str, *values: object) -> list[Any]:
        """Return `expression` for each row of `query`, fetched as one JSON array."""
        array = self.value(f"SELECT json_group_array({expression}) FROM ({query})", *values)
        return msgspec.json.decode(array, type=list)

    def scan(self, table: str, columns: str, after: int = 0) -> Iterator[Any]:
        """Yield each row's id and columns, in short reads so that writers are not held up."""
        query = f"SELECT id, {columns} FROM {table} WHERE id > ? ORDER BY id LIMIT 100"
        while rows := self.rows(query, after):
            yield from rows
            after = rows[-1][0]

    def close(self) -> None:
        with self._lock:
            self._connection.close()
            if self._lock_file:
                self._lock_file.close()

    @contextlib.contextmanager
    def _one_writer(self) -> Iterator[None]:
        """Make processes queue on a file lock, where SQLite's own would have them sleep and retry.

        The lock also avoids a race between writers and checkpoints in SQLite before 3.51.3.
        """
        if sys.platform == "win32" or not self._lock_file:
            yield
            return
        import fcntl

        fcntl.flock(self._lock_file, fcntl.LOCK_EX)
        try:
            yield
        finally:
            fcntl.flock(self._lock_file, fcntl.LOCK_UN)

    @contextlib.contextmanager
    def _explaining_errors(self) -> Iterator[None]:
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
    """Wait for all transactions, or the child would find their files locked for good."""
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


def as_json(values: Sequence[object]) -> str:
    """Encode a list as one SQL parameter, for IN_LIST."""
    return msgspec.json.encode(values).decode()
