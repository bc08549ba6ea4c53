"""Reads proxies as people type them and as providers list them, and gives each as a URL."""

import os
import re
from urllib.parse import quote, urlsplit

from model.errors import UsageError
from support.textfile import read_lines

SCHEMES = ("http", "https", "socks4", "socks4a", "socks5", "socks5h")

_SCHEME = re.compile(r"\w+://")
_HOST = r"(?P<host>localhost|[\w-]+(?:\.[\w-]+)+|\[[\w:.]+\]):(?P<port>\d+)"
# Providers write four fields with no escapes. The first pattern that fits decides which is which.
_FOUR_FIELDS = (
    re.compile(rf"{_HOST}:(?P<user>[^:\s]+):(?P<password>\S*)"),
    re.compile(rf"(?P<user>[^:\s]+):(?P<password>[^@\s]*):{_HOST}"),
    re.compile(r"(?P<host>[\w-]+):(?P<port>\d+):(?P<user>[^:@\s]+):(?P<password>\S*)"),
)


def read_proxies(entry: str) -> list[str]:
    """The entry is one proxy, or a file that lists some."""
    if "://" in entry or not os.path.exists(entry):
        if ":" not in entry:
            raise UsageError(f"proxy {entry!r} is neither a file nor a URL with a port")
        return [proxy_url(entry, "--proxy")]
    proxies = []
    for number, line in enumerate(read_lines(entry), 1):
        text = re.split(r"(?:^|\s)#", line)[0].strip()
        if text.startswith('"') and text.endswith('"'):  # as a spreadsheet saves it
            text = text[1:-1]
        if text:
            proxies.append(proxy_url(text, f"{entry}, line {number}", needs_port=True))
    if not proxies:
        raise UsageError(f"{entry} lists no proxy")
    return proxies


def proxy_url(text: str, place: str, *, needs_port: bool = False) -> str:
    """The error names the place and does not quote the text, as any part may be a password."""
    scheme = _SCHEME.match(text)
    address = _escaped(text[scheme.end() :] if scheme else text)
    try:
        parts = urlsplit((scheme[0] if scheme else "http://") + address)
        has_port = parts.port is not None or not needs_port or scheme
        if parts.scheme in SCHEMES and parts.hostname and has_port and " " not in address:
            return parts.geturl()
    except ValueError:
        pass
    raise UsageError(
        f"{place}: expected a proxy such as host:8080, host:8080:user:password or "
        f"http://user:password@host:8080. The schemes are {', '.join(SCHEMES)}."
    )


def _escaped(address: str) -> str:
    """The address as user:password@host:port, in which no password can be taken for the host."""
    for pattern in _FOUR_FIELDS:
        if found := pattern.fullmatch(address):
            user, password = quote(found["user"], safe=""), quote(found["password"], safe="")
            return f"{user}:{password}@{found['host']}:{found['port']}"
    credentials, at, host = address.rpartition("@")
    return quote(credentials, safe=":%") + at + host
