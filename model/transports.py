"""The transports that --transport can name. A new one is one file and one row of `TRANSPORTS`.

The rows are plain data, so that `Settings` can check a name without loading any HTTP library.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Cost:
    """How many file descriptors a connection may hold."""

    in_flight: int
    idle: int


# A request holds its socket, and may hold a temporary file and a download.
PYTHON_COST = Cost(in_flight=3, idle=1)
# A libcurl handle also has two descriptors for waking itself. It keeps its old socket while it
# connects anew, and it may try two addresses at once.
CURL_COST = Cost(in_flight=7, idle=3)


@dataclass(frozen=True)
class TransportKind:
    """Where a transport's code is, and what the fetcher must know about it."""

    module: str  # in fetcher/transports/. It has `make_transport(settings, ca_file, max_idle)`.
    cost: Cost = PYTHON_COST
    extra: tuple[str, str] | None = None  # the library that it needs, and the extra that has it
    is_ordinary: bool = False  # it is plain HTTP, so aiohttp or a user's adapter may replace it
    on_gevent: str = ""  # the transport that replaces it, if it would block every greenlet
    checks_addresses: bool = True  # otherwise the fetcher looks each name up beforehand


TRANSPORTS = {
    "curl": TransportKind("curl", CURL_COST, is_ordinary=True, on_gevent="urllib3"),
    "urllib3": TransportKind("stock", is_ordinary=True),
    "browser-tls": TransportKind("browser_tls", CURL_COST, extra=("curl_cffi", "browser-tls")),
}
