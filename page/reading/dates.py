"""Finds the one date in a text, or gives None if it could be more than one.

Patterns find the date, and dateparser only names foreign months and counts back from today. Given
the whole text, it would guess at "03/04/2024", and would miss a date inside a sentence.
"""

import functools
import re
from collections.abc import Sequence
from datetime import date, datetime, time

from page.reading.prices import one_line

MAX_LENGTH = 1000
LANGUAGES = ("en", "de", "fr", "es", "it", "pt", "nl", "sv", "pl", "ru", "tr")
_ENGLISH = "january february march april may june july august september october november december"
_MONTHS = {name[:n]: at for at, name in enumerate(_ENGLISH.split(), 1) for n in (3, 4, None)}
_YEAR = r"(?P<year>[12]\d{3})(?!\d)"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th|er|º|o)?"
_NAME = r"(?P<month>[^\W\d_]{3,12})\.?"
_CLOCK = r"(?:\d\d:\d\d:\d\d (?:[a-z]{3,4} )?)?"  # as in "Tue Mar 5 10:00:00 UTC 2024"
# These are compiled when they are first used, as every crawl imports this module.
_WITH_NAME_OR_YEAR_FIRST = [
    rf"(?<![\d.]){_YEAR}(?P<mark>[-/.]) ?(?P<month>\d\d?)(?P=mark) ?{_DAY}(?!\d)",
    rf"(?<!\d){_YEAR} ?[年년] ?(?P<month>\d\d?) ?[月월] ?{_DAY} ?[日일]",
    rf"(?<![\d:]){_DAY}\.?[-/ ]?(?:of |de )?{_NAME},?[-/ ]?(?:del? )?{_YEAR}",
    rf"\b{_NAME}[- ]{_DAY}(?:, ?|[- ]){_CLOCK}{_YEAR}",
]
_ALL_DIGITS = r"(?<![\d./])(\d\d?)([-/.]) ?(\d\d?)\2 ?([12]\d{3}|\d\d)(?!\.?\d)"
# What stands before the last day of a range: "5-", "5 March to ", "March 5 - ".
_START_OF_RANGE = (
    r"(?<![\d:])\d\d?(?:st|nd|rd|th|\.)?(?: [^\W\d]+\.?)? ?(?:[-–—/&]|to|and|until|bis|au|al) ?$"
)


def parse_date(
    text: object,
    *,
    order: str | None = None,
    today: date | None = None,
    languages: Sequence[str] = LANGUAGES,
) -> date | None:
    """Return the one date in a text, as it is written there, whatever its time and zone.

    `order` is "DMY" or "MDY", and settles what "03/04/2024" means. "3 days ago" counts only if
    `today` is given. `languages` are those in which a month may be named.
    """
    if order not in (None, "DMY", "MDY"):
        raise ValueError(f'order must be "DMY" or "MDY", not {order!r}')
    if isinstance(text, date):
        return text.date() if isinstance(text, datetime) else text
    text = one_line(text, "parse_date").lower()
    if not text or len(text) > MAX_LENGTH:
        return None
    codes = (languages,) if isinstance(languages, str) else tuple(languages)
    starts: dict[date | None, int] = {}
    for pattern in _WITH_NAME_OR_YEAR_FIRST:
        for found in re.finditer(pattern, text):
            name = found["month"]
            month = int(name) if name.isdecimal() else _month_named(name, codes)
            if month is not None:
                starts.setdefault(
                    _date(int(found["year"]), month, int(found["day"])), found.start()
                )
    for found in re.finditer(_ALL_DIGITS, text):
        starts.setdefault(_from_digits(found, order), found.start())
    if not starts and today:
        return _relative(text, today, codes)
    if len(starts) != 1:
        return None
    [(day, start)] = starts.items()
    return None if re.search(_START_OF_RANGE, text[:start]) else day


def _date(year: int, month: int, day: int) -> date | None:
    try:
        return date(year, month, day)
    except ValueError:
        return None


def _from_digits(found: re.Match[str], order: str | None) -> date | None:
    first, second, year = int(found[1]), int(found[3]), int(found[4])
    if year < 100:
        if order is None:  # any of the three numbers may be the year
            return None
        year += 2000 if year < 69 else 1900  # as strptime has it
    readings = {"DMY": _date(year, second, first), "MDY": _date(year, first, second)}
    if order:
        return readings[order]
    if found[2] == "." and readings["DMY"]:  # those who write dots put the day first
        return readings["DMY"]
    possible = set(readings.values()) - {None}
    return possible.pop() if len(possible) == 1 else None


@functools.lru_cache(maxsize=4096)
def _month_named(name: str, languages: tuple[str, ...]) -> int | None:
    if name in _MONTHS and "en" in languages:
        return _MONTHS[name]
    import dateparser

    found = dateparser.parse(
        f"15 {name} 2001",
        languages=list(languages),
        settings={"STRICT_PARSING": True, "PARSERS": ["absolute-time"]},
    )
    return found.month if found and (found.day, found.year) == (15, 2001) else None


def _relative(text: str, today: date, languages: tuple[str, ...]) -> date | None:
    import dateparser

    now = today if isinstance(today, datetime) else datetime.combine(today, time(12))
    found = dateparser.parse(
        text,
        languages=list(languages),
        settings={"RELATIVE_BASE": now.replace(tzinfo=None), "PARSERS": ["relative-time"]},
    )
    return found.date() if found else None
