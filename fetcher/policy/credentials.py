"""The user's headers, cookies and passwords, and the hosts that may see them."""

import base64
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from urllib.parse import unquote_to_bytes

from fetcher.policy.cookies import merge_cookies
from model.errors import UsageError
from model.settings import Settings

DEFAULT_HEADERS = {
    "User-Agent": Settings().user_agent,
    "Accept": "text/html,application/xhtml+xml,*/*;q=0.8",
    "Accept-Encoding": "gzip, deflate, br",
}
HARMLESS = ("user-agent", "accept", "accept-language")  # any host may see these


@dataclass
class Credentials:
    """The headers for each kind of host. They are merged once, so a request only copies them."""

    is_for: Callable[[str], bool]  # is this URL on a host that they were given for?
    public: dict[str, str]  # the headers for any other host
    private: dict[str, str]  # the headers for those hosts
    auth: object = None  # a `requests` auth object
    in_urls: dict[str, str] = field(default_factory=dict)  # origin -> Authorization

    @classmethod
    def of(
        cls, settings: Settings, is_for: Callable[[str], bool], passwords: Mapping[str, str]
    ) -> "Credentials":
        """Merge the settings, and the passwords that were taken out of URLs, by origin."""
        public = DEFAULT_HEADERS | {"User-Agent": settings.user_agent}
        public.update({k: v for k, v in settings.headers.items() if k.lower() in HARMLESS})
        private = public | settings.headers
        # A header pasted from a browser may offer an encoding that we cannot decode.
        private["Accept-Encoding"] = public["Accept-Encoding"]
        if any("=" not in cookie for cookie in settings.cookie):
            raise UsageError("a cookie must look like name=value. For a file, use --cookie-file.")
        if settings.cookie:
            private["Cookie"] = merge_cookies(private.get("Cookie", ""), "; ".join(settings.cookie))
        auth = settings.auth
        if settings.bearer:
            private["Authorization"] = f"Bearer {settings.bearer.strip()}"
        if auth and not callable(auth):
            pair = auth if isinstance(auth, str) else ":".join(auth)
            if ":" not in pair:
                raise UsageError("auth must look like user:password")
            private["Authorization"] = basic(pair.encode())
            auth = None
        in_urls = {
            origin: basic(unquote_to_bytes(pair if ":" in pair else f"{pair}:"))
            for origin, pair in passwords.items()
        }
        return cls(is_for, public, private, auth, in_urls)


def basic(pair: bytes) -> str:
    """Return the Authorization header for user:password."""
    return "Basic " + base64.b64encode(pair).decode()
