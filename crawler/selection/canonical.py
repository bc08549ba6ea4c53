"""Canonical links. One is believed only once the page that it names has the same content."""

import re
import threading
from dataclasses import dataclass

from crawler.selection.content import Content, Fingerprint
from support.urls import dedupe_key, host_key, path_and_query

MAX_REMEMBERED = 2000
_INDEX = re.compile(r"/(index\.\w+)?$")


@dataclass(frozen=True)
class Original:
    """What is known of a URL that a canonical link may name."""

    fingerprint: Fingerprint | None = None  # None if it has no page that could be stored
    is_stored: bool = False


class Originals:
    """The latest pages of this process, so that most canonical links need no request."""

    def __init__(self) -> None:
        self._pages: dict[str, Original] = {}
        self._lock = threading.Lock()

    def remember(self, url: str, original: Original) -> None:
        """Note what the URL holds, and forget the page that was used longest ago."""
        with self._lock:
            self._pages[dedupe_key(url)] = original
            if len(self._pages) > MAX_REMEMBERED:
                del self._pages[next(iter(self._pages))]

    def find(self, url: str) -> Original | None:
        """Return what the URL holds, if that is known."""
        with self._lock:
            key = dedupe_key(url)
            if original := self._pages.pop(key, None):
                self._pages[key] = original
            return original


def is_copy(content: Content, url: str, original: Original) -> bool:
    """Say whether a page may give way to the page at this URL."""
    # A broken template most often names the home page, which may also quote other pages whole.
    is_home = not _INDEX.sub("", path_and_query(url))
    return original.fingerprint is not None and content.is_copy_of(
        original.fingerprint, must_be_exact=is_home
    )


def names_another_page(url: str, canonical: str) -> bool:
    """Say whether the two differ in more than the scheme, "www.", a last slash or index.html."""
    return bool(canonical) and canonical != url and _roughly(url) != _roughly(canonical)


def _roughly(url: str) -> str:
    return host_key(url) + _INDEX.sub("", path_and_query(dedupe_key(url)))
