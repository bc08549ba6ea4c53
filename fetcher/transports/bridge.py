"""The bridge to `requests`: its adapters as transports, and its auth objects on any transport.

Only this file and the stock adapter handle the objects of `requests`.
"""

import functools
import io
import time
from collections.abc import Iterator
from contextvars import ContextVar
from datetime import timedelta
from http.client import responses
from types import SimpleNamespace
from typing import Any

import urllib3
from msgspec.structs import replace
from requests import PreparedRequest, Response
from requests.adapters import BaseAdapter, HTTPAdapter
from requests.cookies import RequestsCookieJar
from requests.hooks import dispatch_hook
from requests.structures import CaseInsensitiveDict

from fetcher.decoding import PIECE, decode
from fetcher.errors import explain
from fetcher.policy.credentials import Credentials
from fetcher.transports.protocol import Transport, buffer_body
from model.http import Headers, HttpRequest, HttpResponse
from model.settings import Settings

# A PreparedRequest has no place for the deadline or the limits, so our adapters find them here.
current_request: ContextVar[HttpRequest] = ContextVar("current_request")


def make_transport(settings: Settings, ca_file: str, max_idle: int) -> "AdapterTransport":
    """Make a transport of the adapter that the user gave."""
    return AdapterTransport(settings.adapter, ca_file)


class AdapterTransport:
    """Makes a transport of any `requests` adapter."""

    def __init__(self, adapter: BaseAdapter, ca_file: str) -> None:
        self._adapter = adapter
        self._ca_file = ca_file

    def send(self, request: HttpRequest, auth: Any = None) -> HttpResponse:
        """Send through the adapter, and run the auth object and its response hooks if given."""
        current_request.set(request)
        prepared = PreparedRequest()
        prepared.url = request.url  # not prepare_url(), which would rewrite the URL's escapes
        prepared.method = request.method
        prepared.headers = CaseInsensitiveDict(request.headers)
        prepared.body = request.body or None
        if auth:
            prepared.prepare_cookies(RequestsCookieJar())  # digest auth expects a jar
            prepared.prepare_auth(auth)
        options: dict[str, Any] = {
            "stream": True,
            "timeout": request.time_left(),
            "verify": request.ca_file or self._ca_file,
            "proxies": {"all": request.proxy} if request.proxy else {},
        }
        try:
            response = self._adapter.send(prepared, **options)
            with dispatch_hook("response", prepared.hooks, response, **options) as response:
                return _from_requests(request, response)
        except urllib3.exceptions.HTTPError as error:  # those of `requests` itself are OSErrors
            raise explain(request, error) from None

    def close(self) -> None:
        if isinstance(self._adapter, LimitedAdapter):  # any other is the user's, and stays open
            self._adapter.close()


class AuthTransport:
    """Wraps a transport, and runs a `requests` auth object for the hosts that may see it."""

    def __init__(self, transport: Transport, credentials: Credentials, ca_file: str) -> None:
        self._transport = transport
        self._credentials = credentials
        # An auth object answers a challenge by sending again through an adapter, so it needs one.
        if isinstance(transport, AdapterTransport):
            self._bridge = transport
        else:
            self._bridge = AdapterTransport(_TransportAdapter(transport), ca_file)

    def send(self, request: HttpRequest) -> HttpResponse:
        if self._credentials.is_for(request.url):
            return self._bridge.send(request, self._credentials.auth)
        return self._transport.send(request)

    def close(self) -> None:
        self._transport.close()


class LimitedAdapter(HTTPAdapter):
    """The base of our own adapters. A hook that reads their responses stays within the limits."""

    def build_response(self, req: PreparedRequest, resp: Any) -> Response:
        """Build the usual response, but as a _LimitedResponse."""
        response = super().build_response(req, resp)
        response.__class__ = _LimitedResponse
        return response


