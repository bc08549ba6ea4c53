"""Arguments travel as JSON, so that no back end ever unpickles anything."""

import math
from typing import Any

MAX_NESTING = 200  # deeper values would exhaust the stack of whatever reads them
_PLAIN = frozenset([str, int, bool, type(None)])


def check_json(value: Any, where: str, depth: int = 0) -> None:
    """Refuse a value that would come back from JSON as something else, naming where it is."""
    if depth > MAX_NESTING:
        raise TypeError(f"{where[:80]}... nests more than {MAX_NESTING} deep")
    if isinstance(value, dict):
        for name, element in value.items():
            if type(name) is not str:
                raise TypeError(f"{where} has the key {name!r}, but JSON keys must be strings")
            if type(element) not in _PLAIN:
                check_json(element, f"{where}[{name!r}]", depth + 1)
    elif isinstance(value, list | tuple):
        for index, element in enumerate(value):
            if type(element) not in _PLAIN:
                check_json(element, f"{where}[{index}]", depth + 1)
    elif type(value) not in _PLAIN and not (type(value) is float and math.isfinite(value)):
        what = f"{value}, which" if type(value) is float else f"a {type(value).__name__} that"
        raise TypeError(
            f"{where} is {what} JSON cannot hold. "
            "Use strings, finite numbers, booleans, None, lists and dicts."
        )
