"""The transports that --transport can name. Each library is imported only when it is chosen."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from fetcher.transports.budget import CURL_COST, PYTHON_COST, Cost
from fetcher.transports.protocol import Transport
from model.errors import UsageError, require
from model.settings import Settings


@dataclass(frozen=True)
class TransportKind:
    """How to make a transport, and what the fetcher must know about it."""

    # It is given the settings, the CA file, and how many idle connections it may keep.
    make: Callable[[Settings, str, int], Transport]
    cost: Cost = PYTHON_COST
    extra: tuple[str, str] | None = None  # the module that it needs, and the extra that has it
    is_ordinary: bool = False  # it is plain HTTP, so aiohttp or a user's adapter may replace it
    on_gevent: str = ""  # the transport that replaces it, if it would block every greenlet
    checks_addresses: bool = True  # otherwise the fetcher looks each name up beforehand


def _curl(settings: Settings, ca_file: str, max_idle: int) -> Transport:
    from fetcher.transports.curl import CurlHandle, CurlTransport

    return CurlTransport(lambda: CurlHandle(ca_file), max_idle)


def _urllib3(settings: Settings, ca_file: str, max_idle: int) -> Transport:
    from fetcher.transports.stock import StockTransport

    return StockTransport(ca_file, max_idle)


def _browser_tls(settings: Settings, ca_file: str, max_idle: int) -> Transport:
    from fetcher.transports.browser_tls import ChromeHandle
    from fetcher.transports.curl import CurlTransport

    return CurlTransport(lambda: ChromeHandle(ca_file, settings.engine == "gevent"), max_idle)


TRANSPORTS = {
    "curl": TransportKind(_curl, CURL_COST, is_ordinary=True, on_gevent="urllib3"),
    "urllib3": TransportKind(_urllib3, is_ordinary=True),
    "browser-tls": TransportKind(_browser_tls, CURL_COST, extra=("curl_cffi", "browser-tls")),
}


def choose_transport(settings: Settings) -> TransportKind:
    """Return the transport that the settings ask for, or say why it cannot be used."""
    if settings.replay:
        return TransportKind(_replay)
    chosen = settings.transport
    kind = TRANSPORTS[chosen] if isinstance(chosen, str) else _users_own(chosen)
    if settings.adapter:
        if not kind.is_ordinary:
            raise UsageError("adapter= takes the place of the transport, so give only one of them")
        return TransportKind(_adapter, checks_addresses=False)
    if kind.extra:
        require(*kind.extra, f"--transport {chosen}")
    if kind.on_gevent and settings.engine == "gevent":
        return TRANSPORTS[kind.on_gevent]
    return kind


def _users_own(transport: object) -> TransportKind:
    from requests.adapters import BaseAdapter

    if isinstance(transport, BaseAdapter):
        raise UsageError("give a `requests` adapter as adapter=, not as transport=")
    if not isinstance(transport, Transport) or isinstance(transport, type):
        raise UsageError("transport must be a name, or an object with send(request) and close()")
    return TransportKind(lambda *_: transport, checks_addresses=False)


def _adapter(settings: Settings, ca_file: str, max_idle: int) -> Transport:
    from fetcher.transports.bridge import AdapterTransport

    return AdapterTransport(settings.adapter, ca_file)


def _replay(settings: Settings, ca_file: str, max_idle: int) -> Transport:
    from fetcher.transports.warc import Replay

    return Replay(Path(str(settings.replay)))
