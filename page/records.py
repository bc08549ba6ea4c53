"""Finds the records in a JSON response, and the link to the next page of them."""

import json
import re
from typing import Any

# What an API calls the list in its answer, when other things stand beside it.
_LIST_NAMES = ("data", "items", "results", "records", "entries", "rows", "hits", "value", "values")
_LINK = re.compile(r'<([^<>]*)>((?:"[^"]*"|[^,"<])*+)')
_PARAMETER = re.compile(r';\s*([^\s=;]+)\s*=\s*(?:"([^"]*)"|([^\s;]*))')


def records_in(text: str) -> list[dict[str, Any]]:
    """Return the records of JSON or JSON Lines. One that is no object becomes {"value": ...}."""
    try:
        records = _list_in(json.loads(text)) if text.strip() else []
    except json.JSONDecodeError as error:
        if error.msg != "Extra data":
            raise ValueError(f"the response is not valid JSON: {error}") from None
        records = _lines_of(text)
    return [each if isinstance(each, dict) else {"value": each} for each in records]


def _lines_of(text: str) -> list[Any]:
    records = []
    for number, line in enumerate(text.split("\n"), 1):
        try:
            if line.strip():
                records.append(json.loads(line))
        except json.JSONDecodeError as error:
            raise ValueError(f"line {number} is not valid JSON: {error.msg}") from None
    return records


def _list_in(value: Any) -> list[Any]:
    """Return the list that the value is, or plainly wraps. Any other value is one record."""
    if isinstance(value, list):
        return value
    found = _wrapped_list(value) if isinstance(value, dict) else None
    return [value] if found is None else found


def _wrapped_list(wrapper: dict[str, Any]) -> list[Any] | None:
    if "id" in wrapper:  # it is a record itself, as an order with its items is
        return None
    named = [value for name, value in wrapper.items() if name.lower() in _LIST_NAMES]
    if len(named) == 1 and isinstance(named[0], list):
        return named[0]
    if len(named) == 1 and isinstance(named[0], dict):
        return _wrapped_list(named[0])
    if "name" in wrapper or "title" in wrapper:  # so is a product with its reviews
        return None
    lists = [value for value in wrapper.values() if isinstance(value, list)]
    of_objects = [each for each in lists if each and all(isinstance(one, dict) for one in each)]
    if len(of_objects) == 1:
        return of_objects[0]
    return [] if lists == [[]] else None  # the page after the last is empty


def next_link(header: str) -> str | None:
    """Return the target of rel=next in a Link header."""
    for target, parameters in _LINK.findall(header):
        for name, quoted, bare in _PARAMETER.findall(parameters):
            if name.lower() == "rel" and "next" in (quoted or bare).lower().split():
                return str(target)
    return None
