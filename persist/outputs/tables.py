"""Items as rows: which columns there are, and the narrowest type that holds each without loss."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any

import msgspec

from persist.items import Items

EXACT_DIGITS = 15  # what a float, and so a spreadsheet, keeps
_SIMPLE = {str: "text", bool: "bool", float: "float", date: "date", list: "json", dict: "json"}


def kind_of(value: Any) -> str:
    """Name the narrowest kind of column that holds the value, or "" for None."""
    if kind := _SIMPLE.get(type(value)):
        return kind
    if isinstance(value, int):
        if abs(value) < 10**EXACT_DIGITS:
            return "int"
        return "long" if abs(value) < 2**63 else "decimal"
    if isinstance(value, datetime):
        return "instant" if value.tzinfo else "datetime"
    if isinstance(value, time):
        return "text" if value.tzinfo else "time"
    return "decimal" if isinstance(value, Decimal) else ""


def widen(one: str, other: str) -> str:
    """Return the kind that holds both. "" is a column with no value so far."""
    kinds = {one, other} - {""}
    if len(kinds) < 2:
        return one or other
    if kinds <= {"int", "long", "float", "decimal"}:
        return (kinds - {"int"}).pop() if "int" in kinds else "decimal"
    return "text"


@dataclass(slots=True)
class Column:
    """What the values of one field have needed so far."""

    kind: str = ""
    whole_digits: int = 1  # of the longest number, before and after its point
    scale: int = 0

    def take(self, value: Any) -> None:
        """Widen the column's kind to hold this value too."""
        kind = kind_of(value)
        if kind != self.kind:
            self.kind = widen(self.kind, kind)

    def measure(self, value: Any) -> None:
        """Make room for this number's digits."""
        _, digits, exponent = Decimal(str(value)).as_tuple()
        self.whole_digits = max(self.whole_digits, len(digits) + int(exponent))
        self.scale = max(self.scale, -int(exponent))


Table = dict[str, Column]  # by field, in the order in which the fields first appeared


def fit_columns(table: Table, fields: dict[str, Any]) -> None:
    """Add and widen columns, so that the table holds this item too."""
    for name, value in fields.items():
        if name not in table:
            table[name] = Column()
        column = table[name]
        if type(value) is not str or column.kind != "text":  # this skips the commonest case
            column.take(value)


def survey(items: Items, *, by_type: bool) -> dict[str, Table]:
    """Read all the items to find their columns: one table for each type, or one named ""."""
    tables: dict[str, Table] = defaultdict(dict)
    for item in items():
        fit_columns(tables[item.type if by_type else ""], item.fields())
    decimals = {
        name: [(key, column) for key, column in table.items() if column.kind == "decimal"]
        for name, table in tables.items()
    }
    if not any(decimals.values()):
        return tables
    for item in items():
        fields = msgspec.json.decode(item.json)
        for key, column in decimals[item.type if by_type else ""]:
            if fields.get(key) is not None:
                column.measure(fields[key])
    return tables


def as_text(value: Any) -> str:
    """Write a value as text. Nested values become JSON, and dates ISO 8601."""
    if isinstance(value, str):
        return value
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, Decimal) and abs(value.adjusted()) < 100:
        return f"{value:f}"
    return str(value) if isinstance(value, Decimal) else msgspec.json.encode(value).decode()


def sql_name(name: str, max_bytes: int) -> str:
    """Fit a name for SQL. One that had to change gets a digest, so that no two become one."""
    if name and "\0" not in name and len(name.encode()) <= max_bytes:
        return name
    stem = name.replace("\0", "").encode()[: max_bytes - 9].decode(errors="ignore")
    return f"{stem}_{hashlib.sha256(name.encode()).hexdigest()[:8]}"


def distinct(names: Iterable[str]) -> list[str]:
    """Make names differ in more than letter case: "Name" and "name" give "Name" and "name_2"."""
    taken: dict[str, str] = {}
    for name in names:
        candidate = name
        number = 1
        while candidate.lower() in taken:
            number += 1
            candidate = f"{name}_{number}"
        taken[candidate.lower()] = candidate
    return list(taken.values())
