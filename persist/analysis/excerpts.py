"""Finds the parts in which two long texts differ, and what to call an item."""

import difflib
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

CONTEXT = 40  # characters on each side of a change
MAX_LENGTH = 300  # of what one side shows of a change
MAX_PIECES = 3000  # that difflib compares, as it is slow on more
_NAMES = ("name", "title", "heading", "headline", "sku", "id")


class Excerpt(NamedTuple):
    """One place at which a text changed. An ellipsis marks where more of the text stands."""

    before: str
    old: str
    new: str
    after: str


def excerpts(old: str, new: str) -> list[Excerpt]:
    """Return each place at which the texts differ, in whole words."""
    spans: list[list[int]] = []
    for span in _differences(old, new, 0, 0, [r"[^\n.。]*[\n.。]|.+", r"\w+|\W"]):
        if spans and span[0] - spans[-1][1] < CONTEXT / 2:  # near changes read better as one
            spans[-1][1::2] = span[1::2]
        else:
            spans.append(span)
    return [
        Excerpt(
            "…" * (start > CONTEXT) + old[max(start - CONTEXT, 0) : start],
            shortened(old[start:end]),
            shortened(new[new_start:new_end]),
            old[end : end + CONTEXT] + "…" * (end + CONTEXT < len(old)),
        )
        for start, end, new_start, new_end in spans
    ]


def _differences(old: str, new: str, at: int, new_at: int, units: list[str]) -> Iterator[list[int]]:
    """Yield each change's start and end in both texts. Sentences are compared before words."""
    if not units:
        yield [at, at + len(old), new_at, new_at + len(new)]
        return
    a, b = (re.findall(units[0], text, re.DOTALL) for text in (old, new))
    same = _shared_start(a, b)
    tail = _shared_start(a[same:][::-1], b[same:][::-1])
    at, new_at = at + len("".join(a[:same])), new_at + len("".join(b[:same]))
    a, b = a[same : len(a) - tail], b[same : len(b) - tail]
    steps = [("replace", 0, len(a), 0, len(b))] if a or b else []
    if len(a) + len(b) <= MAX_PIECES:
        steps = list(difflib.SequenceMatcher(None, a, b).get_opcodes())
    for kind, start, end, new_start, new_end in steps:
        was, now = "".join(a[start:end]), "".join(b[new_start:new_end])
        if kind != "equal":
            yield from _differences(was, now, at, new_at, units[1:])
        at, new_at = at + len(was), new_at + len(now)


def _shared_start(a: list[str], b: list[str]) -> int:
    """Count the pieces with which both lists begin."""
    unlike = (n for n, (one, other) in enumerate(zip(a, b, strict=False)) if one != other)
    return next(unlike, min(len(a), len(b)))


def shortened(text: str) -> str:
    """Keep both ends of a long text."""
    half = MAX_LENGTH // 2
    return text if len(text) <= MAX_LENGTH else f"{text[:half]} … {text[-half:]}"


def name_of(item: Mapping[str, Any]) -> str:
    """Return the item's name or title, or else its first short text, or ""."""
    lowered = {name.lower(): value for name, value in item.items()}
    texts = [v for v in item.values() if isinstance(v, str) and len(v) < 100 and "://" not in v]
    for value in (*map(lowered.get, _NAMES), *texts):
        if isinstance(value, str | int) and str(value).strip():
            return " ".join(str(value).split())[:100]
    return ""
