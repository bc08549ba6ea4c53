"""The page cache: compressed bodies in an SQLite file, up to a size limit.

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
from model.rendering import Rendering
from persist.stores.sqlite.database import IN_LIST, Database, as_json
from support.periodic import every

SCHEMA = """
CREATE TABLE IF NOT EXISTS pages (
    key TEXT PRIMARY KEY, run INT, run_id TEXT, validator INT, head BLOB, body BLOB);
"""
# Large pages waste less room. A write-ahead log would have each body written twice.
FILE_PAGE = 16_384
LAYOUT = f"PRAGMA page_size = {FILE_PAGE};"
# A batch is one statement. ?4 holds all its heads and bodies, and ?3 says where each lies in that.
_INSERT = """REPLACE INTO pages SELECT key, ?1, ?2, validator,
    substr(?4, start, head_size), substr(?4, start + head_size, body_size)
FROM (SELECT json_extract(value, '$[0]') AS key, json_extract(value, '$[1]') AS validator,
    json_extract(value, '$[2]') AS start, json_extract(value, '$[3]') AS head_size,
    json_extract(value, '$[4]') AS body_size FROM json_each(?3))"""
_CONFIRM = f"UPDATE pages SET run = ?, run_id = ? WHERE key {IN_LIST}"
SAVE_EVERY = 0.05  # seconds
MAX_UNSAVED = 16 * 1024 * 1024
UNUSED_RUNS = 5  # a page that so many runs have not asked for is deleted
log = logging.getLogger("skitter")


class Validator(IntEnum):
    """The best means that a page offers of asking whether it has changed."""

    NONE = 0  # so it is of use only in the run that downloaded it
    DATE = 1
    ETAG = 2


class Head(msgspec.Struct, array_like=True, gc=False, omit_defaults=True):
    """All of a cached page but its body."""

    url: str
    status: int
    headers: dict[str, str]
    size: int
    file: str  # where a download was saved
    rendering: Rendering | None = None


@dataclass(slots=True)
class CachedPage:
    """A page as the cache returns it. A download's body is in its own file, and empty here."""

    head: Head
    body: bytes
    is_from_this_run: bool


_decode_head = msgspec.json.Decoder(Head).decode


