"""Makes one HTTP exchange: prepare a request, send it through a transport, read the response.

Cookies, decoding and limits are handled here, above the transport, so they are the same on all.
Redirects are not followed here: each hop goes back through the scheduler.
"""

import io
import string
import time
from collections.abc import Callable
from pathlib import Path
from typing import IO, TYPE_CHECKING
from urllib.parse import parse_qs, quote, unquote_plus, urlsplit

from msgspec.structs import replace

from fetcher.decoding import decode
from fetcher.errors import (
    FetchError,
    TransientError,
    cannot_save,
    explain,
    not_a_page,
    too_large,
    too_slow,
)
from fetcher.files import make_folder, save
from fetcher.policy import addresses
from fetcher.policy.authorities import first_bundle
from fetcher.policy.cookie_file import check_expiry, live_cookies
from fetcher.policy.cookies import Cookies, merge_cookies
from fetcher.policy.credentials import Credentials
from fetcher.policy.proxies import Proxies
from fetcher.policy.proxy_list import proxy_url
from fetcher.policy.referrer import referrer_for
from fetcher.sniffing import settle_type
from fetcher.transports.budget import make_budget, shortage_behind
from fetcher.transports.choosing import choose_transport, open_transport
from fetcher.trust.trust import Trust
from model.http import Headers, HttpRequest, HttpResponse, declared_type
from model.settings import Settings
from support.urls import host_of, origin_of

if TYPE_CHECKING:
    from fetcher.transports.aiohttp import AiohttpTransport

REDIRECTS = (301, 302, 303, 307, 308)


class Fetcher:
    """Turns an HttpRequest into an HttpResponse. All the workers of a process share one.

    `must_be_public` says whether a URL comes under the address rule. With --record, the responses
    are written to `recording_folder` as part of the run with this number.
    """

    def __init__(
        self,
        settings: Settings,
        credentials: Credentials,
        must_be_public: Callable[[str], bool],
        recording_folder: Path = Path("warc"),
        run: int = 0,
    ) -> None:
        self.settings = settings
        self.credentials = credentials
        self.proxies = Proxies(settings.proxy)
        self.cookies = Cookies(live_cookies(settings.cookie_file) if settings.cookie_file else ())
        self._must_be_public = must_be_public
        self._ca_file = first_bundle(settings)
        self._trust = Trust(settings, self._ca_file, self._fetch_certificate)

        kind = choose_transport(settings)
        self.budget = make_budget(settings, kind.cost)
        self._checks_addresses = kind.checks_addresses
        self._transport = open_transport(kind, settings, self._ca_file, self.budget.idle)
        if credentials.auth:
            from fetcher.transports.bridge import AuthTransport

            self._transport = AuthTransport(self._transport, credentials, self._ca_file)
        # True if aiohttp cannot do the sending, so that the asyncio engine needs a thread for it.
        self.must_block = not kind.is_ordinary or bool(credentials.auth) or self.proxies.has_socks
        self._awaited: AiohttpTransport | None = None

        self._recorder = None
        if settings.record:
            from fetcher.transports.warc import Recorder

            self._recorder = Recorder(recording_folder, run)

    def prepare(self, request: HttpRequest) -> HttpRequest:
        """Add credentials, cookies, the proxy, the address rule and the default limits."""
        url = request.url.partition("#")[0]
        proxy = ""
        if request.proxy:
            proxy = proxy_url(request.proxy, "a request's proxy")
        elif request.proxy is None and self.proxies.in_use:
            proxy = self.proxies.pick(url)
        must_be_public = self._must_be_public(url)
        if must_be_public:
            addresses.check_name(host_of(url))
        return replace(
            request,
            url=url,
            headers=self._headers_for(url, request),
            proxy=proxy,
            public_only=must_be_public and not proxy,  # the user chose the proxy, wherever it is
            timeout=request.timeout or self.settings.timeout,
            max_size=request.max_size or self.settings.max_size,
            ca_file=self._trust.ca_file_for(url),
        )

    def _headers_for(self, url: str, request: HttpRequest) -> dict[str, str]:
        credentials = self.credentials
        headers = dict(credentials.private if credentials.is_for(url) else credentials.public)
        if credentials.in_urls and origin_of(url) in credentials.in_urls:
            headers["Authorization"] = credentials.in_urls[origin_of(url)]
        for name, value in request.headers.items():
            headers[name.title()] = value  # one spelling, so that it replaces the default
        if request.referrer and (referrer := referrer_for(request.referrer, url)):
            headers.setdefault("Referer", referrer)
        if request.body:
            headers["Content-Length"] = str(len(request.body))
        if self.cookies.in_use and (cookies := self.cookies.header(url)):
            headers["Cookie"] = merge_cookies(headers.get("Cookie", ""), cookies)
        return headers

    def fetch(self, request: HttpRequest) -> HttpResponse:
        """Send a prepared request. Any status is a response, and no answer is a FetchError."""
        started = time.monotonic()
        request = _start(request, started)
        try:
            if request.public_only and not self._checks_addresses:
                addresses.public_addresses(addresses.bare_name(host_of(request.url)), None)
            raw = self._transport.send(request)
        except (FetchError, OSError) as error:
            problem = shortage_behind(error) or explain(request, error)
        else:
            return self._read(request, raw, started)
        if not self._trust.may_mend(problem):
            raise problem
        return self.fetch(self._trust.mend(request, problem))  # nothing has been sent yet

    async def fetch_async(self, request: HttpRequest) -> HttpResponse:
        """Do as `fetch` does, but await the network."""
        import asyncio

        if self.must_block:
            return await asyncio.to_thread(self.fetch, request)
        if self._awaited is None:
            from fetcher.transports.aiohttp import AiohttpTransport

            self._awaited = AiohttpTransport(self._ca_file, self.budget.idle, self._transport)
        started = time.monotonic()
        request = _start(request, started)
        try:
            raw = await self._awaited.send(request)
        except (FetchError, OSError) as error:
            problem = shortage_behind(error) or explain(request, error)
        else:
            return self._read(request, raw, started)
        if not self._trust.may_mend(problem):
            raise problem
        return await self.fetch_async(await asyncio.to_thread(self._trust.mend, request, problem))

    def _fetch_certificate(self, request: HttpRequest) -> HttpResponse:
        """A certificate is public, so its request has no credentials or cookies."""
        return self.fetch(replace(self.prepare(request), headers=self.credentials.public))

    def _read(self, request: HttpRequest, raw: HttpResponse, started: float) -> HttpResponse:
        """Take the cookies from a transport's response, and decode its body within the limits."""
        status, headers = raw.status, raw.headers
        if not isinstance(headers, Headers):  # a user's transport may give any mapping
            headers = Headers.of(headers.items())
        with raw.stream or io.BytesIO(raw.body) as stream:
            if status == 407:
                raise TransientError("the proxy refused its credentials (HTTP 407)")
            if "set-cookie" in headers:
                self.cookies.receive(request.url, headers.get_all("set-cookie"))
            sent_type = headers.get("content-type", "")
            if not sent_type or declared_type(sent_type) != sent_type:
                settle_type(request, headers, stream)
            if not request.wants_body(status, headers):
                if not request.wants_type(status, headers):
                    raise not_a_page(headers)
                raise too_large(request)
            body, path = _read_body(request, status, headers, stream)
        location = None
        if status in REDIRECTS and "location" in headers:
            # Whatever bytes the server sent are the bytes it expects back.
            sent = headers.get_all("location")[0].encode("latin-1", "replace")
            location = quote(sent, string.punctuation + " \t")
            if request.original_url:
                location = _without_added_parameters(location, request)
        seconds = time.monotonic() - started
        response = HttpResponse(request.url, status, headers, body, location, path, seconds)
        if self._recorder:
            self._recorder.write(request, response)
        return response

    async def close_async(self) -> None:
        """Close the connections that belong to the event loop. Call it on that loop."""
        if self._awaited:
            await self._awaited.close()

    def close(self) -> None:
        if self._recorder:
            self._recorder.close()
        self._transport.close()
        self._trust.close()


