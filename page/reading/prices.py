"""Turns the text of a price into a number, or into None if it could mean more than one."""

import re
import unicodedata
from decimal import Decimal

MAX_LENGTH = 300
_FREE = ("free", "gratis", "gratuit", "gratuito", "kostenlos", "бесплатно", "無料", "免费")
_NUMBER = re.compile(r"(?:(?<![\w.])[.,])?\d+(?:[.,'’]\d+| \d{3}(?!\d))*+(?P<percent> ?%)?")
_PLAIN = re.compile(r"[$£€]?([0-9]{1,12}(?:\.[0-9]{2})?)")
_EURO_AS_POINT = re.compile(r"^(\d+)€(\d\d)$")
_OTHER_UNIT = re.compile(
    r"[mbp]\b| ?[¢万萬億亿千만]"
    r"| ?(?:k|bn|mio|mrd|[mb]illi\w+|lakhs?|cr|crores?|cents?|ct|тыс|млн)\b"
)
_WHOLE_PART = re.compile(r"\d*|\d{1,3}(?:(\D)\d{3})(?:\1\d{3})*|\d\d?(?:,\d\d)+,\d{3}")
_WITH_THREE_DECIMALS = ("BHD", "IQD", "JOD", "KWD", "LYD", "OMR", "TND", "KD", "BD", "DT")


def parse_price(text: object, *, decimal: str | None = None) -> Decimal | None:
    """Return the one amount in a text such as "1.299,00 €", or None.

    `decimal` is the site's decimal mark, "." or ",", which settles what "$1.299" means.
    """
    if decimal not in (None, ".", ","):
        raise ValueError(f'decimal must be "." or ",", not {decimal!r}')
    if isinstance(text, str) and decimal != "," and (plain := _PLAIN.fullmatch(text)):
        return Decimal(plain[1])  # most prices are as simple as this, and need no library
    if isinstance(text, int | float | Decimal) and not isinstance(text, bool):
        number = Decimal(str(text))
        return number if number.is_finite() else None
    text = one_line(text, "parse_price")
    if text.lower().rstrip("!.") in _FREE:
        return Decimal(0)
    if len(text) > MAX_LENGTH:
        return None
    text = _EURO_AS_POINT.sub(r"\1,\2 €", text)
    numbers = [found for found in _NUMBER.finditer(text) if not found["percent"]]
    # A range, an old price beside the new one and "2 for $5" have no one amount.
    if len({found[0] for found in numbers}) != 1:
        return None
    before, after = text[: numbers[0].start()], text[numbers[0].end() :]
    currency = _currency(before, after)
    if currency is None or _OTHER_UNIT.match(after.lower()):  # as in "$1.2M" or "99¢"
        return None
    mark = decimal or _decimal_mark(numbers[0][0], currency, comes_last=currency in after)
    amount = _amount(numbers[0][0], mark) if mark else None
    is_negative = re.search(rf"(?<!\w)[-−](?:{re.escape(currency)} ?)?$", before)
    return -amount if amount and is_negative else amount


def one_line(text: object, function: str) -> str:
    """Return a text with plain spaces and digits, or "" for None."""
    if text is not None and not isinstance(text, str):
        hint = " Call .get() on it." if type(text).__name__.startswith("Selector") else ""
        raise TypeError(f"{function} takes a string or None, not a {type(text).__name__}.{hint}")
    if not text or text.isascii():
        return " ".join((text or "").split())
    plain = re.sub("[\u200b-\u200f\ufeff]", "", text)
    # Raised digits are cents or a footnote, and must not join the number before them.
    plain = re.sub("[⁰¹²³⁴-⁹]+", r" (\g<0>)", plain)
    return " ".join(unicodedata.normalize("NFKC", plain).split())


def _currency(before: str, after: str) -> str | None:
    """Return the currency beside a number, "" if it needs none, or None if it is no price."""
    from price_parser.parser import extract_currency_symbol

    left = before.rstrip(" -−").rpartition(" ")[2]
    right = after.lstrip(" .,-–").partition(" ")[0]
    for word in left, right:
        symbol = extract_currency_symbol(word, None)
        # The library also finds the "kr" in "kraft".
        if symbol and not (symbol.isalpha() and word.strip(".,:;*()").split("/")[0] != symbol):
            return symbol
        if word.lower().strip(".,") in ("dollars", "euros", "euro", "pounds", "usd", "rs"):
            return word
    has_words = any(map(str.isalpha, before.rpartition(":")[2] + after))
    return None if has_words else ""


def _decimal_mark(number: str, currency: str, *, comes_last: bool) -> str | None:
    marks: list[str] = re.findall(r"[.,]", number)
    if not marks:
        return "."
    mark = marks[-1]
    other = "," if mark == "." else "."
    whole, _, rest = number.rpartition(mark)
    if marks.count(mark) > 1:
        return other
    if len(rest) != 3 or not re.fullmatch(r"[1-9]\d{0,2}", whole):
        return mark
    # One mark before three digits most often groups thousands. But fuel costs $3.499 or 1,799 €.
    if currency in _WITH_THREE_DECIMALS:
        return "."
    if mark == ".":
        return None if currency in ("", "$", "US$", "USD", "£", "GBP") else other
    return None if currency in ("€", "EUR") and comes_last else other


def _amount(number: str, mark: str) -> Decimal | None:
    whole, _, fraction = number.partition(mark)
    if not _WHOLE_PART.fullmatch(whole) or (fraction and not fraction.isdecimal()):
        return None
    digits = re.sub(r"\D", "", whole) or "0"
    return Decimal(f"{digits}.{fraction}" if fraction else digits)
