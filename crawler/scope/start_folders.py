"""Keeps a bare URL's crawl under the folder that its start URL names."""

import re
from collections.abc import Iterable, Mapping

from support.urls import dedupe_key, host_key, path_and_query

MOVED = "start folder "  # with a start URL, the metadata that holds where it has redirected to
_FOLDER = re.compile(r"(.*/)(index\.\w+)?")


class StartFolders:
    """The folders of each start host. A host that has none is not limited."""

    def __init__(self, start_urls: Iterable[str]) -> None:
        self._landings = {url: url for url in start_urls}
        self._changes: dict[str, str] = {}
        self._folders: dict[str, tuple[str, ...]] = {}
        self._find_folders()

    def has(self, url: str, args: Mapping[str, object] | None) -> bool:
        """Say whether the URL is in one of its host's folders, or is that folder less its slash.

        An API's next page and a wanted PDF may be anywhere. `args` are those of `parse_page`.
        """
        folders = self._folders.get(host_key(url)) if self._folders else None
        if not folders or f"{_path(url)}/".startswith(folders):
            return True
        args = args or {}
        is_wanted_pdf = args.get("pdf") and _path(url).lower().endswith(".pdf")
        return bool(args.get("is_next_page") or is_wanted_pdf)

    def move(self, start: str, landing: str) -> None:
        """Note that a start URL has redirected, as /docs does to /docs/."""
        if start in self._landings:
            self._landings[start] = self._changes[MOVED + start] = landing
            self._find_folders()

    def take_changes(self) -> dict[str, str]:
        """Return the moves since the last call, as metadata."""
        return {name: self._changes.pop(name) for name in list(self._changes)}

    def restore(self, metadata: Mapping[str, str]) -> None:
        """Take in the moves that an earlier process or another node has seen."""
        moves = {
            start: metadata[MOVED + start] for start in self._landings if MOVED + start in metadata
        }
        if moves:
            self._landings.update(moves)
            self._find_folders()

    def _find_folders(self) -> None:
        found: dict[str, list[str]] = {}
        for start, landing in list(self._landings.items()):
            folder = _folder_named_by(start)
            if _path(landing) == f"{_path(start)}/":
                folder = _path(landing)
            # A folder that has moved, as /docs/ to /en/latest/intro.html, takes its limit along.
            there = folder
            if not f"{_path(landing)}/".startswith(folder):
                there = _path(landing).rpartition("/")[0] + "/"
            found.setdefault(host_key(start), []).append(folder)
            found.setdefault(host_key(landing), []).append(there)
        self._folders = {host: tuple(each) for host, each in found.items() if "/" not in each}


def _folder_named_by(url: str) -> str:
    """Return "/docs/" for /docs/ and /docs/index.html, and "/" for a URL that names a page."""
    found = _FOLDER.fullmatch(_path(url))
    return found[1] if found else "/"


def _path(url: str) -> str:
    path = path_and_query(url).partition("?")[0].partition("#")[0].partition(";")[0]
    return dedupe_key(path)
