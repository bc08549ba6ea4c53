"""--record writes each response to a WARC file, and --replay answers requests from such files."""

import contextlib
import functools
import gzip
import hashlib
import io
import os
import re
import shutil
import sqlite3
import tempfile
import threading
import time
import zlib
from collections.abc import Iterator
from http.client import responses
from pathlib import Path
from typing import IO

from warcio.archiveiterator import ArchiveIterator
from warcio.exceptions import ArchiveLoadFailed
from warcio.statusandheaders import StatusAndHeaders, StatusAndHeadersParserException
from warcio.warcwriter import WARCWriter

from fetcher.errors import FetchError
from fetcher.transports.protocol import buffer_body
from model.errors import SkitterError, UsageError
from model.http import IN_MEMORY, SECRET_HEADER, Headers, HttpRequest, HttpResponse
from model.settings import Settings
from support.urls import dedupe_key

# Requests are not recorded, as they carry the credentials. This tells two POSTs to one URL apart.
REQUEST_FIELD = "Skitter-Request"
OPENING = 32  # bytes, which take in the status
# A recorded body is decoded and whole, so the headers that described it on the wire are dropped.
_OF_THE_WIRE = ("content-encoding", "transfer-encoding", "content-length")
_DAMAGE = (ArchiveLoadFailed, StatusAndHeadersParserException, EOFError, zlib.error)


def make_transport(settings: Settings, ca_file: str, max_idle: int) -> "Replay":
    """Make the transport of --replay."""
    return Replay(Path(str(settings.replay)))


def close_recording(folder: Path, run: int, is_good: bool) -> list[str]:
    """Move a good run's files up beside the earlier ones. Return any remarks for the user."""
    own = folder / f"run-{run:04}"
    if not is_good:
        if any(folder.glob("*.warc*")):
            return [f"To replay this run and not the last good one: --replay {own}"]
        return []
    with contextlib.suppress(OSError):  # another node has moved them, or is doing so
        for file in own.iterdir():
            file.replace(folder / file.name)
        own.rmdir()
    return []


class _Head(StatusAndHeaders):  # type: ignore[misc]
    """Headers that are written as they were sent. warcio would escape what is not ASCII."""

    def to_ascii_bytes(self, filter_func: object = None) -> bytes:
        """Return the status line and the headers."""
        return f"{self.to_str(filter_func)}\r\n".encode("latin-1", "replace")


class Recorder:
    """Appends responses to a WARC file. Threads may share it."""

    def __init__(self, folder: Path, run: int) -> None:
        # Each process has a file of its own, so a kill can damage only the end of one.
        name = f"run-{run:04}-{time.time_ns()}-{os.getpid()}.warc.gz"
        # The file stays in the run's own folder until the run is good, so it hides no good one.
        self._path = folder / f"run-{run:04}" / name
        self._file: IO[bytes] | None = None
        self._lock = threading.Lock()

    def write(self, request: HttpRequest, response: HttpResponse) -> None:
        """Record the response without its secret headers, unless it is part of a login."""
        if request.is_private:
            return
        headers = [
            (name, value)
            for name, value in response.headers.items()
            if name.isascii()
            and name not in (*_OF_THE_WIRE, "location")
            and not SECRET_HEADER.search(name)
        ]
        size = response.path.stat().st_size if response.path else len(response.body)
        headers.append(("Content-Length", str(size)))
        if response.location:
            headers.append(("Location", response.location))
        phrase = responses.get(response.status, "Unknown")
        try:
            with (
                response.path.open("rb") if response.path else io.BytesIO(response.body) as body,
                tempfile.SpooledTemporaryFile(IN_MEMORY) as member,
            ):
                # Compressed here: warcio would use the slowest level, and do it under our lock.
                with gzip.GzipFile("", "wb", 3, member) as packed:
                    writer = WARCWriter(packed, gzip=False)
                    head = _Head(f"{response.status} {phrase}", headers, "HTTP/1.1")
                    marks = {REQUEST_FIELD: f"{_request_mark(request)} {request.variant}".strip()}
                    url = request.original_url or response.url
                    record = writer.create_warc_record(
                        url, "response", body, size, warc_headers_dict=marks, http_headers=head
                    )
                    writer.write_record(record)
                self._append(member)
        except OSError as error:
            raise SkitterError(f"cannot write {self._path}: {error.strerror}") from None

    def _append(self, member: IO[bytes]) -> None:
        member.seek(0)
        with self._lock:
            if self._file is None:
                self._path.parent.mkdir(parents=True, exist_ok=True)
                self._file = self._path.open("xb")
            shutil.copyfileobj(member, self._file)
            self._file.flush()  # before the page can be stored as done

    def close(self) -> None:
        if self._file:
            with contextlib.suppress(OSError):  # `write` has reported it
                self._file.close()


