"""A site and its settings, checked and resolved before anything is fetched or stored."""

import hashlib
import os
import sys
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from engine.assembly import prepare
from fetcher.fetcher import check_settings
from model.errors import UsageError, require
from model.request import Parser, Request
from model.settings import Settings
from model.site import Site
from model.urls import host_of, origin_of, split_credentials, typed_url
from parser.generic import parse_page
from parser.loader import shadowed
from persist.folder import HOME, JobFolder, job_name
from persist.outputs import check_output


class Plan:
    def __init__(self, site: Site, overrides: Mapping[str, Any]) -> None:
        self.site = site
        settings = Settings.of(site.settings, overrides)
        self.passwords: dict[str, str] = {}  # origin -> user:password, taken out of URLs
        given = [self.request(start) for start in settings.start or site.start]
        self.sitemap_url = self._url(settings.sitemap) if isinstance(settings.sitemap, str) else ""
        self.own_urls = [request.url for request in given] + [self.sitemap_url] * bool(
            self.sitemap_url
        )
        self.start_urls = [request.url for request in given] or self.own_urls
        # Seeds and sitemaps take the place of a site's own start URLs, but not of typed ones.
        is_typed = bool(settings.start) or site.parser is parse_page
        replaced = (settings.seeds or settings.sitemap) and not is_typed
        self.start = [] if replaced else [r for r in given if r.url != self.sitemap_url]
        if not self.own_urls and not settings.seeds:
            raise UsageError(
                "there is nothing to crawl: give a start URL, seeds or a sitemap's URL"
            )
        self.login = settings.login and self.request(settings.login)
        login_url = self.login.url.partition("?")[0] if self.login else ""
        self.login_url = login_url if login_url[:-1] != origin_of(login_url or "http://_/") else ""
        self._parser_file = _file_of(site.parser)
        self.file = Path(site.file) if site.file else self._parser_file
        self.target = self._identify(given, settings, os.path.relpath)
        # The same from whichever folder it is run, so that a database knows its own rows.
        self.source = self._identify(given, settings, os.path.basename)
        job = settings.job or str(HOME / f"{self._name(settings)}-{self.target[:8]}")
        if settings.replay:
            # A replay is a job of its own inside the recorded one, so it disturbs no live run.
            recording = settings.replay if isinstance(settings.replay, str) else f"{job}/warc"
            live = {"rate": 0, "ignore_robots": True, "retries": 0, "per_host": settings.workers}
            once = {"fresh": True, "accept": True, "record": False, "queue": "sqlite", "proxy": ()}
            settings, job = replace(settings, replay=recording, **live, **once), f"{job}/replay"  # type: ignore[arg-type]
        self.settings = settings
        self.folder = JobFolder(job, settings.queue)
        self.outputs = settings.output or (str(self.folder.path / "items.jsonl"),)

    def check(self) -> None:
        """Find what would otherwise go wrong only after the crawl had begun."""
        settings = self.settings
        if settings.processes > 1 and settings.queue == "memory":
            raise UsageError(
                "several processes cannot share a queue in memory: use sqlite or Redis"
            )
        if settings.processes > 1 and not (self._parser_file and self._parser_file.is_file()):
            raise UsageError("other processes must import the parsers, so put them in a .py file")
        if settings.engine == "asyncio":
            require("aiohttp", "asyncio", "--engine asyncio")
        prepare(settings.engine)
        if settings.render:
            require("playwright", "render", "Rendering")
        if settings.record or settings.replay:
            require("warcio", "warc", "Recording and replay")
        for output in settings.output:
            check_output(output)
        if settings.seeds:
            from parser.seeds import read_seeds

            read_seeds(settings.seeds)
        check_settings(settings)

    def request(self, start: str | Request) -> Request:
        request = (
            start
            if isinstance(start, Request)
            else Request(start, self.site.parser, self.site.args)
        )
        return replace(request, url=self._url(request.url))

    def _url(self, text: str) -> str:
        if not isinstance(text, str):
            raise UsageError(f"a start URL must be a string, not {text!r}")
        url, password = split_credentials(typed_url(text))
        if password:
            self.passwords[origin_of(url)] = password
        return url

    def _identify(
        self, given: list[Request], settings: Settings, place: Callable[[Any], Any]
    ) -> str:
        """A digest of what is crawled.

        It is the same on every machine that runs the same command.
        """
        file = self.file
        is_own = file is not None and file.parent == Path(parse_page.__code__.co_filename).parent
        code = "" if file is None else file.stem if is_own else place(file)
        starts = [(r.url, r.args, r.data, r.json) for r in given]
        parser = getattr(self.site.parser, "__qualname__", "")
        parts = (
            code,
            parser,
            self.site.args,
            starts,
            settings.seeds and place(settings.seeds),
            settings.sitemap,
        )
        return hashlib.sha256(ascii(parts).encode()).hexdigest()

    def _name(self, settings: Settings) -> str:
        file = self.file
        if self.site.parser is not parse_page and file:
            name = file.stem
        else:
            name = host_of(self.own_urls[0]) if self.own_urls else Path(settings.seeds or "").stem
        return job_name(name)


def _file_of(parser: Parser) -> Path | None:
    name = getattr(parser, "__module__", "")
    file = getattr(shadowed.get(name) or sys.modules.get(name), "__file__", None)
    return Path(file) if file else None
