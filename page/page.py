"""What a parser function is given. Nothing is decoded or parsed until it is asked for."""

import html
import json
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

import frostwork

from model.http import Headers
from model.rendering import Rendering
from model.request import Parser, ParseResult, Request
from page import selecting
from support.charset import encoding_of, header_text, text_of
from support.urls import Resolved, absolute, resolve, resolve_many, route_of

if TYPE_CHECKING:
    from parsel import Selector, SelectorList
    from turbohtml import Document

    from page.content.main_content import MainContent

MAX_LINKS = 250_000
MAX_REFRESH_DELAY = 5
_UTF8_JSON = "application/json; charset=utf-8"


class Page:
    """One response, with the ways to select from it and to follow its links."""

    def __init__(
        self,
        url: str,
        body: bytes | str,
        headers: Mapping[str, str] | None = None,
        status: int = 200,
        path: Path | None = None,
        rendering: Rendering | None = None,
    ) -> None:
        self.url = url
        self.status = status
        self.headers: Mapping[str, str] = (
            headers if type(headers) is Headers else Headers.of((headers or {}).items())
        )
        self.body = body.encode() if isinstance(body, str) else body
        self.path = path  # where a download was saved
        self.rendering = rendering  # what else the browser saw, if the page was rendered
        self.warning = rendering.warning if rendering else ""  # set if the page was cut short
        # While the page is watched: the selectors that were used, and whether each found anything.
        self.selections: dict[selecting.Selection, bool] | None = None
        self._was_given_text = isinstance(body, str)
        # These are not cached properties, as before Python 3.12 those share one lock for all pages.
        self._text = body if isinstance(body, str) else None
        self._encoding = "utf-8" if isinstance(body, str) else ""
        self._base_url = ""
        self._selector: Selector | None = None
        self._document: Document | None = None
        self._content: MainContent | None = None
        self._has_anchors: bool | None = None

    def __repr__(self) -> str:
        return f"<Page {self.status} {self.url}>"

    @property
    def encoding(self) -> str:
        """The encoding that a browser would choose for the body."""
        if not self._encoding:
            self._encoding = encoding_of(self.body, self.headers.get("content-type"), self.url)
        return self._encoding

    @property
    def text(self) -> str:
        """The decoded body."""
        if self._text is None:
            if self._was_given_text:  # whatever it declares, the body is that text in UTF-8
                self._text = self.body.decode()
            else:
                self._text = text_of(self.body, self.headers.get("content-type"), self.url)
        return self._text

    def mark_partial(self, reason: str) -> None:
        """Have the page reported as read only in part."""
        self.warning = reason

    def release(self) -> None:
        """Free the memory of the tree and the text. They are rebuilt if they are needed again."""
        self._selector = None
        self._document = None
        self._content = None
        self._text = None

    def json(self) -> Any:
        """Parse the body as JSON."""
        return json.loads(self.json_text)

    @property
    def json_text(self) -> str:
        """The body as JSON is decoded: as UTF-8, unless the header names a charset."""
        declared = self.headers.get("content-type", "")
        return text_of(self.body, declared if "charset" in declared else _UTF8_JSON)

    @property
    def responses(self) -> list["Page"]:
        """The JSON that a rendered page loaded, in the order of its arrival. See `json`."""
        calls = self.rendering.calls if self.rendering else []
        return [Page(call.url, call.body, call.headers, call.status) for call in calls]

    @property
    def screenshot(self) -> Path | None:
        """The file that `Render(screenshot=...)` has saved."""
        file = self.rendering.screenshot if self.rendering else ""
        return Path(file) if file else None

    def refresh_url(self) -> str | None:
        """Return where a refresh leads, unless it waits so long that the page is shown."""
        refresh = frostwork.navigation(self.text, self.url, base_url=False).meta_refresh
        if header := self.headers.get("refresh"):
            # The header has the tag's syntax. The sooner of the two counts, and the tag in a tie.
            tag = f'<meta http-equiv="refresh" content="{html.escape(header_text(header))}">'
            sent = frostwork.navigation(tag, self.url, base_url=False).meta_refresh
            if sent and (not refresh or sent.delay < refresh.delay):
                refresh = sent
        return refresh.url if refresh and refresh.delay <= MAX_REFRESH_DELAY else None

    @property
    def base_url(self) -> str:
        """What the page's links are relative to."""
        if not self._base_url:
            found = frostwork.navigation(self.text, self.url, meta_refresh=False)
            self._base_url = found.base_url or self.url
        return self._base_url

    @property
    def selector(self) -> "Selector":
        """The page's tree, as a parsel `Selector`."""
        if self._selector is None:
            self._selector, warning = selecting.build_tree(self.text, self._is_xml())
            self.warning = self.warning or warning
        return self._selector

    @property
    def document(self) -> "Document":
        """The tree that a browser builds of the page. It is shared, so nobody may change it."""
        if self._document is None:
            import turbohtml

            if self._is_xml():  # lxml has mended it, and has removed its namespaces
                self._document = turbohtml.parse_xml(selecting.as_strict_xml(self.selector))
            else:
                # With scripting on, as in a browser, nothing in a <noscript> can spill out of it.
                self._document = turbohtml.parse(self.text, scripting=True)
        return self._document

    def css(self, query: str) -> "SelectorList[Selector]":
        """Select with CSS, as in Scrapy."""
        found = self._css(query)
        if self.selections is not None:
            self.note("css", query, selecting.holds_anything(found))
        return found

    def _css(self, query: str) -> "SelectorList[Selector]":
        selector = self.selector
        try:
            return selector.css(query)
        except (SyntaxError, RuntimeError) as error:  # cssselect's, which do not quote the query
            hint = 'A value is asked for as in "h1::text" or "a::attr(href)".'
            raise type(error)(f"{query!r} is not a CSS selector: {error}. {hint}") from None

    def xpath(
        self, query: str, namespaces: Mapping[str, str] | None = None, **variables: object
    ) -> "SelectorList[Selector]":
        """Select with XPath, as in Scrapy. Each keyword fills a `$variable` of the query."""
        found = self.selector.xpath(query, namespaces, **variables)
        if self.selections is not None:
            self.note("xpath", query, selecting.holds_anything(found))
        return found

    def extract(self, /, **fields: str | list[str]) -> dict[str, Any]:
        """For each field, the first match of a string or all the matches of a list.

        The values are those of `.css()`, found in one pass and without a tree where possible.
        """
        found = self._extract(fields)
        if self.selections is not None:
            self._note_fields("extract", fields, [found])
        return found

    def _extract(self, fields: Mapping[str, str | list[str]]) -> dict[str, Any]:
        wanted = tuple(
            (name, css, False) if isinstance(css, str) else (name, ", ".join(css), True)
            for name, css in fields.items()
        )
        found = {} if self._is_xml() else selecting.scan(self.text, wanted)
        if len(found) == len(wanted):
            return found
        for name, css, every in wanted:
            if name not in found:
                found[name] = self._css(css).getall() if every else self._css(css).get()
        return {name: found[name] for name in fields}

    def fields(self, /, **fields: str | list[str]) -> dict[str, Any]:
        """For each field, the first value of a string or all the values of a list.

        A selector is CSS or XPath. An element gives its visible text, and links are absolute.
        """
        from page.reading.fields import read_fields

        found = read_fields(self, fields)
        if self.selections is not None:
            self._note_fields("fields", fields, [found])
        return found

    def each(self, css: str, /, **fields: str | list[str]) -> list[dict[str, Any]]:
        """The same fields, read inside each element that matches."""
        from page.reading.fields import read_each

        rows = read_each(self, css, fields)
        self.note("fields", css, bool(rows), tuple(fields))
        if rows and self.selections is not None:
            self._note_fields("each", fields, rows)
        return rows

    def table(
        self, css: str = "table", *, header_rows: int | None = None
    ) -> list[dict[str, str | None]]:
        """The rows of the first table that matches, as dicts under their headers."""
        from page.reading.tables import read_table

        rows = read_table(self, css, header_rows)
        self.note("table", css, bool(rows))
        return rows

    def structured(self, type: str | None = None) -> list[dict[str, Any]]:
        """The page's JSON-LD, microdata and OpenGraph, or only the things of one type."""
        from page.reading.structured import read_structured

        return read_structured(self, self.base_url, type)

    def script_data(self, name: str) -> Any:
        """The object or array that a script gives this name, as in `var name = {...}`, or None."""
        from page.reading.javascript import read_script_data

        return read_script_data(self.document, name)

    def main_text(self) -> str:
        """The page's main content as plain text, without navigation and other boilerplate."""
        return self.main_content().text()

    def markdown(self) -> str:
        """The same content as Markdown, with absolute links."""
        return self.main_content().markdown(self.base_url)

    def main_content(self) -> "MainContent":
        """The choice of blocks behind `main_text` and `markdown`, which is made only once."""
        if self._content is None:
            from page.content.main_content import MainContent

            self._content = MainContent(self.document)
        return self._content

    def links(self, css: str = "a") -> list[str]:
        """Absolute http(s) URLs, as a browser resolves them, without fragments or repeats.

        A rendered page's links keep a fragment that is a route, such as "#/cart".
        """
        plain, srcsets = selecting.link_queries(css)
        hrefs = self._extract({"hrefs": [plain]})["hrefs"] if plain or not srcsets else []
        for srcset in self._extract({"srcsets": [srcsets]})["srcsets"] if srcsets else ():
            hrefs += selecting.split_srcset(srcset)
        if self.selections is not None:
            self.note("links", css, bool(hrefs))
        return self.resolve_all(hrefs)

    def resolve_all(self, hrefs: list[str]) -> list[str]:
        """The URLs that these links lead to, as `links` gives them."""
        # A page's table of contents links to one URL under many fragments: resolve it once.
        distinct = dict.fromkeys([self._without_fragment(h) if "#" in h else h for h in hrefs])
        if len(distinct) > MAX_LINKS:
            raise ValueError(f"the page has more than {MAX_LINKS:,} links")
        if self.rendering:
            urls = list(map(self.urljoin, distinct))
        else:
            urls = resolve_many(self.base_url, distinct, self.encoding)
        return list(dict.fromkeys(filter(None, urls)))

    def urljoin(self, href: str) -> str | None:
        """One link, resolved as `links` does. None if it is not an http(s) URL."""
        url = resolve(self.base_url, href, self.encoding)
        if url and self.rendering and (route := route_of(href)):
            if "?id=" in route and self._has_anchors_in_routes():
                route = route_of(route.partition("?id=")[0])
            return absolute(url, route) if route else url
        return url

    def absolute(self, href: str) -> str:
        """One link of any scheme, made absolute. Unlike `urljoin`, it keeps the fragment."""
        return absolute(self.base_url, href, self.encoding) or href.strip()

    def follow(self, css: str, parser: Parser, **args: object) -> list[Request]:
        """The same links, as requests. `args` reach the parser as keywords."""
        return [Request(Resolved(url), parser, dict(args)) for url in self.links(css)]

    def download(self, css: str, parser: Parser | None = None, **args: object) -> list[Request]:
        """Requests that save the linked files. With no parser, each file becomes an item."""
        return [
            Request(url, parser or file_item, dict(args), download=True) for url in self.links(css)
        ]

    def form(self, css: str, parser: Parser, **fields: object) -> Request:
        """The request that a browser would send on submitting the form with these values."""
        from page.forms import find_form

        form = find_form(self.document, self.text, css, fields)
        if form is None:
            raise ValueError(f"no form matches {css!r} on {self.url}")
        return form.request(parser, self.url, self.base_url, self.encoding)

    def watch(self) -> None:
        """Start noting what selectors find, so that a hint can say why one found nothing."""
        self.selections = {}

    def note(self, method: str, selector: str, is_hit: bool, fields: tuple[str, ...] = ()) -> None:
        """Note whether a selector has found anything, if the page is watched."""
        if self.selections is not None:
            selection = selecting.Selection(method, selector, fields)
            self.selections[selection] = is_hit or self.selections.get(selection, False)

    def take_selections(self) -> dict[selecting.Selection, bool]:
        """Stop watching, and return the notes."""
        noted, self.selections = self.selections, None
        return noted or {}

    def _note_fields(
        self, method: str, fields: Mapping[str, str | list[str]], rows: list[dict[str, Any]]
    ) -> None:
        for name, css in fields.items():
            values = [row[name] if isinstance(css, str) else "".join(row[name]) for row in rows]
            is_hit = any(value and value.strip() for value in values)
            self.note(method, css if isinstance(css, str) else ", ".join(css), is_hit, (name,))

    def _is_xml(self) -> bool:
        # Only the header decides. An XHTML page opens like XML, but its selectors are HTML's.
        kind = self.headers.get("content-type", "").partition(";")[0].strip().lower()
        return kind.endswith(("/xml", "+xml")) and kind != "application/xhtml+xml"

    def _has_anchors_in_routes(self) -> bool:
        """With its fragment taken, a page links to its own heading as in "#/guide?id=install"."""
        if self._has_anchors is None:
            self._has_anchors = any(
                unquote(link.attr("href") or "").endswith(f"?id={heading.attr('id')}")
                for heading in self.document.select("h1[id], h2[id], h3[id]")[:5]
                for link in heading.select("a")
            )
        return self._has_anchors

    def _without_fragment(self, href: str) -> str:
        """Keep the "#" itself, or a space before it would be stripped as a trailing one."""
        before, mark, _ = href.partition("#")
        return before + ((self.rendering and route_of(href)) or mark)


def file_item(page: Page, /, **fields: object) -> ParseResult:
    """Make an item of a download that has no parser of its own."""
    size = page.path.stat().st_size if page.path else len(page.body)
    return ParseResult(items=[{"url": page.url, "path": str(page.path), "size": size, **fields}])
