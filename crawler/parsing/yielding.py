"""Gathers what a parser yields into a ParseResult."""

import copy
from collections.abc import AsyncGenerator, Generator
from dataclasses import dataclass
from pathlib import Path
from types import FrameType
from typing import Any

from crawler.user_errors import BadResultError
from model.control import Stop
from model.item_classes import KINDS, is_item
from model.request import Parser, ParseResult, Request

MAX_YIELDS = 2_000_000  # a parser that yields more from one page is taken for an endless loop
_PLAIN = frozenset([str, int, float, bool, type(None)])


@dataclass(slots=True)
class StoppedResult(ParseResult):
    """What a parser yielded before it raised Stop."""

    stop: Stop | None = None


class _Gatherer:
    """Sorts one call's values into requests and items."""

    def __init__(self, parser: Parser, name: str) -> None:
        self.result = ParseResult()
        self._parser = parser
        self._name = name
        self._count = 0

    def add(self, value: object) -> str:
        """Take in a value. Return what is wrong with it, or ""."""
        self._count += 1
        if self._count > MAX_YIELDS:
            return f"it has yielded more than {MAX_YIELDS:,} values from one page"
        if isinstance(value, Request):
            if value.args:
                value = copy.copy(value)
                value.args = _snapshot(value.args)
            self.result.requests.append(value)
        elif isinstance(value, ParseResult):
            self.result.requests += value.requests
            self.result.items += value.items
        elif type(value) is dict or is_item(value):
            self.result.items.append(_snapshot(value))
        elif isinstance(value, list) and all(isinstance(each, Request) for each in value):
            self.result.requests += value  # `async def` has no `yield from` for page.follow
        elif value is not None:
            return _advice(value)
        return ""

    def error(self, problem: str, frame: FrameType | None) -> BadResultError:
        """Return an error that points at the line where the generator is waiting."""
        place = f"{Path(frame.f_code.co_filename).name}:{frame.f_lineno}" if frame else ""
        return BadResultError(self._parser, self._name, problem, place)

    def stopped(self, stop: Stop) -> ParseResult:
        """Keep what was yielded before the Stop. With nothing, the page is skipped as usual."""
        if not self.result.items:
            raise stop
        return StoppedResult(self.result.requests, self.result.items, stop)


def gather(values: Generator[object, None, object], parser: Parser, name: str) -> ParseResult:
    """Run a generator to its end. What it returns counts as one more value."""
    gatherer = _Gatherer(parser, name)
    try:
        while not (problem := gatherer.add(next(values))):
            pass
    except StopIteration as end:
        if not (problem := gatherer.add(end.value)):
            return gatherer.result
    except Stop as stop:
        return gatherer.stopped(stop)
    innermost: Any = values
    while hasattr(innermost.gi_yieldfrom, "gi_frame"):
        innermost = innermost.gi_yieldfrom
    raise gatherer.error(problem, innermost.gi_frame)


async def gather_async(values: AsyncGenerator[object], parser: Parser, name: str) -> ParseResult:
    """Do what `gather` does, for an `async def` that yields."""
    gatherer = _Gatherer(parser, name)
    try:
        async for value in values:
            if problem := gatherer.add(value):
                raise gatherer.error(problem, getattr(values, "ag_frame", None))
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
    return copy.deepcopy(value) if is_item(value) else value


def _advice(value: object) -> str:
    problem = f"it yielded a {type(value).__name__}"
    if isinstance(value, str):
        return f"{problem}. For a link, yield Request(url, parser), and for data, a dict."
    if isinstance(value, list | tuple | Generator):
        return f"{problem}. To yield each of its members, use `yield from`."
    return f"{problem}, which is neither a Request nor an item. An item is {KINDS}."
