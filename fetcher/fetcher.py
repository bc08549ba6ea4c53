"""Makes one exchange: prepare the call, send it through an adapter, read the reply.

Cookies, decoding and limits sit here, above the adapter, so every transport behaves alike.
Redirects are not followed here: each hop goes back through the scheduler.
"""

import os
import ssl
import string
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

import requests
import urllib3
from msgspec.structs import asdict, replace
from requests.adapters import BaseAdapter
from requests.hooks import dispatch_hook
from requests.structures import CaseInsensitiveDict

from fetcher.body import read_body
from fetcher.errors import FetchError, TransientError
from fetcher.policy import addresses
from fetcher.policy.cookie_file import check_expiry, live_cookies
from fetcher.policy.cookies import Cookies, merge_cookies
from fetcher.policy.credentials import Credentials
from fetcher.policy.proxies import Proxies
from fetcher.prepared import HttpRequest as Prepared
from fetcher.prepared import explain
from fetcher.transports.budget import CURL_COST, PYTHON_COST, make_budget, shortage_behind
from fetcher.transports.spool import Spool
from model.errors import SkitterError, UsageError
from model.http import Headers, HttpRequest, HttpResponse
from model.settings import Settings
from support.urls import host_of, origin_of

if TYPE_CHECKING:
    from fetcher.transports.aiohttp import AiohttpTransport

REDIRECTS = (301, 302, 303, 307, 308)


class Fetcher:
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
        self.cookies = Cookies()
        self.proxies = Proxies(settings.proxy)
        self.ca_file = _ca_file(settings)
        self.budget = make_budget(settings, CURL_COST if _uses_curl(settings) else PYTHON_COST)
        self.adapter = settings.adapter or _adapter(settings, self.ca_file, self.budget.idle)
        self.on_reply: Callable[[Prepared, HttpResponse], None] | None = None
        self._aiohttp: AiohttpTransport | None = None
        self._must_be_public = must_be_public
        for cookie in live_cookies(settings.cookie_file) if settings.cookie_file else ():
            self.cookies.add(cookie)

        self._close_recorder: Callable[[], None] = lambda: None
        if settings.replay:
            from fetcher.transports.warc import Replay

            self.adapter = Replay(Path(str(settings.replay)))
        elif settings.record:
            from fetcher.transports.warc import Recorder

            recorder = Recorder(recording_folder, run)
            self.on_reply, self._close_recorder = recorder.write, recorder.close

    def prepare(self, request: HttpRequest) -> HttpRequest:
        """Add credentials, cookies, the proxy, the address rule and the default limits."""
        url, credentials = request.url.partition("#")[0], self.credentials
        headers = (credentials.private if credentials.is_for(url) else credentials.public).copy()
        if credentials.in_urls and origin_of(url) in credentials.in_urls:
            headers["Authorization"] = credentials.in_urls[origin_of(url)]
        for name, value in request.headers.items():
            headers[name.title()] = value
        if request.body:
            headers["Content-Length"] = str(len(request.body))
        if cookies := self.cookies.header(url):
            headers["Cookie"] = merge_cookies(headers.get("Cookie", ""), cookies)
        proxy = self.proxies.pick(url) if request.proxy is None else request.proxy
        must_be_public = self._must_be_public(url)
        if must_be_public:
            addresses.check_name(host_of(url))
        return replace(
            request,
            url=url,
            headers=headers,
            proxy=proxy,
            public_only=must_be_public and not proxy,  # the user chose the proxy, wherever it is
            timeout=request.timeout or self.settings.timeout,
            max_size=request.max_size or self.settings.max_size,
        )

    def fetch(self, request: HttpRequest) -> HttpResponse:
        call = _started(request)
        try:
            with self._send(call) as response:
                return self.read(call, response)
        except (FetchError, OSError, urllib3.exceptions.HTTPError) as error:
            raise _reported(call, error) from None

    async def fetch_async(self, request: HttpRequest) -> HttpResponse:
        if self._aiohttp is None:
            from fetcher.transports.aiohttp import AiohttpTransport

            self._aiohttp = AiohttpTransport(self.ca_file, self.budget.idle)
        call = _started(request)
        try:
            if (response := await self._aiohttp.send(call)) is not None:
                with response:
                    return self.read(call, response)
        except (FetchError, OSError) as error:
            raise _reported(call, error) from None
        import asyncio

        return await asyncio.to_thread(self.fetch, replace(request, deadline=call.deadline))

    @property
    def must_block(self) -> bool:
        """There is no awaiting a `requests` adapter or auth object, and aiohttp has no SOCKS."""
        return (
            bool(self.settings.adapter or self.settings.replay)
            or self.credentials.auth is not None
            or self.proxies.has_socks
        )

    def _send(self, call: Prepared) -> requests.Response:
        if self.credentials.auth or not hasattr(self.adapter, "takes_plain_headers"):
            call.headers = CaseInsensitiveDict(call.headers)
        if self.credentials.auth and self.credentials.is_for(call.url):
            call._cookies = requests.cookies.RequestsCookieJar()
            call.prepare_auth(self.credentials.auth)
        if self.settings.adapter and call.public_only:
            try:  # there is no seeing where another's adapter connects, so ask beforehand
                addresses.public_addresses(addresses.bare_name(host_of(call.url)), None)
            except (OSError, UnicodeError) as error:
                raise explain(call, error) from None
        options: dict[str, Any] = {
            "stream": True,
            "timeout": call.time_left(),
            "verify": self.ca_file,
            "proxies": {"all": call.proxy} if call.proxy else {},
        }
        response = self.adapter.send(call, **options)
        if call.hooks["response"]:
            return dispatch_hook("response", call.hooks, response, **options)
        return response

    def read(self, call: Prepared, response: requests.Response) -> HttpResponse:
        status, headers = response.status_code, response.headers
        reply = HttpResponse(call.url, status, Headers.of(headers.items()))
        if status == 407:
            raise TransientError("the proxy refused its credentials (HTTP 407)")
        if "set-cookie" in headers:
            self.cookies.receive(call.url, _values(response, "set-cookie"))
        if status in REDIRECTS and "location" in headers:
            # Whatever bytes the server sent are the bytes it expects back.
            sent = _values(response, "location")[0].encode("latin-1", "replace")
            reply.location = quote(sent, string.punctuation + " \t")
        if not isinstance(response, Spool):  # which has done so before it took the body
            call.check_headers(status, headers)
        try:
            if call.save_under and 200 <= status < 300:
                from fetcher.files import save

                reply.path = save(call, headers, read_body(call, response), call.save_under)
            else:
                reply.body = b"".join(read_body(call, response))
        except TransientError:
            if status < 300 or time.monotonic() > call.deadline:
                raise  # otherwise nobody needs the body of a redirect or an error
        reply.seconds = time.monotonic() - call.started
        if self.on_reply:
            self.on_reply(call, reply)
        return reply

    async def close_async(self) -> None:
        if self._aiohttp:
            await self._aiohttp.close()

    def close(self) -> None:
        self._close_recorder()
        if not self.settings.adapter:
            self.adapter.close()


