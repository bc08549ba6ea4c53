"""Parsers are stored by name, so that another process can find them again."""

import functools
import importlib
import sys
from typing import Any

from model.request import Parser
from parser.loader import shadowed

_OWN_PREFIX = f"{__package__}."


class ParserNames:
    """A bare name is in the site's own module, however that was loaded. Others are module:name."""

    def __init__(self, first: Parser) -> None:
        self.home = getattr(first, "__module__", "")
        self._names: dict[Parser, str] = {}
        self._parsers: dict[str, Parser] = {}

    def name(self, parser: Parser) -> str:
        if callable(parser) and (name := self._names.get(parser)):
            return name
        module, name = getattr(parser, "__module__", ""), getattr(parser, "__qualname__", "<?>")
        if module != self.home:
            # Our own modules have one name in the checkout and another when installed.
            own = module.startswith(_OWN_PREFIX) and module not in shadowed
            module = module.removeprefix(_OWN_PREFIX[:-1]) if own else module
            name = f"{module.replace('__mp_main__', '__main__')}:{name}"
        if "<" in name or self.find(name) != parser:
            raise TypeError(
                f"{getattr(parser, '__qualname__', parser)!r} cannot be stored by name. A parser "
                "must be a function at the top level of a module; pass values to it as args."
            )
        self._names[parser] = name
        return name

    def find(self, name: str) -> Parser | None:
        if name not in self._parsers:
            where, _, path = name.rpartition(":")
            where = where or self.home
            try:
                module = shadowed.get(where) or sys.modules.get(where)
                module = module or importlib.import_module(where, __package__)
                found: Any = functools.reduce(getattr, path.split("."), module)
            except (ImportError, AttributeError, ValueError):
                return None
            self._parsers[name] = found
        return self._parsers[name]
