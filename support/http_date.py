"""Reads the dates in HTTP headers."""

import time
from collections.abc import Mapping
from email.utils import mktime_tz, parsedate_tz


def seconds_until(date: str, headers: Mapping[str, str]) -> float:
    """Measure a date against the server's own clock, since ours may be wrong. No date is past."""
    return (_timestamp(date) or 0.0) - (_timestamp(headers.get("date", "")) or time.time())


def _timestamp(text: str) -> float | None:
    try:
        parts = parsedate_tz(text)
        return mktime_tz((*parts[:9], parts[9] or 0)) if parts else None
    except (ValueError, OverflowError):
        return None