def _start(request: HttpRequest, now: float) -> HttpRequest:
    if request.save_under:
        make_folder(request.save_under)  # a transport buffers a large download in it
    return request if request.deadline else replace(request, deadline=now + request.timeout)


def _without_added_parameters(location: str, request: HttpRequest) -> str:
    """Take out what a hook added to the query and the server echoed, as it may be a secret."""
    sent, original = (
        parse_qs(urlsplit(url).query, True) for url in (request.url, request.original_url)
    )
    added = sent.keys() - original.keys()
    path, _, query = location.partition("#")[0].partition("?")
    kept = [pair for pair in query.split("&") if unquote_plus(pair.partition("=")[0]) not in added]
    return f"{path}?{'&'.join(kept)}" if any(kept) else path


def _read_body(
    request: HttpRequest, status: int, headers: Headers, stream: IO[bytes]
) -> tuple[bytes, Path | None]:
    """Return the decoded body, or else the file that it was saved in."""
    try:
        if request.save_under and 200 <= status < 300:
            return b"", save(request, headers, stream, request.save_under)
        if "content-encoding" in headers:
            return b"".join(decode(request, headers, stream)), None
        if stream.seek(0, io.SEEK_END) > request.max_size:
            raise too_large(request)
        stream.seek(0)
        return stream.read(), None
    except TransientError:
        if status < 300:
            raise
        return b"", None  # the body is damaged, but nobody needs that of a redirect or an error
    except TimeoutError:
        raise too_slow(request) from None
    except OSError as error:
        raise shortage_behind(error) or cannot_save(error) from None


def check_settings(settings: Settings) -> None:
    """Raise now for whatever would keep a Fetcher from being made, in this process or another."""
    choose_transport(settings)
    first_bundle(settings)
    Credentials.of(settings, bool, {})
    Proxies(settings.proxy)
    if settings.cookie_file and not settings.replay:  # a replay sends nothing
        check_expiry(settings.cookie_file)
