"""A site and its settings, checked and resolved before anything is fetched or stored."""

import copy
import inspect
import sys
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from crawler.crawl_identity import CrawlIdentity, output_digest, short_digest
from crawler.site_args import with_site_args
from engine.pools.registry import prepare_process
from fetcher.fetcher import check_settings
from model.errors import UsageError, require
from model.http import SECRET_HEADER
from model.request import Parser, Request
from model.settings import Settings
from model.site import Site
from model.stored_request import StoredRequest
from page.generic import parse_page
from persist.folder import CrawlFolder, Label, from_here
from persist.history import Purpose
from persist.outputs.registry import STDOUT, check_output, is_markdown
from persist.stores.registry import DEFAULT_BACKEND, backend_of
from support.loader import shadowed
from support.text import redact
from support.urls import host_key, origin_of, split_credentials, typed_url


class Plan:
    """What one command or call is to crawl, where it keeps its state, and whether it is a trial."""

    def __init__(self, site: Site, overrides: Mapping[str, Any]) -> None:
        settings = Settings.of(site.settings, overrides)
        site, settings = with_site_args(site, settings)
        self.site = site = _with_content_options(site, settings)
        if settings.engine == "asyncio" and _has_async_hook(settings):
            # A worker waits for the event loop to run such a hook, so it cannot be on that loop.
            settings = replace(settings, engine="threads")
        self.passwords: dict[str, str] = {}  # origin -> user:password, taken out of URLs
        given = [self.request(start) for start in settings.start or site.start]
        self.sitemap_url = self._url(settings.sitemap) if isinstance(settings.sitemap, str) else ""
        self.own_urls = [request.url for request in given]
        if self.sitemap_url:
            self.own_urls.append(self.sitemap_url)
        self.start_urls = [request.url for request in given] or self.own_urls
        # Seeds and sitemaps take the place of a site's own start URLs, but not of typed ones.
        is_typed = bool(settings.start) or site.parser is parse_page
        replaced = (settings.seeds or settings.sitemap) and not is_typed
        self.start = [] if replaced else [r for r in given if r.url != self.sitemap_url]
        if not self.own_urls and not settings.seeds:
            raise UsageError(
                "there is nothing to crawl: give a start URL, seeds or a sitemap's URL"
            )
        self.login = self.request(settings.login) if settings.login else None
        self.login_url = _login_page(self.login.url) if self.login else ""
        self._parser_file = _file_of(site.parser)
        self.file = Path(site.file) if site.file else self._parser_file
        self.has_credentials = bool(self.passwords) or _has_credentials(settings)
        self.limits = repr(
            (settings.include, settings.exclude, settings.allow_host, settings.depth)
        )
        self.limits += " whole site" * settings.whole_site + " all URLs" * settings.all_urls
        self.identity = CrawlIdentity(site, self.file, given, settings, self.sitemap_url)

        # --start makes a trial only of a site that has a start of its own.
        own = self._own_start() if overrides.get("start") else []
        starts_elsewhere = bool(own) and own != given
        stop_limits = _stop_limits(overrides)
        is_trial = starts_elsewhere or stop_limits is not None or bool(settings.replay)
        self.is_only_elsewhere = starts_elsewhere and stop_limits is None
        scope = short_digest((self.identity.target, self.limits, _stop_limits(vars(settings))))
        trial = short_digest((self.identity.target, stop_limits)) if is_trial else ""
        self.purpose = Purpose(self.identity.target, scope, trial)

        # A trial on the site's own hosts writes the full crawl's rows, and not copies of them.
        hosts = {host_key(request.url) for request in own}
        is_part = starts_elsewhere and all(host_key(request.url) in hosts for request in given)
        self.owner = replace(self.identity, requests=own) if is_part else self.identity
        self.full_crawl: CrawlFolder | None = None
        backend = backend_of(settings.queue, for_crawl=True)
        is_on_disk = backend.is_durable and not backend.is_distributed
        if is_trial and (is_on_disk or not settings.replay):  # a replay contacts no server
            self.full_crawl = CrawlFolder(self.owner.name, settings.queue)

        name = self.identity.name
        if settings.replay:
            settings, name = _for_replay(settings, name), f"{name}/replay"
        self.spared_outputs = is_trial and bool(settings.output) and "output" not in overrides
        self.settings = replace(settings, output=()) if self.spared_outputs else settings
        self.folder = CrawlFolder(name, settings.queue)

    @property
    def outputs(self) -> tuple[str, ...]:
        """Where the items go."""
        return self.settings.output or (str(self.folder.path / "items.jsonl"),)

    @property
    def is_selective(self) -> bool:
        """Whether the crawl leaves out duplicates, traps and what pages ask it to."""
        return self.site.parser is parse_page and not self.settings.all_urls

    @property
    def folder_urls(self) -> list[str]:
        """The start URLs whose folders limit the crawl, unless the user has said where to go."""
        settings = self.settings
        says_where = self.site.args.get("follow") or settings.include or settings.seeds
        if self.site.parser is not parse_page or settings.whole_site or says_where:
            return []
        return [request.url for request in self.start]

    def needs_session(self, request: StoredRequest) -> bool:
        """Say whether a login form in place of this page means that the session has ended."""
        return self.has_credentials and request.kind != "login"

    def move_to(self, folder: CrawlFolder) -> None:
        """Run in another folder than the one that the command names."""
        self.folder = folder

    def join(self, purpose: Purpose) -> None:
        """Take part in a run that has this purpose, as a trial only if that run is one."""
        self.purpose = replace(self.purpose, trial=purpose.trial)

    def label(self, command: list[str] | None, *, is_trial: bool = False) -> Label:
        """Describe the crawl for job.json, by which later commands find it."""
        options = self.site.args if self.site.parser is parse_page else {}
        follow = options.get("follow", "").split(",")
        return Label(
            self.folder.name,
            redact(self.folder.queue),
            command,
            from_here(self.file) if self.file and self.file != _file_of(parse_page) else "",
            is_trial,
            tuple(self.identity.starts[:100]),
            tuple(options.get("fields", ())),
            tuple(css.strip() for css in follow if css),
            tuple(output_digest(each) for each in self.outputs if each != STDOUT),
        )

    def check(self) -> None:
        """Find what would otherwise go wrong only after the crawl had begun."""
        settings = self.settings
        if settings.processes > 1 and not self.folder.backend.is_durable:
            raise UsageError(
                "several processes cannot share a queue in memory: use sqlite or Redis"
            )
        if settings.processes > 1 and not (self._parser_file and self._parser_file.is_file()):
            raise UsageError("other processes must import the parsers, so put them in a .py file")
        if settings.engine == "asyncio":
            require("aiohttp", "asyncio", "--engine asyncio")
        prepare_process(settings.engine)
        if settings.rendering:
            require("playwright", "render", "Rendering")
        if settings.pdf:
            require("pypdfium2", "pdf", "Reading PDFs")
        if settings.record or settings.replay:
            require("warcio", "warc", "Recording and replay")
        for output in settings.output:
            check_output(output)
        if settings.seeds:
            from crawler.seeds.reader import read_seeds

            read_seeds(settings.seeds)
        check_settings(settings)

    def request(self, start: str | Request) -> Request:
        """Return a start as a Request whose URL is complete and holds no password."""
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

    def _own_start(self) -> list[Request]:
        """Return where the site itself begins, whatever the command says."""
        starts = Settings.of(self.site.settings).start or self.site.start
        try:
            return [self.request(start) for start in starts]
        except UsageError:  # it has only a placeholder
            return []


