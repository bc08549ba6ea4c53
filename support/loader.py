"""Finds user code: a module in parser/, or any .py file with its neighbours."""

import contextlib
import functools
import importlib
import importlib.util
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType

from model.errors import SkitterError, UsageError
from model.site import Site
from support.text import blame

FOLDER = Path(__file__).parent.with_name("parser")
# The bundled sites' package is "parser" in the checkout, and "skitter.parser" once installed.
SITES_PACKAGE = __name__.replace("support.loader", "parser")

# The user's modules whose names, such as "model", this checkout's own packages also have.
shadowed: dict[str, ModuleType] = {}


def bundled_sites() -> list[str]:
    """Name the sites in parser/, without importing them."""
    pattern = re.compile(rb"^site\b.*=", re.MULTILINE)
    return sorted(path.stem for path in FOLDER.glob("*.py") if pattern.search(path.read_bytes()))


def is_url(target: str) -> bool:
    """Tell a URL, which may lack its scheme, from the name of a site or its file."""
    if "://" in target or target.startswith(("http:", "https:")):
        return True
    return not target.endswith(".py") and bool(re.match(r"[\w-]+[.:]\w|localhost\b|\[", target))


def load_site(target: str) -> Site:
    """Import a site's module, and return its `site`."""
    module = load_module(target)
    site = getattr(module, "site", None)
    if not isinstance(site, Site):
        raise UsageError(f"{target} has no site. Add a line such as: site = Site(url, parse_page)")
    site.file = module.__file__
    return site


def load_module(target: str) -> ModuleType:
    """Import a bundled site by its name, or a .py file. Any error names the user's line."""
    path = Path(target)
    try:
        if target.isidentifier() and (FOLDER / f"{target}.py").is_file():
            return importlib.import_module(f"{SITES_PACKAGE}.{target}")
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


@functools.cache
def _load_file(path: Path) -> ModuleType:
    if path.parent == FOLDER.resolve():
        return importlib.import_module(f"{SITES_PACKAGE}.{path.stem}")
    importlib.import_module("skitter")
    name = re.sub(r"\W", "_", path.stem)
    if (known := sys.modules.get(name)) and getattr(known, "__file__", None) == str(path):
        return known
    root = _root_of(path)
    packages = path.parent.relative_to(root).parts
    if name in (*sys.modules, *packages[:1]) or (
        (found := importlib.util.find_spec(name)) and found.origin != str(path)
    ):
        name = f"{name}_site"  # a file called site.py or json.py must not replace the real one
    sys.path += [str(f) for f in (path.parent, root, Path.cwd()) if str(f) not in sys.path]
    with _neighbours(path.parent, packages):
        if not packages:
            return _run(path, name)
        if packages[0] not in sys.modules:
            _run(root / packages[0] / "__init__.py", packages[0])
        parent = importlib.import_module(".".join(packages))
        full_name = f"{parent.__name__}.{path.stem}"
        if full_name not in sys.modules:  # the package may have imported it
            _run(path, full_name, name)
            vars(parent).setdefault(path.stem, sys.modules[full_name])
        return sys.modules[full_name]


def _root_of(path: Path) -> Path:
    """Return the folder above the file's packages."""
    root = next(folder for folder in path.parents if not _is_package(folder))
    top = path.relative_to(root).parts[0]
    # In shop/, "shop" means the neighbour shop.py, unless the file shows that it means the package.
    uses_package = re.search(
        rf"\bfrom\s+\.|\b(from|import)\s+{re.escape(top)}\.".encode(), path.read_bytes()
    )
    return path.parent if (path.parent / f"{top}.py").exists() and not uses_package else root


def _is_package(folder: Path) -> bool:
    """Say whether the folder can be imported. One named like a standard module cannot."""
    is_free = folder.name.isidentifier() and folder.name not in sys.stdlib_module_names
    return is_free and (folder / "__init__.py").exists()


def _run(path: Path, *names: str) -> ModuleType:
    """Run a file as a module that has all these names."""
    spec = importlib.util.spec_from_file_location(names[0], path)
    assert spec is not None
    module = importlib.util.module_from_spec(spec)
    sys.modules.update(dict.fromkeys(names, module))
    # From the source, as cached bytecode can miss an edit made within the same second.
    exec(compile(path.read_bytes(), path, "exec"), module.__dict__)
    return module


@contextlib.contextmanager
def _neighbours(folder: Path, packages: tuple[str, ...]) -> Iterator[None]:
    """Let a file import its neighbours while it loads, even those named like our packages.

    In the checkout, "model" or "page" would otherwise mean ours. Afterwards they do again.
    """
    root = FOLDER.resolve().parent
    ours = []
    if SITES_PACKAGE == "parser" and folder != root:  # once installed, we claim no such names
        ours = [path.parent.name for path in root.glob("*/__init__.py")]
    is_outside = not folder.is_relative_to(root)
    clashes = {
        name
        for name in ours
        if (folder / f"{name}.py").exists()
        or (folder / name / "__init__.py").exists()
        or (is_outside and name in packages[:1])
    }

    def take_out() -> dict[str, ModuleType]:
        return {n: sys.modules.pop(n) for n in list(sys.modules) if n.partition(".")[0] in clashes}

    hidden = take_out()
    sys.path.insert(0, str(folder))
    try:
        yield
    finally:
        sys.path.remove(str(folder))
        shadowed.update(take_out())
        sys.modules.update(hidden)
