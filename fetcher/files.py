"""Saves a download under a name that is safe on every system, whatever the server suggests."""

import contextlib
import hashlib
import mimetypes
import re
from collections.abc import Iterable, Mapping
from email.message import Message
from pathlib import Path
from urllib.parse import unquote, urlsplit

from fetcher.call import Call, media_type
from model.atomic import replacing

PARTIAL = "partial"  # the subfolder where files are written before they get their names


def save(call: Call, headers: Mapping[str, str], chunks: Iterable[bytes], folder: Path) -> Path:
    path = folder / file_name(call.url, headers, call.body if isinstance(call.body, bytes) else b"")
    with replacing(path, scratch=folder / PARTIAL) as temporary, temporary.open("wb") as file:
        file.writelines(chunks)
    return path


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
