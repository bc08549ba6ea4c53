"""A run's figures: how many items each parser gave, and how often it filled each field."""

from dataclasses import dataclass, field
from typing import Any

import msgspec

from persist.items import DICT_TYPE, StoredPage, read_pages
from scheduler.backlog import Store

MAX_FIELDS = 1000  # a parser that invents field names has only its first ones watched
MAX_VALUES = 1000  # for each field, the texts that are remembered in order to find the commonest


@dataclass
class ParserHealth:
    pages: int = 0
    items: int = 0
    filled: dict[str, int] = field(default_factory=dict)
    page_with_items: str = ""
    page_without_items: str = ""
    # The items that are dataclasses, and how many of those have each field.
    typed: int = 0
    declared: dict[str, int] = field(default_factory=dict)
    largest_page: int = 0  # the most items that one page gave
    commonest: dict[str, int] = field(default_factory=dict)  # about how many share one text
    page_without: dict[str, str] = field(default_factory=dict)  # where each field was empty

    def could_fill(self, name: str) -> int:
        """Any dict could, but one dataclass is not expected to fill another's fields."""
        return self.items - self.typed + self.declared.get(name, 0)

    def fill_rate(self, name: str) -> float:
        return self.filled.get(name, 0) / max(self.could_fill(name), 1)


@dataclass
class Tally:
    count: int = 0
    example: str = ""


@dataclass
class Health:
    parsers: dict[str, ParserHealth] = field(default_factory=dict)
    types: list[str] = field(default_factory=list)
    has_identities: bool = False
    position: int = 0
    dropped: Tally = field(default_factory=Tally)  # items whose key an earlier item had
    changed: dict[str, Tally] = field(
        default_factory=dict
    )  # items that JSON could not hold, by why

    def __post_init__(self) -> None:
        # For each parser and field, how often each text was seen. It is no field, so not stored.
        self._texts: dict[tuple[str, str], dict[int, int]] = {}

    def update(self, store: Store) -> "Health":
        """Count the pages stored since the last call."""
        for self.position, page in read_pages(store, self.position):  # noqa: B020
            self.add(page)
        return self

    def add(self, page: StoredPage) -> None:
        parser = self.parsers.get(page.parser)
        if parser is None:
            parser = self.parsers[page.parser] = ParserHealth()
        parser.pages += 1
        parser.items += len(page.items)
        parser.largest_page = max(parser.largest_page, len(page.items))
        if page.items:
            parser.page_with_items = parser.page_with_items or page.url
        else:
            parser.page_without_items = parser.page_without_items or page.url
        for item in page.dropped:
            _count(self.dropped, f"{item.identity.split(' ', 2)[2]} on {page.url}")
        for item in page.items:
            self.has_identities = self.has_identities or bool(item.identity)
            if item.type not in self.types:
                self.types.append(item.type)
            for change, name in item.changes.items():
                _count(self.changed.setdefault(change, Tally()), f"{name!r} on {page.url}")
            self._add_fields(parser, page, msgspec.json.decode(item.json), item.type != DICT_TYPE)

    def _add_fields(
        self, parser: ParserHealth, page: StoredPage, fields: dict[str, Any], is_typed: bool
    ) -> None:
        filled = parser.filled
        parser.typed += is_typed
        for name, value in fields.items():
            if name not in filled:
                if len(filled) >= MAX_FIELDS:
                    continue
                filled[name] = 0
            if is_typed:
                parser.declared[name] = parser.declared.get(name, 0) + 1
            if not is_filled(value):
                parser.page_without.setdefault(name, page.url)
                continue
            filled[name] += 1
            if type(value) is str and (count := self._count_text(page.parser, name, value)):
                parser.commonest[name] = max(parser.commonest.get(name, 0), count)

    def _count_text(self, parser: str, name: str, text: str) -> int:
        """Return how often the field has had this text. Rare texts are forgotten to make room."""
        counts = self._texts.setdefault((parser, name), {})
        count = counts[hash(text)] = counts.get(hash(text), 0) + 1
        if len(counts) > MAX_VALUES:
            common = sorted(counts, key=counts.__getitem__)[-MAX_VALUES // 10 :]
            self._texts[parser, name] = {key: counts[key] for key in common}
        return count


def _count(tally: Tally, example: str) -> None:
    tally.count += 1
    tally.example = tally.example or example


def is_filled(value: Any) -> bool:
    if type(value) is str:
        return value != "" and not value.isspace()
    if not isinstance(value, list | dict):
        return value is not None
    waiting = [value]
    while waiting:
        inner = waiting.pop()
        if isinstance(inner, list | dict):
            waiting.extend(inner.values() if isinstance(inner, dict) else inner)
        elif is_filled(inner):
            return True
    return False


def percent(part: int, whole: int) -> str:
    """Only all is 100%, and only none is 0%."""
    return f"{min(max(round(100 * part / whole), part > 0), 100 - (part < whole))}%"
