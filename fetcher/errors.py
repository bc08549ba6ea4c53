"""The ways in which an exchange can fail. An error status, such as 404, is not one of them."""

import errno
import re
import ssl
import time
from collections.abc import Mapping

from model.errors import SkitterError
from model.http import HttpRequest, media_type
from support.text import redact

DISK_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS)


class FetchError(Exception):
    """The exchange failed, and trying again will not help."""

    def __init__(self, reason: str) -> None:
        super().__init__(redact(reason))


class TransientError(FetchError):
    """The exchange failed, but it may work next time."""


class ForbiddenError(FetchError):
    """The crawler's own rules forbid the exchange, so the URL is skipped."""


class NoBrowserError(SkitterError):
    """Chromium cannot be started."""


def too_slow(request: HttpRequest) -> FetchError:
    """Return the error for a request that has passed its deadline."""
    return TransientError(f"timed out after {request.timeout:g} s")


def too_large(request: HttpRequest) -> FetchError:
    """Return the error for a body that is over the request's size limit."""
    return FetchError(f"larger than the size limit of {request.max_size:,} bytes")


def not_a_page(headers: Mapping[str, str]) -> FetchError:
    """Return the error for a response of a type that the request does not accept."""
    return ForbiddenError(f"not a page ({media_type(headers)[:60]})")


def cannot_save(error: OSError) -> SkitterError:
    """Return the error for a disk that fails. It ends the crawl, as every page would fail alike."""
    return SkitterError(
        f"cannot save a download: {error.strerror or error}. The same command will resume."
    )


def explain(request: HttpRequest, error: BaseException) -> FetchError | SkitterError:
    """Turn a library's error into a short reason, without the layers that wrapped it."""
    while not isinstance(error, ssl.SSLError | FetchError) and (cause := _cause(error)):
        error = cause
    if isinstance(error, FetchError):
        return error
    if isinstance(error, OSError) and error.errno in DISK_ERRORS:
        return cannot_save(error)
    if isinstance(error, TimeoutError) or time.monotonic() > request.deadline:
        return too_slow(request)
    reason = re.sub(r" \(_ssl\.c:\d+\)", "", str(error))[:300] or type(error).__name__
    if isinstance(error, ssl.SSLCertVerificationError):
        return FetchError(reason)
    return TransientError(reason)


def _cause(error: BaseException) -> BaseException | None:
    cause = error.__cause__ if error.__suppress_context__ else error.__context__
    # Through a proxy, urllib3 holds the error of a handshake only as an argument.
    return cause or next((each for each in error.args if isinstance(each, ssl.SSLError)), None)
