"""Builds the request that a browser sends for a form, after the HTML standard's rules."""

import bisect
import re
import unicodedata
from collections.abc import Iterator, Mapping
from urllib.parse import urlencode

from frostwork.encoding import detect_encoding
from turbohtml import Document, Element, Namespace, TokenType, parse, tokenize
from w3lib.encoding import resolve_encoding

from model.request import Parser, Request
from page.controls import kind_of, values_of
from page.reading.matching import select_elements
from support.encoders import bytes_of
from support.urls import origin_of, resolve

Fields = Mapping[str, object]
Entry = tuple[str, str]  # a name and its value
Position = tuple[int, int]  # a line and a column of the source

_FORMS_AND_CONTROLS = "form, input, button, select, textarea"
_BUTTONS = ("submit", "image", "reset", "button")
_WITH_DIRECTION = ("text", "search", "tel", "url", "email", "password", "hidden", "textarea")
_BOUNDARY = b"skitter-form-7c1f3a9e5b2d4806"  # it is fixed, so that two equal forms are one request


class _File(str):
    """The value of a file input, which a multipart body marks as a file."""


def _owners(document: Document, ends: Iterator[Position]) -> dict[Element, Element | None]:
    """Map each control to its form, and each form to itself, in the order of the tree.

    A control belongs to the form that was open where it was written, however the tags nest. The
    tree may have closed that form early, as in a table, so `ends` says where each </form> was.
    """
    elements = select_elements(document, _FORMS_AND_CONTROLS)
    elements = [each for each in elements if each.namespace is Namespace.HTML]  # not an SVG's
    marks: list[tuple[Position, Element | None]] = [((0, -1), None)]
    marks += [(_position(form), form) for form in elements if form.tag == "form"]
    marks += [(position, None) for position in ends]
    marks.sort(key=lambda mark: mark[0])
    with_id = select_elements(document, "[id]:not([id=''])")
    by_id = {each.attr("id"): each for each in reversed(with_id)}  # the first has the id
    owners: dict[Element, Element | None] = {}
    for element in elements:
        if element.tag != "form" and "form" in element.attrs:
            named = by_id.get(element.attr("form"))
            owners[element] = named if named and named.tag == "form" else None
        else:
            last = bisect.bisect(marks, _position(element), key=lambda mark: mark[0]) - 1
            owners[element] = marks[last][1] or element.closest("form")
    return owners


def _position(element: Element) -> Position:
    return element.position or (0, 0)


def _ends_of_forms(source: str) -> Iterator[Position]:
    depth = 0  # of templates, in which a </form> does not count
    for token in tokenize(source, capture_attributes=False):
        is_end = token.type is TokenType.END_TAG
        if token.tag == "template":
            depth = max(0, depth - 1) if is_end else depth + 1
        elif token.tag == "form" and is_end and not depth:
            yield token.line, token.col


