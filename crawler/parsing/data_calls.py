"""Finds the JSON calls that hold a rendered page's values, which a parser can then fetch itself."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from decimal import Decimal
from urllib.parse import parse_qsl

from model.rendering import DataCall
from page.content.text import visible_text
from page.page import Page
from page.reading.prices import parse_price

MAX_VALUES = 50_000  # of one call
_FIGURE = re.compile(r"\D{0,4}[\d., ]{1,20}\D{0,5}")  # a number with its currency or unit
_NOT_VALUES = ("url", "status")  # of an item, as the crawler gives those


@dataclass
class Source:
    """A call that holds some of a page's values."""

    call: DataCall
    paths: dict[str, str]  # by field, where it is in the JSON, as in ["items"][0]["name"]
    others: int = 0  # further calls to the same endpoint that hold some too


def find_sources(page: Page, items: list[dict[str, object]]) -> list[Source]:
    """Return the calls that hold the items' values, or else any of the page's text."""
    fields: dict[str, list[object]] = {}
    for item in items:
        for name in (name for name in item if name not in _NOT_VALUES):
            fields.setdefault(name, []).extend(value for _, value in _leaves(item[name], ""))
    shown = {name: _Shown(values) for name, values in fields.items()}
    return _sources(page, shown) or _sources(page, {"text": _Shown([visible_text(page.document)])})


class _Shown:
    """A field's values, as a page shows them: perhaps with a label, a currency or markup."""

    def __init__(self, values: list[object]) -> None:
        texts = [" ".join(str(value).split()) for value in values if value is not None]
        self._whole = set(texts)
        self._text = "\n".join(texts)
        self._numbers = {parse_price(text) for text in texts if _FIGURE.fullmatch(text)}

    def merit(self, value: object) -> int:
        """Return 3 for one of the values, 2 for the number in one, 1 for a part of one, or 0."""
        text = " ".join(str(value).split())
        if isinstance(value, bool) or not text:
            return 0
        if text in self._whole:
            return 3
        if re.fullmatch(r"-?\d{1,15}(\.\d+)?", text) and Decimal(text) in self._numbers:
            return 2
        return int(len(text) > 3 and text in self._text)


def _sources(page: Page, shown: Mapping[str, _Shown]) -> list[Source]:
    sources: dict[str, Source] = {}
    calls = page.rendering.calls if page.rendering else []
    for call, response in zip(calls, page.responses, strict=True):
        try:
            leaves = list(_leaves(response.json(), ""))[:MAX_VALUES]
        except (ValueError, RecursionError):
            continue
        paths = {name: path for name in shown if (path := _best_path(name, shown[name], leaves))}
        endpoint = call.method + re.sub(r"\d+", "0", call.url.partition("?")[0])
        if paths and endpoint in sources and paths.keys() <= sources[endpoint].paths.keys():
            sources[endpoint].others += 1
        elif paths:
            sources[endpoint if endpoint not in sources else str(len(sources))] = Source(
                call, paths
            )
    return sorted(sources.values(), key=lambda source: -len(source.paths))


def _best_path(name: str, shown: _Shown, leaves: list[tuple[str, object]]) -> str:
    """Several keys may have one value. The one that is named like the field is the likeliest."""
    scored = [
        (merit, name.lower() in path.lower(), len(str(value)) * (merit == 1), path)
        for path, value in leaves
        if (merit := shown.merit(value))
    ]
    return max(scored, key=lambda each: each[:3])[3] if scored else ""


def _leaves(value: object, path: str) -> Iterator[tuple[str, object]]:
    if isinstance(value, dict | list):
        for key, member in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(member, f"{path}[{json.dumps(key)}]")
    elif value is not None:
        yield path or " ", value


def request_for(call: DataCall) -> str:
    """Return the source of a Request that makes the call. A secret's value is left out."""
    arguments = [json.dumps(call.url), "parse_data"]
    headers = {name: value or "..." for name, value in call.sent_headers.items()}
    if headers.get("Accept") == "*/*":
        del headers["Accept"]
    if call.method != ("POST" if call.sent_body else "GET"):
        arguments.append(f"method={json.dumps(call.method)}")
    if call.sent_body:
        keyword, body = _body_of(call.sent_body, headers.get("Content-Type", ""))
        if not isinstance(body, bytes):
            del headers["Content-Type"]  # the keyword implies it
        arguments.append(f"{keyword}={body!r}")
    if headers:
        arguments.append(f"headers={headers!r}")
    return f"Request({', '.join(arguments)})"


def _body_of(body: bytes, kind: str) -> tuple[str, object]:
    try:
        if kind.startswith("application/json"):
            return "json", _without_secrets(json.loads(body))
        if kind.startswith("application/x-www-form-urlencoded"):
            pairs = parse_qsl(body.decode(), keep_blank_values=True, strict_parsing=True)
            return "data", _without_secrets(dict(pairs)) if len(dict(pairs)) == len(
                pairs
            ) else pairs
    except ValueError:
        pass
    return "data", body


def _without_secrets(value: object) -> object:
    if not isinstance(value, dict):
        return value
    return {key: "..." if "passw" in key.lower() else each for key, each in value.items()}
