"""The ways in which an exchange can fail. An error status, such as 404, is not one of them."""

from support.text import redact


class FetchError(Exception):
    """The exchange failed, and trying again will not help."""

    def __init__(self, reason: str) -> None:
        super().__init__(redact(reason))


class TransientError(FetchError):
    """The exchange failed, but it may work next time."""


class RefusedError(FetchError):
    """The crawler's own rules forbid the exchange, so the URL is skipped."""