class Form:
    """A form that is about to be submitted, with the button that is pressed."""

    def __init__(
        self, form: Element, controls: list[Element], selected: Element, fields: Fields
    ) -> None:
        self._form = form
        self._fields = fields
        self._directions: dict[Element, str] = {}  # of the elements that have dir=auto
        self._controls = [control for control in controls if not control.matches(":disabled")]
        self._button = self._pressed_button(selected)
        # Each radio button that is ticked unticks those of its name that were written before it.
        ticked = sorted((each for each in controls if "checked" in each.attrs), key=_position)
        radios = {each.attr("name"): each for each in ticked if kind_of(each) == "radio"}
        self._ticked = {*radios.values(), *(each for each in ticked if kind_of(each) == "checkbox")}

    def request(self, parser: Parser, page_url: str, base_url: str, page_encoding: str) -> Request:
        """Return the request that submits the form."""
        action, method = self._attribute("action").strip(), self._attribute("method").lower()
        if method == "dialog":
            raise ValueError("the form's method is dialog, so a browser sends nothing")
        url = resolve(base_url if action else page_url, action, page_encoding)
        if url is None:
            raise ValueError(f"the form's action, {action!r}, is not an http(s) URL")
        encoding = self._encoding(page_encoding)
        entries = list(self._entries(encoding))
        pairs = [(_bytes(name, encoding), _bytes(value, encoding)) for name, value in entries]
        origin = origin_of(page_url)
        headers = {"Referer": page_url if origin_of(url) == origin else f"{origin}/"}
        if origin.startswith("https:") and url.startswith("http:"):
            origin, headers = "null", {}  # a secure page's address is never sent in the clear
        if method != "post":
            return Request(f"{url.partition('?')[0]}?{_urlencode(pairs)}", parser, headers=headers)
        enctype = self._attribute("enctype").lower()
        if enctype == "multipart/form-data":
            body = _multipart(pairs, [isinstance(value, _File) for _, value in entries])
            enctype += f"; boundary={_BOUNDARY.decode()}"
        elif enctype == "text/plain":
            body = b"".join(b"%s=%s\r\n" % pair for pair in pairs)
        else:
            body, enctype = _urlencode(pairs).encode(), "application/x-www-form-urlencoded"
        headers |= {"Content-Type": enctype, "Origin": origin}
        return Request(url, parser, method="POST", data=body, headers=headers)

    def _pressed_button(self, selected: Element) -> Element | None:
        """Return the button that the selector or a field names, or else the first, or else None."""
        fields = self._fields
        buttons = [each for each in self._controls if kind_of(each) in ("submit", "image")]
        if selected in buttons:
            return selected
        named = [each for each in buttons if each.attr("name") in fields]
        # Several buttons may share a name, and then the field's value tells them apart.
        exact = [each for each in named if fields[each.attr("name") or ""] == each.attr("value")]
        return next(iter(exact + named + buttons), None)

    def _attribute(self, name: str) -> str:
        """Return an attribute of the form, unless the button has one that takes its place."""
        override = self._button.attr(f"form{name}") if self._button else None
        return (self._form.attr(name) or "") if override is None else override

    def _encoding(self, page_encoding: str) -> str:
        labels = (self._form.attr("accept-charset") or "").replace(",", " ").split()
        encoding = next(filter(None, map(resolve_encoding, labels)), page_encoding)
        return "utf-8" if encoding.startswith(("utf", "replacement")) else encoding

    def _entries(self, encoding: str) -> Iterator[Entry]:
        """Yield names and values in the page's order, then the fields that the form lacks."""
        left = dict(self._fields)
        boxes = {each.attr("name") for each in self._controls if kind_of(each) == "checkbox"}
        for control in self._controls:
            name, kind = control.attr("name") or "", kind_of(control)
            if control == self._button and kind == "image":
                yield from ((f"{name}.{axis}" if name else axis, "0") for axis in "xy")
            elif not name or (kind in _BUTTONS and control != self._button):
                continue
            elif kind == "hidden" and name in boxes:  # it stands for the box if that is not ticked
                yield from self._own_entries(control, name, encoding)
            elif name in left:
                value = left.pop(name)
                if kind in ("checkbox", "radio") and isinstance(value, bool):
                    value = values_of(control) if value else None
                for _, text in _given(name, value):
                    yield name, _File(text) if kind == "file" else text
            elif name not in self._fields:
                yield from self._own_entries(control, name, encoding)
            dirname = control.attr("dirname") if kind in _WITH_DIRECTION else None
            if dirname and dirname not in self._fields and not _asks_for_charset(control):
                yield dirname, self._direction(control, self._fields.get(name))
        for name, value in left.items():
            yield from _given(name, value)

    def _direction(self, control: Element, given: object) -> str:
        """Return which way the control's text runs, which its `dirname` attribute asks for."""
        source = control.closest("[dir=ltr i], [dir=rtl i], [dir=auto i], input[type=tel i]")
        direction = (source.attr("dir") or "ltr").lower() if source else "ltr"
        if source is None or direction != "auto":
            return direction
        if source == control:
            return _direction_of(str(given or values_of(control)[0]))
        if source not in self._directions:
            self._directions[source] = _direction_of(source.text)
        return self._directions[source]

    def _own_entries(self, control: Element, name: str, encoding: str) -> list[Entry]:
        kind = kind_of(control)
        if kind in ("checkbox", "radio") and control not in self._ticked:
            return []
        if _asks_for_charset(control):
            return [(name, detect_encoding(b"", encoding))]  # the web's name for it, not Python's
        if kind == "file":
            return [(name, _File())]
        return [(name, value) for value in values_of(control)]


def find_form(document: Document, source: str, css: str, fields: Fields) -> Form | None:
    """Return the form that `css` picks. It may also pick what holds it, or a button to press.

    `fields` replace the form's own values, and one that is set to None is left out.
    """
    matches = select_elements(document, css)
    if not matches:  # it may be in a <noscript>, which is written for a client such as this one
        document = parse(source, scripting=False)
        source = re.sub("(?i)(</?)noscript", r"\1ordinary", source)  # so that its </form> counts
        matches = select_elements(document, css)
    if not matches:
        return None
    selected, owners = matches[0], _owners(document, _ends_of_forms(source))
    inside = [selected, *selected.select(_FORMS_AND_CONTROLS)]
    form = next(filter(None, map(owners.get, inside)), None)
    if form is None:
        return None
    controls = [each for each, owner in owners.items() if owner == form and each != form]
    return Form(form, controls, selected, fields)


def _given(name: str, value: object) -> list[Entry]:
    values = value if isinstance(value, list | tuple) else [value]
    return [(name, str(each)) for each in values if each is not None]


def _asks_for_charset(control: Element) -> bool:
    return control.matches("[type=hidden i][name=_charset_ i]")


def _direction_of(text: str) -> str:
    strong = (each for each in map(unicodedata.bidirectional, text) if each in ("L", "R", "AL"))
    return "ltr" if next(strong, "L") == "L" else "rtl"


def _multipart(pairs: list[tuple[bytes, bytes]], are_files: list[bool]) -> bytes:
    parts = []
    for (name, value), is_file in zip(pairs, are_files, strict=True):
        quoted = re.sub(rb'["\r\n]', lambda found: b"%%%02X" % found[0][0], name)
        head = b'Content-Disposition: form-data; name="%s"' % quoted
        if is_file:
            head += b'; filename=""\r\nContent-Type: application/octet-stream'
        parts.append(b"--%s\r\n%s\r\n\r\n%s\r\n" % (_BOUNDARY, head, value))
    return b"".join(parts) + b"--%s--\r\n" % _BOUNDARY


def _urlencode(pairs: list[tuple[bytes, bytes]]) -> str:
    return urlencode(pairs, safe="*").replace("~", "%7E")


def _bytes(text: str, encoding: str) -> bytes:
    return bytes_of(re.sub(r"\r\n?|\n", "\r\n", text), encoding)
