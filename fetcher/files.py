"""Saves a download under a name that is safe on every system, whatever the server suggests."""

import contextlib
import hashlib
import mimetypes
import re
from collections.abc import Iterable, Mapping
from email.message import Message
from pathlib import Path
from typing import IO
from urllib.parse import unquote, urlsplit

from fetcher.decoding import decode
from fetcher.errors import cannot_save
from model.http import Headers, HttpRequest, media_type
from support.atomic import replacing

_REQUEST = re.compile(r"(-[0-9a-f]{16})(?=(-[0-9a-f]{8})?(\.|$))")  # its digest, in a name


def make_folder(folder: Path) -> None:
    """Make the folder for downloads, or end the crawl if that cannot be done."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise cannot_save(error) from None


def save(request: HttpRequest, headers: Headers, stream: IO[bytes], folder: Path) -> Path:
    """Return the file's path. A file that has changed is saved beside its last version."""
    # The body is read twice, because the file's name depends on its content.
    content = hashlib.sha256()
    for chunk in decode(request, headers, stream):
        content.update(chunk)
    path = folder / file_name(request.original_url or request.url, headers, request.body)
    version = path.with_name(_REQUEST.sub(rf"\1-{content.hexdigest()[:8]}", path.name))
    if version.exists() or (path.exists() and _digest_of(path) != content.digest()):
        path = version
    with replacing(path) as temporary, temporary.open("wb") as file:
        file.writelines(decode(request, headers, stream))
    return path


def _digest_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def delete_other_versions(folder: Path, current: Iterable[str]) -> None:
    """Keep the current files of a good run, and delete what their requests gave in other runs."""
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
