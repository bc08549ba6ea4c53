"""The search language: words, "phrases", field:word, and field:<n with <, <=, >, >= and =."""

import difflib
import re
from dataclasses import dataclass, field
from typing import Any

from model.errors import UsageError

MAX_TERMS = 30
SORTABLE_LENGTH = 80
_TERM = re.compile(r'(-)?(?:("[^"]+"|[^\s":]+):(?!//)(<=|>=|[<>=])?)?("[^"]*"|[^\s"]*)\s*')
_NUMBER = re.compile(r"[-+]?(\d{1,18}|\d{0,18}\.\d+)", re.ASCII)
# These scripts put no spaces between words, so each character is indexed as a word of its own.
_UNSPACED = re.compile(
    "([\u0e00-\u0eff\u2e80-\u9fff\uac00-\ud7af\uf900-\ufaff\U00020000-\U0003ffff])"
)


@dataclass
class Query:
    """Parts of an SQL query on the search index. The user's text is only ever a parameter."""

    wanted: list[str] = field(default_factory=list)  # FTS5 phrases
    unwanted: list[str] = field(default_factory=list)
    conditions: list[str] = field(default_factory=list)
    values: list[Any] = field(default_factory=list)


def spaced(text: str) -> str:
    """Put spaces around each character of a script that has none between its words."""
    return text if text.isascii() else _UNSPACED.sub(r" \1 ", text)


def comparable(text: str) -> int | float | str:
    """Return the value by which a text sorts, which is a number if the text spells one."""
    text = text.strip()
    if _NUMBER.fullmatch(text):
        return float(text) if "." in text else int(text)
    return text[:SORTABLE_LENGTH].casefold()


def parse(text: str, fields: list[str]) -> Query:
    """Read a search, over items that have these fields."""
    if text.count('"') % 2:
        raise UsageError('A quote is not closed. Write a phrase like this: "São Paulo"')
    query = Query()
    terms = [term for term in _TERM.finditer(text.replace("\0", " ").strip()) if term[0].strip()]
    if len(terms) > MAX_TERMS:
        raise UsageError(f"A search takes {MAX_TERMS} terms at most.")
    for term in terms:
        negated, name, operator, value = term.groups("")
        column = column_of(name.strip('"'), fields) if name else ""
        is_phrase = value.startswith('"')
        value = value.strip('"')
        if not value:
            raise UsageError(
                f"{term[0].strip()} needs a value after it, as in city:Paris or age:<30"
            )
        if operator or (column and not is_phrase and _NUMBER.fullmatch(value)):
            condition = _comparison(column, operator, comparable(value))
            query.conditions.append(f"({condition}) IS NOT 1" if negated else condition)
            query.values.append(comparable(value))
        elif not any(map(str.isalnum, value)):
            raise UsageError(f"{value!r} has no letter or digit to search for.")
        else:
            phrase = f'"{spaced(value)}"'
            if value.endswith("*") and not is_phrase:
                phrase += " *"
            phrases = query.unwanted if negated else query.wanted
            phrases.append(f"{column}: {phrase}" if column else phrase)
    return query


def _comparison(column: str, operator: str, value: int | float | str) -> str:
    if operator in ("", "="):
        return f"{column} = ?"
    if isinstance(value, str) and not value[:1].isdigit():
        raise UsageError(f"{operator} takes a number or a date such as 2024-01-31, not {value!r}.")
    # SQLite sorts all numbers before all text, so keep to the value's own kind.
    kind = f"{column} > ''" if isinstance(value, str) else f"{column} < ''"
    return f"{column} {operator} ? AND {kind}"


def column_of(name: str, fields: list[str]) -> str:
    """Return the index's column for a field. An exact match of letter case comes first."""
    if name in fields:
        return f"c{fields.index(name)}"
    lowered = [each.lower() for each in fields]
    if name.lower() in lowered:
        return f"c{lowered.index(name.lower())}"
    close = difflib.get_close_matches(name, fields, 1)
    hint = f"Did you mean {close[0]}?" if close else f"The fields are: {', '.join(fields[:30])}."
    raise UsageError(f"No item has a field {name!r}. {hint} To search for a colon, use quotes.")
