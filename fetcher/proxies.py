"""Which proxy a request goes through. Once one is wanted, there is no direct connection."""

import functools
import itertools
import time
import urllib.request
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import urlsplit

from requests.utils import get_environ_proxies, select_proxy

from fetcher.call import FetchError, TransientError
from model.errors import UsageError
from model.text import redact
from model.urls import origin_of

REST = 30.0
SCHEMES = ("http", "https", "socks4", "socks4a", "socks5", "socks5h")


class Proxies:
    def __init__(self, given: Sequence[str]) -> None:
        """Each entry is a proxy's URL, or a file that lists some."""
        self.listed = [proxy for entry in given for proxy in _expand(entry)]
        self._turn = itertools.count()
        self._resting: dict[str, float] = {}
        variables = urllib.request.getproxies()
        every = self.listed or [
            variables[key] for key in ("http", "https", "all") if key in variables
        ]
        self.in_use = bool(every)
        self.has_socks = any(proxy.startswith("socks") for proxy in every)
        self._from_environment = functools.lru_cache(4096)(_from_environment)

    def pick(self, url: str) -> str:
        """The next proxy in turn that is not resting, or "" for a direct connection."""
        if not self.listed:
            return self._from_environment(origin_of(url)) if self.in_use else ""
        choices = self.working() or self.listed
        return choices[next(self._turn) % len(choices)]

    def working(self) -> list[str]:
        now = time.monotonic()
        return [proxy for proxy in self.listed if self._resting.get(proxy, 0.0) <= now]

    def blame(self, proxy: str, error: FetchError) -> bool:
        """Rest the proxy if the fault may be its own. Return whether another is worth trying."""
        if proxy not in self.listed or not isinstance(error, TransientError):
            return False
        self._resting[proxy] = time.monotonic() + REST
        return bool(self.working())


def _from_environment(origin: str) -> str:
    proxy = select_proxy(origin, get_environ_proxies(origin))
    return _checked(proxy) if proxy else ""


def _expand(entry: str) -> list[str]:
    if "://" in entry or not Path(entry).exists():
        if "://" not in entry and ":" not in entry:
            raise UsageError(f"proxy {entry!r} is neither a file nor a URL with a port")
        return [_checked(entry)]
    from model.textfile import read_lines

    proxies = []
    for number, line in enumerate(read_lines(entry), 1):
        if line.strip() and not line.lstrip().startswith("#"):
            try:
                proxies.append(_checked(line.strip(), needs_port=True))
            except UsageError as error:
                raise UsageError(f"{entry}, line {number}: {error}") from None
    if not proxies:
        raise UsageError(f"{entry} lists no proxy")
    return proxies


def _checked(proxy: str, *, needs_port: bool = False) -> str:
    url = proxy if "://" in proxy else f"http://{proxy}"
    try:
        parts = urlsplit(url)
        has_port = parts.port is not None or not needs_port or "://" in proxy
        if parts.scheme in SCHEMES and parts.hostname and has_port and " " not in url:
            return parts.geturl()
    except ValueError:
        url = ":".join(url.split(":")[:3])  # what follows a port may be a password
    raise UsageError(f"{redact(url)!r} is not a proxy URL such as http://user:password@host:8080")
