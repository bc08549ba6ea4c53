"""The default transport, on libcurl, which does its I/O outside the GIL."""

import contextlib
import math
import os
import re
import socket
from collections.abc import Callable
from typing import IO, Protocol

import pycurl

from fetcher.errors import FetchError, TransientError
from fetcher.policy import addresses
from fetcher.policy.authorities import in_text
from fetcher.sniffing import turns_out_unwanted
from fetcher.transports.pool import IdlePool
from model.http import Headers, HttpRequest, HttpResponse
from model.settings import Settings
from support.urls import origin_of, path_and_query

MAX_IDLE_HANDLES = 128  # each holds its own buffers and its own copy of the CA bundle
_FINAL = (pycurl.E_PEER_FAILED_VERIFICATION, pycurl.E_SSL_CACERT_BADFILE, pycurl.E_URL_MALFORMAT)
_HTTP2_ERRORS = (pycurl.E_HTTP2, 92)  # pycurl has no name for CURLE_HTTP2_STREAM
_REPEATABLE = ("GET", "HEAD", "OPTIONS")  # they change nothing on the server
MAX_ORIGINS = 20_000


class _BadHttp2Error(FetchError):
    """The answer broke a rule of HTTP/2, as by a header such as Upgrade that only HTTP/1.1 has."""


def make_transport(settings: Settings, ca_file: str, max_idle: int) -> "CurlTransport":
    """Make the transport, with plain libcurl handles."""
    return CurlTransport(lambda: CurlHandle(ca_file), max_idle)


class CurlTransport:
    """Sends each request on a libcurl handle.

    A handle keeps its connection open, so the idle ones are kept by the origin they last served.

    An origin whose HTTP/2 is faulty is asked again over HTTP/1.1. A POST cannot be sent again, so
    it uses HTTP/2 only where that has worked, unless `prefers_http2` is set.
    """

    def __init__(
        self, new_handle: Callable[[], "CurlHandle"], max_idle: int, *, prefers_http2: bool = False
    ) -> None:
        self._prefers_http2 = prefers_http2
        self._http2_works: dict[str, bool] = {}  # by origin
        self._new_handle = new_handle
        self._idle: IdlePool[CurlHandle] = IdlePool(min(max_idle, MAX_IDLE_HANDLES))

    def send(self, request: HttpRequest) -> HttpResponse:
        origin = origin_of(request.url)
        can_repeat = request.method in _REPEATABLE
        if len(self._http2_works) > MAX_ORIGINS:
            self._http2_works.clear()
        if self._http2_works.get(origin, can_repeat or self._prefers_http2):
            try:
                response = self._send(request, origin, allow_http2=True)
            except _BadHttp2Error as error:
                self._http2_works[origin] = False
                if not can_repeat:
                    raise FetchError(f"{error}. The {request.method} is not sent again.") from None
            else:
                if response.status < 300:  # an error page may come from another program
                    self._http2_works.setdefault(origin, True)
                return response
        return self._send(request, origin, allow_http2=False)

    def _send(self, request: HttpRequest, origin: str, *, allow_http2: bool) -> HttpResponse:
        # A surplus handle is better than a new one, which would read the CA bundle again.
        handle = self._idle.take(origin) or self._idle.take_surplus() or self._new_handle()
        try:
            handle.allow_http2(allow_http2)
            response = handle.send(request)
        except Exception:  # but not an interruption, after which the handle may still be busy
            self._idle.put(origin, handle)
            raise
        self._idle.put(origin, handle)
        return response

    def close(self) -> None:
        for handle in self._idle.take_all():
            handle.close()


class _SocketAddress(Protocol):
    """Where libcurl is about to connect."""

    family: int
    socktype: int
    protocol: int
    addr: tuple[str, int]


