"""Where the trusted certificate authorities are: in a bundle, the environment and the system."""

import contextlib
import functools
import os
import re
import ssl
from collections.abc import Callable, Iterator
from pathlib import Path

import certifi

from model.errors import UsageError
from model.settings import Settings

_PEM = re.compile(r"-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----")
# Python may have been built on another system, so its own paths are not always this one's.
SYSTEM_FILES = (
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
)
_HASHED_NAME = re.compile(r"[0-9a-f]{8}\.\d+")  # in a folder, OpenSSL trusts only such files


def first_bundle(settings: Settings) -> str:
    """Return the file of authorities that every connection is tried with."""
    if settings.ca_file:
        try:
            ssl.create_default_context(cadata=Path(settings.ca_file).read_text("ascii", "ignore"))
        except (OSError, ValueError) as error:
            problem = "it holds no PEM certificate" if Path(settings.ca_file).is_file() else error
            raise UsageError(f"cannot use {settings.ca_file} as a CA file: {problem}") from None
        return settings.ca_file
    return _named_bundle() or certifi.where()


def _named_bundle() -> str:
    return os.environ.get("REQUESTS_CA_BUNDLE") or os.environ.get("CURL_CA_BUNDLE") or ""


def in_file(path: str | Path) -> list[bytes]:
    """Return a file's certificates in DER, or none if it cannot be read."""
    try:
        return in_text(Path(path).read_text("ascii", "ignore"))
    except OSError:
        return []


def in_text(text: str) -> list[bytes]:
    """Return the certificates of PEM text in DER. One that is damaged is left out."""
    found = []
    for block in _PEM.findall(text):
        with contextlib.suppress(ValueError):
            found.append(ssl.PEM_cert_to_DER_cert(block))
    return found


def further_authorities() -> Iterator[bytes]:
    """Yield those of SSL_CERT_FILE and SSL_CERT_DIR, and the system's unless a bundle is named."""
    files = [os.environ.get("SSL_CERT_FILE", "")]
    folders = os.environ.get("SSL_CERT_DIR", "").split(os.pathsep)
    if not _named_bundle():
        defaults = ssl.get_default_verify_paths()
        files += [defaults.openssl_cafile, *SYSTEM_FILES]
        folders.append(defaults.openssl_capath)
        yield from ssl.create_default_context().get_ca_certs(binary_form=True)  # Windows' stores
    for folder in filter(None, folders):
        files += [str(file) for file in Path(folder).glob("*") if _HASHED_NAME.fullmatch(file.name)]
    for file in {os.path.realpath(file) for file in files if file}:
        yield from in_file(file)


def tls_contexts(first: str) -> Callable[[str], ssl.SSLContext]:
    """Return a function from a request's `ca_file` to a context. It reads a file when needed."""

    @functools.lru_cache(maxsize=32)
    def context_for(ca_file: str) -> ssl.SSLContext:
        context = ssl.create_default_context(cafile=ca_file or first)
        if ca_file:  # from Python 3.13, a fetched intermediate would otherwise pass for a root
            context.verify_flags &= ~ssl.VERIFY_X509_PARTIAL_CHAIN
        return context

    return context_for
