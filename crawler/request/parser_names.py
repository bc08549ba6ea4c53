"""Parsers are stored by name, so that another process, or a later release, can find them again."""

import functools
import importlib
import sys

from model.request import Parser
from page.generic import parse_page
from page.page import file_item
from support.loader import SITES_PACKAGE, shadowed

# These names are stored, so they stay the same wherever the functions move.
BUILT_IN: dict[str, Parser] = {".page:file_item": file_item, ".generic:parse_page": parse_page}


class ParserNames:
    """Turns a site's parsers into names and back.

    A bare name is in the site's own module, however that was loaded. Others are module:name.
    """

    def __init__(self, first: Parser) -> None:
        self.home = getattr(first, "__module__", "")
        self._parsers = dict(BUILT_IN)
        self._names = {parser: name for name, parser in BUILT_IN.items()}
        self._names.pop(first, None)

    def name(self, parser: Parser) -> str:
        """Return the parser's name, or raise TypeError if no name leads back to it."""
        if callable(parser) and (name := self._names.get(parser)):
            return name
        module, name = getattr(parser, "__module__", ""), getattr(parser, "__qualname__", "<?>")
        if module != self.home:
            if module.startswith(f"{SITES_PACKAGE}.") and module not in shadowed:
                module = module.removeprefix(SITES_PACKAGE)  # it is the same once installed
            name = f"{module.replace('__mp_main__', '__main__')}:{name}"
        if "<" in name or self.find(name) != parser:
            raise TypeError(
                f"{getattr(parser, '__qualname__', parser)!r} cannot be stored by name. A parser "
                "must be a function at the top level of a module; pass values to it as args."
            )
        self._names[parser] = name
        return name

    def find(self, name: str) -> Parser | None:
        """Return the parser of that name, or None if the site no longer has it."""
        if name not in self._parsers:
            where, _, path = name.rpartition(":")
            where = where or self.home
            try:
                module = shadowed.get(where) or sys.modules.get(where)
                module = module or importlib.import_module(where, SITES_PACKAGE)
                found: object = functools.reduce(getattr, path.split("."), module)
            except (ImportError, AttributeError, ValueError):
                return None
            if not callable(found):
                return None
            self._parsers[name] = found
        return self._parsers[name]
