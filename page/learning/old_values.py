"""Finds a stored value on today's page. A parser may have made a number or a date of its text."""

import functools
import re
from datetime import date
from decimal import Decimal

from page.learning.former import is_former
from page.learning.places import Place, View, squeezed
from page.reading.dates import parse_date
from page.reading.prices import parse_price

_NUMBER = re.compile(r"\d(?:[\d.,]*\d)?")


def leaves_of(value: object) -> list[object]:
    """Return the plain values in a list or a dict, or else the value itself."""
    if isinstance(value, dict | list):
        members = value.values() if isinstance(value, dict) else value
        return [leaf for member in members for leaf in leaves_of(member) if leaf is not None] or [
            None
        ]
    return [value]


def shows(text: str, value: object) -> bool:
    """Say whether a text is the value as a page would show it."""
    if isinstance(value, date):
        return bool(re.search(r"\d", text)) and parse_date(text) == date(
            value.year, value.month, value.day
        )
    if isinstance(value, int | float | Decimal) and not isinstance(value, bool):
        numbers = _NUMBER.findall(text)
        readings = (parse_price(each, decimal=mark) for each in numbers for mark in ".,")
        return len(numbers) == 1 and Decimal(str(abs(value))) in readings
    return isinstance(value, str) and squeezed(text) == squeezed(value)


@functools.lru_cache(maxsize=4096)
def places_of(view: View, value: object, *, with_former: bool = False) -> list[Place]:
    """Return where the value stands, but not where it is struck out or called the old one."""
    if isinstance(value, str):
        places = view.places(value)
    else:
        places = view.places_where(lambda text: shows(text, value))
    return [place for place in places if with_former or not is_former(view, place)]


def stands_only_as_former(view: View, value: object) -> bool:
    """Say whether the value is a figure that the page shows only as a former one."""
    if not _NUMBER.search(str(value)) or len(str(value)) > 20:
        return False
    return bool(places_of(view, value, with_former=True)) and not places_of(view, value)
