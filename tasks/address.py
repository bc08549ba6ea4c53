"""How another process finds a task's function: by a name that leads to that very object.

Its own name will not do. A wrapper borrows the name of what it wraps, and a method's name does not
say whose it is.
"""

import contextlib
import functools
import importlib
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from model.errors import SkitterError
from parser.loader import load_module

ADVICE = "with processes, a task or its function must have a name at the top of a module"


@dataclass(frozen=True)
class Address:
    module: str
    path: str
    file: str = ""  # that `work` loaded, and that a new process must load first

    def find(self) -> Any:
        if self.file:
            load_module(self.file)
        home = sys.modules.get(self.module) or importlib.import_module(self.module)
        try:
            return functools.reduce(getattr, self.path.split("."), home)
        except AttributeError:
            raise SkitterError(f"{ADVICE}, and {self.path} is not there on import") from None


def address_of(function: Callable[..., Any], task: object, file: str) -> Address:
    module, name = getattr(function, "__module__", None), getattr(function, "__qualname__", "")
    for path in (name, f"{name}.function") if module in sys.modules else ():
        with contextlib.suppress(SkitterError):
            if Address(str(module), path).find() == function:
                return Address(str(module), path, file)
    # The main module comes last, as a child does not run what is under its `if __name__`.
    for module in sorted(sys.modules, key=lambda module: module in ("__main__", "__mp_main__")):
        for name, value in list(getattr(sys.modules.get(module), "__dict__", {}).items()):
            if value is task:
                return Address(module, f"{name}.function", file)
    raise SkitterError(ADVICE)
