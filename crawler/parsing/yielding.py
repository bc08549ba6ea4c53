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
        self._count += 1
        if self._count > MAX_YIELDS:
            self._refuse(f"it has yielded more than {MAX_YIELDS:,} values from one page")
        if isinstance(value, Request):
            self._keep(value, self.result.requests)
        elif type(value) is dict or (is_item(value) and not isinstance(value, ParseResult)):
            self._keep(value, self.result.items)
        elif isinstance(value, ParseResult):
            for request in value.requests:
                self._keep(request, self.result.requests)
            for item in value.items:
                self._keep(item, self.result.items)
        elif isinstance(value, list) and all(isinstance(each, Request) for each in value):
            for request in value:  # `async def` has no `yield from` for page.follow
                self._keep(request, self.result.requests)
        elif value is not None:
            self._refuse(_advice(value))

    def _keep(self, value: object, kept: list[Any]) -> None:
        try:
            value = _copy_request(value) if isinstance(value, Request) else _snapshot(value)
        except RecursionError:
            self._refuse("it yielded a value that nests too deeply, or holds itself")
        except AttributeError as error:  # a field has never been given a value
            self._refuse(str(error))
        kept.append(value)
        self.result.lines[id(value)] = self._frame.f_lineno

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


def _copy_request(request: Request) -> Request:
    """Copy a request as it is now. A loop over an API's pages often changes one body in place."""
    clone = replace(request, args=_snapshot(request.args))
    if (request.data, request.json, request.headers) != (None, None, None):
        clone.data, clone.json = _snapshot(request.data), _snapshot(request.json)
        clone.headers = _snapshot(request.headers)
    return clone


def _snapshot(value: Any) -> Any:
    """Copy a value as it is now, since a loop may change it and yield it again."""
    if type(value) is dict:
        return {k: v if type(v) in _PLAIN else _snapshot(v) for k, v in value.items()}
    if isinstance(value, list):
        return [each if type(each) in _PLAIN else _snapshot(each) for each in value]
    if type(value) is tuple:
        return tuple(map(_snapshot, value))
    if isinstance(value, set):
        return value.copy()
    if isinstance(value, MutableMapping):
        clone = value.copy() if hasattr(value, "copy") else copy.copy(value)
        for key, each in list(value.items()):
            clone[key] = _snapshot(each)
        return clone
    if (names := field_names(type(value))) is None:
        return value
    if isinstance(value, tuple):
        return type(value)(*map(_snapshot, value))
    clone = copy.copy(value)
    for name in names:
        if type(each := getattr(value, name)) not in _PLAIN:
            object.__setattr__(clone, name, _snapshot(each))  # the class may be frozen
    return clone


def _advice(value: object) -> str:
    problem = f"it yielded a {type(value).__name__}"
    if isinstance(value, str):
        return f"{problem}. For a link, yield Request(url, parser), and for data, a dict."
    if isinstance(value, list | tuple | Generator):
        return f"{problem}. To yield each of its members, use `yield from`."
    return f"{problem}, which is neither a Request nor an item. An item is {KINDS}."
