"""Finds user code: a module in this folder, or any .py file with its neighbours."""

import contextlib
import importlib
import importlib.util
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType

from model.errors import SkitterError, UsageError
from model.site import Site
from model.text import blame

FOLDER = Path(__file__).parent

# The user's modules whose names, such as "model", this checkout's own packages also have.
shadowed: dict[str, ModuleType] = {}


def bundled_sites() -> list[str]:
    pattern = re.compile(rb"^site\b.*=", re.MULTILINE)
    return sorted(path.stem for path in FOLDER.glob("*.py") if pattern.search(path.read_bytes()))


def is_url(target: str) -> bool:
    if "://" in target or target.startswith(("http:", "https:")):
        return True
    return not target.endswith(".py") and bool(re.match(r"[\w-]+[.:]\w|localhost\b|\[", target))


def load_site(target: str) -> Site:
    module = load_module(target)
    site = getattr(module, "site", None)
    if not isinstance(site, Site):
        raise UsageError(f"{target} has no site. Add a line such as: site = Site(url, parse_page)")
    return site


def load_module(target: str) -> ModuleType:
    path = Path(target)
    try:
        if target.isidentifier() and (FOLDER / f"{target}.py").is_file():
            return importlib.import_module(f"{__package__}.{target}")
        for candidate in (path, Path(f"{target}.py")):
            if candidate.suffix == ".py" and candidate.is_file():
                return _load_file(candidate.resolve())
    except SyntaxError as error:
        raise UsageError(f"{error.filename}, line {error.lineno}: {error.msg}") from None
    except Exception as error:
        kind = SkitterError if type(error) is SkitterError else UsageError
        raise kind(f"cannot load {target}: {blame(error)[0]}") from None
    if path.suffix == ".py":
        raise UsageError(f"there is no file {target}")
    raise UsageError(
        f"unknown site {target!r}. Give a URL, a .py file, or one of: {', '.join(bundled_sites())}"
    )


def _load_file(path: Path) -> ModuleType:
    if path.parent == FOLDER.resolve():
        return importlib.import_module(f"{__package__}.{path.stem}")
    name = re.sub(r"\W", "_", path.stem)
    if (known := sys.modules.get(name)) and getattr(known, "__file__", None) == str(path):
        return known
    if name in sys.modules or (
        (found := importlib.util.find_spec(name)) and found.origin != str(path)
    ):
        name = f"{name}_site"  # a file called site.py or json.py must not replace the real one
    root = next(folder for folder in path.parents if not (folder / "__init__.py").exists())
    # The spec's name is what relative imports go by.
    full_name = ".".join([*path.parent.relative_to(root).parts, name])
    spec = importlib.util.spec_from_file_location(full_name, path)
    assert spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    module.__name__ = name
    if (here := str(Path.cwd())) not in sys.path:
        sys.path.append(here)  # as `python -m` would, but behind everything else
    with contextlib.ExitStack() as stack:
        for folder in dict.fromkeys([root, path.parent]):
            stack.enter_context(_neighbours(folder))
        # From the source, as cached bytecode can miss an edit made within the same second.
        exec(compile(path.read_bytes(), path, "exec"), module.__dict__)
    return module


@contextlib.contextmanager
def _neighbours(folder: Path) -> Iterator[None]:
    """While a file loads, its neighbours come first. Later they come last, behind our packages."""
    importlib.import_module("skitter")
    root = FOLDER.resolve().parent
    ours = [] if __package__ != "parser" or folder == root else root.glob("*/__init__.py")
    clashes = {
        name
        for name in (path.parent.name for path in ours)
        if (folder / f"{name}.py").exists() or (folder / name / "__init__.py").exists()
    }

    def take_out() -> dict[str, ModuleType]:
        return {n: sys.modules.pop(n) for n in list(sys.modules) if n.partition(".")[0] in clashes}

    hidden = take_out()
    sys.path.insert(0, str(folder))
    try:
        yield
    finally:
        sys.path.remove(str(folder))
        sys.path.append(str(folder))
        shadowed.update(take_out())
        sys.modules.update(hidden)
