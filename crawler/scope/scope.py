"""Which URLs belong to the crawl, which hosts may see its credentials, and which may be private."""

import functools
import re
from collections import Counter
from collections.abc import Iterable, Mapping

from crawler.scope.start_folders import StartFolders
from model.errors import UsageError
from model.reasons import EXCLUDED, OUT_OF_SCOPE, OUTSIDE_FOLDER
from model.settings import Settings
from persist.stores.store import Store
from support.urls import host_key, host_of, typed_url

MAX_URL = 16_384
MAX_REPEATS = 5  # of one path segment; numbers, as in /list/0/0/0, get four times as many
ADOPTED_HOST = "host "  # with a host's name, the metadata that puts it in the scope
SEED_HOST = "seed host "  # with an origin, the key that marks it as a seed's


class Scope:
    """The hosts and URLs that a crawl may visit. A host and its www. twin count as one site."""

    def __init__(
        self,
        settings: Settings,
        start_urls: Iterable[str],
        store: Store,
        folder_urls: Iterable[str] = (),
    ) -> None:
        self._folders = StartFolders(folder_urls)
        self._is_guarded = True
        self._store = store
        self._include = [re.compile(pattern) for pattern in settings.include]
        self._exclude = [re.compile(pattern) for pattern in settings.exclude]
        self._has_seeds = bool(settings.seeds)
        self._named = {host_of(url) for url in start_urls}
        self._trusted = {host_key(url) for url in start_urls}
        self._trusted_in_clear = {host_key(url) for url in start_urls if url.startswith("http:")}
        self._suffixes: tuple[str, ...] = ()
        for host in settings.allow_host:
            self._allow(host)
        if isinstance(settings.sitemap, str):
            self.allow_named_host(typed_url(settings.sitemap))
        if settings.login:
            self._named.add(host_of(typed_url(settings.login.url)))
        self._sites = {host.removeprefix("www.") for host in self._named}
        self._changes = dict.fromkeys((ADOPTED_HOST + site for site in self._sites), "1")
        self._seed_schemes = functools.lru_cache(10_000)(self._look_up_seed)

    def _allow(self, pattern: str) -> None:
        if pattern == "*":
            self._suffixes += ("",)
            return
        name = pattern.removeprefix("*.")
        try:
            host = host_of(typed_url(name if "://" in name else f"https://{name}"))
        except UsageError:
            host = "*"
        if "*" in host:
            raise UsageError(f"{pattern!r} is not a host. Use example.com, *.example.com or *.")
        self._named.add(host)
        if name != pattern:
            self._suffixes += (f".{host}",)

    def skip_reason(
        self,
        url: str,
        *,
        any_host: bool = False,
        is_link: bool = True,
        args: Mapping[str, object] | None = None,
    ) -> str:
        """Return why the URL must be skipped, or ""."""
        if len(url) > MAX_URL:
            return f"the URL is longer than {MAX_URL:,} characters"
        if not any_host and not self._has(host_key(url)):
            return OUT_OF_SCOPE
        if not any_host and not self._folders.has(url, args):
            return OUTSIDE_FOLDER
        if self._exclude and any(pattern.search(url) for pattern in self._exclude):
            return EXCLUDED
        if self._include and is_link and not any(pattern.search(url) for pattern in self._include):
            return EXCLUDED
        if url.count("/") > MAX_REPEATS + 2 and _repeats_itself(url):
            return "the path repeats itself, as in a crawler trap"
        return ""

    def _has(self, site: str) -> bool:
        return (
            site in self._sites
            or site.endswith(self._suffixes)
            or bool(self._seed_schemes(site) or self._seed_schemes(f"www.{site}"))
        )

    def may_see_credentials(self, url: str) -> bool:
        """Say whether the URL is on a start host, and not in the clear if that start was https."""
        site = host_key(url)
        if self._trusted:
            return site in (self._trusted if url.startswith("https:") else self._trusted_in_clear)
        schemes = self._seed_schemes(site) | self._seed_schemes(f"www.{site}")
        return bool(schemes) and (url.startswith("https:") or "http" in schemes)

    def allow_private_addresses(self) -> None:
        """Lift the address rule, for a crawl that starts on private addresses."""
        self._is_guarded = False

    def must_be_public(self, url: str) -> bool:
        """Say whether the address rule holds for the URL. A host that the user named is exempt."""
        return (
            self._is_guarded
            and host_of(url) not in self._named
            and not self._seed_schemes(host_of(url))
        )

    def _look_up_seed(self, host: str) -> set[str]:
        """Ask the store, since a million seeds can name a million hosts."""
        keys = [f"{SEED_HOST}{scheme}://{host}" for scheme in ("http", "https")]
        found = self._store.seen(keys) if self._has_seeds else ()
        return {key.removeprefix(SEED_HOST).partition(":")[0] for key in found}

    def allow_named_host(self, url: str) -> None:
        """Let the URL's host be a private one, since the user has typed it."""
        self._named.add(host_of(url))

    def adopt(self, start: str, url: str) -> None:
        """Add the URL's host and folder to the scope, since a start URL has redirected there."""
        self._folders.move(start, url)
        if not self._has(site := host_key(url)):
            self._sites.add(site)
            self._changes[ADOPTED_HOST + site] = "1"

    def take_changes(self) -> dict[str, str]:
        """Return what has joined the scope since the last call, as metadata."""
        hosts = {name: self._changes.pop(name) for name in list(self._changes)}
        return hosts | self._folders.take_changes()

    def restore(self, metadata: Mapping[str, str]) -> None:
        """Take in what an earlier process or another node has added."""
        self._folders.restore(metadata)
        self._sites.update(
            name.removeprefix(ADOPTED_HOST) for name in metadata if name.startswith(ADOPTED_HOST)
        )


def _repeats_itself(url: str) -> bool:
    segments = Counter(url.partition("?")[0].split("/")[3:])
    return any(n > MAX_REPEATS * (4 if part.isdigit() else 1) for part, n in segments.items())
