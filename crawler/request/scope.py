"""Which URLs belong to the crawl, which hosts may see its credentials, and which may be private."""

import functools
import re
from collections import Counter
from collections.abc import Iterable, Mapping

from model.errors import UsageError
from model.reasons import EXCLUDED, OUT_OF_SCOPE
from model.settings import Settings
from persist.stores.store import Store
from support.urls import host_key, host_of, typed_url

MAX_URL = 16_384
MAX_REPEATS = 5  # of one path segment; numbers, as in /list/0/0/0, get four times as many
NOTE = "host "
SEED_HOST = "seed host "


class Scope:
    def __init__(self, settings: Settings, start_urls: Iterable[str], store: Store) -> None:
        self.guarded = True  # off when the crawl starts on private addresses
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
            self.name(typed_url(settings.sitemap))
        if settings.login:
            self._named.add(host_of(typed_url(settings.login.url)))
        self._lanes = {host.removeprefix("www.") for host in self._named}
        self._news = dict.fromkeys((NOTE + lane for lane in self._lanes), "1")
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

    def refusal(self, url: str, *, any_host: bool = False, is_link: bool = True) -> str:
        """Why the URL must be skipped, or ""."""
        if len(url) > MAX_URL:
            return f"the URL is longer than {MAX_URL:,} characters"
        if not any_host and not self._has(host_key(url)):
            return OUT_OF_SCOPE
        if self._exclude and any(pattern.search(url) for pattern in self._exclude):
            return EXCLUDED
        if self._include and is_link and not any(pattern.search(url) for pattern in self._include):
            return EXCLUDED
        if url.count("/") > MAX_REPEATS + 2 and _repeats_itself(url):
            return "the path repeats itself, as in a crawler trap"
        return ""

    def _has(self, lane: str) -> bool:
        return (
            lane in self._lanes
            or lane.endswith(self._suffixes)
            or bool(self._seed_schemes(lane) or self._seed_schemes(f"www.{lane}"))
        )

    def may_see_credentials(self, url: str) -> bool:
        """Only the hosts that the user started on, and not in the clear if that start was https."""
        lane = host_key(url)
        if self._trusted:
            return lane in (self._trusted if url.startswith("https:") else self._trusted_in_clear)
        schemes = self._seed_schemes(lane) | self._seed_schemes(f"www.{lane}")
        return bool(schemes) and (url.startswith("https:") or "http" in schemes)

    def must_be_public(self, url: str) -> bool:
        return (
            self.guarded
            and host_of(url) not in self._named
            and not self._seed_schemes(host_of(url))
        )

    def _look_up_seed(self, host: str) -> set[str]:
        """A million seeds can name a million hosts, so those stay in the store."""
        keys = [f"{SEED_HOST}{scheme}://{host}" for scheme in ("http", "https")]
        found = self._store.seen(keys) if self._has_seeds else ()
        return {key.removeprefix(SEED_HOST).partition(":")[0] for key in found}

    def name(self, url: str) -> None:
        """The user has typed this URL, so its host may be a private one."""
        self._named.add(host_of(url))

    def adopt(self, url: str) -> None:
        """A start URL has redirected here, so the crawl goes on here."""
        if not self._has(lane := host_key(url)):
            self._lanes.add(lane)
            self._news[NOTE + lane] = "1"

    def take_changes(self) -> dict[str, str]:
        return {name: self._news.pop(name) for name in list(self._news)}

    def restore(self, notes: Mapping[str, str]) -> None:
        self._lanes.update(name.removeprefix(NOTE) for name in notes if name.startswith(NOTE))


def _repeats_itself(url: str) -> bool:
    segments = Counter(url.partition("?")[0].split("/")[3:])
    return any(n > MAX_REPEATS * (4 if part.isdigit() else 1) for part, n in segments.items())
