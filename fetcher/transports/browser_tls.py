"""--transport browser-tls: libcurl with Chrome's TLS and HTTP/2 handshakes, from curl_cffi.

It is the default transport with another kind of handle. curl_cffi has a libcurl of its own, whose
options have the same numbers as pycurl's, so only the differences are here.
"""

import re
import time
from typing import cast
from urllib.parse import urlsplit

import pycurl
from curl_cffi import Curl, CurlError, CurlHttpVersion, CurlOpt
from curl_cffi.curl import CURL_WRITEFUNC_ERROR
from curl_cffi.requests.impersonate import DEFAULT_CHROME
from msgspec.structs import replace

from fetcher.policy import addresses
from fetcher.policy.credentials import DEFAULT_HEADERS
from fetcher.transports.curl import CurlHandle, CurlTransport
from model.errors import SkitterError
from model.http import HttpRequest
from model.settings import Settings
from support.urls import origin_of

LOOKUP_SECONDS = 60.0  # for which a name's addresses are used, as in libcurl's own cache


def make_transport(settings: Settings, ca_file: str, max_idle: int) -> CurlTransport:
    """Make the default transport, but with handles that act as Chrome."""
    on_gevent = settings.engine == "gevent"
    # A handshake that did not offer HTTP/2 would not be Chrome's.
    return CurlTransport(lambda: ChromeHandle(ca_file, on_gevent), max_idle, prefers_http2=True)


class ChromeHandle(CurlHandle):
    """A handle that greets a server as Chrome does, and sends Chrome's headers in their order."""

    def __init__(self, ca_file: str, on_gevent: bool) -> None:
        self._chrome = Curl()
        self._on_gevent = on_gevent
        self._pinned = ""  # the name:port whose addresses libcurl was last given
        self._addresses: list[str] = []
        self._addresses_expire = 0.0
        super().__init__(ca_file, cast(pycurl.Curl, self._chrome))
        if self._chrome.impersonate(DEFAULT_CHROME):
            raise SkitterError(f"curl_cffi cannot act as {DEFAULT_CHROME}. Install it again.")
        # Unlike libcurl, Chrome never asks a server without TLS to switch to HTTP/2.
        self._chrome.setopt(CurlOpt.HTTP_VERSION, CurlHttpVersion.V2TLS)

    def _configure(self, request: HttpRequest) -> None:
        # curl_cffi frees the headers, the body and the callbacks after each transfer, and it adds
        # to a list of headers instead of replacing it. So each transfer starts from nothing.
        self._chrome.clean_handles_and_buffers()
        self._last_options = None
        # Chrome's headers take the place of our defaults, but not of what the user has set.
        headers = {
            name: value
            for name, value in request.headers.items()
            if value != DEFAULT_HEADERS.get(name)
        }
        if referrer := headers.get("Referer"):  # Chrome's default says that the URL was typed
            is_same = referrer.startswith(origin_of(request.url) + "/")
            headers.setdefault("Sec-Fetch-Site", "same-origin" if is_same else "cross-site")
        super()._configure(replace(request, headers=headers, public_only=False))
        self._chrome.setopt(CurlOpt.POSTFIELDSIZE, len(request.body))
        self._chrome.setopt(CurlOpt.HEADERFUNCTION, self._take_header)
        self._chrome.setopt(CurlOpt.WRITEFUNCTION, self._take_chunk)
        if request.public_only:
            self._pin_addresses(request.url)

    def _pin_addresses(self, url: str) -> None:
        """Apply the address rule. curl_cffi has no callback for a socket that is being opened.

        So the name is looked up here, and libcurl is given its public addresses as an entry that
        never expires. libcurl then makes no look-up of its own, which could get another answer.
        """
        parts = urlsplit(url)
        name = parts.hostname or ""
        port = parts.port or (443 if parts.scheme == "https" else 80)
        target = f"{_bracketed(name)}:{port}"
        if target != self._pinned or time.monotonic() > self._addresses_expire:
            self._addresses = [_bracketed(each) for each in addresses.public_addresses(name, port)]
            self._addresses_expire = time.monotonic() + LOOKUP_SECONDS
        entries = [f"-{self._pinned}"] if self._pinned else []  # "-" removes the last entry
        self._chrome.setopt(CurlOpt.RESOLVE, [*entries, f"{target}:{','.join(self._addresses)}"])
        self._pinned = target

    def _take_header(self, line: bytes) -> int:
        self._header_lines.append(line)
        return len(line)

    def _take_chunk(self, chunk: bytes) -> int:
        """curl_cffi goes on after a short count, so it needs the explicit code for stopping."""
        return len(chunk) if self._write(chunk) == len(chunk) else CURL_WRITEFUNC_ERROR

    def _perform(self) -> tuple[int, str]:
        if not self._on_gevent:
            return self._perform_blocking()
        import gevent

        # libcurl would block every greenlet, so it runs on a real thread while this one waits.
        threads = gevent.get_hub().threadpool
        if len(threads) >= threads.maxsize:
            threads.maxsize += 1  # gevent's default of ten would limit the requests in flight
        result: tuple[int, str] = threads.apply(self._perform_blocking)
        return result

    def _perform_blocking(self) -> tuple[int, str]:
        try:
            self._chrome.perform()
        except CurlError as error:
            # curl_cffi wraps libcurl's message in advice for programmers.
            return error.code, re.sub(r"^Failed to .*?\) |\.? See https://curl.*", "", str(error))
        return pycurl.E_OK, ""


def _bracketed(address: str) -> str:
    return f"[{address}]" if ":" in address else address
