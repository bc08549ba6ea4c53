"""A digest of the user's code, which changes whenever a parser might give another result.

It errs towards changing: that costs a download, while the opposite would cost a stale item.
"""

import contextlib
import functools
import hashlib
import inspect
import os
import pickle
import random
import re
import sys
import types
from collections.abc import Iterator
from dataclasses import is_dataclass
from pathlib import Path
from typing import Any

from model.request import Parser
from model.settings import VERSION
from model.text import is_library
from parser.loader import shadowed

_IMPORT = re.compile(rb"^\s*(?:from\s+([\w.]+)\s+)?import\s+(\([^)]*\)|.*)", re.MULTILINE)
_DATA = (str, bytes, int, float, bool, type(None), re.Pattern, os.PathLike)
_HOLDERS: dict[type, tuple[str, ...]] = {
    types.CellType: ("cell_contents",),
    types.MethodType: ("__func__", "__self__"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    property: ("fget",),
    functools.cached_property: ("func",),
    functools.partial: ("func", "args", "keywords"),
}


def fingerprint(parser: Parser, site_file: Path | None, *settings: object) -> str:
    digest = hashlib.blake2b(repr((VERSION, settings)).encode(), digest_size=8)
    home = shadowed.get(parser.__module__) or sys.modules.get(parser.__module__)
    visited: set[Path] = set()
    for file in map(Path, filter(None, [getattr(home, "__file__", None), site_file])):
        for source in _sources(file, file.parent, visited):
            digest.update(source)
    for part in _describe(parser):
        digest.update(part)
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
            is_theirs = parts and parts[0] != "skitter"  # VERSION stands for our own source
            for folder in dict.fromkeys([root, *file.parents]) if is_theirs else ():
                yield from _sources(folder.joinpath(*parts).with_suffix(".py"), root, visited)
                yield from _sources(folder.joinpath(*parts, "__init__.py"), root, visited)


def _describe(parser: Parser) -> Iterator[bytes]:
    """The code and data that a parser can reach as they stand in memory, as in a notebook."""
    waiting: list[Any] = [parser]
    visited: dict[int, Any] = {}  # it holds the values too, or their ids could be used again
    words: set[str] = set()
    while waiting:
        if isinstance(value := waiting.pop(), _DATA):
            if type(value) is str:
                words.add(value)
            yield ascii((value, getattr(value, "pattern", ""))).encode()
        elif id(value) not in visited:
            visited[id(value)] = value
            if (parts := _parts(value)) is None:
                yield _snapshot(value)
                parts = [inspect.getattr_static(value, "__wrapped__", None)]
            waiting += parts
    if words & {"environ", "getenv"}:  # any of those words may name a variable
        yield ascii(sorted(pair for pair in os.environ.items() if pair[0] in words)).encode()


def _parts(value: Any) -> list[Any] | None:
    """What the value is made of, or None if that is a library's affair."""
    if isinstance(value, types.CodeType):
        return [value.co_code, *value.co_names, *value.co_consts]
    if isinstance(value, dict):
        return [*value, *value.values()]
    if isinstance(value, list | tuple | set | frozenset):
        return list(value) if isinstance(value, list | tuple) else sorted(value, key=repr)
    if isinstance(value, types.FunctionType) and not is_library(value.__code__.co_filename):
        names = sorted(_names(value.__code__))
        parts = [value.__code__, value.__defaults__, value.__kwdefaults__, value.__closure__]
        for used in map(value.__globals__.get, names):
            is_module = isinstance(used, types.ModuleType) and _is_users(used.__name__)
            parts += [vars(used).get(name) for name in names] if is_module else [used]
        return parts
    if isinstance(value, type) and _is_users(value.__module__):
        own = {**vars(value), "__hash__": None}  # one that attrs makes differs in every process
        members = [v for k, v in own.items() if k[:2] != "__" or inspect.isfunction(v)]
        return [*members, *value.__bases__, *getattr(value, "__annotations__", ())]
    kind = type(value)
    if _is_users(kind.__module__) or is_dataclass(kind) or kind.__name__.endswith("Namespace"):
        return [kind, object.__getstate__(value)]
    for holder, names_held in _HOLDERS.items():
        if isinstance(value, holder):
            with contextlib.suppress(ValueError):  # a cell that is still empty
                return [getattr(value, name) for name in names_held]
    return [] if isinstance(value, types.ModuleType) or value is os.environ else None


class _SteadyPickler(pickle.Pickler):
    """It leaves out what differs in every process: the order of a set, and random state."""

    def persistent_id(self, value: Any) -> str | None:
        if isinstance(value, set | frozenset):
            return ascii(sorted(map(repr, value)))
        return "random" if isinstance(value, random.Random) else None


def _snapshot(value: Any) -> bytes:
    """A digest of its state. A connection or a lock has none, and counts as unchanged."""
    digest = hashlib.blake2b()
    with contextlib.suppress(Exception):
        _SteadyPickler(types.SimpleNamespace(write=digest.update), protocol=5).dump(value)
        return digest.digest()
    return b""


def _names(code: types.CodeType) -> set[str]:
    inner = (
        _names(constant) for constant in code.co_consts if isinstance(constant, types.CodeType)
    )
    return set(code.co_names).union(*inner)


def _is_users(module: str) -> bool:
    file = getattr(shadowed.get(module) or sys.modules.get(module), "__file__", None)
    return module == "__main__" or (file is not None and not is_library(file))
