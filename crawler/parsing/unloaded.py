"""Keeps a rendered page's "Loading…" out of the data."""

import msgspec

from crawler.user_errors import BAD_VALUE_ERRORS
from page.page import Page
from persist.items import store_item


def without_unloaded(items: list[object], page: Page) -> list[object]:
    """Leave out the items in which the page's "Loading…" stands for a value, and say so."""
    placeholder = page.rendering.placeholder if page.rendering else ""
    if not placeholder.endswith(("..", "…")):  # a page may well be about "Loading"
        return items
    value = msgspec.json.encode(placeholder)
    kept = [item for item in items if value not in _as_json(item)]
    if left_out := len(items) - len(kept):
        page.mark_partial(f"left out {left_out:,} of its items, as a value is still {placeholder}")
    return kept


def _as_json(item: object) -> bytes:
    try:
        return bytes(store_item(item).json)
    except BAD_VALUE_ERRORS:  # it is reported when the item is stored
        return b""
