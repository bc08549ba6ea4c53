"""How well each parser did, and whether that is alarming beside the last good run."""

from dataclasses import dataclass, field
from typing import Any

import msgspec

from persist.items import DICT_TYPE, read_pages
from scheduler.backlog import Store

MAX_FIELDS = 1000  # a parser that invents field names has only its first ones watched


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

    def could_fill(self, name: str) -> int:
        """Any dict could, but one dataclass is not expected to fill another's fields."""
        return self.items - self.typed + self.declared.get(name, 0)


@dataclass
class Health:
    parsers: dict[str, ParserHealth] = field(default_factory=dict)
    types: list[str] = field(default_factory=list)
    has_identities: bool = False
    position: int = 0

    def update(self, store: Store) -> "Health":
        """Count the pages stored since the last call."""
        for position, page in read_pages(store, self.position):
            self.position = position
            parser = self.parsers.get(page.parser) or self.parsers.setdefault(
                page.parser, ParserHealth()
            )
            parser.pages += 1
            parser.items += len(page.items)
            if page.items:
                parser.page_with_items = parser.page_with_items or page.url
            else:
                parser.page_without_items = parser.page_without_items or page.url
            filled = parser.filled
            for item in page.items:
                self.has_identities = self.has_identities or bool(item.identity)
                if item.type not in self.types:
                    self.types.append(item.type)
                is_typed = item.type != DICT_TYPE
                parser.typed += is_typed
                for name, value in msgspec.json.decode(item.json).items():
                    if name in filled or len(filled) < MAX_FIELDS:
                        filled[name] = filled.get(name, 0) + is_filled(value)
                        if is_typed:
                            parser.declared[name] = parser.declared.get(name, 0) + 1
        return self


def is_filled(value: Any) -> bool:
    if type(value) is str:
        return value != "" and not value.isspace()
    if isinstance(value, list | dict):
        return any(map(is_filled, value.values() if isinstance(value, dict) else value))
    return value is not None


def find_alarms(now: Health, before: Health, *, cut_short: bool) -> list[str]:
    """A run that was cut short saw only a part of the site, so only a sure sign counts there."""
    alarms = []
    for name, old in before.parsers.items():
        new = now.parsers.get(name) or _renamed(old, now, before) or ParserHealth()
        collapsed = not new.items or (old.items >= 10 and new.items < old.items / 2)
        if cut_short:
            collapsed = new.pages > 0 and not new.items and not old.page_without_items
        if old.items and collapsed:
            example = new.page_without_items or old.page_with_items
            alarms.append(
                f"{name} gave {new.items:,} items, down from {old.items:,}. See {example}"
            )
        for field_name, count in old.filled.items() if new.items else ():
            expected = count == old.items if cut_short else count > 0
            if expected and not new.filled.get(field_name):
                alarms.append(
                    f"{name} left {field_name!r} empty in all {new.items:,} items; the last good "
                    f"run filled it in {count:,}. See {new.page_with_items}"
                )
    return alarms


def _renamed(old: ParserHealth, now: Health, before: Health) -> ParserHealth | None:
    newcomers = (parser for name, parser in now.parsers.items() if name not in before.parsers)
    return next((parser for parser in newcomers if parser.filled.keys() == old.filled.keys()), None)


def percent(part: int, whole: int) -> str:
    """Only all is 100%, and only none is 0%."""
    return f"{min(max(round(100 * part / whole), part > 0), 100 - (part < whole))}%"
