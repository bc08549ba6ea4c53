"""A folder with a Markdown file for each page. Other crawls, and the user, may have files there.

An index in the folder lists the files that Skitter wrote, so that a page keeps its file's name from
run to run, and nobody else's file is ever replaced or deleted.
"""

import contextlib
import hashlib
import itertools
import os
import shutil
import sqlite3
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from model.reasons import GONE
from model.stored_request import decode_request
from persist.analysis.comparison import may_still_exist
from persist.items import read_pages
from persist.outputs.markdown_file import Document, read_documents, remark_on
from persist.outputs.markdown_names import folded, name_for, with_hash
from persist.stores.store import Store

INDEX = Path(".skitter", "files.sqlite")
_STAGED = Path(".skitter", "staged")
# The lock is held from the first commit until the index is closed, so crawls take turns.
_TABLES = """
PRAGMA locking_mode = EXCLUSIVE;
BEGIN EXCLUSIVE;
CREATE TABLE IF NOT EXISTS files (key PRIMARY KEY, name, folded UNIQUE, digest, earlier_digest);
CREATE TABLE IF NOT EXISTS claims (key, crawl, coverage, url, asked, parent,
    PRIMARY KEY (key, crawl, coverage));
COMMIT;
CREATE TEMP TABLE written (key PRIMARY KEY);
CREATE TEMP TABLE answered (url PRIMARY KEY);
CREATE TEMP TABLE failed (url PRIMARY KEY);
"""
# A page that this run should have written has gone if it, or the page that led to it, answered
# without it. So a page that failed keeps its file, and so does one behind a page that failed.
_FIND_GONE = """
CREATE TEMP TABLE gone AS WITH RECURSIVE
missing AS MATERIALIZED (
    SELECT * FROM claims WHERE crawl = :crawl AND coverage = :coverage
    AND key NOT IN written AND asked NOT IN failed),
found(key, url) AS (
    SELECT key, url FROM missing WHERE :is_whole OR asked IN answered OR parent IN answered
    UNION SELECT missing.key, missing.url FROM found JOIN missing ON missing.parent = found.url)
SELECT key FROM found
"""


@dataclass(frozen=True)
class Reach:
    """What a run can tell about the pages that it did not see."""

    coverage: str = ""  # runs that share this should see the same pages; empty if none should
    is_whole: bool = False  # no failure or limit can have hidden a page from it


def write_folder(store: Store, wanted: str | None, path: Path, crawl: str, reach: Reach) -> str:
    """Write a run's documents, delete the files of pages that have gone, and return any remark.

    Every new file is complete before the first is moved into place, so a full disk changes nothing.
    After a kill each file is the old or the new, and the next run finishes the work.
    """
    claim = {"crawl": crawl, "coverage": f"{reach.coverage} {wanted or ''}"}
    with contextlib.closing(_open_index(path)) as db:
        shutil.rmtree(path / _STAGED, ignore_errors=True)  # what a killed run has left
        (path / _STAGED).mkdir()
        try:
            without_markdown = _stage(db, path, read_documents(store, wanted), claim)
            db.commit()  # the index must know a file before the file appears
            _move_into_place(db, path)
        finally:
            shutil.rmtree(path / _STAGED, ignore_errors=True)
        if reach.coverage:
            _note_answers(db, store)
            hides_pages = db.execute("SELECT 1 FROM claims WHERE parent IN failed").fetchone()
            facts = claim | {"is_whole": reach.is_whole and not hides_pages}
            db.execute(_FIND_GONE, facts)
            # A run with limits says nothing about what this crawl found without them.
            db.execute(
                "DELETE FROM claims WHERE key IN gone AND crawl = :crawl "
                "AND (coverage = :coverage OR :is_whole)",
                facts,
            )
        edited = _delete_unclaimed(db, path)
    kept = f"Kept {edited:,} of the files whose pages have gone, as you had edited them."
    return f"{remark_on(without_markdown)} {kept if edited else ''}".strip()


def clear_folder(path: Path, crawl: str) -> None:
    """Delete a crawl's files, and the folder too if it then holds nothing."""
    if not (path / INDEX).exists():
        return
    with contextlib.closing(_open_index(path)) as db:
        db.execute("DELETE FROM claims WHERE crawl = ?", [crawl])
        _delete_unclaimed(db, path)
        is_empty = db.execute("SELECT 1 FROM files").fetchone() is None
    if is_empty:
        shutil.rmtree(path / INDEX.parent)
        with contextlib.suppress(OSError):
            path.rmdir()


