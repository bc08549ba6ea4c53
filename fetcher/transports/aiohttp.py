"""The transport of the asyncio engine. It only moves bytes; the fetcher does the rest."""

import functools
import socket
import ssl
from typing import Any

import aiohttp
from aiohttp.client_proto import ResponseHandler
from aiohttp.connector import Connection
from yarl import URL

from fetcher.policy import addresses
from fetcher.prepared import HttpRequest, explain
from fetcher.transports.pool import IdlePool
from fetcher.transports.spool import Spool

MAX_HEADER = 100 * 1024  # as much as libcurl takes


class AiohttpTransport:
    def __init__(self, ca_file: str, max_idle: int) -> None:
        self._ca_file = ca_file
        self._idle: IdlePool[ResponseHandler] = IdlePool(max_idle)
        self._sessions: dict[bool, aiohttp.ClientSession] = {}  # by whether addresses are checked

    async def send(self, call: HttpRequest) -> Spool | None:
        """None if aiohttp is stricter about these headers than a browser, and so cannot do it."""
        if not all(value.isascii() and value.isprintable() for value in call.headers.values()):
            return None
        try:
            async with self._session(call.public_only).request(
                call.method,
                URL(call.url, encoded=True),
                data=call.body,
                headers=call.headers,
                proxy=call.proxy or None,
                ssl=self._tls
                if call.url.startswith("https") or call.proxy.startswith("https")
                else True,
                allow_redirects=False,
                timeout=aiohttp.ClientTimeout(call.time_left(), ceil_threshold=1e9),
            ) as response:
                pairs = [
                    (k.decode("latin-1").lower(), v.decode("latin-1"))
                    for k, v in response.raw_headers
                ]
                spool = Spool(call, response.status, pairs)
                async for chunk in response.content.iter_any():
                    spool.write(chunk)
                return spool.rewound()
        except (aiohttp.ClientError, OSError, ValueError) as error:
            if type(error) is aiohttp.ClientResponseError and call.method in ("GET", "HEAD"):
                return None
            raise explain(call, error) from None

    @functools.cached_property
    def _tls(self) -> ssl.SSLContext:
        return ssl.create_default_context(cafile=self._ca_file)

    def _session(self, public_only: bool) -> aiohttp.ClientSession:
        if public_only not in self._sessions:
            self._sessions[public_only] = aiohttp.ClientSession(
                connector=_Connector(self._idle, public_only),
                cookie_jar=aiohttp.DummyCookieJar(),
                auto_decompress=False,
                skip_auto_headers=["Content-Type"],
                max_line_size=MAX_HEADER,
                max_field_size=MAX_HEADER,
                max_headers=1000,
            )
        return self._sessions[public_only]

    async def close(self) -> None:
        for session in self._sessions.values():
            await session.close()


class _Connector(aiohttp.TCPConnector):
    """aiohttp keeps any number of idle connections, so this counts them and closes the surplus."""

    def __init__(self, idle: IdlePool[ResponseHandler], public_only: bool) -> None:
        super().__init__(limit=0, socket_factory=self._open_socket)
        self._idle = idle
        self._public_only = public_only

    async def connect(self, *args: Any, **kwargs: Any) -> Connection:
        connection = await super().connect(*args, **kwargs)
        if (protocol := connection.protocol) is not None:
            # aiohttp chooses which connection to reuse, so each one is its own key.
            self._idle.take(protocol)
            connection.add_callback(functools.partial(self._on_release, protocol))
        return connection

    def _on_release(self, protocol: ResponseHandler) -> None:
        if protocol.should_close:
            protocol.abort()  # closing TLS politely would hold the socket until the server answers
        else:
            self._idle.put(protocol, protocol)

    def _open_socket(self, address: Any) -> socket.socket:
        family, kind, protocol, _, target = address
        if self._public_only:
            addresses.check_address(target[0])
        if (surplus := self._idle.take_surplus()) is not None:
            surplus.abort()
        return socket.socket(family, kind, protocol)
