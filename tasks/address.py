"""How another process finds a task's function: by a name that leads to that very object.

Its own name will not always do. A wrapper borrows the name of what it wraps, and a method's name
does not say whose it is.
"""

import contextlib
import functools
import importlib
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from model.errors import SkitterError
from support.loader import load_module

ADVICE = "with processes, a task or its function must have a name at the top of a module"


@dataclass(frozen=True)
class Address:
    """Where a child process can import a task's function."""

    queue: str
    module: str  # or the path of the file that `work` loaded
    name: str  # of the task, or of its function
    code: str  # for a check, since code under `if __name__ == ...` may have rebound the name

    def find(self) -> Any:
        """Import the function, or raise if the name now leads to something else."""
        with contextlib.suppress(AttributeError):
            found: Any = functools.reduce(getattr, self.name.split("."), _load(self.module))
            if getattr(getattr(found, "options", None), "name", None) == self.queue:
                found = found.function
            if _code_of(found) == self.code:
                return found
        raise SkitterError(f"{ADVICE}, and importing {self.module} does not give {self.name}")


def address_of(task: Any, file: str) -> Address:
    """Return the first address that leads back to the task's function."""
    for module, name in _names_of(task, file):
        address = Address(task.options.name, module, name, _code_of(task.function))
        with contextlib.suppress(SkitterError):
            if address.find() == task.function:
                return address
    raise SkitterError(ADVICE)


def _names_of(task: Any, file: str) -> Iterator[tuple[str, str]]:
    if not file and (module := getattr(task.function, "__module__", "")) in sys.modules:
        yield module, getattr(task.function, "__qualname__", "")
    # The main module comes last, as a child runs only a part of it.
    for module in [file] if file else sorted(sys.modules, key=lambda m: m.endswith("main__")):
        names = list(getattr(_load(module), "__dict__", {}).items())
        yield from ((module, name) for name, value in names if value is task)


def _load(module: str) -> object:
    if module in sys.modules:
        return sys.modules[module]
    return load_module(module) if module.endswith(".py") else importlib.import_module(module)


def _code_of(function: Callable[..., Any]) -> str:
    return getattr(getattr(function, "__code__", None), "co_qualname", type(function).__name__)
