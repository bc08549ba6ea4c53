"""The classes that an item may have. Each is known by its marks, so no library is imported."""

import dataclasses
from collections.abc import Mapping
from typing import Any

KINDS = "a dict, a dataclass, a named tuple, an attrs class or a pydantic model"


def field_names(cls: type[Any]) -> list[str] | None:
    """Return the names of an item class's fields, or None for any other class."""
    if dataclasses.is_dataclass(cls):
        return [field.name for field in dataclasses.fields(cls)]
    if is_pydantic(cls):
        return list(cls.model_fields)
    if hasattr(cls, "__attrs_attrs__"):
        return [attribute.name for attribute in cls.__attrs_attrs__]
    if issubclass(cls, tuple) and hasattr(cls, "_fields"):
        return list(cls._fields)
    return None


def is_pydantic(cls: type) -> bool:
    """Say whether the class is a model of pydantic 2."""
    return hasattr(cls, "model_dump") and hasattr(cls, "__pydantic_validator__")


def is_item(value: object) -> bool:
    """Say whether the value can be an item."""
    return isinstance(value, Mapping) or field_names(type(value)) is not None


def fields_of(item: Any) -> Mapping[str, object] | None:
    """Return an item's fields as they are to be stored, or None if it is no item."""
    if isinstance(item, Mapping):
        return dict(item)
    if is_pydantic(type(item)):
        dumped: dict[str, object] = item.model_dump()  # with its computed fields and serializers
        return dumped
    names = field_names(type(item))
    return None if names is None else {name: getattr(item, name) for name in names}