def _open_index(path: Path) -> sqlite3.Connection:
    (path / INDEX.parent).mkdir(parents=True, exist_ok=True)
    db = sqlite3.connect(path / INDEX, timeout=600)
    db.executescript(_TABLES)
    return db


def _stage(
    db: sqlite3.Connection, path: Path, documents: Iterable[Document], claim: dict[str, str]
) -> int:
    """List the documents, and write those that have changed aside. Count those with no Markdown."""
    without_markdown = 0
    for key, document in _with_keys(documents):
        without_markdown += not document.has_markdown
        data = document.text.encode()
        digest = _digest(data)
        known = db.execute("SELECT name FROM files WHERE key = ?", [key]).fetchone()
        name = known[0] if known else _free_name(db, path, document.url, key, digest)
        earlier = _digest_of(_inside(path, name))
        row = db.execute(
            "REPLACE INTO files VALUES (?, ?, ?, ?, ?)", [key, name, folded(name), digest, earlier]
        )
        if earlier != digest:
            (path / _STAGED / str(row.lastrowid)).write_bytes(data)
        db.execute("INSERT INTO written VALUES (?)", [key])
        db.execute(
            "REPLACE INTO claims VALUES (:key, :crawl, :coverage, :url, :asked, :parent)",
            {"key": key, **claim, **document._asdict()},
        )
    return without_markdown


def _with_keys(documents: Iterable[Document]) -> Iterator[tuple[str, Document]]:
    """Know each document by its URL and a number, since a page may give several items."""
    for url, of_one_url in itertools.groupby(documents, key=lambda document: document.url):
        for number, document in enumerate(of_one_url, 1):
            yield f"{url} {number}", document


def _free_name(db: sqlite3.Connection, path: Path, url: str, key: str, digest: str) -> str:
    """Choose a new page's name. A file that already holds this very text may be taken over."""
    name = usual = name_for(url)
    # A file of the user's may stand where a folder is needed.
    while any((path / folder).is_file() for folder in Path(usual).parents):
        name = usual = "_".join(usual.rsplit("/", 1))
    while db.execute("SELECT 1 FROM files WHERE folded = ?", [folded(name)]).fetchone() or (
        os.path.lexists(path / name) and _digest_of(path / name) != digest
    ):
        name = with_hash(usual, key if name == usual else key + name)
    return name


def _move_into_place(db: sqlite3.Connection, path: Path) -> None:
    changed = "SELECT rowid, name FROM files WHERE key IN written AND digest != earlier_digest"
    for number, name in db.execute(changed):
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        (path / _STAGED / str(number)).replace(path / name)
    db.execute("UPDATE files SET earlier_digest = digest WHERE key IN written")
    db.commit()


def _note_answers(db: sqlite3.Connection, store: Store) -> None:
    """List the URLs that gave a page or are gone, and those that failed and may still exist."""
    for _, page in read_pages(store):
        db.execute("REPLACE INTO answered VALUES (?), (?)", [page.url, page.asked or page.url])
    for failure in store.failures():
        if may_still_exist(failure):
            db.execute("REPLACE INTO failed VALUES (?)", [decode_request(failure.payload).url])
        elif failure.reason in GONE:
            db.execute("REPLACE INTO answered VALUES (?)", [decode_request(failure.payload).url])


def _delete_unclaimed(db: sqlite3.Connection, path: Path) -> int:
    """Delete the files that no crawl has any more. Count those that stay, as they were edited."""
    unclaimed = "FROM files WHERE key NOT IN (SELECT key FROM claims)"
    edited = 0
    for name, *digests in db.execute(f"SELECT name, digest, earlier_digest {unclaimed}"):
        file = _inside(path, name)
        if _digest_of(file) not in ["", *digests]:
            edited += 1
            continue
        if file.is_file():
            file.unlink()
        with contextlib.suppress(OSError):  # it stops at the first folder that is not empty
            for folder in Path(name).parents[:-1]:
                (path / folder).rmdir()
    db.execute(f"DELETE {unclaimed}")
    db.commit()
    return edited


def _inside(path: Path, name: str) -> Path:
    """Return a listed file's path. The folder may have come from elsewhere, with its index."""
    if ".." in Path(name).parts or Path(name).anchor:
        raise OSError(f"{path / INDEX} lists a file outside the folder")
    return path / name


def _digest(data: bytes) -> str:
    return hashlib.sha256(data.replace(b"\r\n", b"\n")).hexdigest()  # Git may change the line ends


def _digest_of(file: Path) -> str:
    return _digest(file.read_bytes()) if file.is_file() else ""
