"""The parser for a bare URL: no code, and only options such as --field, --follow and --markdown."""

import re
from typing import Any

from model.errors import UsageError
from model.http import PAGE_TYPES, media_type
from model.request import ParseResult, Request
from page.page import Page
from support.text import as_markdown
from support.urls import Resolved, resolve

EVERY_LINK = "a::attr(href), area::attr(href), frame::attr(src), iframe::attr(src)"
PDF = "application/pdf"
JSON_TYPES = (
    "application/json",
    "text/json",
    "application/jsonl",
    "application/jsonlines",
    "application/x-jsonlines",
    "application/ndjson",
    "application/x-ndjson",
)
_ANY_BYTES = "application/octet-stream"
_VAGUE_TYPES = ("text/plain", _ANY_BYTES, "binary/octet-stream")
_FILE_ENDING = re.compile(r"\.(?!s?x?html?$|php$|aspx?$|jsp$|cgi$|cfm$|do$)[a-z]\w{1,6}$")


def may_be_a_file(url: str, wanted: tuple[str, ...]) -> bool:
    """Guess from its ending that a URL has none of the wanted types.

    HEAD must confirm it, as /wiki/File:Cat.jpg is a page.
    """
    if not wanted or _ANY_BYTES in wanted:  # the ending is that of a wanted file
        return False
    return _FILE_ENDING.search(url.partition("?")[0][-8:].lower()) is not None


def wanted_types(url: str, args: dict[str, object], *, is_start: bool) -> tuple[str, ...]:
    """Return the media types that `parse_page` can use. JSON that a page links to is not one."""
    types: tuple[str, ...] = PAGE_TYPES
    if args.get("is_next_page") or (is_start and not args.get("fields")):
        types += JSON_TYPES
        if _ends_in(url, ".json", ".jsonl", ".ndjson"):
            types += _VAGUE_TYPES
    if args.get("pdf"):
        types += (PDF, *_VAGUE_TYPES) if _ends_in(url, ".pdf") else (PDF,)
    return types


def _ends_in(url: str, *endings: str) -> bool:
    return url.partition("?")[0].lower().endswith(endings)


def parse_page(
    page: Page,
    fields: dict[str, str] | None = None,
    follow: str = "",
    *,
    each: str = "",
    markdown: bool = False,
    full_text: bool = False,
    pdf: bool = False,
    is_next_page: bool = False,
) -> ParseResult:
    """Follow a page's links, and give its `fields`, or else its title and text, as an item.

    With `each`, every element that matches gives an item, unless all its fields are empty.
    JSON gives its records instead. `is_next_page` marks the request for more of them.
    """
    given = {
        "fields": fields,
        "follow": follow,
        "each": each,
        "markdown": markdown,
        "full_text": full_text,
        "pdf": pdf,
    }
    args: dict[str, object] = {name: value for name, value in given.items() if value}
    kind = media_type(page.headers)
    looks_like_pdf = _ends_in(page.url, ".pdf") or page.body.startswith(b"%PDF-")
    if pdf and (kind == PDF or (kind in _VAGUE_TYPES and looks_like_pdf)):
        return ParseResult(items=[_pdf_item(page, markdown)])
    if kind in JSON_TYPES + _VAGUE_TYPES or kind.endswith("+json"):
        return _parse_json(page, args)
    if follow:
        from page.reading.fields import read_links

        urls = page.resolve_all(read_links(page, follow))
        page.note("follow", follow, bool(urls))
    else:
        urls = page.links(EVERY_LINK)
    requests = [Request(Resolved(url), parse_page, args) for url in urls]
    item: dict[str, Any] = {"url": page.url}
    if fields and each:
        rows = page.each(each, **_as_keywords(fields))
        return ParseResult(requests, [item | row for row in rows if any(row.values())])
    if fields:
        found = page.fields(**_as_keywords(fields))
        if not any(found.values()):  # such a page, as a listing is, only leads to the others
            return ParseResult(requests)
        item |= found
    return ParseResult(requests, [_with_content(item, page, bool(fields), markdown, full_text)])


def needs_scripts(page: Page, args: dict[str, Any] | None) -> bool:
    """Say whether the page is an application shell, and lacks something that is asked of it."""
    from page.shells import is_placeholder, is_shell

    if not is_shell(page.document) or page.refresh_url():
        return False
    fields = (args or {}).get("fields")
    values = page.fields(**_as_keywords(fields)).values() if fields else [None]
    return any(not value or is_placeholder(str(value)) for value in values)


def _as_keywords(fields: dict[str, str]) -> dict[str, str | list[str]]:
    """A name that ends in [] takes every match, which `page.fields` asks for with a list."""
    return {k.removesuffix("[]"): [css] if k.endswith("[]") else css for k, css in fields.items()}


def _with_content(
    item: dict[str, Any], page: Page, has_fields: bool, markdown: bool, full_text: bool
) -> dict[str, Any]:
    """Add the text and the Markdown that were asked for, unless a --field has that name."""
    from page.content.text import title_of, visible_text

    if not has_fields:
        item |= {"status": page.status, "title": title_of(page.document)}
    if full_text:
        item.setdefault("text", visible_text(page.document))
    elif not has_fields:
        item["text"] = page.main_text()
    if markdown and full_text:
        from page.content.markdown import to_markdown

        item.setdefault("markdown", to_markdown(page.document, page.base_url))
    elif markdown:
        item.setdefault("markdown", page.markdown())
    return item


def _pdf_item(page: Page, markdown: bool) -> dict[str, Any]:
    from page.pdf import read_pdf

    title, text = read_pdf(page.body)
    item = {"url": page.url, "status": page.status, "title": title, "text": text}
    return item | {"markdown": as_markdown(text)} if markdown else item


def _parse_json(page: Page, args: dict[str, object]) -> ParseResult:
    from page.records import next_link, records_in

    result = ParseResult([], list(records_in(page.json_text)))
    link = next_link(page.headers.get("link", ""))
    if link and (url := resolve(page.url, link)):
        result.requests.append(Request(Resolved(url), parse_page, args | {"is_next_page": True}))
    return result


def read_options(
    fields: tuple[str, ...], follow: tuple[str, ...], each: str | None = None
) -> dict[str, Any]:
    """Turn --field, --follow and --each into arguments for `parse_page`, and check them."""
    named: dict[str, str] = {}
    for field in fields:
        name, _, css = (part.strip() for part in field.partition("="))
        if not name or not css or "[" in name.removesuffix("[]"):
            raise UsageError(f"--field must look like name=CSS, not {field!r}")
        if name.removesuffix("[]") in _as_keywords(named):
            raise UsageError(f"--field {name} is given twice")
        named[name] = css
    if each is not None and not named:
        raise UsageError("--each needs a --field, to say what to keep of each element")
    page = Page("http://localhost/", "<p>text")
    try:
        for css in (*named.values(), *follow):
            page.fields(value=css)
        if each is not None:
            page.each(each, **_as_keywords(named))
    except ValueError as error:
        raise UsageError(str(error)) from None
    given = {"fields": named, "follow": ", ".join(follow), "each": each}
    return {name: value for name, value in given.items() if value}
