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
from model.headers import SECRET_HEADER
from model.request import Parser, Request
from model.settings import Settings
from model.site import Site
from model.text import redact
from model.urls import host_of, lane_of, origin_of, split_credentials, typed_url
from parser.generic import parse_page
from parser.loader import shadowed
from persist.folder import HOME, JobFolder, Label, from_here, job_name
from persist.history import Purpose
from persist.outputs import STDOUT, check_output, is_file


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
        self.has_credentials = bool(self.passwords) or _has_credentials(settings)
        self.limits = repr(
            (settings.include, settings.exclude, settings.allow_host, settings.depth)
        )
        self._given = given
        self._place(settings, overrides)

    def _place(self, settings: Settings, overrides: Mapping[str, Any]) -> None:
        """Work out whether the command is a trial, which job it belongs to, and where it writes."""
        given, own = self._given, self._own_start()
        is_elsewhere = bool(own and overrides.get("start")) and own != given
        page_limit = overrides.get("max_pages")
        target = self._identify(given, settings, os.path.relpath)
        scope = _digest((target, self.limits, settings.max_pages))
        is_trial = is_elsewhere or page_limit is not None or bool(settings.replay)
        self.purpose = Purpose(target, scope, _digest((target, page_limit)) if is_trial else "")
        # Nodes that give the same --job share a crawl, whatever their start URLs.
        self.joins_by_name = bool(settings.job) and is_elsewhere and page_limit is None

        # A trial on the site's own hosts writes the full crawl's rows, and not copies of them.
        hosts = {lane_of(request.url) for request in own}
        is_part = is_elsewhere and all(lane_of(request.url) in hosts for request in given)
        whole = own if is_part else given
        # These are the same from whichever folder it is run, so that a database knows its rows.
        self.source = self._identify(whole, settings, os.path.basename)
        onward = self.site.args.get("follow"), settings.sitemap
        self.reach = _digest((self._starts(whole, settings), onward))
        self.host = lane_of(whole[0].url) if whole else ""
        full_job = settings.job or self._job(whole, settings)
        self.full_crawl = JobFolder(full_job, settings.queue) if is_trial else None

        job = settings.job or self._job(given, settings)
        if settings.replay:
            self.full_crawl = self.full_crawl if settings.queue == "sqlite" else None
            settings, job = _for_replay(settings, job), f"{job}/replay"
        self.spared_outputs = is_trial and bool(settings.output) and "output" not in overrides
        self.settings = replace(settings, output=()) if self.spared_outputs else settings
        self.folder = JobFolder(job, settings.queue)

    @property
    def outputs(self) -> tuple[str, ...]:
        return self.settings.output or (str(self.folder.path / "items.jsonl"),)

    def label(self, command: list[str] | None, *, is_trial: bool = False) -> Label:
        follow = self.site.args.get("follow", "").split(",")
        return Label(
            self.folder.name,
            redact(self.folder.queue),
            command,
            from_here(self.file) if self.file and self.file != _file_of(parse_page) else "",
            is_trial,
            tuple(self._starts(self._given, self.settings)[:100]),
            tuple(self.site.args.get("fields", ())),
            tuple(css.strip() for css in follow if css),
            tuple(output_digest(each) for each in self.outputs if each != STDOUT),
        )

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

    def _job(self, starts: list[Request], settings: Settings) -> str:
        """The folder of the job that begins at these requests."""
        if self.site.parser is not parse_page and self.file:
            name = self.file.stem
        elif url := starts[0].url if starts else self.sitemap_url:
            name = host_of(url)
        else:
            name = Path(settings.seeds or "").stem
        target = self._identify(starts, settings, os.path.relpath)
        return str(HOME / f"{job_name(name)}-{target[:8]}")

    def _own_start(self) -> list[Request]:
        """Where the site itself begins, whatever the command says."""
        starts = Settings.of(self.site.settings).start or self.site.start
        return [self.request(start) for start in starts]

    def _starts(self, requests: list[Request], settings: Settings) -> list[str]:
        """A digest of each place at which the crawl begins."""
        if settings.seeds:
            return [start_digest(os.path.basename(settings.seeds))]
        starts = []
        for request in requests:
            # The site's own args are a bare URL's --field and --follow.
            args = None if request.args is self.site.args else request.args
            starts.append(start_digest(request.url, request.data, request.json, args))
        return starts or [start_digest(self.sitemap_url)]


def start_digest(place: str, *details: object) -> str:
    return _digest((place, [detail for detail in details if detail]))


def output_digest(output: str) -> str:
    return _digest(os.path.abspath(output) if is_file(output) else redact(output))


def _for_replay(settings: Settings, job: str) -> Settings:
    """A replay is a job of its own inside the recorded one, so it disturbs no live run."""
    recording = settings.replay
    if not isinstance(recording, str):
        places = [Path(job, "warc"), Path(job, "trial", "warc")]
        recording = str(next((place for place in places if place.exists()), places[0]))
    return replace(
        settings,
        replay=recording,
        rate=0,
        ignore_robots=True,
        retries=0,
        outage_timeout=0,
        per_host=settings.workers,
        fresh=True,
        record=False,
        cache_size=0,
        queue="sqlite",
        proxy=(),
    )


def _has_credentials(settings: Settings) -> bool:
    given = settings.login, settings.cookie, settings.cookie_file, settings.auth, settings.bearer
    return any(given) or any(map(SECRET_HEADER.search, settings.headers))


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:16]


def _file_of(parser: Parser) -> Path | None:
    name = getattr(parser, "__module__", "")
    file = getattr(shadowed.get(name) or sys.modules.get(name), "__file__", None)
    return Path(file) if file else None
