"""The parser for a bare URL: no code, and optionally --field and --follow."""

import re
from typing import Any

from model.errors import UsageError
from model.request import ParseResult
from page.page import Page
from page.selecting import link_query

EVERY_LINK = "a::attr(href), area::attr(href), frame::attr(src), iframe::attr(src)"
_UNSEEN = ("script", "style", "noscript", "template", "title")
_VISIBLE = "".join(f":not({tag})" for tag in _UNSEEN) + "::text"
_BLOCK_TAG = re.compile(
    r"<(?=/?(?:p|div|br|hr|li|[uod]l|d[td]|t[rdh]|table|h[1-6]|pre|blockquote|section|article|"
    r"aside|nav|header|footer|main|form|option|button|figcaption|caption|summary|address)[\s/>])",
    re.IGNORECASE,
)
_FILE_ENDING = re.compile(r"\.(?!s?x?html?$|php$|aspx?$|jsp$|cgi$|cfm$|do$)[a-z]\w{1,6}$")


def may_be_a_file(url: str) -> bool:
    """Guess from a URL's ending. HEAD must confirm it, as /wiki/File:Cat.jpg is a page."""
    return _FILE_ENDING.search(url.partition("?")[0][-8:].lower()) is not None


def parse_page(page: Page, fields: dict[str, str] | None = None, follow: str = "") -> ParseResult:
    """Follow a page's links, and give its `fields`, or else its title and text, as an item."""
    args = {name: value for name, value in (("fields", fields), ("follow", follow)) if value}
    requests = page.follow(follow or EVERY_LINK, parse_page, **args)
    if not fields:
        return ParseResult(
            requests, [{"url": page.url, "status": page.status} | _title_and_text(page.text)]
        )
    found = {name.removesuffix("[]"): _field(page, name, css) for name, css in fields.items()}
    # A page on which nothing matches, such as a listing, is only a way to the others.
    return ParseResult(requests, [{"url": page.url} | found] if any(found.values()) else [])


def _title_and_text(markup: str) -> dict[str, Any]:
    # A space before each block keeps "<p>a</p><p>b</p>" two words and "<b>a</b>b" one.
    found = Page("", _BLOCK_TAG.sub(" <", markup)).extract(title="title::text", text=[_VISIBLE])
    title = None if found["title"] is None else " ".join(found["title"].split())
    return {"title": title, "text": " ".join("".join(found["text"]).split())}


def _field(page: Page, name: str, css: str) -> str | list[str] | None:
    """Return the text of the first match, or of every match if the name ends in []."""
    texts = filter(None, map(_text_of, page.css(css)))
    return list(texts) if name.endswith("[]") else next(texts, None)


def _text_of(match: Any) -> str:
    if isinstance(match.root, str):
        return " ".join(match.root.split())
    if len(match.root):  # it has child elements
        return str(_title_and_text(match.get())["text"])
    return " ".join((match.root.text or "").split())


def read_options(fields: tuple[str, ...], follow: tuple[str, ...]) -> dict[str, Any]:
    """Turn --field and --follow into arguments for `parse_page`, and check every selector."""
    named: dict[str, str] = {}
    for field in fields:
        name, _, css = (part.strip() for part in field.partition("="))
        if not name or not css or "[" in name.removesuffix("[]"):
            raise UsageError(f"--field must look like name=CSS, not {field!r}")
        if name in named:
            raise UsageError(f"--field {name} is given twice")
        named[name] = css
    for css in (*named.values(), *follow):
        try:
            Page("http://localhost/", "").css(link_query(css) if css in follow else css)
        except Exception as error:
            raise UsageError(str(error)) from None
    return {k: v for k, v in (("fields", named), ("follow", ", ".join(follow))) if v}