class PageCache:
    """Keeps pages between runs. Any thread may call it.

    A thread of its own compresses and saves the pages in batches. A batch gives up the GIL twice,
    and doing that for each page would cost more than the parsing.
    """

    def __init__(self, path: Path | None, limit: int, run: int, run_id: str) -> None:
        self.limit = limit
        self.size = 0
        self.was_empty = True  # when it was opened
        self._path = path
        self._run = run
        self._run_id = run_id
        self._db: Database | None = None
        self._unsaved: dict[str, tuple[Head, bytes, Validator] | None] = {}  # None: only confirmed
        self._unsaved_size = 0
        self._lock = threading.Lock()
        self._saving = threading.Lock()
        self._compressor = zstandard.ZstdCompressor(1, write_checksum=True)
        self._is_damaged = False
        self._writer = contextlib.ExitStack()
        allowed = 1.2 * limit + 4 * FILE_PAGE if limit else 0
        if path and path.exists() and path.stat().st_size > allowed:
            _delete(path)  # the limit has been lowered
        with self._disabling_on_error():
            if limit:
                self._db = Database(path, SCHEMA, LAYOUT)
                # A power cut may damage it, and that costs only downloads.
                self._db.rows("PRAGMA synchronous = OFF")
                self._db.rows("PRAGMA cache_size = -2000")
                self._measure(self._db)
                self.was_empty = not self._db.value("SELECT 1 FROM pages LIMIT 1")
                self._writer.enter_context(every(SAVE_EVERY, self.save, "cache", patience=None))

    def get(self, key: str) -> CachedPage | None:
        """Return the page, or None if it is missing or damaged."""
        is_recent = key in self._unsaved
        if unsaved := self._unsaved.get(key):
            return CachedPage(unsaved[0], unsaved[1], True)
        query = "SELECT head, body, run_id FROM pages WHERE key = ?"
        with self._disabling_on_error():
            if self._db and (rows := self._db.rows(query, key)):
                [(head_json, compressed, run_id)] = rows
                head = _decode_head(head_json)
                body = zstandard.decompress(compressed)[: 0 if head.file else head.size]
                return CachedPage(head, body, is_recent or run_id == self._run_id)
        return None

    def has_from_this_run(self, key: str) -> bool:
        """Say whether this run has downloaded or confirmed the page."""
        if key in self._unsaved:
            return True
        query = "SELECT run_id FROM pages WHERE key = ?"
        with self._disabling_on_error():
            return self._db is not None and self._db.value(query, key) == self._run_id
        return False

    def put(self, key: str, head: Head, body: bytes, validator: Validator) -> None:
        """Add a page to the next batch, unless the cache is full."""
        if self._db is None or self.size >= self.limit:
            return
        with self._lock:
            self._unsaved[key] = head, body, validator
            self._unsaved_size += len(body)
        if self._unsaved_size > MAX_UNSAVED:
            self.save()  # a slow disk must slow the crawl, and not fill the memory

    def confirm(self, key: str) -> None:
        """Record that the page is still the same, so it counts as one from this run."""
        with self._lock:
            self._unsaved.setdefault(key, None)

    def save(self) -> None:
        """Write the pages that are waiting."""
        with self._saving:
            with self._lock:
                batch = self._unsaved.copy()
                self._unsaved_size = 0
            if batch and (db := self._db):
                with self._disabling_on_error():
                    self._write(db, batch)
            with self._lock:  # only now, so that a page can be found all the while
                for key, entry in batch.items():
                    if self._unsaved[key] is entry:
                        del self._unsaved[key]

    def _write(self, db: Database, batch: dict[str, tuple[Head, bytes, Validator] | None]) -> None:
        pages = {key: entry for key, entry in batch.items() if entry}
        # zstandard refuses an empty body.
        bodies: list[Any] = [body or b" " for _, body, _ in pages.values()]
        packed: Any = self._compressor.multi_compress_to_buffer(bodies) if bodies else ()
        rows = []
        content = bytearray()
        room = float(self.limit - self.size)
        for n, (key, (head, _, validator)) in enumerate(pages.items()):
            head_json = msgspec.json.encode(head)
            body = packed[n]
            if (size := _room_for(len(body) + len(head_json), key)) <= room:
                rows.append((key, validator, len(content) + 1, len(head_json), len(body)))
                content += head_json
                content += body
                room -= size
        with db.transaction():
            db.run(_INSERT, self._run, self._run_id, as_json(rows), content)
            if confirmed := [key for key in batch if key not in pages]:
                db.run(_CONFIRM, self._run, self._run_id, as_json(confirmed))
            self._measure(db)
        if len(rows) < len(pages) and room < self.limit / 100:
            self.size = self.limit  # it is full, so later pages need not be compressed

    def tidy(self, *, is_good: bool) -> None:
        """At the end of a run, delete the pages that no later run can use."""
        self.save()
        if (db := self._db) is None:
            return
        # An error page that was served with a recent date would pass for unchanged ever after.
        weakest = Validator.NONE if is_good else Validator.DATE
        useless = "validator = 0 OR (validator <= ?2 AND run = ?1) OR run NOT BETWEEN ?3 AND ?1"
        run = self._run
        with self._disabling_on_error():
            before = self.size
            with db.transaction():
                db.run(f"DELETE FROM pages WHERE {useless}", run, int(weakest), run - UNUSED_RUNS)
                self._measure(db)
            if self.size < before / 2:
                db.rows("VACUUM")

    def close(self) -> None:
        self._writer.close()
        self.save()
        self._close_file()

    def _close_file(self) -> None:
        db, self._db = self._db, None
        if db:
            db.close()

    def _measure(self, db: Database) -> None:
        self.size = db.value("""SELECT (page_count - freelist_count) * page_size
            FROM pragma_page_count, pragma_freelist_count, pragma_page_size""")

    @contextlib.contextmanager
    def _disabling_on_error(self) -> Iterator[None]:
        try:
            yield
        except (SkitterError, zstandard.ZstdError, msgspec.DecodeError) as error:
            if not self._is_damaged:
                self._is_damaged = True
                log.warning("This run goes on without the page cache: %s", error)
                self._close_file()
                if self._path:
                    _delete(self._path)


def _room_for(size: int, key: str) -> float:
    """Return what a row takes in the file, where no row that would fit in a page is split."""
    size += len(key) + 100
    in_table = FILE_PAGE / (FILE_PAGE // size) if size < FILE_PAGE else size + FILE_PAGE
    return in_table + 2 * len(key)


def _delete(path: Path) -> None:
    for file in path.parent.glob(f"{path.name}*"):
        with contextlib.suppress(OSError):  # on Windows, another process may have it open
            file.unlink()
