"""A digest of the user's code, which changes whenever a parser might give another result.

It errs towards changing: that costs a download, while the opposite would cost a stale item.
"""

import hashlib
import inspect
import os
import re
import sys
import types
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from model.request import Parser
from model.settings import VERSION
from model.text import is_library
from parser.loader import shadowed

_IMPORT = re.compile(rb"^\s*(?:from\s+([\w.]+)\s+)?import\s+(\([^)]*\)|.*)", re.MULTILINE)
_DATA = (str, bytes, int, float, bool, type(None), re.Pattern, os.PathLike)


def fingerprint(parser: Parser, *settings: object) -> str:
    digest = hashlib.blake2b(repr((VERSION, settings)).encode(), digest_size=8)
    home = shadowed.get(parser.__module__) or sys.modules.get(parser.__module__)
    if file := getattr(home, "__file__", None):
        for source in _sources(Path(file), Path(file).parent, set()):
            digest.update(source)
    for part in _describe(parser, set()):
        digest.update(part.encode(errors="replace"))
    return digest.hexdigest()


def _sources(file: Path, root: Path, visited: set[Path]) -> Iterator[bytes]:
    """The file, and the neighbours that it imports, even inside a function."""
    if file in visited or not file.is_file():
        return
    visited.add(file)
    yield (source := file.read_bytes())
    for package, names in _IMPORT.findall(source):
        for name in [b"", *re.findall(rb"[\w.]+", names)]:
            parts = [part for part in f"{package.decode()}.{name.decode()}".split(".") if part]
            for folder in (root, *file.parents) if parts else ():
                yield from _sources(folder.joinpath(*parts).with_suffix(".py"), root, visited)
                yield from _sources(folder.joinpath(*parts, "__init__.py"), root, visited)


def _describe(value: Any, visited: set[int]) -> Iterator[str]:
    """The code and data that a value can reach as it stands in memory, as in a notebook."""
    if isinstance(value, _DATA):
        yield repr(value) + getattr(value, "pattern", b"").__repr__()
        return
    if id(value) in visited:
        return
    visited.add(id(value))
    parts: list[Any] = []
    if isinstance(value, types.CodeType):
        parts = [value.co_code, *value.co_names, *value.co_consts]
    elif isinstance(value, dict):
        parts = [*value, *value.values()]
    elif isinstance(value, list | tuple | set | frozenset):
        parts = list(value) if isinstance(value, list | tuple) else sorted(value, key=repr)
    elif isinstance(value, types.FunctionType) and not is_library(value.__code__.co_filename):
        names = sorted(_names(value.__code__))
        parts = [
            value.__code__,
            value.__defaults__,
            value.__kwdefaults__,
            *(value.__closure__ or ()),
        ]
        for used in map(value.__globals__.get, names):
            is_module = isinstance(used, types.ModuleType) and _is_users(used.__name__)
            parts += [vars(used).get(name) for name in names] if is_module else [used]
    elif isinstance(value, types.CellType):
        parts = [value.cell_contents] if value != types.CellType() else []
    elif isinstance(value, type) and _is_users(value.__module__):
        parts = [v for k, v in vars(value).items() if k[:2] != "__"]
        parts += getattr(value, "__annotations__", ())
    elif _is_users(type(value).__module__):
        parts = [type(value), getattr(value, "__dict__", None)]
    elif type(value).__module__ in ("decimal", "datetime"):
        parts = [repr(value)]
    elif not isinstance(value, types.ModuleType):
        parts = [inspect.getattr_static(value, name, None) for name in ("__wrapped__", "__func__")]
    for part in parts:
        yield from _describe(part, visited)


def _names(code: types.CodeType) -> set[str]:
    inner = (
        _names(constant) for constant in code.co_consts if isinstance(constant, types.CodeType)
    )
    return set(code.co_names).union(*inner)


def _is_users(module: str) -> bool:
    file = getattr(shadowed.get(module) or sys.modules.get(module), "__file__", None)
    return module == "__main__" or (file is not None and not is_library(file))
