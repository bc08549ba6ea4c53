"""Saves a download under a name that is safe on every system, whatever the server suggests."""

import contextlib
import filecmp
import hashlib
import mimetypes
import os
import re
from collections.abc import Iterable, Mapping
from email.message import Message
from pathlib import Path
from urllib.parse import unquote, urlsplit

from fetcher.prepared import HttpRequest
from model.http import media_type

PARTIAL = "partial"  # the subfolder where files are written before they get their names
_REQUEST = re.compile(r"(-[0-9a-f]{16})(?=(-[0-9a-f]{8})?(\.|$))")  # its digest, in a name


def save(
    call: HttpRequest, headers: Mapping[str, str], chunks: Iterable[bytes], folder: Path
) -> Path:
    """Return the file's path. A file that has changed is saved beside its last version."""
    first = folder / file_name(
        call.url, headers, call.body if isinstance(call.body, bytes) else b""
    )
    scratch, content = folder / PARTIAL, hashlib.sha256()
    scratch.mkdir(parents=True, exist_ok=True)
    temporary = scratch / f"{os.urandom(8).hex()}.partial"
    try:
        with temporary.open("wb") as file:
            for chunk in chunks:
                file.write(chunk)
                content.update(chunk)
            file.flush()
            os.fsync(file.fileno())
        version = first.with_name(_REQUEST.sub(rf"\1-{content.hexdigest()[:8]}", first.name))
        is_changed = first.exists() and not filecmp.cmp(first, temporary, shallow=False)
        return temporary.replace(version if is_changed or version.exists() else first)
    finally:
        temporary.unlink(missing_ok=True)


def delete_other_versions(folder: Path, current: Iterable[str]) -> None:
    """A good run has these files, so what their requests gave in other runs can go."""
    names = {Path(path).name for path in current}
    requests = {found[1] for name in names if (found := _REQUEST.search(name))}
    for file in folder.iterdir() if names and folder.is_dir() else ():
        found = _REQUEST.search(file.name)
        if found and found[1] in requests and file.name not in names:
            file.unlink(missing_ok=True)


def file_name(url: str, headers: Mapping[str, str], body: bytes = b"") -> str:
    """The suggested name, cut down to letters and digits, with a digest of the request.

    The digest keeps two files of one name apart, and makes a repeated download land on itself.
    """
    disposition = Message()
    sent = headers.get("content-disposition", "")
    disposition["Content-Disposition"] = sent.encode("latin-1", "replace").decode(
        "utf-8", "replace"
    )
    suggested = unquote(urlsplit(url).path)
    with contextlib.suppress(ValueError, TypeError, LookupError):  # the header is malformed
        suggested = disposition.get_filename() or suggested
    name = re.sub(r"[^\w.-]+", "_", re.split(r"[/\\]", suggested)[-1]).strip("._-")
    parts = re.fullmatch(r"(.*?)((?:\.tar)?\.[A-Za-z0-9]{1,8})?", name)
    stem, suffix = parts.groups("") if parts else (name, "")
    suffix = suffix or mimetypes.guess_extension(media_type(headers)) or ""
    stem = stem.replace(".", "_").encode()[:100].decode(errors="ignore") or "file"
    return f"{stem}-{hashlib.sha256(url.encode() + body).hexdigest()[:16]}{suffix}"
