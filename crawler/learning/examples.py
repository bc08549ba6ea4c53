"""Reads the words of a `learn` command: each URL, followed by the values that its page shows."""

import re
from dataclasses import dataclass, field

from model.errors import UsageError
from support.urls import typed_url

_FIELD = re.compile(r"([^\W\d][\w -]*?)(\[\])?\s*=(.*)", re.DOTALL)


@dataclass
class Given:
    """One example as it was typed."""

    url: str
    values: dict[str, tuple[str, ...]] = field(default_factory=dict)


def read_examples(words: tuple[str, ...]) -> tuple[list[Given], set[str]]:
    """Return the examples, and the fields that are lists: those given twice, or as NAME[]."""
    examples: list[Given] = []
    lists = set()
    for word in words:
        found = _FIELD.fullmatch(word)
        if found is None:
            examples.append(Given(_url(word)))
            continue
        name, value = found[1], found[3].strip()
        if not examples:
            raise UsageError(f"{word!r} comes before any URL. Give a URL, and then its values.")
        if not value:
            raise UsageError(
                f"{name} has no value. Leave it out where the page has none. If it had a $, "
                "put it in single quotes."
            )
        values = examples[-1].values
        if found[2] or name in values:
            lists.add(name)
        values[name] = (*values.get(name, ()), value)
    if not any(example.values for example in examples):
        raise UsageError('give a URL and values from its page, as in: URL name="Blue Lamp"')
    return examples, lists


def _url(word: str) -> str:
    try:
        return typed_url(word)
    except UsageError:
        raise UsageError(
            f"{word!r} is neither a URL nor NAME=VALUE. Put a value that has spaces in quotes."
        ) from None
