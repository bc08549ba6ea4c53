"""--transport urllib3: the stock adapter of `requests`, with four changes.

It sends the URL unchanged, keeps one deadline for the whole exchange, checks an address before it
connects, and limits its idle connections across all hosts and proxies. urllib3 has no hooks for
these, so its pool and connection classes get subclasses.
"""

import contextlib
import functools
import http.client
import io
import re
import socket
from email.parser import HeaderParser
from typing import Any

from msgspec.structs import replace
from requests import PreparedRequest, Response
from urllib3 import PoolManager
from urllib3.connection import HTTPConnection

from fetcher.policy import addresses
from fetcher.policy.authorities import tls_contexts
from fetcher.transports.bridge import AdapterTransport, LimitedAdapter, current_request
from fetcher.transports.pool import IdlePool
from model.settings import Settings
from support.urls import origin_of

MAX_ORIGINS = 128  # that urllib3 remembers, for each proxy
MAX_HEAD = 300 * 1024  # as much as libcurl takes
_FIELD = re.compile(rb"[!-9;-~]+:|[ \t]")
_FRAMING = re.compile(rb"(?i)(content-length|transfer-encoding|connection|keep-alive):")


def make_transport(settings: Settings, ca_file: str, max_idle: int) -> AdapterTransport:
    """Make a transport of the stock adapter."""
    return AdapterTransport(_StockAdapter(ca_file, max_idle), ca_file)


class _StockAdapter(LimitedAdapter):
    """An HTTPAdapter whose pool managers use the subclasses below."""

    def __init__(self, ca_file: str, max_idle: int) -> None:
        self._tls = tls_contexts(ca_file)
        self._idle: IdlePool[HTTPConnection] = IdlePool(min(max_idle, MAX_ORIGINS))
        self._subclass = functools.cache(functools.partial(_subclass_pool, idle=self._idle))
        super().__init__(pool_connections=MAX_ORIGINS)
        self._use_subclasses(self.poolmanager)

    def send(self, request: PreparedRequest, *args: Any, **kwargs: Any) -> Response:
        """Send the request to its own URL, which an auth object may have changed."""
        current_request.set(replace(current_request.get(), url=request.url))
        return super().send(request, *args, **kwargs)

    def proxy_manager_for(self, proxy: str, **options: Any) -> Any:
        """Return a proxy's pool manager, which needs the subclasses too."""
        return self._use_subclasses(super().proxy_manager_for(proxy, **options))

    def _use_subclasses(self, manager: PoolManager) -> PoolManager:
        manager.pool_classes_by_scheme = {
            scheme: pool if hasattr(pool, "is_ours") else self._subclass(pool)
            for scheme, pool in manager.pool_classes_by_scheme.items()
        }
        return manager

    def close(self) -> None:
        super().close()
        for connection in self._idle.take_all():
            connection.close()

    def build_connection_pool_key_attributes(
        self, request: Any, verify: Any, cert: Any = None
    ) -> Any:
        """Share one TLS context, or else the CA bundle would be read for each connection."""
        host, _ = super().build_connection_pool_key_attributes(request, True, None)
        if host["scheme"] != "https":
            return host, {}
        return host, {"ssl_context": self._tls(current_request.get().ca_file)}

    def cert_verify(self, conn: Any, url: Any, verify: Any, cert: Any) -> None:
        """The context above always verifies."""


class _DeadlineReader(io.RawIOBase):
    """A socket's timeout starts afresh with each read, so each read gets only the time left."""

    def __init__(self, sock: socket.socket, source: Any) -> None:
        self._socket = sock
        self._source = source
        self._request = current_request.get()

    def readable(self) -> bool:
        """Say that it can be read, as BufferedReader asks."""
        return True

    def readinto(self, buffer: Any) -> Any:
        """Read what arrives before the deadline."""
        self._socket.settimeout(self._request.time_left())
        return self._source.readinto(buffer)

    def close(self) -> None:
        self._source.close()
        super().close()


class _Response(http.client.HTTPResponse):
    """Reads by the deadline, and accepts the headers that a browser accepts."""

    def __init__(self, sock: socket.socket, *args: Any, **kwargs: Any) -> None:
        super().__init__(sock, *args, **kwargs)
        self.fp = io.BufferedReader(_DeadlineReader(sock, self.fp.detach()))

    def begin(self) -> None:
        """http.client would take a cut-off head as whole, and stop at its first malformed line."""
        stream = self.fp
        room = MAX_HEAD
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


def _subclass_pool(pool: Any, idle: IdlePool[HTTPConnection]) -> Any:
    """Subclass one of urllib3's pool classes, and the class of its connections."""

    class Connection(pool.ConnectionCls):  # type: ignore[misc]
        """Sends the exact URL, and connects only where the address rule allows."""

        response_class = _Response

        def request(self, method: str, url: str, *args: Any, **kwargs: Any) -> Any:
            """Send the target as it was given, where urllib3 would rewrite its escapes."""
            exact = current_request.get().url
            target = exact.removeprefix(origin_of(exact)) if url.startswith("/") else exact
            return super().request(method, target, *args, **kwargs)

        def _new_conn(self) -> Any:
            if not current_request.get().public_only:
                return super()._new_conn()
            *others, last = addresses.public_addresses(self.host, self.port)
            for address in others:
                with contextlib.suppress(OSError):
                    return self._connect_to(address)
            return self._connect_to(last)

        def _connect_to(self, address: str) -> socket.socket:
            sock = socket.create_connection((address, self.port), current_request.get().time_left())
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            return sock

    class Pool(pool):  # type: ignore[misc]
        """Keeps its idle connections in the pool that all hosts share."""

        ConnectionCls = Connection
        is_ours = True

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
