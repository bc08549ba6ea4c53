"""The user's headers, cookies and passwords, and the hosts that may see them."""

import base64
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote_to_bytes

from fetcher.decoding import ACCEPT_ENCODING
from fetcher.policy.cookies import merge_cookies
from model.errors import UsageError
from model.settings import Settings

HARMLESS = ("user-agent", "accept", "accept-language")


@dataclass
class Credentials:
    """Settings are merged here once, so that a request only has to copy the result."""

    is_for: Callable[[str], bool]  # is this URL on a host that they were given for?
    public: dict[str, str]
    private: dict[str, str]
    auth: Any = None  # a `requests` auth object
    in_urls: dict[str, str] = field(default_factory=dict)  # origin -> Authorization

    @classmethod
    def of(
        cls, settings: Settings, is_for: Callable[[str], bool], passwords: Mapping[str, str]
    ) -> "Credentials":
        public = {
            "User-Agent": settings.user_agent,
            "Accept": "text/html,application/xhtml+xml,*/*;q=0.8",
            "Accept-Encoding": ACCEPT_ENCODING,
        }
        public.update({k: v for k, v in settings.headers.items() if k.lower() in HARMLESS})
        private = public.copy()
        private.update(settings.headers)
        private["Accept-Encoding"] = ACCEPT_ENCODING  # a header pasted from a browser offers more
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
            private["Authorization"], auth = basic(pair.encode()), None
        in_urls = {
            origin: basic(unquote_to_bytes(pair if ":" in pair else f"{pair}:"))
            for origin, pair in passwords.items()
        }
        return cls(is_for, public, private, auth, in_urls)


def basic(pair: bytes) -> str:
    return "Basic " + base64.b64encode(pair).decode()
