"""The other transport: the stock adapter of `requests`, taught four things.

It sends the URL unchanged, keeps one deadline for the whole exchange, checks an address before it
connects, and limits its idle connections across all hosts and proxies. urllib3 has no hooks for
these, so its pool and connection classes get subclasses.
"""

import functools
import http.client
import io
import re
import socket
import ssl
from contextvars import ContextVar
from email.parser import HeaderParser
from typing import Any

from requests import PreparedRequest, Response
from requests.adapters import HTTPAdapter
from urllib3 import PoolManager
from urllib3.connection import HTTPConnection

from fetcher.body import LimitedResponse
from fetcher.policy import addresses
from fetcher.prepared import HttpRequest
from fetcher.transports.pool import IdlePool
from support.urls import origin_of

MAX_ORIGINS = 128  # that urllib3 remembers, for each proxy
MAX_HEAD = 300 * 1024  # as much as libcurl takes
_FIELD = re.compile(rb"[!-9;-~]+:|[ \t]")
_FRAMING = re.compile(rb"(?i)(content-length|transfer-encoding|connection|keep-alive):")
_current: ContextVar[HttpRequest] = ContextVar("call")


class StockAdapter(HTTPAdapter):
    def __init__(self, ca_file: str, max_idle: int) -> None:
        self._ca_file = ca_file
        self._idle: IdlePool[HTTPConnection] = IdlePool(min(max_idle, MAX_ORIGINS))
        self._taught = functools.cache(functools.partial(_taught, idle=self._idle))
        super().__init__(pool_connections=MAX_ORIGINS)
        self._teach(self.poolmanager)

    def send(self, request: PreparedRequest, *args: Any, **kwargs: Any) -> Response:
        assert isinstance(request, HttpRequest)
        _current.set(request)
        return super().send(request, *args, **kwargs)

    def build_response(self, req: PreparedRequest, resp: Any) -> Response:
        response = super().build_response(req, resp)
        response.__class__ = LimitedResponse
        return response

    def proxy_manager_for(self, proxy: str, **options: Any) -> Any:
        return self._teach(super().proxy_manager_for(proxy, **options))

    def _teach(self, manager: PoolManager) -> PoolManager:
        manager.pool_classes_by_scheme = {
            scheme: pool if hasattr(pool, "taught") else self._taught(pool)
            for scheme, pool in manager.pool_classes_by_scheme.items()
        }
        return manager

    def close(self) -> None:
        super().close()
        for connection in self._idle.take_all():
            connection.close()

    # The CA bundle is read once, where the stock adapter would read it for each connection.

    @functools.cached_property
    def _tls(self) -> ssl.SSLContext:
        return ssl.create_default_context(cafile=self._ca_file)

    def build_connection_pool_key_attributes(
        self, request: Any, verify: Any, cert: Any = None
    ) -> Any:
        host, _ = super().build_connection_pool_key_attributes(request, True, None)
        return host, {"ssl_context": self._tls} if host["scheme"] == "https" else {}

    def cert_verify(self, conn: Any, url: Any, verify: Any, cert: Any) -> None:
        """The context above always verifies."""


class _DeadlineReader(io.RawIOBase):
    """A socket's timeout starts afresh with each read, so each read gets only the time left."""

    def __init__(self, sock: socket.socket, source: Any) -> None:
        self._socket, self._source, self._call = sock, source, _current.get()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> Any:
        self._socket.settimeout(self._call.time_left())
        return self._source.readinto(buffer)

    def close(self) -> None:
        self._source.close()
        super().close()


class _Response(http.client.HTTPResponse):
    def __init__(self, sock: socket.socket, *args: Any, **kwargs: Any) -> None:
        super().__init__(sock, *args, **kwargs)
        self.fp = io.BufferedReader(_DeadlineReader(sock, self.fp.detach()))

    def begin(self) -> None:
        """http.client would take a cut-off head as whole, and stop at its first malformed line."""
        stream, room = self.fp, MAX_HEAD
        while True:
            lines = []
            while (line := stream.readline(room)).strip(b"\r\n"):
                lines.append(line)
                room -= len(line)
            if not line or not lines:
                raise http.client.RemoteDisconnected(
                    "the connection closed before the headers ended"
                )
            if not re.match(rb"HTTP/\S+ 1\d\d", lines[0]):  # such as "103 Early Hints"
                break
        status = re.sub(rb"^(\S+ +\d{3})\S+", rb"\1", lines[0])
        fields = [line for line in lines[1:] if _FIELD.match(line)]
        self.fp = io.BufferedReader(io.BytesIO(b"".join([status, *filter(_FRAMING.match, fields)])))
        try:
            super().begin()
        finally:
            self.fp = stream
        text = b"".join(fields).decode("latin-1")
        self.headers = self.msg = HeaderParser(http.client.HTTPMessage).parsestr(text)


def _taught(pool: Any, idle: IdlePool[HTTPConnection]) -> Any:
    class Connection(pool.ConnectionCls):  # type: ignore[misc]
        response_class = _Response

        def request(self, method: str, url: str, *args: Any, **kwargs: Any) -> Any:
            exact = _current.get().url
            target = exact.removeprefix(origin_of(exact)) if url.startswith("/") else exact
            return super().request(method, target, *args, **kwargs)

        def _new_conn(self) -> Any:
            if not _current.get().public_only:
                return super()._new_conn()
            *others, last = addresses.public_addresses(self.host, self.port)
            for address in others:
                try:
                    return self._connect_to(address)
                except OSError:
                    continue
            return self._connect_to(last)

        def _connect_to(self, address: str) -> socket.socket:
            sock = socket.create_connection((address, self.port), _current.get().time_left())
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            return sock

    class Pool(pool):  # type: ignore[misc]
        ConnectionCls = Connection
        taught = True

        def _get_conn(self, timeout: float | None = None) -> Any:
            if connection := idle.take(self):
                if not connection.is_connected:  # the server has hung up
                    connection.close()  # so that it connects again when it is used
                return connection
            if surplus := idle.take_surplus():
                surplus.close()
            return self._new_conn()

        def _put_conn(self, connection: HTTPConnection | None) -> None:
            if connection and not connection.is_closed:
                idle.put(self, connection)

    return Pool
