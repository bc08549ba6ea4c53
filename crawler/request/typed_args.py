"""Lets a request's args hold dates, decimals and item classes, although they are stored as JSON.

Such a value is stored with a tag. A date becomes ["$date", "2025-03-01"], and a dataclass becomes
{"$class": its name, "fields": {...}}. A class is found by its name, so nothing is ever unpickled.
"""

import enum
import math
from collections.abc import Callable
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any
from uuid import UUID

from crawler.request.parser_names import ParserNames
from model.item_classes import field_names, is_pydantic
from support.arguments import MAX_NESTING

CLASS = "$class"
# Each tag has its class, and the function that reads its text. A datetime is also a date.
_SCALARS: dict[str, tuple[type, Callable[[str], object]]] = {
    "$datetime": (datetime, datetime.fromisoformat),
    "$date": (date, date.fromisoformat),
    "$time": (time, time.fromisoformat),
    "$decimal": (Decimal, Decimal),
    "$uuid": (UUID, UUID),
}
_PLAIN = frozenset([str, int, bool, type(None)])
# What a pydantic model keeps beside its fields.
_PYDANTIC_STATE = ("__pydantic_extra__", "__pydantic_private__")
_FIELDS_SET = "__pydantic_fields_set__"


def is_plain(value: object, depth: int = 0) -> bool:
    """Say whether JSON alone can hold the value."""
    if type(value) in _PLAIN or (type(value) is float and math.isfinite(value)):
        return True
    if depth > MAX_NESTING:
        return False
    if isinstance(value, dict):
        return all(type(k) is str and is_plain(v, depth + 1) for k, v in value.items())
    is_list = isinstance(value, list) or type(value) is tuple
    return is_list and all(is_plain(each, depth + 1) for each in value)  # type: ignore[attr-defined]


def with_tags(value: Any, names: ParserNames, where: str, depth: int = 0) -> Any:
    """Return the value as JSON with tags, or raise TypeError and say where the trouble is."""

    def inner(each: object, place: object) -> Any:
        return with_tags(each, names, f"{where}[{place!r}]", depth + 1)

    if depth > MAX_NESTING:
        raise TypeError(f"{where[:80]}... nests more than {MAX_NESTING} deep")
    if isinstance(value, enum.Enum):
        member = value.value if isinstance(value, enum.Flag) else value.name  # A | B has no name
        return ["$enum", _name_of(type(value), names, where), member]
    if _is_url_class(type(value)):
        return ["$url", _name_of(type(value), names, where), str(value)]
    for tag, (cls, _) in _SCALARS.items():
        if isinstance(value, cls):
            return [tag, str(value)]
    if field_names(type(value)) is not None:
        tagged = {name: inner(each, name) for name, each in _state_of(value).items()}
        return {CLASS: _name_of(type(value), names, where), "fields": tagged}
    if isinstance(value, dict):
        if bad_keys := [key for key in value if type(key) is not str]:
            raise TypeError(f"{where} has the key {bad_keys[0]!r}, but JSON keys must be strings")
        tagged = {name: inner(each, name) for name, each in value.items()}
        return {CLASS: "", "fields": tagged} if CLASS in value else tagged
    if isinstance(value, list | tuple):
        return ["$list", *(inner(each, index) for index, each in enumerate(value))]
    if is_plain(value):
        return value
    what = f"{value}, which" if type(value) is float else f"a {type(value).__name__} that"
    raise TypeError(
        f"{where} is {what} JSON cannot hold. Use strings, finite numbers, booleans, None, "
        "dates, decimals, lists, dicts and item classes."
    )


def without_tags(value: Any, names: ParserNames) -> Any:
    """Undo `with_tags`."""
    if isinstance(value, list):
        tag, *rest = value
        if tag == "$list":
            return [without_tags(each, names) for each in rest]
        if tag == "$enum":
            cls = _class_named(rest[0], names)
            return cls(rest[1]) if isinstance(rest[1], int) else cls[rest[1]]
        if tag == "$url":
            return _class_named(rest[0], names)(rest[1])
        return _SCALARS[tag][1](rest[0])
    if not isinstance(value, dict):
        return value
    stored = value["fields"] if CLASS in value else value
    fields = {name: without_tags(each, names) for name, each in stored.items()}
    return _rebuilt(_class_named(value[CLASS], names), fields) if value.get(CLASS) else fields


def _name_of(cls: type, names: ParserNames, where: str) -> str:
    try:
        return names.name(cls)
    except TypeError:
        problem = f"{where} is a {cls.__name__}, whose class must be at the top level of a module"
        raise TypeError(problem) from None


def _class_named(name: str, names: ParserNames) -> Any:
    cls = names.find(name)
    if not isinstance(cls, type) or not (
        issubclass(cls, enum.Enum) or _is_url_class(cls) or field_names(cls) is not None
    ):
        raise TypeError(f"the site no longer has the class {name}, which a request's args hold")
    return cls


def _is_url_class(cls: type) -> bool:
    """Say whether the class is one of pydantic's for a URL, such as HttpUrl."""
    return cls.__module__.startswith("pydantic") and hasattr(cls, "unicode_string")


def _state_of(item: Any) -> dict[str, Any]:
    """Return an item's fields, and whatever else it holds, such as what __post_init__ has set."""
    state = {name: getattr(item, name) for name in field_names(type(item)) or ()}
    if not is_pydantic(type(item)):
        others = getattr(item, "__dict__", {})
        return state | {name: each for name, each in others.items() if not name.startswith("__")}
    state |= {name: each for name in _PYDANTIC_STATE if (each := getattr(item, name)) is not None}
    return state | {_FIELDS_SET: sorted(item.model_fields_set)}


def _rebuilt(cls: Any, state: dict[str, Any]) -> object:
    """Make the object again without its validators and converters, which have had their turn."""
    if issubclass(cls, tuple):
        return cls(*(state[name] for name in field_names(cls) or ()))
    if is_pydantic(cls):  # `model_construct` would take one field's name for another's alias
        empty = {name: None for name in _PYDANTIC_STATE if getattr(cls, name) is not None}
        state = empty | state | {_FIELDS_SET: set(state[_FIELDS_SET])}
    instance = object.__new__(cls)
    for name, value in state.items():
        object.__setattr__(instance, name, value)
    return instance
