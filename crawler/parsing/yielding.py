"""Gathers what a parser yields into a ParseResult."""

import copy
import sys
from collections.abc import Generator, MutableMapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import AsyncGeneratorType, FrameType, GeneratorType
from typing import Any, NoReturn

from crawler.user_errors import BadResultError
from model.control import Stop
from model.item_classes import KINDS, field_names, is_item
from model.request import Parser, ParseResult, Request

MAX_YIELDS = 2_000_000  # a parser that yields more from one page is taken for an endless loop
_PLAIN = frozenset([str, int, float, bool, type(None)])


@dataclass(slots=True)
class YieldedResult(ParseResult):
    """What a parser has yielded, and on which lines."""

    stop: Stop | None = None  # if it went on to raise one
    file: str = ""
    lines: dict[int, int] = field(default_factory=dict)  # by the id() of a request or an item

    def place_of(self, value: object) -> str:
        """Return where the value was yielded, as in "shop.py:12"."""
        line = self.lines.get(id(value))
        return f"{Path(self.file).name}:{line}" if line else ""


class _Gatherer:
    """Sorts one call's values into requests and items."""

    def __init__(self, parser: Parser, name: str, frame: FrameType) -> None:
        self.result = YieldedResult(file=frame.f_code.co_filename)
        self._parser = parser
        self._name = name
        self._frame = frame  # the generator's, which waits at its yield while `add` runs
        self._count = 0

    def add(self, value: object) -> None:
        """Take in a value, or raise BadResultError."""
        result = self.result
        self._count += 1
        if self._count > MAX_YIELDS:
            self._refuse(f"it has yielded more than {MAX_YIELDS:,} values from one page")
        if isinstance(value, Request):
            if value.args:
                value = replace(value, args=_snapshot(value.args))
            result.requests.append(value)
        elif isinstance(value, ParseResult):
            result.requests += value.requests
            result.items += value.items
        elif type(value) is dict or is_item(value):
            value = _snapshot(value)
            result.items.append(value)
        elif isinstance(value, list) and all(isinstance(each, Request) for each in value):
            result.requests += value  # `async def` has no `yield from` for page.follow
        elif value is not None:
            self._refuse(_advice(value))
        result.lines[id(value)] = self._frame.f_lineno

    def stopped(self, stop: Stop) -> ParseResult:
        """Keep what was yielded before the Stop. With no item, the page is skipped as usual."""
        if not self.result.items:
            raise stop
        self.result.stop = stop
        return self.result

    def _refuse(self, problem: str) -> NoReturn:
        place = f"{Path(self.result.file).name}:{self._frame.f_lineno}"
        raise BadResultError(self._parser, self._name, problem, place)


def gather(values: "GeneratorType[object, None, object]", parser: Parser, name: str) -> ParseResult:
    """Run a generator to its end. What it returns counts as one more value."""
    gatherer = _Gatherer(parser, name, values.gi_frame or sys._getframe())
    try:
        while True:
            gatherer.add(next(values))
    except StopIteration as end:
        gatherer.add(end.value)
    except Stop as stop:
        return gatherer.stopped(stop)
    return gatherer.result


async def gather_async(
    values: "AsyncGeneratorType[object, None]", parser: Parser, name: str
) -> ParseResult:
    """Do what `gather` does, for an `async def` that yields."""
    gatherer = _Gatherer(parser, name, values.ag_frame or sys._getframe())
    try:
        async for value in values:
            gatherer.add(value)
    except Stop as stop:
        return gatherer.stopped(stop)
    finally:
        await values.aclose()
    return gatherer.result


def _snapshot(value: Any) -> Any:
    """Copy a value as it is now, since a loop may change it and yield it again."""
    if type(value) is dict:
        return {k: v if type(v) in _PLAIN else _snapshot(v) for k, v in value.items()}
    if type(value) is list:
        return [each if type(each) in _PLAIN else _snapshot(each) for each in value]
    if isinstance(value, MutableMapping | list | set):
        return copy.copy(value)
    if (names := field_names(type(value))) is None:
        return value
    if isinstance(value, tuple):
        return type(value)(*map(_snapshot, value))
    clone = copy.copy(value)
    for name in names:
        if type(each := getattr(value, name, None)) not in _PLAIN:
            object.__setattr__(clone, name, _snapshot(each))  # the class may be frozen
    return clone


def _advice(value: object) -> str:
    problem = f"it yielded a {type(value).__name__}"
    if isinstance(value, str):
        return f"{problem}. For a link, yield Request(url, parser), and for data, a dict."
    if isinstance(value, list | tuple | Generator):
        return f"{problem}. To yield each of its members, use `yield from`."
    return f"{problem}, which is neither a Request nor an item. An item is {KINDS}."
