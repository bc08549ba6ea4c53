"""Recognises the error of an item that failed its class's validation, and names the field."""

import re
import traceback

from support.text import printable, redact

INVALID = re.compile(r"([\d,]+) invalid items?: ")  # how such a page's reason begins
_ATTRS_STEP = re.compile(r"__attr_(?:validator|converter)_(\w+)")
_OWN_CHECKS = ("__post_init__", "__attrs_post_init__")


def validation_problem(error: BaseException) -> str:
    """Return what is wrong with the item, or "" if this is some other error."""
    if not isinstance(error, ValueError | TypeError | ArithmeticError | AssertionError):
        return ""
    if type(error).__module__.startswith("pydantic") and hasattr(error, "errors"):
        faults = [
            f"field {_path(each['loc'])}: {each['msg']}" if each["loc"] else each["msg"]
            for each in error.errors()
        ]
        return _one_line(f"{getattr(error, 'title', 'its')}'s {'; '.join(faults[:5])}")
    message = f"{error.args[0]}" if error.args and isinstance(error.args[0], str) else repr(error)
    for frame in traceback.extract_tb(error.__traceback__):
        if frame.filename.startswith("<attrs generated"):
            if step := _ATTRS_STEP.search(frame.line or ""):
                return _one_line(f"field {step[1]}: {message}")
        elif frame.name in _OWN_CHECKS:
            return _one_line(message)
    for running, _ in traceback.walk_tb(error.__traceback__):
        # attrs also checks a value that is assigned later, as in `item.price = ...`.
        is_setter = running.f_globals.get("__name__") == "attr.setters"
        if is_setter and (attribute := running.f_locals.get("attrib")):
            return _one_line(f"field {attribute.name}: {message}")
    return ""


def invalid_reason(count: int, problem: str) -> str:
    """Return the reason for a page with this many invalid items, of which this is the first."""
    return f"{count:,} invalid item{'s' if count > 1 else ''}: {problem}"


def _path(location: tuple[object, ...]) -> str:
    return "/".join(map(str, location))


def _one_line(text: str) -> str:
    return printable(redact(" ".join(text.split())[:500]))
