"""Saves a download under a name that is safe on every system, whatever the server suggests."""

import contextlib
import hashlib
import mimetypes
import re
import unicodedata
from collections.abc import Iterable, Mapping
from email.errors import HeaderParseError
from email.header import decode_header, make_header
from email.message import Message
from pathlib import Path
from typing import IO
from urllib.parse import unquote, urlsplit

from fetcher.decoding import decode
from fetcher.errors import cannot_save
from model.http import Headers, HttpRequest, media_type
from support.atomic import replacing
from support.charset import header_text

MAX_DISPOSITION = 8192  # characters that are read of the header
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
    suggested = _name_in(headers.get("content-disposition", ""))
    suggested = suggested or header_text(unquote(urlsplit(url).path, "latin-1"))
    suggested = unicodedata.normalize("NFC", re.split(r"[/\\]", suggested)[-1][-1000:])
    name = re.sub(" +", "_", "".join(map(_kept, suggested))).strip("._-")
    parts = re.fullmatch(r"(.*?)((?:\.tar)?\.[A-Za-z0-9]{1,8})?", name)
    stem, suffix = parts.groups("") if parts else (name, "")
    suffix = suffix or mimetypes.guess_extension(media_type(headers)) or ""
    stem = stem.replace(".", "_").encode()[:100].decode(errors="ignore") or "file"
    return f"{stem}-{hashlib.sha256(url.encode() + body).hexdigest()[:16]}{suffix}"


def _kept(character: str) -> str:
    """Keep letters, digits and marks, such as the vowels of Hindi. Others become a space."""
    return character if unicodedata.category(character)[0] in "LMN" or character in "._-" else " "


def _name_in(disposition: str) -> str:
    """Return the name in a Content-Disposition header, where `filename*` comes first, or ""."""
    message = Message()
    message["Content-Disposition"] = header_text(disposition[:MAX_DISPOSITION])
    try:
        parameters = message.get_params([], "content-disposition")
    except (ValueError, TypeError):  # the header is malformed
        return ""
    values: list[object] = [value for name, value in parameters if name.lower() == "filename"]
    for value in values:
        if isinstance(value, tuple):  # `filename*` gives a charset, a language and the bytes
            with contextlib.suppress(ValueError, LookupError):
                return str(value[2].encode("latin-1").decode(value[0] or "unnamed"))
    plain = next((value for value in values if isinstance(value, str)), "")
    # No standard allows encoded words or percent escapes here, but browsers read both.
    with contextlib.suppress(ValueError, LookupError, HeaderParseError):
        plain = str(make_header(decode_header(plain))) if "=?" in plain else plain
        plain = unquote(plain, errors="strict")
    return plain
