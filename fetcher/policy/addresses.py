"""The address rule: a crawl of the public web must not be led into the user's own network."""

import contextlib
import ipaddress
import socket

from fetcher.errors import ForbiddenError

_NAT64 = ipaddress.ip_network("64:ff9b::/96")


def is_public(address: str) -> bool:
    """Say whether an IP address is on the public internet."""
    ip = ipaddress.ip_address(address)
    if isinstance(ip, ipaddress.IPv6Address):
        # These forms carry an IPv4 address, and that is where the packets end up.
        inner = ipaddress.IPv4Address(ip.packed[-4:]) if ip in _NAT64 else None
        ip = ip.ipv4_mapped or ip.sixtofour or inner or ip
    return ip.is_global and not (
        ip.is_multicast or ip.is_reserved or getattr(ip, "is_site_local", False)
    )


def check_address(address: str) -> None:
    """Raise ForbiddenError unless the IP address is public."""
    if not is_public(address):
        raise ForbiddenError(f"{address} is a private address; name the host to allow it")


def public_addresses(name: str, port: int | None) -> list[str]:
    """Resolve a name and keep the public answers. Connect to these, not to the name again."""
    try:
        entries = socket.getaddrinfo(name, port, type=socket.SOCK_STREAM)
    except UnicodeError as error:  # a label is empty, or too long for DNS
        raise OSError(str(error)) from None
    found = [str(entry[4][0]) for entry in entries]
    public = [address for address in found if is_public(address)]
    if not public:
        check_address(found[0])
    return public


def check_name(host: str) -> None:
    """Check all that can be checked without a look-up, as when a proxy resolves the names."""
    name = bare_name(host).rstrip(".")
    if name == "localhost" or name.endswith(".localhost"):
        name = "127.0.0.1"
    with contextlib.suppress(ValueError):  # it is a name, not an address
        check_address(name)


def is_private(host: str, *, look_up: bool) -> bool:
    """Say whether a host is known to be private, by its name or else by a look-up."""
    try:
        check_name(host)
        if look_up:
            public_addresses(bare_name(host), None)
    except ForbiddenError:
        return True
    except OSError:
        pass  # a name that does not resolve is not known to be private
    return False


def bare_name(host: str) -> str:
    """Return the host without its port, or the brackets of an IPv6 address."""
    return host[1 : host.index("]")] if host.startswith("[") else host.partition(":")[0]
