"""The page cache: compressed bodies in an SQLite file of the job's, up to a size limit.

Nothing depends on it. A page that is missing from it, or damaged, is downloaded again.
"""

import contextlib
import logging
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from typing import Any

import msgspec
import zstandard

from model.errors import SkitterError
from scheduler.database import Database, as_json

SCHEMA = """
CREATE TABLE IF NOT EXISTS pages (
    key TEXT PRIMARY KEY, run INT, run_id TEXT, validator INT, head TEXT, body BLOB);
"""
MAX_UNSAVED = 4 * 1024 * 1024
ROW_OVERHEAD = 1.25  # what a row takes in the file, beside the bytes that it holds
UNUSED_RUNS = 5  # a page that so many runs have not asked for is deleted
log = logging.getLogger("skitter")


class Validator(IntEnum):
    """The best means that a page offers of asking whether it has changed."""

    NONE = 0  # so it is of use only in the run that downloaded it
    DATE = 1
    ETAG = 2


class Head(msgspec.Struct, array_like=True):
    """All of a cached page but its body."""

    url: str
    status: int
    headers: dict[str, str]
    size: int
    file: str  # where a download was saved


@dataclass(slots=True)
class CachedPage:
    head: Head
    body: bytes
    is_from_this_run: bool


_decode_head = msgspec.json.Decoder(Head).decode


class PageCache:
    """Any thread may call it. What is put in can be read once `save` has been called."""

    def __init__(self, path: Path | None, limit: int, run: int, run_id: str) -> None:
        self.limit = limit
        self._path = path
        self._run = run, run_id
        self._db: Database | None = None
        self._lock = threading.Lock()
        self._unsaved: list[tuple[Any, ...]] = []
        self._confirmed: list[str] = []
        self._saved_size = self._unsaved_size = 0
        self._is_damaged = False
        self._per_thread = threading.local()  # a compressor serves one thread at a time
        if path and path.exists() and (not limit or path.stat().st_size > 1.1 * limit + 65536):
            _delete(path)  # the limit has been lowered
        with self._forgiving():
            if limit:
                self._db = Database(path, SCHEMA)
                self._measure(self._db)

    @property
    def size(self) -> int:
        return self._saved_size + self._unsaved_size

    def get(self, key: str) -> CachedPage | None:
        query = "SELECT head, body, run_id FROM pages WHERE key = ?"
        with self._forgiving():
            for head, body, run_id in self._db.rows(query, key) if self._db else ():
                page = zstandard.decompress(body)
                return CachedPage(_decode_head(head), page, run_id == self._run[1])
        return None

    def has_from_this_run(self, key: str) -> bool:
        query = "SELECT run_id FROM pages WHERE key = ?"
        with self._forgiving():
            return self._db is not None and self._db.value(query, key) == self._run[1]
        return False

    def put(self, key: str, head: Head, body: bytes, validator: Validator) -> None:
        if self._db is None or self.size >= self.limit:
            return
        if not hasattr(self._per_thread, "compress"):
            self._per_thread.compress = zstandard.ZstdCompressor(1, write_checksum=True).compress
        packed, described = self._per_thread.compress(body), msgspec.json.encode(head)
        size = int(ROW_OVERHEAD * (len(packed) + len(described) + 2 * len(key)))
        with self._lock:
            if self.size + size <= self.limit:
                self._unsaved.append((key, *self._run, int(validator), described, packed))
                self._unsaved_size += size
        if self._unsaved_size > MAX_UNSAVED:
            self.save()

    def confirm(self, key: str) -> None:
        """Note that the page is still the same, so it counts as one from this run."""
        with self._lock:
            self._confirmed.append(key)

    def save(self) -> None:
        with self._lock:
            rows, confirmed, size = self._unsaved, self._confirmed, self._unsaved_size
            self._unsaved, self._confirmed = [], []
            self._saved_size, self._unsaved_size = self._saved_size + size, 0
        if (db := self._db) is None or not (rows or confirmed):
            return
        touch = "UPDATE pages SET run = ?, run_id = ? WHERE key IN (SELECT value FROM json_each(?))"
        with self._forgiving(), db.transaction():
            db.insert("REPLACE INTO pages", rows)
            if confirmed:
                db.run(touch, *self._run, as_json(confirmed))
            self._measure(db)

    def tidy(self, *, is_good: bool) -> None:
        """At the end of a run, delete the pages that no later run can use."""
        if (db := self._db) is None:
            return
        # An error page that was served with a recent date would pass for unchanged ever after.
        doubtful = Validator.NONE if is_good else Validator.DATE
        useless = "validator = 0 OR (validator <= ?2 AND run = ?1) OR run NOT BETWEEN ?3 AND ?1"
        run = self._run[0]
        with self._forgiving():
            before = self._saved_size
            with db.transaction():
                db.run(f"DELETE FROM pages WHERE {useless}", run, int(doubtful), run - UNUSED_RUNS)
                self._measure(db)
            if self._saved_size < before / 2:
                db.rows("VACUUM")

    def close(self) -> None:
        self.save()
        self._close_file()

    def _close_file(self) -> None:
        db, self._db = self._db, None
        if db:
            db.close()

    def _measure(self, db: Database) -> None:
        self._saved_size = db.value("""SELECT (page_count - freelist_count) * page_size
            FROM pragma_page_count, pragma_freelist_count, pragma_page_size""")

    @contextlib.contextmanager
    def _forgiving(self) -> Iterator[None]:
        try:
            yield
        except (SkitterError, zstandard.ZstdError, msgspec.DecodeError) as error:
            if not self._is_damaged:
                self._is_damaged = True
                log.warning("This run goes on without the page cache: %s", error)
                self._close_file()
                if self._path:
                    _delete(self._path)


def _delete(path: Path) -> None:
    for file in path.parent.glob(f"{path.name}*"):
        with contextlib.suppress(OSError):  # on Windows, another process may have it open
            file.unlink()
