"""What a command's crawl is known by: its folder, its scope, and the owner of its rows.

These digests are stored, so what goes into them must not change.
"""

import hashlib
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from model.request import Request
from model.settings import Settings
from model.site import Site
from page.generic import parse_page
from persist.folder import HOME, crawl_name
from persist.outputs.registry import is_file
from support.loader import FOLDER
from support.text import redact
from support.urls import host_key, host_of


@dataclass(frozen=True)
class CrawlIdentity:
    """A site with the requests that it starts from."""

    site: Site
    file: Path | None
    requests: list[Request]
    settings: Settings
    sitemap_url: str

    @property
    def target(self) -> str:
        """A digest that is the same on every machine that runs the same command."""
        return self._digest(os.path.relpath)

    @property
    def source(self) -> str:
        """A digest that is the same from any folder, by which a database knows its rows."""
        return self._digest(os.path.basename)

    @property
    def name(self) -> str:
        """The crawl's folder."""
        if self.settings.job:
            return self.settings.job
        if self.site.parser is not parse_page and self.file:
            stem = self.file.stem
        elif url := self.requests[0].url if self.requests else self.sitemap_url:
            stem = host_of(url)
        else:
            stem = Path(self.settings.seeds or "").stem
        return str(HOME / f"{crawl_name(stem)}-{self.target[:8]}")

    @property
    def host(self) -> str:
        """The host of the first start URL."""
        return host_key(self.requests[0].url) if self.requests else ""

    @property
    def starts(self) -> list[str]:
        """A digest of each place at which the crawl begins."""
        # A bare URL's args are its --field and --follow, and other ones make an edit of it.
        # A site module's args come from -a, and other ones make another crawl.
        site_args = None if self.site.parser is parse_page else self.site.args
        if self.settings.seeds:
            return [start_digest(os.path.basename(self.settings.seeds), site_args)]
        starts = []
        for request in self.requests:
            args = site_args if request.args is self.site.args else request.args
            starts.append(start_digest(request.url, request.data, request.json, args))
        return starts or [start_digest(self.sitemap_url, site_args)]

    @property
    def reach(self) -> str:
        """A digest that runs share if they begin at the same places and go on in the same way."""
        return short_digest((self.starts, self.site.args.get("follow"), self.settings.sitemap))

    def _digest(self, place: Callable[[str | Path], str]) -> str:
        code = ""
        if self.file:
            is_bundled = self.file.parent in (FOLDER, Path(parse_page.__code__.co_filename).parent)
            code = self.file.stem if is_bundled else place(self.file)
        starts = [(r.url, r.args, r.data, r.json) for r in self.requests]
        parser = getattr(self.site.parser, "__qualname__", "")
        seeds = place(self.settings.seeds) if self.settings.seeds else self.settings.seeds
        parts = code, parser, self.site.args, starts, seeds, self.settings.sitemap
        return hashlib.sha256(ascii(parts).encode()).hexdigest()


def start_digest(place: str, *details: object) -> str:
    """Return what one start URL or seeds file is known by."""
    return short_digest((place, [detail for detail in details if detail]))


def output_digest(output: str) -> str:
    """Return what one output is known by, with no password in it."""
    return short_digest(os.path.abspath(output) if is_file(output) else redact(output))


def short_digest(value: object) -> str:
    """Return a short hash of a value's repr."""
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:16]