def check_settings(settings: Settings) -> None:
    """Raise now for whatever would keep a Fetcher from being made."""
    _ca_file(settings)
    Credentials.of(settings, bool, {})
    Proxies(settings.proxy)
    if settings.cookie_file and not settings.replay:  # a replay sends nothing
        check_expiry(settings.cookie_file)


def _started(request: HttpRequest) -> Prepared:
    call = Prepared()
    vars(call).update(asdict(request), body=request.body or None, headers=request.headers.copy())
    call.start()
    return call


def _reported(call: Prepared, error: Exception) -> Exception:
    """The error as the crawler is to see it."""
    if shortage := shortage_behind(error):
        return shortage
    if isinstance(error, requests.RequestException | urllib3.exceptions.HTTPError):
        return explain(call, error)
    if isinstance(error, OSError):  # the adapters have their own errors for sockets
        return SkitterError(
            f"cannot save a download: {error.strerror or error}. The same command will resume."
        )
    return error


def _values(response: requests.Response, name: str) -> list[str]:
    """A header's lines. `response.headers` joins them with commas, which cookies contain."""
    if isinstance(response, Spool):
        return [value for key, value in response.pairs if key == name]
    lines: Any = getattr(response.raw, "headers", None)
    return (lines.getlist(name) if hasattr(lines, "getlist") else []) or [response.headers[name]]


def _ca_file(settings: Settings) -> str:
    if settings.ca_file:
        try:
            ssl.create_default_context(cadata=Path(settings.ca_file).read_text("ascii", "ignore"))
        except (OSError, ValueError) as error:
            problem = "it holds no PEM certificate" if Path(settings.ca_file).is_file() else error
            raise UsageError(f"cannot use {settings.ca_file} as a CA file: {problem}") from None
        return settings.ca_file
    named = os.environ.get("REQUESTS_CA_BUNDLE") or os.environ.get("CURL_CA_BUNDLE")
    return named or requests.utils.DEFAULT_CA_BUNDLE_PATH


def _uses_curl(settings: Settings) -> bool:
    # libcurl would block gevent's hub, so greenlets use the stock adapter's patched sockets.
    return settings.transport == "curl" and settings.engine != "gevent"


def _adapter(settings: Settings, ca_file: str, max_idle: int) -> BaseAdapter:
    if _uses_curl(settings):
        from fetcher.transports.curl import CurlAdapter

        return CurlAdapter(ca_file, max_idle)
    from fetcher.transports.stock import StockAdapter

    return StockAdapter(ca_file, max_idle)
