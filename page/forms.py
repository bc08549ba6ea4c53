"""Builds the request that a browser sends for a form, after the HTML standard's rules."""

import re
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import urlencode

from urllib3 import encode_multipart_formdata
from w3lib.encoding import resolve_encoding

from model.request import Parser, Request
from page.selecting import build_tree
from support.urls import origin_of, resolve

Fields = Mapping[str, object]

_CONTROLS = ("input", "button", "select", "textarea")
_FORM_END = "skitter: end of form"


def submit(
    text: str, page_url: str, base_url: str, encoding: str, css: str, parser: Parser, fields: Fields
) -> Request:
    """Build a form's request. `css` picks the form, or the button to press.

    `fields` replace the form's own values, and one that is set to None is left out.
    """
    # The tree may close a form early, so a comment marks where its end tag was written.
    tree, _ = build_tree(re.sub(r"(?i)(?=</form\s*>)", f"<!--{_FORM_END}-->", text), False)
    owners = _owners(tree.root)
    matches = tree.css(css)
    inside = matches[0].root.iter("form", *_CONTROLS) if matches else ()
    form = next((owners[each] for each in inside if owners.get(each) is not None), None)
    if form is None:
        raise ValueError(f"no form matches {css!r} on {page_url}")
    controls = [
        c for c, f in owners.items() if f is form and c.tag != "form" and not _is_disabled(c)
    ]
    button = _pressed_button(controls, matches[0].root, fields)

    def attribute(name: str) -> str:
        override = None if button is None else button.get(f"form{name}")
        return str(form.get(name, "") if override is None else override).strip()

    encoding = _form_encoding(form, encoding)
    pairs = [
        (_bytes(name, encoding), _bytes(value, encoding))
        for name, value in _fill(controls, button, fields, encoding)
    ]
    url = resolve(base_url if attribute("action") else page_url, attribute("action"), encoding)
    if url is None:
        raise ValueError(f"the form's action, {attribute('action')!r}, is not an http(s) URL")
    origin = origin_of(page_url)
    headers = {"Referer": page_url if origin_of(url) == origin else f"{origin}/"}
    if attribute("method").lower() != "post":
        return Request(f"{url.partition('?')[0]}?{_urlencode(pairs)}", parser, headers=headers)
    body, content_type = _encode(pairs, attribute("enctype").lower(), controls)
    headers |= {"Content-Type": content_type, "Origin": origin}
    return Request(url, parser, method="POST", data=body, headers=headers)


def _pressed_button(controls: list[Any], selected: Any, fields: Fields) -> Any:
    """Return the button that the selector or a field names, or else the first, or else None."""
    buttons = [control for control in controls if _kind(control) in ("submit", "image")]
    named = [button for button in buttons if button is selected or button.get("name") in fields]
    # Several buttons may share a name, and then the field's value tells them apart.
    exact = [button for button in named if fields.get(button.get("name")) == button.get("value")]
    return next(iter(exact + named + buttons), None)


def _form_encoding(form: Any, page_encoding: str) -> str:
    labels = form.get("accept-charset", "").replace(",", " ").split()
    encoding = next(filter(None, map(resolve_encoding, labels)), page_encoding)
    return "utf-8" if encoding.startswith("utf") else encoding


def _fill(
    controls: list[Any], button: Any, fields: Fields, encoding: str
) -> Iterator[tuple[str, str]]:
    """Yield names and values in the page's order, then the fields that the form does not have."""
    left = dict(fields)
    boxes = {control.get("name") for control in controls if _kind(control) == "checkbox"}
    for control in controls:
        name = control.get("name", "")
        kind = _kind(control)
        if control is button and kind == "image":
            yield from ((f"{name}.{axis}".lstrip("."), "0") for axis in "xy")
        elif not name or (kind in ("submit", "image", "reset", "button") and control is not button):
            continue
        elif kind == "hidden" and name in boxes:  # it stands for the box when that is not ticked
            yield name, control.get("value", "")
        elif name in left:
            value = left.pop(name)
            if kind in ("checkbox", "radio") and isinstance(value, bool):
                value = control.get("value", "on") if value else None
            yield from _given(name, value)
        elif name.lower() == "_charset_" and kind == "hidden":
            yield name, encoding.upper()
        elif name not in fields:
            yield from ((name, value) for value in _defaults(control, kind))
    for name, value in left.items():
        yield from _given(name, value)


def _given(name: str, value: Any) -> list[tuple[str, str]]:
    values = value if isinstance(value, list | tuple) else [value]
    return [(name, str(each)) for each in values if each is not None]


def _defaults(control: Any, kind: str) -> list[str]:
    if kind in ("checkbox", "radio"):
        return [control.get("value", "on")] if "checked" in control.attrib else []
    if kind == "textarea":
        return [(control.text or "").removeprefix("\n")]
    if kind != "select":
        return ["" if kind == "file" else control.get("value", "")]
    enabled = control.xpath(".//option[not(@disabled or parent::optgroup/@disabled)]")
    selected = control.xpath(".//option[@selected]")
    allowed = set(enabled)
    if "multiple" not in control.attrib:
        selected = selected[-1:] or enabled[:1]
    return [o.get("value", " ".join(o.text_content().split())) for o in selected if o in allowed]


def _encode(
    pairs: list[tuple[bytes, bytes]], enctype: str, controls: list[Any]
) -> tuple[bytes, str]:
    if enctype == "multipart/form-data":
        files = {control.get("name") for control in controls if _kind(control) == "file"}
        named = [(name.decode(errors="replace"), value) for name, value in pairs]
        parts = [(k, ("", v, "application/octet-stream") if k in files else v) for k, v in named]
        # A fixed boundary, so that two equal forms are one request.
        return encode_multipart_formdata(parts, "skitter-form-7c1f3a9e5b2d4806")
    if enctype == "text/plain":
        return b"".join(b"%s=%s\r\n" % pair for pair in pairs), enctype
    return _urlencode(pairs).encode(), "application/x-www-form-urlencoded"


def _urlencode(pairs: list[tuple[bytes, bytes]]) -> str:
    return urlencode(pairs, safe="*").replace("~", "%7E")


def _bytes(text: str, encoding: str) -> bytes:
    return re.sub(r"\r\n?|\n", "\r\n", text).encode(encoding, "xmlcharrefreplace")


def _kind(control: Any) -> str:
    default = {"input": "text", "button": "submit"}.get(control.tag)
    return str(control.get("type", default).lower() if default else control.tag)


def _owners(root: Any) -> dict[Any, Any]:
    """Map each control to the form that was open where it was written, however the tags nest."""
    by_id = {form.get("id"): form for form in root.iter("form")}
    owners = {}
    current = None
    for element in root.iter():
        if element.tag == "form" and current is None:
            current = element
        if element.tag == "form" or element.tag in _CONTROLS:
            owners[element] = by_id.get(element.get("form")) if element.get("form") else current
        elif element.text == _FORM_END:
            current = None
    return owners


def _is_disabled(control: Any) -> bool:
    inert = "ancestor::fieldset[@disabled] and not(ancestor::legend) or ancestor::template"
    return bool(control.xpath(f"@disabled or {inert}"))
