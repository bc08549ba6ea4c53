"""Gives a second chance to a server whose certificate has an unknown issuer.

The issuer may be an authority of the system or the environment, or an intermediate that the server
has left out. Neither is looked for until a handshake fails, so other crawls pay nothing. What is
found goes into a bundle that is used for that origin alone.
"""

import contextlib
import functools
import hashlib
import re
import ssl
import tempfile
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from fetcher.errors import FetchError
from fetcher.policy.addresses import bare_name
from fetcher.policy.authorities import further_authorities, in_file
from model.http import HttpRequest, HttpResponse
from model.settings import Settings
from support.urls import host_of, origin_of, resolve, split_credentials

MAX_ORIGINS = 20_000
MAX_SECONDS = 10.0  # for completing one chain
MAX_DOWNLOAD = 64 * 1024
MAX_REDIRECTS = 3
GIVE_UP_FOR = 60.0  # seconds
# OpenSSL, BoringSSL and Windows each have their own words for it.
_UNKNOWN_ISSUER = re.compile(
    "issuer certificate|self.signed certificate|untrusted root|chain is incomplete"
)


@dataclass
class _Origin:
    """What has been tried for one origin."""

    ca_file: str = ""
    has_tried_further: bool = False
    problem: str = ""  # why its chain could not be completed
    next_try: float = 0.0
    lock: threading.Lock = field(default_factory=threading.Lock)


class Trust:
    """The bundles of the origins that the first bundle does not do for. Threads may share it.

    `fetch` sends a request for a certificate, under the crawl's rules for addresses and proxies.
    """

    def __init__(
        self, settings: Settings, ca_file: str, fetch: Callable[[HttpRequest], HttpResponse]
    ) -> None:
        self._settings = settings
        self._ca_file = ca_file
        self._fetch = fetch
        self._origins: dict[str, _Origin] = {}
        self._folder: tempfile.TemporaryDirectory[str] | None = None
        self._lock = threading.Lock()

    def ca_file_for(self, url: str) -> str:
        """Return the origin's own bundle, or "" if it has needed none."""
        origin = self._origins.get(origin_of(url)) if self._origins else None
        return origin.ca_file if origin else ""

    def may_mend(self, error: Exception) -> bool:
        """Say whether the error is an unknown issuer. A user's transport has its own bundle."""
        is_ours = isinstance(self._settings.transport, str)
        return is_ours and type(error) is FetchError and bool(_UNKNOWN_ISSUER.search(str(error)))

    def mend(self, request: HttpRequest, error: Exception) -> HttpRequest:
        """Return the request with a bundle that it has not been tried with, or raise FetchError."""
        with self._lock:
            origin = self._origins.setdefault(origin_of(request.url), _Origin())
            if len(self._origins) > MAX_ORIGINS:
                del self._origins[next(iter(self._origins))]
        with origin.lock:  # the other requests for this origin wait for the answer
            if not origin.has_tried_further and self._further:
                origin.ca_file = self._bundle([])
            origin.has_tried_further = True
            if origin.ca_file == request.ca_file and time.monotonic() >= origin.next_try:
                origin.next_try = time.monotonic() + GIVE_UP_FOR
                try:
                    origin.ca_file = self._bundle(self._missing_links(request))
                    origin.problem = ""
                except (FetchError, TimeoutError) as problem:
                    origin.problem = f"; {str(problem) or 'completing its chain timed out'}"
            if origin.ca_file == request.ca_file:
                raise FetchError(f"{error}{origin.problem}")
            return replace(request, ca_file=origin.ca_file)

    def close(self) -> None:
        """Delete the bundles."""
        if self._folder:
            self._folder.cleanup()

    @functools.cached_property
    def _first(self) -> list[bytes]:
        return in_file(self._ca_file)

    @functools.cached_property
    def _further(self) -> list[bytes]:
        """The trusted authorities that the first bundle lacks. --ca-file leaves none."""
        found = set() if self._settings.ca_file else set(further_authorities())
        readable = []
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        for certificate in sorted(found.difference(self._first)):
            with contextlib.suppress(ssl.SSLError, ValueError):  # it would spoil the whole bundle
                context.load_verify_locations(cadata=certificate)
                readable.append(certificate)
        return readable

    def _bundle(self, links: list[bytes]) -> str:
        """Return a file of all the authorities and these intermediates. Origins may share it."""
        name = hashlib.sha256(b"".join(links)).hexdigest() + ".pem"
        try:
            with self._lock:
                self._folder = self._folder or tempfile.TemporaryDirectory(prefix="skitter-")
                path = Path(self._folder.name, name)
                if not path.exists():
                    certificates = self._first + self._further + links
                    path.write_text("".join(map(ssl.DER_cert_to_PEM_cert, certificates)), "ascii")
        except OSError as error:
            raise FetchError(f"cannot write a bundle of certificates: {error}") from None
        return str(path)

    def _missing_links(self, request: HttpRequest) -> list[bytes]:
        from fetcher.transports.curl import CurlHandle
        from fetcher.trust.chain import missing_links

        deadline = min(request.deadline, time.monotonic() + MAX_SECONDS)
        request = replace(request, deadline=deadline, timeout=min(request.timeout, MAX_SECONDS))
        # No transport shows the certificates of a handshake that failed, so libcurl makes another.
        peek = CurlHandle(self._ca_file).peek_at_certificates
        if self._settings.engine == "gevent":
            import gevent

            sent = gevent.get_hub().threadpool.apply(peek, [request])  # or it would block them all
        else:
            sent = peek(request)
        name, roots = bare_name(host_of(request.url)), self._first + self._further
        return missing_links(name, sent, roots, functools.partial(self._download, request))

    def _download(self, page: HttpRequest, location: str) -> bytes:
        url = page.url
        for _ in range(MAX_REDIRECTS + 1):
            url = split_credentials(resolve(url, location) or "")[0]
            if not url.startswith("http://"):
                raise FetchError("its URL is not an http one")
            request = HttpRequest(
                url,
                timeout=page.timeout,
                deadline=page.deadline,
                max_size=MAX_DOWNLOAD,
                proxy=page.proxy or None,
                is_private=True,
            )
            response = self._fetch(request)
            if response.status == 200:
                return response.body
            if not response.location:
                break
            location = response.location
        raise FetchError(f"HTTP {response.status}")
