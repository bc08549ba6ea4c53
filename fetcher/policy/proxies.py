"""Which proxy a request goes through. Once one is wanted, there is no direct connection."""

import functools
import itertools
import time
import urllib.request
from collections.abc import Sequence

from fetcher.errors import FetchError, TransientError
from fetcher.policy.proxy_list import proxy_url, read_proxies
from support.urls import origin_of

REST = 30.0  # seconds for which a proxy is left out after it has failed


class Proxies:
    """The user's proxies, used in rotation, or else those that the environment names."""

    def __init__(self, given: Sequence[str]) -> None:
        """Each entry is a proxy's URL, or a file that lists some."""
        self.listed = [proxy for entry in given for proxy in read_proxies(entry)]
        self._picks = itertools.count()
        self._resting: dict[str, float] = {}
        variables = urllib.request.getproxies()
        every = self.listed or [
            variables[key] for key in ("http", "https", "all") if key in variables
        ]
        self.in_use = bool(every)
        self.has_socks = any(proxy.startswith("socks") for proxy in every)
        self._from_environment = functools.lru_cache(4096)(_from_environment)

    def pick(self, url: str) -> str:
        """Return the next proxy that is not resting, or "" for a direct connection."""
        if not self.listed:
            return self._from_environment(origin_of(url))
        choices = self.working() or self.listed
        return choices[next(self._picks) % len(choices)]

    def is_for_origin(self, proxy: str | None, url: str) -> bool:
        """Say whether the environment has chosen this proxy, or none, for the URL's origin only."""
        return not self.listed and proxy == self._from_environment(origin_of(url))

    def working(self) -> list[str]:
        """Return the listed proxies that are not resting."""
        now = time.monotonic()
        return [proxy for proxy in self.listed if self._resting.get(proxy, 0.0) <= now]

    def blame(self, proxy: str, error: FetchError) -> bool:
        """Rest the proxy if the fault may be its own. Return whether another is worth trying."""
        if proxy not in self.listed or not isinstance(error, TransientError):
            return False
        self._resting[proxy] = time.monotonic() + REST
        return bool(self.working())


def _from_environment(origin: str) -> str:
    from requests.utils import get_environ_proxies, select_proxy

    proxy = select_proxy(origin, get_environ_proxies(origin))
    return proxy_url(proxy, "the proxy in the environment") if proxy else ""