class Replay:
    """A transport that answers from a recording, and has no network.

    Where a URL was recorded twice, the latest run counts. Within a run a page goes before an
    error, whichever process wrote it, and otherwise the later response counts.
    """

    def __init__(self, place: Path) -> None:
        self._files = [place]
        if place.is_dir():
            self._files = sorted(place.glob("*.warc*")) or sorted(place.glob("run-*/*.warc*"))
        if not self._files or not place.exists():
            raise UsageError(f"there is no recording at {place}. Crawl with --record first.")
        self._lock = threading.Lock()
        self._index = sqlite3.connect("", check_same_thread=False)  # on disk once it is large
        self._index.execute("CREATE TABLE places (key PRIMARY KEY, file, offset, run, is_page)")
        keep = """INSERT INTO places VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT DO UPDATE
            SET file = ?2, offset = ?3, run = ?4, is_page = ?5 WHERE run != ?4 OR is_page <= ?5"""
        for number, path in enumerate(self._files):
            run = path.name.split("-")[1] if path.name.startswith("run-") else path.name
            rows = ((key, number, offset, run, is_page) for key, offset, is_page in _index(path))
            self._index.executemany(keep, rows)
        if not self._index.execute("SELECT 1 FROM places LIMIT 1").fetchone():
            raise UsageError(f"{place} holds no WARC responses")

    def send(self, request: HttpRequest) -> HttpResponse:
        url = dedupe_key(request.url)
        marks = [f"{_request_mark(request)} {request.variant}", _request_mark(request)]
        if request.method == "HEAD":
            marks.append("GET")
        with self._lock:
            query = "SELECT file, offset FROM places WHERE key = ?"
            found = [row for mark in marks for row in self._index.execute(query, [f"{mark} {url}"])]
        if not found:
            raise FetchError("not in the recording")
        number, offset = found[0]
        with self._files[number].open("rb") as file:
            file.seek(offset)
            record = next(ArchiveIterator(file))
            head = record.http_headers
            headers = Headers.of(
                (name, value) for name, value in head.headers if name.lower() not in _OF_THE_WIRE
            )
            # content_stream() undoes the encodings that another crawler's recording may have.
            chunks = iter(functools.partial(record.content_stream().read, IN_MEMORY), b"")
            return buffer_body(request, int(head.get_statuscode()), headers, chunks)

    def close(self) -> None:
        self._index.close()


def _index(path: Path) -> Iterator[tuple[str, int, bool]]:
    """A record that a kill cut short is left out: its page was never stored as done."""
    with path.open("rb") as file, contextlib.suppress(*_DAMAGE):
        records = ArchiveIterator(file, no_record_parse=True)
        for record in records:
            fields, opening = record.rec_headers, record.raw_stream.read(OPENING)
            size = len(opening)
            while chunk := record.raw_stream.read(1024 * 1024):
                size += len(chunk)
            if record.rec_type == "response" and size and size == record.length:
                url = dedupe_key(fields.get_header("WARC-Target-URI", ""))
                key = f"{fields.get_header(REQUEST_FIELD, 'GET')} {url}"
                # A redirect counts as a page, as it leads to one.
                is_page = re.match(rb"\S+ +[23]", opening) is not None
                yield key, records.get_record_offset(), is_page


def _request_mark(request: HttpRequest) -> str:
    if not request.body:
        return request.method
    return f"{request.method} {hashlib.sha256(request.body).hexdigest()}"