def _with_content_options(site: Site, settings: Settings) -> Site:
    """Give a bare URL's parser the options that say what its items hold.

    Only those that are set become arguments, so each choice is a job of its own, with items that
    are all alike, and the job of a plain URL keeps its digest.
    """
    options = {"markdown": settings.markdown, "full_text": settings.full_text, "pdf": settings.pdf}
    chosen = [name for name, is_set in options.items() if is_set]
    if site.parser is not parse_page:
        if chosen:
            raise UsageError(
                f"--{chosen[0].replace('_', '-')} is for a bare URL; a site's own parsers say what "
                "its items hold, and can call page.main_text() and page.markdown()"
            )
        return site
    if any(map(is_markdown, settings.output)):
        chosen.insert(0, "markdown")
    if site.args.get("each") and {"markdown", "full_text"}.intersection(chosen):
        raise UsageError("--each gives parts of a page, but Markdown and --full-text give it whole")
    site = copy.copy(site)
    site.args = site.args | dict.fromkeys(chosen, True)
    return site


def _stop_limits(settings: Mapping[str, Any]) -> object:
    """Return the limits on pages, items and time, or None. It goes into stored digests."""
    pages, items, seconds = map(settings.get, ("max_pages", "max_items", "max_time"))
    return (
        pages if items is None and seconds is None else (pages, items, seconds and float(seconds))
    )


def _for_replay(settings: Settings, folder: str) -> Settings:
    """A replay is a crawl of its own inside the recorded one, so it disturbs no live run."""
    recording = settings.replay
    if not isinstance(recording, str):
        places = [Path(folder, "warc"), Path(folder, "trial", "warc")]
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
        queue=DEFAULT_BACKEND,
        proxy=(),
    )


def _login_page(url: str) -> str:
    """A redirect there shows that the session has ended, unless it is the site's home page."""
    page = url.partition("?")[0]
    return "" if page == f"{origin_of(url)}/" else page


def _has_async_hook(settings: Settings) -> bool:
    hooks = settings.before_request, settings.after_response, *settings.pipeline
    methods = [type(hook).__call__ for hook in hooks]  # a hook may be an object
    return any(map(inspect.iscoroutinefunction, [*hooks, *methods]))


def _has_credentials(settings: Settings) -> bool:
    given = settings.login, settings.cookie, settings.cookie_file, settings.auth, settings.bearer
    return any(given) or any(map(SECRET_HEADER.search, settings.headers))


def _file_of(parser: Parser) -> Path | None:
    name = getattr(parser, "__module__", "")
    file = getattr(shadowed.get(name) or sys.modules.get(name), "__file__", None)
    return Path(file) if file else None
