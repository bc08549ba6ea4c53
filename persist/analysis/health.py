"""A run's figures: how many items each parser gave, and how often it filled each field."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import msgspec

from persist.items import DICT_TYPE, Item, StoredPage, key_in, read_pages
from persist.stores.store import Store

MAX_FIELDS = 1000  # a parser that invents field names has only its first ones watched
ITEMS_AT_ONCE = 2000


@dataclass
class ParserHealth:
    """What one parser gave in a run. The field names are stored with the run's assessment."""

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
    is_on_error: bool = False  # it runs only for failures, so nothing is expected of it

    def could_fill(self, name: str) -> int:
        """Count the items that could have a field: all dicts, and dataclasses that declare it."""
        return self.items - self.typed + self.declared.get(name, 0)

    def fill_rate(self, name: str) -> float:
        """Return the share of the items that could have the field in which it has a value."""
        return self.filled.get(name, 0) / max(self.could_fill(name), 1)


@dataclass
class Tally:
    """How often something happened, with the first example."""

    count: int = 0
    example: str = ""

    def add(self, example: str, count: int = 1) -> None:
        """Count more cases, and keep the example if it is the first."""
        self.count += count
        self.example = self.example or example


class _Texts:
    """Finds about how often each field had its commonest text, in bounded memory."""

    def __init__(self) -> None:
        self.hashes: defaultdict[str, list[int]] = defaultdict(list)  # of the latest items' texts
        self._items = 0
        self._common: dict[str, Counter[int]] = {}

    def make_room(self) -> None:
        """Count one more item, and after every so many keep only the commonest hashes."""
        self._items += 1
        if self._items % ITEMS_AT_ONCE == 0:
            self.commonest()

    def commonest(self) -> dict[str, int]:
        """Return, for each field, about how many items had its commonest text."""
        for name, hashes in self.hashes.items():
            counts = self._common.get(name, Counter())
            counts.update(hashes)
            self._common[name] = Counter(dict(counts.most_common(10)))
        self.hashes.clear()
        return {name: max(counts.values()) for name, counts in self._common.items()}


@dataclass
class Health:
    """The figures of a whole run, which can be brought up to date while it goes on."""

    parsers: dict[str, ParserHealth] = field(default_factory=dict)
    types: list[str] = field(default_factory=list)
    has_identities: bool = False
    position: int = 0
    same_form: Tally = field(default_factory=Tally)  # about how many pages are just one form
    logged_in: int = 0  # pages that offer a way to log out
    dropped: Tally = field(default_factory=Tally)  # items whose key an earlier item had
    filtered: Tally = field(default_factory=Tally)  # items that the site's pipeline dropped
    changed: dict[str, Tally] = field(default_factory=dict)  # items that JSON could not hold

    @property
    def pages(self) -> int:
        """How many pages were parsed."""
        return sum(parser.pages for parser in self.parsers.values())

    @property
    def has_items(self) -> bool:
        """Whether any parser gave an item."""
        return any(parser.items for parser in self.parsers.values())

    def update(self, store: Store) -> "Health":
        """Count the pages stored since the last call."""
        return self.add(self._unread_pages(store))

    def _unread_pages(self, store: Store) -> Iterator[StoredPage]:
        for position, page in read_pages(store, self.position):
            self.position = position
            yield page

    def add(self, pages: Iterable[StoredPage]) -> "Health":
        """Count these pages too."""
        texts: defaultdict[str, _Texts] = defaultdict(_Texts)
        forms: dict[int, tuple[int, str]] = {}  # by likeness: how many, and the last URL
        for page in pages:
            self._add_page(page, texts[page.parser])
            if page.has_form and (page.likeness in forms or len(forms) < ITEMS_AT_ONCE):
                count, url = forms.get(page.likeness, (0, ""))
                if url != page.url:
                    forms[page.likeness] = count + 1, page.url
        self.same_form = Tally(*max(forms.values(), default=(0, "")))
        for name, seen in texts.items():
            self.parsers[name].commonest |= seen.commonest()
        return self

    def _add_page(self, page: StoredPage, texts: _Texts) -> None:
        parser = self.parsers.get(page.parser)
        if parser is None:
            parser = self.parsers[page.parser] = ParserHealth()
        parser.pages += 1
        parser.is_on_error = page.is_failure
        self.logged_in += page.is_logged_in
        parser.items += len(page.items)
        if len(page.items) > parser.largest_page:
            parser.largest_page = len(page.items)
            parser.page_with_items = parser.page_with_items or page.url
        elif not page.items:
            parser.page_without_items = parser.page_without_items or page.url
        if page.filtered:
            self.filtered.add(page.url, page.filtered)
        for item in page.dropped if not page.content else ():  # a duplicate is listed as a skip
            key = key_in(item.identity) if item.identity else "the same content"
            self.dropped.add(f"{key} on {page.url}")
        for item in page.items:
            self.has_identities = self.has_identities or bool(item.identity)
            if item.type not in self.types:
                self.types.append(item.type)
            for change, name in item.changes.items():
                self.changed.setdefault(change, Tally()).add(f"{name!r} on {page.url}")
            _add_fields(parser, item, page.url, texts.hashes)
            texts.make_room()


def _add_fields(parser: ParserHealth, item: Item, url: str, hashes: dict[str, list[int]]) -> None:
    filled = parser.filled
    is_typed = item.type != DICT_TYPE
    parser.typed += is_typed
    for name, value in msgspec.json.decode(item.json).items():
        if name not in filled:
            if len(filled) >= MAX_FIELDS:
                continue
            filled[name] = 0
        if is_typed:
            parser.declared[name] = parser.declared.get(name, 0) + 1
        if type(value) is str and value and not value.isspace():
            filled[name] += 1
            hashes[name].append(hash(value))
        elif is_filled(value):
            filled[name] += 1
        else:
            parser.page_without.setdefault(name, url)


def is_filled(value: Any) -> bool:
    """Say whether a value holds anything but None, white space and empty containers."""
    if type(value) is str:
        return value != "" and not value.isspace()
    if not isinstance(value, list | dict):
        return value is not None
    waiting = [value]  # not by recursion, as a value may nest deeply
    while waiting:
        outer = waiting.pop()
        for inner in outer.values() if isinstance(outer, dict) else outer:
            if type(inner) in (list, dict):
                waiting.append(inner)
            elif is_filled(inner):
                return True
    return False


def percent(part: int, whole: int) -> str:
    """Round a share to a percentage, which is 100% only for all and 0% only for none."""
    rounded = round(100 * part / whole)
    if 0 < part < whole:
        rounded = min(max(rounded, 1), 99)
    return f"{min(rounded, 100)}%"
