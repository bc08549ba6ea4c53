"""Markdown: each item is a document, with front matter and then its `markdown` or its `text`."""

import contextlib
import json
import re
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from persist.items import of_type, read_pages
from persist.stores.store import Store
from support.text import as_markdown
from support.urls import WEB_SCHEMES

# JSON is YAML too, once these are escaped. "<" and "](" would be markup to a reader of Markdown
# that knows nothing of front matter.
_UNSAFE = re.compile(r"[<\x7f-\x9f\u2028-\u202e\u2066-\u2069\ufeff\ufffe\uffff]|(?<=\])\(")
_PLAIN_NAME = re.compile(r"(?!(y|n|yes|no|on|off|true|false|null)$)[a-z_][a-z0-9_]*")


class Document(NamedTuple):
    """One item as Markdown."""

    url: str  # the item's own, or else its page's
    text: str
    has_markdown: bool
    asked: str  # the URL that was asked for
    parent: str  # the page that linked to that


def read_documents(store: Store, wanted: str | None) -> Iterator[Document]:
    """Yield a run's documents in the order of their URLs, however the pages happened to arrive."""
    with contextlib.closing(sqlite3.connect("")) as db:  # a temporary file keeps the memory flat
        db.execute("CREATE TABLE documents (url, text, has_markdown, asked, parent, place)")
        for _, page in read_pages(store):
            for item in of_type(page, wanted):
                fields = json.loads(bytes(item.json))
                url = fields.get("url")
                if not isinstance(url, str) or not url.startswith(WEB_SCHEMES):
                    url = page.url
                has_markdown = isinstance(fields.get("markdown"), str)
                row = url, _as_document(url, fields), has_markdown, page.asked or page.url
                db.execute(
                    "INSERT INTO documents VALUES (?, ?, ?, ?, ?, ?)",
                    [*row, page.parent, page.place],
                )
        for *values, _ in db.execute("SELECT * FROM documents ORDER BY url, place, rowid"):
            yield Document(*values)


def write_markdown(store: Store, wanted: str | None, path: Path) -> str:
    """Write all the documents to one file, and return any remark."""
    without_markdown = 0
    with path.open("w", encoding="utf-8", newline="\n") as file:
        for number, document in enumerate(read_documents(store, wanted)):
            file.write(f"\n{document.text}" if number else document.text)
            without_markdown += not document.has_markdown
    return remark_on(without_markdown)


def remark_on(without_markdown: int) -> str:
    """Tell the user about the items that had no Markdown of their own."""
    if not without_markdown:
        return ""
    return (
        f"{without_markdown:,} of the items had no markdown field, so any text was written in its "
        "place. --markdown adds that field for a bare URL, and page.markdown() in a parser."
    )


def _as_document(url: str, fields: dict[str, Any]) -> str:
    """Return the body under front matter that holds the URL, the title and every other field."""
    text = fields.pop("text") if isinstance(fields.get("text"), str) else ""
    body = fields.pop("markdown") if isinstance(fields.get("markdown"), str) else as_markdown(text)
    lines = []
    for name, value in ({"url": url, "title": None} | fields).items():
        label = name if _PLAIN_NAME.fullmatch(name) else _quoted(name)
        lines.append(f"{label}: {_quoted(value)}")
    return "\n".join(["---", *lines, "---", "", body]).rstrip() + "\n"


def _quoted(value: object) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return _UNSAFE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)
