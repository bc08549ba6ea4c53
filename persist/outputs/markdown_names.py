"""Names a page's Markdown file after its URL, in a way that is safe on every system."""

import hashlib
import re
import unicodedata
from urllib.parse import unquote

MAX_PART = 80  # bytes. File systems allow 255 in a name,
MAX_PATH = 160  # and Windows 260 characters in a whole path, with the folder's own.
_PAGE_ENDING = re.compile(r"(?<=.)\.([sx]?html?|php|aspx?|jsp|md)$", re.IGNORECASE)
_DEVICE = re.compile(r"(con|prn|aux|nul|(com|lpt)[0-9¹²³])(\.|$)", re.IGNORECASE)  # of Windows


def name_for(url: str) -> str:
    """Return a relative path, such as "example.com/docs/start.md". Two URLs may get the same."""
    address, _, query = url.partition("://")[2].partition("?")
    host, _, path = address.partition("/")
    *folders, last = path.split("/")
    last = _PAGE_ENDING.sub("", last) or "index"
    if query:
        last += f"@{query.replace('&', ',')}"
    parts = [_safe(part) for part in (host.rpartition("@")[2] or "_", *folders, last) if part]
    while len("/".join(parts).encode()) > MAX_PATH and len(parts) > 2:
        del parts[-2]
    return "/".join(parts) + ".md"


def with_hash(name: str, key: str) -> str:
    """Return the name to use when another page, or a file of the user's, has the usual one."""
    return f"{name.removesuffix('.md')}~{hashlib.sha256(key.encode()).hexdigest()[:8]}.md"


def folded(name: str) -> str:
    """Return one string for all the names that macOS or Windows takes for the same file."""
    return unicodedata.normalize("NFD", unicodedata.normalize("NFD", name).upper().casefold())


def _safe(part: str) -> str:
    text = unicodedata.normalize("NFC", unquote(part[: 10 * MAX_PART]))
    text = "".join([each if _is_allowed(each) else "_" for each in text])
    text = text.encode()[:MAX_PART].decode(errors="ignore")
    # No name may be hidden, look like an option, or end in a dot, which Windows drops. No folder
    # may end in ".md", since a file could need that name.
    text = re.sub(r"(?i)^[.-]|\.$|\.(?=md$)", "_", text)
    return f"_{text}" if _DEVICE.match(text) else text


def _is_allowed(character: str) -> bool:
    """Allow the letters, marks and digits of every script, and a few signs."""
    return unicodedata.category(character)[0] in "LMN" or character in "-_.,=+@"
