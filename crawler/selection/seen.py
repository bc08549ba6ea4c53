"""Remembers what a crawl has met, in bounded memory."""

from collections.abc import Hashable, Iterable
from typing import TypeVar

MAX_REMEMBERED = 150_000

T = TypeVar("T", bound=Hashable)


class Seen:
    """A set of hashes. What it has forgotten looks new, so it is followed."""

    def __init__(self) -> None:
        self._hashes: set[int] = set()

    def __contains__(self, value: Hashable) -> bool:
        return hash(value) in self._hashes

    def add(self, value: Hashable) -> bool:
        """Remember the value, and say whether it was new."""
        return bool(self.add_all([value]))

    def add_all(self, values: Iterable[T]) -> list[T]:
        """Remember the values, and return those that were new."""
        hashes = self._hashes
        new = [value for value in values if hash(value) not in hashes]
        if len(hashes) > MAX_REMEMBERED:
            hashes.clear()
        hashes.update(map(hash, new))
        return new
