"""The default transport: a `requests` adapter on libcurl, which does its I/O outside the GIL."""

import math
import os
import socket
from typing import Any

import pycurl
from requests import PreparedRequest, Response
from requests.adapters import BaseAdapter

from fetcher.errors import FetchError, TransientError
from fetcher.policy import addresses
from fetcher.prepared import HttpRequest
from fetcher.transports.pool import IdlePool
from fetcher.transports.spool import Spool
from support.urls import origin_of

MAX_IDLE_HANDLES = 128  # each holds its own buffers and its own copy of the CA bundle
_HOPELESS = (pycurl.E_PEER_FAILED_VERIFICATION, pycurl.E_SSL_CACERT_BADFILE, pycurl.E_URL_MALFORMAT)


class CurlAdapter(BaseAdapter):
    """A handle keeps its connection, so idle ones are filed under the origin they last served."""

    takes_plain_headers = True  # so a call need not have the slow CaseInsensitiveDict

    def __init__(self, ca_file: str, max_idle: int) -> None:
        self._ca_file = ca_file
        self._idle: IdlePool[_Handle] = IdlePool(min(max_idle, MAX_IDLE_HANDLES))

    def send(self, request: PreparedRequest, *args: Any, **kwargs: Any) -> Response:
        assert isinstance(request, HttpRequest)
        origin = origin_of(request.url)
        # A surplus handle is better than a new one, which would read the CA bundle again.
        handle = self._idle.take(origin) or self._idle.take_surplus() or _Handle(self._ca_file)
        try:
            response = handle.perform(request)
        finally:
            self._idle.put(origin, handle)
        response.connection = self  # type: ignore[assignment]
        return response

    def close(self) -> None:
        for handle in self._idle.take_all():
            handle.curl.close()


class _Handle:
    """One libcurl handle, and the transfer that it is making."""

    _call: HttpRequest

    def __init__(self, ca_file: str) -> None:
        self._lines: list[bytes] = []
        self._spool: Spool | None = None
        self._error: Exception | None = None
        self._manner: object = None
        self.curl = pycurl.Curl()  # it refuses a str that is not ASCII, so paths go as bytes
        for option, value in (
            (pycurl.NOSIGNAL, 1),
            (pycurl.PROTOCOLS, pycurl.PROTO_HTTP | pycurl.PROTO_HTTPS),
            (pycurl.CAINFO, os.fsencode(ca_file)),
            (pycurl.PROXY_CAINFO, os.fsencode(ca_file)),
            (pycurl.NOPROXY, ""),  # the fetcher chooses proxies; libcurl must not read variables
            (pycurl.MAXCONNECTS, 1),
            (pycurl.BUFFERSIZE, 128 * 1024),
            (pycurl.HEADERFUNCTION, self._lines.append),
            (pycurl.WRITEFUNCTION, self._write),
        ):
            self.curl.setopt(option, value)

    def perform(self, call: HttpRequest) -> Response:
        self._call, self._spool, self._error = call, None, None
        self._lines.clear()
        self._configure(call)
        try:
            self.curl.perform()
        except pycurl.error as error:
            code, message = error.args[0], error.args[-1]
            if self._error and code in (pycurl.E_WRITE_ERROR, pycurl.E_COULDNT_CONNECT):
                raise self._error from None
            if code == pycurl.E_OPERATION_TIMEDOUT:
                raise call.too_slow() from None
            raise (FetchError if code in _HOPELESS else TransientError)(str(message)) from None
        spool, self._spool = self._spool, None
        return (self._begin_body() if spool is None else spool).rewound()

    def _configure(self, call: HttpRequest) -> None:
        setopt = self.curl.setopt
        setopt(pycurl.URL, call.url)
        setopt(pycurl.TIMEOUT_MS, math.ceil(call.time_left() * 1000))
        # Left to itself, libcurl would change the case of the URL's escapes.
        is_relayed = call.proxy.startswith("http") and call.url.startswith("http:")
        setopt(pycurl.REQUEST_TARGET, call.url[0 if is_relayed else call.url.index("/", 8) :])
        # The rest is seldom different from the last transfer's.
        manner = call.method, call.body, call.proxy, call.public_only, list(call.headers.items())
        if manner == self._manner:
            return
        self._manner = manner
        lines = [
            f"{name}: {value}" if value else f"{name};" for name, value in call.headers.items()
        ]
        setopt(pycurl.HTTPGET, 1)  # forget the last method
        if call.method == "HEAD":
            setopt(pycurl.NOBODY, 1)
        elif call.method != "GET" or call.body:
            setopt(pycurl.POSTFIELDS, call.body or b"")
            lines += ["Expect:"] + ["Content-Type:"] * ("Content-Type" not in call.headers)
        setopt(pycurl.CUSTOMREQUEST, call.method)
        setopt(pycurl.HTTPHEADER, [line.encode("latin-1") for line in lines])
        setopt(pycurl.PROXY, call.proxy)
        if call.public_only:
            setopt(pycurl.OPENSOCKETFUNCTION, self._open_socket)

    def _write(self, chunk: bytes) -> int | None:
        try:
            if self._spool is None:
                self._spool = self._begin_body()
            self._spool.write(chunk)
        except Exception as error:
            self._error = error
            return 0  # a short count makes libcurl stop
        return None

    def _begin_body(self) -> Spool:
        # The last block counts: a proxy's answer or "103 Early Hints" may come before it.
        text = b"".join(self._lines).decode("latin-1").replace("\r\n", "\n")
        blocks, complete, _ = text.rpartition("\n\n")
        if not complete:
            raise TransientError("the connection closed in the middle of the headers")
        status, *lines = blocks.rpartition("\n\n")[2].split("\n")
        parts = [line.partition(":") for line in lines]
        pairs = [(name.lower(), value.strip(" \t")) for name, _, value in parts]
        return Spool(self._call, int(status.split()[1][:3]), pairs)

    def _open_socket(self, purpose: int, target: Any) -> socket.socket | int:
        try:
            if self._call.public_only:
                addresses.check_address(target.addr[0])
            return socket.socket(target.family, target.socktype, target.protocol)
        except FetchError as error:
            self._error = error
        except OSError:
            pass  # no such address family here; libcurl tries the next address
        return pycurl.SOCKET_BAD
