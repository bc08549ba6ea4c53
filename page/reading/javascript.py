"""Reads the objects that a page's scripts hold, without running anything.

A value that only running the script could give, such as a call or a variable, becomes None.
chompjs is not used, as it turns such values into strings, and refuses escapes such as \\x3C.
"""

import contextlib
import json
import re
from typing import Any

from turbohtml import Document

from page.reading.matching import select_elements

_COMMENT = r"//[^\n]*|/\*[\s\S]*?(?:\*/|\Z)"
_STRING = r""""(?:[^"\\]++|\\[\s\S])*+"?|'(?:[^'\\]++|\\[\s\S])*+'?|`(?:[^`\\]++|\\[\s\S])*+`?"""
# A slash begins a regular expression where no value comes before it, and is otherwise a division.
_PATTERN = (
    r"(?:(?<=[(,=:\[!&|?])|(?<=return))\s*+/(?![/*])(?:\\.|\[(?:\\.|[^\]\n])*+\]?|[^/\n])*+/?"
)
_WORD = r"[-+!]?[\w$.]++(?:(?<=\d[eE])[-+]\d+)?"
_TOKEN = re.compile(rf"{_PATTERN}|(?:\s|{_COMMENT})*+({_STRING}|{_WORD}|\S)")
_PLAIN_VALUE = re.compile(rf"\s*+:\s*+((?>{_STRING}|{_WORD}))\s*+([,}}])")
_ESCAPE = re.compile(r"\\(?:x(\w\w)|u(\w{4})|u\{(\w+)\}|(\r\n|[\s\S]))")
_ESCAPED = {"n": "\n", "t": "\t", "r": "\r", "b": "\b", "f": "\f", "v": "\v", "0": "\0", "\n": ""}
_CONSTANTS = {"true": True, "false": False, "!0": True, "!1": False}
_NUMBER = re.compile(r"[-+]?(?!0\d)(?:\d[\d_]*\.?\d*|\.\d+)(?:[eE][-+]?\d{1,2})?", re.ASCII)
_JSON = json.JSONDecoder(strict=False, parse_constant=lambda _: None)
_LIKE_JSON = re.compile(r'[\s\[]*+\{\s*"|[\s\[]*+["\d]')
_ENDS_OF_A_VALUE = (",", "]", "}")


def read_script_data(document: Document, name: str) -> Any:
    """Return the object or array that has this name in a script, or None."""
    if not isinstance(name, str) or not name or re.search(r"[\s=]", name):
        raise ValueError(f'give only the name, as "product" for `var product =`, not {name!r}')
    scripts = select_elements(document, "script")
    for script in scripts:
        if script.attr("id") == name and "json" in (script.attr("type") or ""):
            with contextlib.suppress(ValueError):
                return read_literal(script.text.strip(), 0, is_data=True)[0]
    texts = [text for script in scripts if name in (text := script.text)]
    escaped = re.escape(name)
    named = rf"(?<![\w$.])(?:(?:window|self|globalThis)\.)?{escaped}"
    quoted = rf"""["']{escaped}["']"""
    empty = None
    # A variable is what the name most likely means. A key or a function's argument comes second.
    for start in rf"(?:{named}|\[{quoted}\])\s*=", rf"(?:{named}|{quoted})\s*[:(]":
        # Comments and strings are matched too, so that nothing is found inside them.
        wanted = rf"(?P<start>{start}\s*(?P<parse>JSON\.parse\(\s*)?)(?=(?(parse)[\"'`]|[{{\[]))"
        places = re.compile(f"{wanted}|{_COMMENT}|{_STRING}|{_PATTERN}")
        for text in texts:
            position = 0
            while place := places.search(text, position):
                position = place.end()
                if place["start"]:
                    try:
                        value, position = _value_at(text, position, bool(place["parse"]))
                    except ValueError:
                        break
                    if value:
                        return value
                    empty = value  # a script may declare it first, and fill it later
    return empty


def _value_at(text: str, position: int, is_quoted_json: bool) -> tuple[Any, int]:
    if not is_quoted_json:
        return read_literal(text, position)
    reader = _Reader(text, position, is_data=False)
    return read_literal(_scalar(reader.token) or "", 0, is_data=True)[0], reader.end


def read_literal(text: str, start: int, *, is_data: bool = False) -> tuple[Any, int]:
    """Return the literal at `start` and where it ends. Data may hold no code at all."""
    try:
        if _LIKE_JSON.match(text, start):
            with contextlib.suppress(ValueError):
                return _JSON.raw_decode(text, start)
        reader = _Reader(text, start, is_data=is_data)
        return reader.literal(), reader.end
    except RecursionError:
        raise ValueError("the value is nested too deeply") from None


class _Reader:
    """A recursive descent parser. Each method leaves `token` at the last one that it has used."""

    def __init__(self, text: str, start: int, *, is_data: bool) -> None:
        self._text, self._is_data = text, is_data
        self.token, self.end = "", start
        self._advance()

    def literal(self) -> Any:
        """Read an object, an array or a plain value."""
        if self.token == "[":
            values = []
            while self._advance() != "]":
                values.append(self._value())
                if self.token != ",":
                    break
            return values
        if self.token == "{":
            members = {}
            while self._advance() != "}":
                key = _scalar(self.token) if self.token[0] in "\"'" else self.token
                if key != "[" and (plain := _PLAIN_VALUE.match(self._text, self.end)):
                    members[key] = _scalar(plain[1])  # one match does the work of three tokens
                    self.token, self.end = plain[2], plain.end()
                elif key != "[" and self._advance() == ":":
                    self._advance()
                    members[key] = self._value()
                else:  # a method, a spread or a computed key
                    self._skip_code()
                if self.token != ",":
                    break
            return members
        return _scalar(self.token)

    def _value(self) -> Any:
        """Read a value, and go on to the comma or the bracket after it."""
        if self.token not in ("(", *_ENDS_OF_A_VALUE):
            value = self.literal()
            if self._advance() in _ENDS_OF_A_VALUE:
                return value
        self._skip_code()
        return None

    def _skip_code(self) -> None:
        if self._is_data:
            raise ValueError(f"it is not JSON near character {self.end}")
        depth = 0
        while depth or self.token not in _ENDS_OF_A_VALUE:
            if self.token in ("(", "[", "{"):
                depth += 1
            elif self.token in (")", "]", "}"):
                depth -= 1
            self._advance()

    def _advance(self) -> str:
        found = _TOKEN.match(self._text, self.end)
        if found is None:
            raise ValueError("the text ends inside the value")
        self.token, self.end = found[1] or found[0], found.end()
        return self.token


def _scalar(token: str) -> Any:
    if token[0] in "\"'" or (token[0] == "`" and "${" not in token):
        if "\\" not in token:
            return token[1:-1]
        text = _ESCAPE.sub(_unescape, token[1:-1])
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")  # joins pairs
    if token in _CONSTANTS:
        return _CONSTANTS[token]
    if token.isdecimal() and token[0] != "0":
        return int(token)
    if _NUMBER.fullmatch(token):
        return int(token) if token.lstrip("+-").replace("_", "").isdigit() else float(token)
    return int(token, 16) if token.startswith(("0x", "0X")) else None


def _unescape(escape: re.Match[str]) -> str:
    if character := escape[4]:
        return _ESCAPED.get(character[-1], character)
    return chr(min(int(escape[1] or escape[2] or escape[3], 16), 0x10FFFF))