class _LimitedResponse(Response):
    """Decodes its body as the fetcher does, where `requests` would decode it without a limit."""

    _content: Any = False
    failure: Exception | None = None  # a hook may swallow it, but the page must still fail

    def iter_content(self, chunk_size: Any = 1, decode_unicode: Any = False) -> Any:
        """`content`, `text` and `json` all call this. The body is kept for the parser."""
        if self._content is False:
            request = current_request.get()
            try:
                raw = _from_requests(request, self)
                with raw.stream or io.BytesIO() as stream:
                    self._content = b"".join(decode(request, raw.headers, stream))
            except Exception as error:
                self.failure = error
                raise
        self._content_consumed = True
        return super().iter_content(chunk_size, decode_unicode)


class _TransportAdapter(LimitedAdapter):
    """Gives a transport the shape of an adapter, for auth objects and their hooks."""

    def __init__(self, transport: Transport) -> None:
        super().__init__()
        self._transport = transport

    def send(self, request: PreparedRequest, *args: Any, **kwargs: Any) -> Response:
        """Send the request as the auth object has left it, under the limits of the original."""
        body = request.body.encode() if isinstance(request.body, str) else request.body
        headers = {name.title(): _text(value) for name, value in request.headers.items()}
        changed = replace(
            current_request.get(),
            url=request.url,
            method=request.method,
            headers=headers,
            body=body or b"",
        )
        started = time.monotonic()
        response = self.build_response(request, _as_urllib3(self._transport.send(changed)))
        response.elapsed = timedelta(seconds=time.monotonic() - started)
        return response


def _text(value: str | bytes) -> str:
    return value.decode("latin-1") if isinstance(value, bytes) else value


def _as_urllib3(raw: HttpResponse) -> urllib3.HTTPResponse:
    headers = raw.headers if isinstance(raw.headers, Headers) else Headers.of(raw.headers.items())
    lines = urllib3.HTTPHeaderDict(
        [(name, value) for name in headers for value in headers.get_all(name)]
    )
    stream = raw.stream or io.BytesIO(raw.body)
    stream.seek(0)
    # `requests` looks for cookies only in the headers of http.client's response, so this is one.
    original: Any = SimpleNamespace(msg=lines, isclosed=lambda: False, close=stream.close)
    return urllib3.HTTPResponse(
        stream,
        lines,
        raw.status,
        reason=responses.get(raw.status, ""),
        preload_content=False,
        original_response=original,
        enforce_content_length=False,  # the transport has done so
    )


def _from_requests(request: HttpRequest, response: Response) -> HttpResponse:
    if isinstance(response, _LimitedResponse) and response.failure:
        raise response.failure
    chunks, is_decoded = _chunks(response)
    # `response.headers` joins repeated lines with commas, which cookies and URLs contain.
    lines = getattr(response.raw, "headers", None)
    pairs: list[tuple[str, str]] = []
    for key, joined in response.headers.items():
        name = key.lower()
        if name in ("set-cookie", "location") and isinstance(lines, urllib3.HTTPHeaderDict):
            pairs += [(name, value) for value in lines.getlist(name) or [joined]]
        elif name != "content-encoding" or not is_decoded:
            pairs.append((name, joined))
    return buffer_body(request, response.status_code, Headers.of(pairs), chunks)


def _chunks(response: Response) -> tuple[Iterator[bytes], bool]:
    """Return the body's chunks, and whether they are decoded already."""
    raw = response.raw
    if isinstance(response._content, bytes) or raw is None:
        return iter([response.content or b""]), True  # a hook or the adapter has read it
    if not isinstance(raw, urllib3.HTTPResponse):
        return iter(functools.partial(raw.read, PIECE), b""), False
    if hasattr(raw._fp, "read1"):
        return iter(functools.partial(raw.read1, PIECE, decode_content=False), b""), False
    # The adapter has a stream of its own, and only it knows whether that is decoded already.
    # curl-adapter also skips HTTPResponse.__init__, which sets a flag that urllib3 2.8 reads.
    vars(raw).setdefault("_has_decoded_content", False)
    return raw.stream(PIECE, decode_content=True), True
