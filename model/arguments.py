"""Arguments travel as JSON, so that no back end ever unpickles anything."""

import math
from typing import Any


def check_json(value: Any, where: str) -> None:
    """Refuse a value that would come back from JSON as something else, naming where it is."""
    if value is None or type(value) in (str, int, bool):
        return
    if isinstance(value, list | tuple):
        for index, element in enumerate(value):
            check_json(element, f"{where}[{index}]")
    elif isinstance(value, dict):
        for name, element in value.items():
            if type(name) is not str:
                raise TypeError(f"{where} has the key {name!r}, but JSON keys must be strings")
            check_json(element, f"{where}[{name!r}]")
    elif type(value) is not float or not math.isfinite(value):
        raise TypeError(
            f"{where} is a {type(value).__name__} that JSON cannot hold. "
            "Use strings, finite numbers, booleans, None, lists and dicts."
        )
