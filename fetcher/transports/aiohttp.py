"""The transport of the asyncio engine, on aiohttp."""

import asyncio
import functools
import socket
from typing import Any

import aiohttp
from aiohttp.client_proto import ResponseHandler
from aiohttp.connector import Connection
from yarl import URL

from fetcher.errors import explain
from fetcher.policy import addresses
from fetcher.policy.authorities import tls_contexts
from fetcher.sniffing import turns_out_unwanted
from fetcher.transports.pool import IdlePool
from fetcher.transports.protocol import Transport
from model.http import Headers, HttpRequest, HttpResponse

MAX_HEADER = 100 * 1024  # as much as libcurl takes


class AiohttpTransport:
    """Awaits each exchange. What aiohttp cannot do goes to a blocking transport, on a thread."""

    def __init__(self, ca_file: str, max_idle: int, fallback: Transport) -> None:
        self._tls = tls_contexts(ca_file)
        self._fallback = fallback
        self._idle: IdlePool[ResponseHandler] = IdlePool(max_idle)
        self._sessions: dict[bool, aiohttp.ClientSession] = {}  # by whether addresses are checked

    async def send(self, request: HttpRequest) -> HttpResponse:
        """Do what `Transport.send` describes, but await the network."""
        # aiohttp has no SOCKS, and it is stricter than a browser about headers in both directions.
        is_socks = (request.proxy or "").startswith("socks")
        is_plain = all(text.isascii() and text.isprintable() for text in request.headers.values())
        if is_plain and not is_socks:
            try:
                return await self._send(request)
            except (aiohttp.ClientError, ValueError) as error:
                is_malformed = type(error) is aiohttp.ClientResponseError
                if not is_malformed or request.method not in ("GET", "HEAD"):
                    raise explain(request, error) from None
        return await asyncio.to_thread(self._fallback.send, request)

    async def _send(self, request: HttpRequest) -> HttpResponse:
        uses_tls = request.url.startswith("https") or (request.proxy or "").startswith("https")
        async with self._session(request.public_only).request(
            request.method,
            URL(request.url, encoded=True),
            data=request.body or None,
            headers=request.headers,
            proxy=request.proxy or None,
            ssl=self._tls(request.ca_file) if uses_tls else True,
            allow_redirects=False,
            timeout=aiohttp.ClientTimeout(request.time_left(), ceil_threshold=1e9),
        ) as response:
            headers = Headers.of(
                (name.decode("latin-1"), value.decode("latin-1"))
                for name, value in response.raw_headers
            )
            stream = request.open_buffer()
            try:
                if request.wants_body(response.status, headers):
                    async for chunk in response.content.iter_any():
                        stream.write(chunk)
                        if stream.tell() > request.max_size:
                            break
                        if turns_out_unwanted(request, response.status, headers, stream, chunk):
                            break
            except BaseException:
                stream.close()
                raise
            return HttpResponse(request.url, response.status, headers, stream=stream)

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
        """Take a connection out of the idle pool, and put it back when it is released."""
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
