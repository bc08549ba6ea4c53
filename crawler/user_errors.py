"""How to report what a site's own code raises or returns."""

import inspect
from collections.abc import Callable
from pathlib import Path

from support.text import printable, redact

# What checking and storing a parser's or a hook's values can raise.
BAD_VALUE_ERRORS = (TypeError, ValueError, OverflowError, RecursionError)


class BadResultError(Exception):
    """A parser or a hook gave something that cannot be used.

    It has returned by then, so the message points at its definition, or at the `place` of a yield.
    """

    def __init__(
        self, function: Callable[..., object], name: str, problem: object, place: str = ""
    ) -> None:
        code = getattr(inspect.unwrap(function), "__code__", None)
        if code and not place:
            place = f"{Path(code.co_filename).name}:{code.co_firstlineno}"
        where = f" ({place})" if place else ""
        super().__init__(f"bad result from {name}{where}: {problem}")


def reason_of(control: Exception) -> str:
    """Return the reason that Retry, Skip, Blocked or Stop was raised with, fit to be stored."""
    reason = " ".join(str(control)[:500].split())
    return printable(redact(reason)) or f"the site's code raised {type(control).__name__}"
