"""Selectors for embedded data: ::structured(Product.offers.price) and ::script(product.stock)."""

import re
from collections.abc import Iterable, Iterator

from turbohtml import Element

from page.reading.javascript import read_script_data
from page.reading.matching import select_elements
from page.reading.source import Source
from page.reading.structured import read_structured

MAX_VARIABLES = 20
_VARIABLE = re.compile(r"(?<![\w$.])([\w$.]++)\s*+=\s*+(?:[{\[]|JSON\.parse)")
_KEY = re.compile(r"[\w$@-]+")


def embedded_values(page: Source, kind: str, path: str) -> list[str]:
    """Return the values at a path, as text. A list on the way gives those of each member."""
    name, *keys = path.split(".")
    found: list[object] = [_data(page, kind, name)]
    for key in keys:
        found = [each.get(key) for each in _members(found) if isinstance(each, dict)]
    return [_as_text(each) for each in _members(found) if not isinstance(each, dict | None)]


def variables_in(scripts: Iterable[Element]) -> list[str]:
    """Return the first few names under which these scripts may have data."""
    names = []
    for script in scripts:
        names += _VARIABLE.findall(script.text) + (script.attr("id") or "").split()[:1]
    return list(dict.fromkeys(names))[:MAX_VARIABLES]


def all_embedded(page: Source) -> list[tuple[str, str]]:
    """Return each value of the page's embedded data, with the selector that gives it."""
    types = [thing.get("@type") for thing in read_structured(page, "", None)]
    names = [("structured", name) for name in _members(types) if name != "OpenGraph"]
    variables = variables_in(select_elements(page.document, "script"))
    names += [("script", name.rpartition(".")[2]) for name in variables if "=" not in name]
    found: list[tuple[str, str]] = []
    for kind, name in names:
        pending = [(name, _data(page, kind, name))] if isinstance(name, str) else []
        while pending and len(found) < 20_000:
            path, value = pending.pop()
            for member in _members([value]) if _KEY.fullmatch(path.rpartition(".")[2]) else ():
                if isinstance(member, dict):
                    pending += [(f"{path}.{k}", v) for k, v in member.items() if "." not in k]
                elif member is not None:
                    found.append((f"::{kind}({path})", _as_text(member)))
    return found


def _data(page: Source, kind: str, name: str) -> object:
    if kind == "script":
        return read_script_data(page.document, name)
    return read_structured(page, page.absolute("."), name)


def _members(values: list[object]) -> Iterator[object]:
    for value in values:
        yield from _members(value) if isinstance(value, list) else [value]


def _as_text(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)
