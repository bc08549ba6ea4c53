"""Tells apart the kinds of dict that a site's parsers give, so that each kind has its own keys.

A user and a product may both have the id 7. The dicts of one parser are one kind. Those of two
parsers are one kind only if the fields of one are all among the fields of the other.
"""

import itertools
from collections.abc import Callable, Iterable

import msgspec

from persist.stores.store import Store

KINDS = "item kinds"  # metadata


class Kind(msgspec.Struct):
    """The dicts that share one set of keys."""

    fields: set[str]  # of its first item, less the key
    parsers: list[str]

    def fits(self, fields: set[str]) -> bool:
        """Say whether a dict with these fields is of this kind."""
        if not (fields and self.fields):
            return fields == self.fields
        return fields <= self.fields or self.fields <= fields


_decode = msgspec.json.Decoder(dict[int, Kind]).decode


class ItemKinds:
    """Numbers the kinds, and keeps the numbers in the store."""

    def __init__(
        self,
        store: Store,
        baseline: Store | None,
        key: Iterable[str],
        find: Callable[[str], object],
    ) -> None:
        """`find` gives the site's parser of a name, or None."""
        self._find = find
        self._store = store
        self._baseline = baseline
        self._key = set(key)
        self._numbers: dict[str, int] = {}

    def number(self, parser: str, fields: Iterable[object]) -> int:
        """Return the number of the parser's kind. It is the same on all nodes and in later runs."""
        while parser not in self._numbers:
            stored = self._store.get_metadata(KINDS) or ""
            kinds = _decode(stored or "{}")
            names = set(map(str, fields)) - self._key
            number = _match(kinds, parser, names)
            if number is None:
                number = self._unused_number(kinds, parser, names)
            kinds.setdefault(number, Kind(names, [])).parsers.append(parser)
            if self._store.set_metadata(KINDS, msgspec.json.encode(kinds).decode(), only_if=stored):
                self._numbers[parser] = number
        return self._numbers[parser]

    def _unused_number(self, kinds: dict[int, Kind], parser: str, fields: set[str]) -> int:
        stored = self._baseline.get_metadata(KINDS) if self._baseline else None
        earlier = _decode(stored or "{}")
        free = {number: kind for number, kind in earlier.items() if number not in kinds}
        if (number := _match(free, parser, fields)) is not None:
            return number
        for number, kind in free.items():  # a parser that was renamed, with some of its fields
            if all(self._find(name) is None for name in kind.parsers):
                return number
        return next(n for n in itertools.count() if n not in kinds and n not in earlier)


def _match(kinds: dict[int, Kind], parser: str, fields: set[str]) -> int | None:
    by_parser = [number for number, kind in kinds.items() if parser in kind.parsers]
    by_fields = [number for number, kind in kinds.items() if kind.fits(fields)]
    return next(iter(by_parser + by_fields), None)
