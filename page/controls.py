"""The value that a form's control holds when its page has loaded, by the HTML standard's rules."""

import datetime
import math
import re
from decimal import ROUND_FLOOR, Decimal

from turbohtml import Element

_SPACES = " \t\n\f\r"
_NUMBER = re.compile(r"-?(\d+(\.\d+)?|\.\d+)([eE][-+]?\d{1,3})?", re.ASCII)
_TIME = r"(?P<time>([01]\d|2[0-3]):[0-5]\d(:[0-5]\d(\.\d{1,3})?)?)"
_MONTH = r"(?P<year>\d{4})-(?P<month>0[1-9]|1[0-2])"
_DATES = {
    "month": _MONTH,
    "date": _MONTH + r"-(?P<day>\d\d)",
    "datetime-local": _MONTH + r"-(?P<day>\d\d)[T ]" + _TIME,
    "week": r"(?P<year>\d{4})-W(?P<week>\d\d)",
    "time": _TIME,
}


def kind_of(control: Element) -> str:
    """Return an input's or a button's type, or else the control's tag."""
    kind = (control.attr("type") or "").lower()
    if control.tag == "button":
        return kind if kind in ("reset", "button") else "submit"
    if control.tag == "input":
        return "text" if kind in ("", "select", "textarea") else kind
    return control.tag


def values_of(control: Element) -> list[str]:
    """Return what the control sends, if it is ticked or pressed. Only a select may send several."""
    kind, value = kind_of(control), control.attr("value")
    if kind == "select":
        return [_value_of_option(option) for option in _selected_options(control)]
    if kind == "textarea":
        return [control.text]
    if value is None and kind in ("checkbox", "radio"):
        return ["on"]
    if value is None and kind == "submit" and control.tag == "input":
        return ["Submit"]
    return [_sanitized(control, kind, value or "")]


def _selected_options(select: Element) -> list[Element]:
    options = [each for each in select.select("option") if not each.closest("select datalist")]
    selected = [option for option in options if "selected" in option.attrs]
    if "multiple" not in select.attrs:
        # A drop-down always shows an option, but a list of several rows may have none selected.
        is_list = re.match(r"\s*\+?0*([2-9]|1\d)", select.attr("size") or "")
        enabled = [] if is_list else [option for option in options if not _is_greyed(option)]
        selected = selected[-1:] or enabled[:1]
    return [option for option in selected if not _is_greyed(option)]


def _is_greyed(option: Element) -> bool:
    return option.closest("option[disabled], optgroup[disabled]") is not None


def _value_of_option(option: Element) -> str:
    value = option.attr("value")
    return re.sub(f"[{_SPACES}]+", " ", option.text).strip(" ") if value is None else value


def _sanitized(control: Element, kind: str, value: str) -> str:
    """Return the value as the control's type allows it. A browser drops one that is not valid."""
    if kind in ("hidden", "checkbox", "radio", "submit"):
        return value
    if kind == "number":
        return "" if _number(value) is None else value
    if kind == "range":
        return _value_of_range(control)
    if kind == "color":
        if re.fullmatch("#[0-9a-fA-F]{3}", value):
            value = "#" + "".join(digit * 2 for digit in value[1:])
        return value.lower() if re.fullmatch("#[0-9a-fA-F]{6}", value) else "#000000"
    if kind in _DATES:
        return _value_of_date(kind, value)
    value = value.replace("\r", "").replace("\n", "")
    if kind == "email" and "multiple" in control.attrs:
        return ",".join(address.strip(_SPACES) for address in value.split(","))
    return value.strip(_SPACES) if kind in ("url", "email") else value


def _number(text: str | None) -> Decimal | None:
    is_number = text is not None and _NUMBER.fullmatch(text) and math.isfinite(float(text))
    return Decimal(text) if text and is_number else None


def _value_of_range(control: Element) -> str:
    """Return where a slider stands: in the middle by default, and always on one of its steps."""

    def number(name: str, default: Decimal) -> Decimal:
        given = _number(control.attr(name))
        return default if given is None else given

    low = number("min", Decimal(0))
    high = max(low, number("max", Decimal(100)))
    value = min(max(number("value", (low + high) / 2), low), high)
    if (control.attr("step") or "").lower() != "any":
        step = max(number("step", Decimal(1)), Decimal(0)) or Decimal(1)
        base = number("min", number("value", Decimal(0)))
        steps = ((value - base) / step + Decimal("0.5")).to_integral_value(ROUND_FLOOR)
        nearest = base + steps * step
        allowed = [
            each for each in (nearest, nearest - step, nearest + step) if low <= each <= high
        ]
        value = allowed[0] if allowed else value
    return f"{value.normalize():f}"


def _value_of_date(kind: str, value: str) -> str:
    found = re.fullmatch(_DATES[kind], value, re.ASCII)
    if found is None:
        return ""
    parts = found.groupdict()
    year = int(parts.get("year", 1))
    try:
        datetime.date(year, int(parts.get("month", 1)), int(parts.get("day", 1)))
        datetime.date.fromisocalendar(max(year, 2), int(parts.get("week", 1)), 1)
    except ValueError:
        return ""
    if kind != "datetime-local":
        return value
    time = parts["time"]  # it is sent in its shortest form
    if "." in time:
        time = time.rstrip("0").removesuffix(".")
    return f"{value[:10]}T{time[:5]}{time[5:].removesuffix(':00')}"
