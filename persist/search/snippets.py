"""Picks the piece of an item's text that shows why it matched."""

import functools
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from persist.search.matching import words_in
from persist.search.query import Term
from persist.search.values import folded, leaves_of, spaced

BEFORE, LENGTH = 60, 240  # characters


class Snippet(NamedTuple):
    """A part of one field. Every second piece, from the second on, is a match."""

    field: str
    pieces: list[str]
    is_cut: bool  # the field has more text


def pattern_for(terms: Sequence[Term]) -> re.Pattern[str] | None:
    """Return what finds, in folded text, the words and phrases that a search asks for."""
    patterns = []
    for term in terms:
        words = words_in(term.value)
        if words and not (term.is_negated or term.operator):
            is_prefix = term.value.endswith("*") and not term.is_quoted
            start = "" if spaced(words[0]) != words[0] else r"(?<![0-9a-z\u00c0-\u0dff])"
            end = "" if spaced(words[-1]) != words[-1] else r"(?![0-9a-z\u00c0-\u0dff])"
            patterns.append(start + r"[\W_]*".join(words) + (r"[^\W_]*" if is_prefix else end))
    return re.compile("|".join(sorted(patterns, key=len, reverse=True))) if patterns else None


def snippet_of(item: dict[str, Any], pattern: re.Pattern[str]) -> Snippet | None:
    """Return the first match in the longest text that has one, with what stands around it."""
    for name, text in sorted(
        leaves_of(item), key=lambda leaf: (leaf[0] == "markdown", -len(leaf[1]))
    ):
        if found := pattern.search(_folded_in_place(text)):
            start = max(found.start() - BEFORE, 0)
            start = text.find(" ", start, found.start()) + 1 or start if start else 0
            end = max(start + LENGTH, found.end())
            pieces = split_at_matches(text[start:end], pattern)
            pieces[0] = "…" * (start > 0) + pieces[0]
            pieces[-1] += "…" * (end < len(text))
            return Snippet(name, pieces, start > 0 or end < len(text))
    return None


def split_at_matches(text: str, pattern: re.Pattern[str]) -> list[str]:
    """Return the text in pieces, of which every second one is a match."""
    edges = [edge for found in pattern.finditer(_folded_in_place(text)) for edge in found.span()]
    return [text[a:b] for a, b in zip([0, *edges], [*edges, len(text)], strict=True)]


def _folded_in_place(text: str) -> str:
    """Fold each character to just one, so that positions stay the same."""
    if text.isascii():
        return text.lower()
    return re.sub(r"[^\x00-\x7f]", lambda found: _folded_letter(found[0]), text).lower()


@functools.lru_cache(maxsize=10_000)
def _folded_letter(letter: str) -> str:
    plain = folded(letter)
    return plain if len(plain) == 1 else "\ufffd"
