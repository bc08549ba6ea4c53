"""Picks a crawl's transport from model/transports.py. Only the chosen library is imported."""

import importlib
from typing import cast

from fetcher.transports.protocol import Transport
from model.errors import UsageError, require
from model.settings import Settings
from model.transports import TRANSPORTS, TransportKind

_USERS_OWN = TransportKind("", checks_addresses=False)


def choose_transport(settings: Settings) -> TransportKind:
    """Return the transport that the settings ask for, or say why it cannot be used."""
    if settings.replay:
        return TransportKind("warc")
    chosen = settings.transport
    kind = TRANSPORTS[chosen] if isinstance(chosen, str) else _users_own(chosen)
    if settings.adapter:
        if not kind.is_ordinary:
            raise UsageError("adapter= takes the place of the transport, so give only one of them")
        return TransportKind("bridge", checks_addresses=False)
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
    return _USERS_OWN


def open_transport(kind: TransportKind, settings: Settings, ca_file: str, idle: int) -> Transport:
    """Make a transport of the chosen kind, which may keep so many idle connections."""
    if kind is _USERS_OWN:
        return cast(Transport, settings.transport)
    module = importlib.import_module(f".{kind.module}", __package__)
    return cast(Transport, module.make_transport(settings, ca_file, idle))