class CurlHandle:
    """One libcurl handle. It makes one transfer at a time, and libcurl calls it with the data."""

    _request: HttpRequest
    _body: IO[bytes]

    def __init__(self, ca_file: str, curl: pycurl.Curl | None = None) -> None:
        self._curl = curl or pycurl.Curl()
        self._ca_file = ca_file
        self._allows_http2 = True
        self._last_options: object = None
        self._last_headers: dict[str, str] | None = None
        self._header_lines: list[bytes] = []
        self._response: HttpResponse | None = None  # made when the headers have arrived
        self._has_stopped = False  # the fetcher will refuse the body, so the rest is not read
        self._error: Exception | None = None  # from a callback, which cannot raise through libcurl
        setopt = self._curl.setopt
        setopt(pycurl.NOSIGNAL, 1)
        setopt(pycurl.PROTOCOLS, pycurl.PROTO_HTTP | pycurl.PROTO_HTTPS)
        # Some builds of libcurl also trust the system's folder, which --ca-file must replace.
        with contextlib.suppress(pycurl.error):  # and some cannot use a folder at all
            setopt(pycurl.CAPATH, os.devnull)
            setopt(pycurl.PROXY_CAPATH, os.devnull)
        setopt(pycurl.NOPROXY, "")  # the fetcher chooses proxies, so libcurl must not read no_proxy
        setopt(pycurl.MAXCONNECTS, 1)
        setopt(pycurl.BUFFERSIZE, 128 * 1024)
        setopt(pycurl.HEADERFUNCTION, self._header_lines.append)
        setopt(pycurl.WRITEFUNCTION, self._write)

    def send(self, request: HttpRequest) -> HttpResponse:
        """Make the transfer, as `Transport.send` describes."""
        self._request = request
        self._header_lines.clear()
        self._response = self._error = None
        self._has_stopped = False
        self._configure(request)
        self._body = request.open_buffer()
        try:
            code, message = self._perform()
            if code != pycurl.E_OK and not self._has_stopped:
                raise self._explain(code, message)
            return self._response or self._parse_headers()
        except BaseException:
            self._body.close()
            raise

    def allow_http2(self, is_allowed: bool) -> None:
        """Say whether the next transfers may offer HTTP/2 to a server with TLS."""
        if is_allowed != self._allows_http2:
            self._allows_http2 = is_allowed
            version = pycurl.CURL_HTTP_VERSION_2TLS if is_allowed else pycurl.CURL_HTTP_VERSION_1_1
            self._curl.setopt(pycurl.HTTP_VERSION, version)

    def peek_at_certificates(self, request: HttpRequest) -> list[bytes]:
        """Return the server's certificates, unverified. Nothing is sent, and the handle closes."""
        with contextlib.closing(self):
            self._request = request
            self._configure(request)
            self._curl.setopt(pycurl.CONNECT_ONLY, 1)
            self._curl.setopt(pycurl.SSL_VERIFYPEER, 0)
            self._curl.setopt(pycurl.OPT_CERTINFO, 1)
            code, message = self._perform()
            if code != pycurl.E_OK:
                raise self._explain(code, message)
            described = self._curl.getinfo_raw(pycurl.INFO_CERTINFO)
        texts = [value for fields in described for name, value in fields if name == b"Cert"]
        return in_text(b"".join(texts).decode("ascii", "ignore"))

    def close(self) -> None:
        self._curl.close()

    def _configure(self, request: HttpRequest) -> None:
        setopt, url, proxy = self._curl.setopt, request.url, request.proxy or ""
        setopt(pycurl.URL, url)
        setopt(pycurl.TIMEOUT_MS, math.ceil(request.time_left() * 1000))
        # Left to itself, libcurl would change the case of the URL's escapes.
        is_relayed = proxy.startswith("http") and url.startswith("http:")
        setopt(pycurl.REQUEST_TARGET, url if is_relayed else path_and_query(url))

        # The other options are seldom different from those of the last transfer.
        options = request.method, request.body, proxy, request.public_only, request.ca_file
        is_upload = request.method != "HEAD" and (request.method != "GET" or bool(request.body))
        if options != self._last_options:
            self._last_options = self._last_headers = None  # in case one of them is refused
            setopt(pycurl.HTTPGET, 1)  # forget the last method
            if request.method == "HEAD":
                setopt(pycurl.NOBODY, 1)
            elif is_upload:
                setopt(pycurl.POSTFIELDS, request.body)
            setopt(pycurl.CUSTOMREQUEST, request.method)
            setopt(pycurl.PROXY, proxy)
            self._trust(request.ca_file)
            if request.public_only:
                setopt(pycurl.OPENSOCKETFUNCTION, self._open_socket)
            self._last_options = options
        if request.headers != self._last_headers:  # as when the Referer is another page
            self._last_headers = None
            setopt(pycurl.HTTPHEADER, _header_lines(request.headers, is_upload))
            self._last_headers = dict(request.headers)

    def _trust(self, own_bundle: str) -> None:
        bundle = os.fsencode(own_bundle or self._ca_file)  # pycurl refuses a str that is not ASCII
        # Left to itself, libcurl would take a fetched intermediate in the bundle for a root.
        flags = pycurl.SSLOPT_NO_PARTIALCHAIN if own_bundle else 0
        self._curl.setopt(pycurl.CAINFO, bundle)
        self._curl.setopt(pycurl.PROXY_CAINFO, bundle)
        self._curl.setopt(pycurl.SSL_OPTIONS, flags)
        self._curl.setopt(pycurl.PROXY_SSL_OPTIONS, flags)

    def _perform(self) -> tuple[int, str]:
        """Run the transfer, and return libcurl's code and message."""
        try:
            self._curl.perform()
        except pycurl.error as error:
            return int(error.args[0]), str(error.args[-1])
        return pycurl.E_OK, ""

    def _explain(self, code: int, message: str) -> Exception:
        if self._error and code in (pycurl.E_WRITE_ERROR, pycurl.E_COULDNT_CONNECT):
            return self._error
        if code == pycurl.E_OPERATION_TIMEDOUT:
            return TimeoutError()
        if code in _HTTP2_ERRORS and re.search("Invalid HTTP header|PROTOCOL_ERROR", message):
            return _BadHttp2Error(message)
        return FetchError(message) if code in _FINAL else TransientError(message)

    def _write(self, chunk: bytes) -> int:
        """Take a chunk of the body. Any count but the chunk's length makes libcurl stop."""
        request, response = self._request, self._response
        try:
            if response is None:
                response = self._response = self._parse_headers()
                self._has_stopped = not request.wants_body(response.status, response.headers)
            self._body.write(chunk)
            if self._body.tell() > request.max_size:
                self._has_stopped = True
            elif request.accepts and not self._has_stopped:
                self._has_stopped = turns_out_unwanted(
                    request, response.status, response.headers, self._body, chunk
                )
        except Exception as error:
            self._error = error
            return 0
        return 0 if self._has_stopped else len(chunk)

    def _parse_headers(self) -> HttpResponse:
        # The last block counts: a proxy's answer or "103 Early Hints" may come before it.
        text = b"".join(self._header_lines).decode("latin-1").replace("\r\n", "\n")
        blocks, blank_line, _ = text.rpartition("\n\n")
        if not blank_line:
            raise TransientError("the connection closed in the middle of the headers")
        status_line, *lines = blocks.rpartition("\n\n")[2].split("\n")
        status = int(status_line.split()[1][:3])
        fields = [line.partition(":") for line in lines]
        headers = Headers.of([(name, value.strip(" \t")) for name, _, value in fields])
        return HttpResponse(self._request.url, status, headers, stream=self._body)

    def _open_socket(self, purpose: int, target: _SocketAddress) -> socket.socket | int:
        """Apply the address rule to the very address that libcurl is about to connect to."""
        try:
            if self._request.public_only:
                addresses.check_address(target.addr[0])
            return socket.socket(target.family, target.socktype, target.protocol)
        except FetchError as error:
            self._error = error
        except OSError:
            pass  # this machine lacks the address family, and libcurl tries the next address
        return pycurl.SOCKET_BAD


def _header_lines(headers: dict[str, str], is_upload: bool) -> list[bytes]:
    # To libcurl, "Name;" is an empty header, and "Name:" removes one that it would add.
    lines = [f"{name}: {value}" if value else f"{name};" for name, value in headers.items()]
    if is_upload:
        lines.append("Expect:")
        if "Content-Type" not in headers:
            lines.append("Content-Type:")
    return [line.encode("latin-1") for line in lines]
