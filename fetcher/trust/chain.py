"""Completes a server's chain of certificates, from the URL that each gives for its issuer.

That URL is in the Authority Information Access (AIA) extension. Anyone can put anything there,
so a fetched certificate is only a candidate, and is used only if it leads to a trusted root.
"""

import contextlib
import ipaddress
import warnings
from collections.abc import Callable, Iterable

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.serialization import Encoding, pkcs7
from cryptography.x509.oid import AuthorityInformationAccessOID
from cryptography.x509.verification import (
    Criticality,
    ExtensionPolicy,
    PolicyBuilder,
    ServerVerifier,
    Store,
    VerificationError,
)

from fetcher.errors import FetchError

MAX_FETCHES = 4
MAX_CERTIFICATES = 10  # that are read from one server or one download
_MALFORMED = (
    ValueError,
    x509.DuplicateExtension,
    x509.InvalidVersion,
    x509.UnsupportedGeneralNameType,
)

# Some roots in wide use have the serial number 0, and the user can do nothing about that.
warnings.filterwarnings("ignore", "Parsed a serial number")


def missing_links(
    name: str, sent: list[bytes], roots: Iterable[bytes], download: Callable[[str], bytes]
) -> list[bytes]:
    """Return the certificates between the server's own and a root, or raise FetchError.

    `sent` is what the host of this name has sent, its own first. All certificates are in DER.
    """
    known = _load(sent[:MAX_CERTIFICATES])
    if not any(map(_issuer_urls, known)):
        raise FetchError("it does not say where its issuer's certificate is")
    verifier = _verifier(name, roots)
    tried: list[str] = []
    problem = "no chain leads to a trusted root"
    while True:
        with contextlib.suppress(VerificationError, *_MALFORMED):
            chain = verifier.verify(known[0], known[1:])
            return [link.public_bytes(Encoding.DER) for link in chain[1:-1]]
        # The last certificate comes first, as the gap is most likely above it.
        urls = [url for each in reversed(known) for url in _issuer_urls(each) if url not in tried]
        if not urls or len(tried) == MAX_FETCHES:
            raise FetchError(problem)
        tried.append(urls[0])
        try:
            known += _read_download(download(urls[0]))[:MAX_CERTIFICATES]
        except FetchError as error:
            problem = f"its issuer's certificate could not be fetched: {error}"


def _verifier(name: str, roots: Iterable[bytes]) -> ServerVerifier:
    # The signatures, dates and names are checked here. The library's other rules are for public
    # authorities, and the TLS library will apply its own when it connects.
    anything, present = ExtensionPolicy.permit_all(), Criticality.AGNOSTIC
    builder = PolicyBuilder().extension_policies(
        ca_policy=anything.require_present(x509.BasicConstraints, present, None),
        ee_policy=anything.require_present(x509.SubjectAlternativeName, present, None),
    )
    try:
        return builder.store(Store(_load(roots))).build_server_verifier(_subject(name))
    except ValueError as error:
        raise FetchError(str(error)) from None


def _subject(name: str) -> x509.IPAddress | x509.DNSName:
    try:
        return x509.IPAddress(ipaddress.ip_address(name))
    except ValueError:
        return x509.DNSName(name.rstrip("."))


def _load(certificates: Iterable[bytes]) -> list[x509.Certificate]:
    loaded = []
    for data in certificates:
        with contextlib.suppress(*_MALFORMED):
            loaded.append(x509.load_der_x509_certificate(data))
    return loaded


def _issuer_urls(certificate: x509.Certificate) -> list[str]:
    """Only http counts, as in Chromium: https could need another chain to be completed."""
    try:
        access = certificate.extensions.get_extension_for_class(x509.AuthorityInformationAccess)
    except (x509.ExtensionNotFound, *_MALFORMED):
        return []
    issuers = AuthorityInformationAccessOID.CA_ISSUERS
    urls = [
        str(each.access_location.value) for each in access.value if each.access_method == issuers
    ]
    return [url for url in urls if url.startswith("http://")]


def _read_download(data: bytes) -> list[x509.Certificate]:
    """The standard is one certificate in DER or several in PKCS #7, but some are sent as PEM."""
    for read in (pkcs7.load_der_pkcs7_certificates, x509.load_pem_x509_certificates):
        with contextlib.suppress(*_MALFORMED, UnsupportedAlgorithm):
            return read(data)
    return _load([data])
