"""What a value means to a search: a number, a date or text. Items and queries are read alike."""

import functools
import hashlib
import re
import struct
import unicodedata
from collections.abc import Iterator
from decimal import Decimal
from typing import Any, NamedTuple

from page.reading.dates import parse_date
from page.reading.prices import parse_price

SORTED_BYTES = 120  # of a text decide its place in a sort
_PLAIN_NUMBER = re.compile(r"[-+]?(\d{1,30}|\d{0,30}\.\d{1,30})%?", re.ASCII)
_PRICE = re.compile(r"\D{0,5}\d[\d.,'’\s]{0,24}\D{0,5}")
_ISO_DATE = re.compile(
    r"(\d{4})(?:-(0[1-9]|1[0-2])(?:-([0-3]\d)"
    r"(?:[T ](\d\d):(\d\d)(?::(\d\d))?[\d.]*(?:Z|[-+][\d:]+)?)?)?)?"
)
_WRITTEN_DATE = re.compile(r"(?=.*\b[12]\d{3}(?!\d))\S+( \S+){0,4}")
# These scripts put no spaces between words, so each character counts as a word of its own.
_UNSPACED = re.compile(
    "([\u0e00-\u0eff\u2e80-\u9fff\uac00-\ud7af\uf900-\ufaff\U00020000-\U0003ffff])"
)
_ACCENTS = re.compile("[\u0300-\u036f]")
_WITH_A_STROKE = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe"})


class Value(NamedTuple):
    """One plain value, in each form in which it can be compared."""

    words: str  # for the tokenizer
    exact: str  # equal for the values that count as equal
    order: str  # the values sort as these do
    number: float | None = None
    dates: tuple[int, int] | None = None  # its first and last second, written as YYYYMMDDhhmmss


def folded(text: str) -> str:
    """Return a text without letter case and accents."""
    if text.isascii():
        return text.lower()
    plain = _ACCENTS.sub("", unicodedata.normalize("NFKD", text).casefold())
    return unicodedata.normalize("NFC", plain).translate(_WITH_A_STROKE)


def spaced(text: str) -> str:
    """Put spaces around each character of a script that has none between its words."""
    return text if text.isascii() else _UNSPACED.sub(r" \1 ", text)


def leaves_of(value: Any, path: str = "") -> Iterator[tuple[str, str]]:
    """Yield an item's plain values as text, each with a path such as "offer.price".

    The members of a list share its path. None and a blank text are no values.
    """
    for name, each in value.items() if isinstance(value, dict) else ((None, v) for v in value):
        inner = path if name is None else f"{path}.{name}" if path else name
        if type(each) is str:
            yield inner, each.strip()
        elif isinstance(each, dict | list) and each:
            yield from leaves_of(each, inner)
        elif type(each) is float:
            yield inner, f"{Decimal(repr(each)):f}"
        else:
            yield inner, str(each).lower() if isinstance(each, int) else ""


def read_value(text: str) -> Value:
    """Say what a text that is not blank means."""
    return _read_short(text) if len(text) <= 40 else _as_text(text)


@functools.lru_cache(maxsize=20_000)
def _read_short(text: str) -> Value:
    if (number := _number_in(text)) is not None:
        # "01234" is a code, which only itself equals.
        exact = text if re.match(r"0\d", text) else f"#{number:f}"
        exact = exact.rstrip("0").rstrip(".") if exact[0] == "#" and "." in exact else exact
        return Value(folded(text), exact, f"1{_in_order(float(number))}", float(number))
    value = _as_text(text)
    if dates := dates_in(text):
        return value._replace(order=f"2{dates[0]:014}", dates=dates)
    return value


def _as_text(text: str) -> Value:
    plain = folded(text)
    data = " ".join(plain.split()).encode(errors="replace")
    exact = data.decode() if len(data) <= 200 else hashlib.sha256(data).hexdigest()
    return Value(spaced(plain), f"={exact}", f"3{data[:SORTED_BYTES].hex()}00")


def _number_in(text: str) -> Decimal | None:
    if _PLAIN_NUMBER.fullmatch(text):
        return Decimal(text.removesuffix("%")) or Decimal(0)  # and not -0
    return parse_price(text) if _PRICE.fullmatch(text) else None


def dates_in(text: str) -> tuple[int, int] | None:
    """Return the first and last second of a year, a month, a day or a time, as it is written."""
    if found := _ISO_DATE.fullmatch(text):
        digits = "".join(filter(None, found.groups()))
    elif _WRITTEN_DATE.fullmatch(text) and (day := parse_date(text)):
        digits = f"{day.year:04}{day.month:02}{day.day:02}"
    else:
        return None
    return int(digits.ljust(14, "0")), int(digits.ljust(14, "9"))


def _in_order(number: float) -> str:
    """Write a number so that the texts sort as the numbers do."""
    bits = int.from_bytes(struct.pack(">d", number))
    return f"{bits ^ (2**64 - 1 if number < 0 else 2**63):016x}"
